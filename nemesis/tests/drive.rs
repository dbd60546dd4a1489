//! What a power cut takes from a real process's files, and what it must leave.

#![cfg(target_os = "linux")]

use nemesis::{DiskError, Drive, Filesystem};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::{Command, Output};

/// A folder that starts with `old`, which holds "before".
struct Disk {
    root: tempfile::TempDir,
    drive: Drive,
}

impl Disk {
    fn new(filesystem: Filesystem) -> Disk {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("node");
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("old"), "before").unwrap();
        Disk { drive: Drive::new(&folder, Some(filesystem)).unwrap(), root }
    }

    fn try_to(&self, program: &str, script: &str) -> Output {
        let mut command = Command::new(program);
        nemesis::supervise(
            command.args(["-c", script]).env("LC_ALL", "C").current_dir(self.root.path().join("node")),
            Some(&self.drive),
            None,
        );
        command.output().unwrap()
    }

    /// Runs a command in the folder as a user's own fault would, unseen by the drive.
    fn visit(&self, script: &str) {
        let folder = self.root.path().join("node");
        assert!(Command::new("sh").args(["-c", script]).current_dir(folder).status().unwrap().success());
    }

    #[track_caller]
    fn run(&self, program: &str, script: &str) {
        let output = self.try_to(program, script);
        assert!(output.status.success(), "{script}: {output:?}");
    }

    /// Each file as `name=contents`, with a dot for a zero.
    fn after_cut(&self, seed: u64) -> String {
        self.drive.cut_power(seed).unwrap();
        assert_eq!(self.drive.report().doubts, [""; 0]);
        let files = files(&self.root.path().join("node"), "");
        files.iter().map(|(name, text)| format!("{name}={}", text.replace('\0', "."))).collect::<Vec<_>>().join(" ")
    }
}

fn files(folder: &Path, prefix: &str) -> BTreeMap<String, String> {
    let mut all = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().flatten() {
        let name = format!("{prefix}{}", entry.file_name().display());
        match fs::read_to_string(entry.path()) {
            Ok(text) => drop(all.insert(name, text)),
            Err(_) => all.extend(files(&entry.path(), &format!("{name}/"))),
        }
    }
    all
}

/// The first cut takes all that it may.
#[track_caller]
fn leaves(filesystem: Filesystem, program: &str, script: &str, expected: &str) {
    let disk = Disk::new(filesystem);
    disk.run(program, script);
    assert_eq!(disk.after_cut(0), expected, "{script}");
}

#[test]
fn bytes_last_once_they_are_synced() {
    let cases = [
        ("printf more >> old", "old=before"),
        ("printf more >> old; sync old; printf lost >> old", "old=beforemore"),
        ("printf more >> old; sync --data old", "old=beforemore"),
        ("printf more >> old; sync --file-system .", "old=beforemore"),
        ("printf more >> old; printf x > new; sync new", "new=x old=before"),
        ("printf new > old", "old=before"),
        ("printf new > old; sync old", "old=new"),
        ("printf XY | dd of=old bs=2 seek=1 conv=notrunc", "old=before"),
        ("printf XY | dd of=old bs=2 seek=1 conv=notrunc oflag=dsync", "old=beXYre"),
        ("printf lost >> old; printf kept | dd of=old conv=notrunc oflag=append,sync", "old=beforelostkept"),
        ("echo | dd of=probe oflag=dsync; rm probe; sync .; touch log; sync .; printf x >> log", "log= old=before"),
        ("printf X | dd of=old conv=notrunc oflag=dsync; printf lost >> old", "old=Xefore"),
        ("fallocate --punch-hole -l 4 old; sync old", "old=....re"),
        ("printf more >> old; sync --file-system /proc", "old=before"),
        ("printf new > old; sync .", "old="),
        ("echo new | tee ../draft; mv ../draft old; sync .", "old="),
        ("printf new | tee ../draft; sync ../draft; mv ../draft old; sync .", "old=new"),
        ("printf new | tee ../draft; mv ../draft old; sync old", "old=new"),
        ("fallocate -l 8 log; printf ab 1<> log; sync log; printf abcd 1<> log", "log=ab...... old=before"),
    ];
    cases.iter().for_each(|(script, expected)| leaves(Filesystem::Ext4, "sh", script, expected));
}

#[test]
fn names_last_as_the_filesystem_promises() {
    let replace = "printf new > draft; sync draft; mv draft old";
    let cases = [
        ("rm old", "old=before", "old=before"),
        ("printf x > new; sync new", "new=x old=before", "old=before"),
        ("printf x > new; sync .", "new= old=before", "new= old=before"),
        (replace, "draft=new old=before", "old=before"),
        (&format!("{replace}; sync ."), "old=new", "old=new"),
        (&format!("{replace}; touch other; sync other"), "old=new other=", "old=before"),
        (
            "mkdir a a/s z; printf x > a/s/f; sync a/s/f a/s a z .; mv a/s z; sync z",
            "old=before z/s/f=x",
            "old=before z/s/f=x",
        ),
        (
            "mkdir a a/t z; sync a z .; rmdir a/t; sync .; mkdir z/s; printf x > z/s/f; sync z/s/f z/s z",
            "old=before z/s/f=x",
            "old=before z/s/f=x",
        ),
        ("mkdir a; printf x > a/f; sync a/f a", "a/f=x old=before", "old=before"),
        ("mkdir a; printf x > a/f; sync a/f a .; mv a b; rm -r b", "a/f=x old=before", "a/f=x old=before"),
    ];
    for (script, on_ext4, by_posix) in cases {
        leaves(Filesystem::Ext4, "sh", script, on_ext4);
        leaves(Filesystem::Posix, "sh", script, by_posix);
    }
}

#[test]
fn only_a_sync_that_commits_the_journal_saves_a_rename() {
    let written = "printf 1234 > other; sync other";
    let cases = [
        (written, "printf X 1<> other; sync --data other", false),
        (written, "printf X | dd of=other conv=notrunc oflag=dsync", false),
        (written, "sync other", false),
        (written, "sync --data old", false),
        ("head -c 9000 /dev/zero > other; sync other", "printf X 1<> other; sync --data other", false),
        ("printf 1234 > other; sync other; printf X 1<> other", "sync other", false),
        (written, "printf X 1<> other; sync other", true),
        (written, "printf X >> other; sync --data other", true),
        (written, "truncate -s 1 other; sync --data other", true),
        (written, "sync old", true),
        (written, "sync ..", true),
        (written, "touch fresh; sync --data fresh", true),
        ("truncate -s 9000 other; sync other", "printf X 1<> other; sync --data other", true),
        ("fallocate -l 9000 other; sync other", "printf X 1<> other; sync --data other", true),
    ];
    for (before, after, is_saved) in cases {
        let disk = Disk::new(Filesystem::Ext4);
        disk.run("sh", &format!("{before}; printf new > draft; sync draft; mv draft old; {after}"));
        assert_eq!(disk.after_cut(0).contains("old=new"), is_saved, "{before}; ...; {after}");
    }
}

#[test]
fn any_number_of_unsynced_files_is_followed() {
    let disk = Disk::new(Filesystem::Ext4);
    disk.run(
        "sh",
        "for n in $(seq 400); do printf a > $n; done; sync -f .; for n in $(seq 400); do printf X > $n; done",
    );
    assert_eq!(disk.after_cut(0).matches("=a").count(), 400);
}

#[test]
fn what_cannot_be_followed_until_the_cut_is_a_doubt() {
    for (ending, doubts) in [("true", 1), ("sync huge", 0)] {
        let disk = Disk::new(Filesystem::Ext4);
        disk.run("sh", &format!("truncate -s 2G huge; sync huge; printf x > huge; {ending}"));
        disk.drive.cut_power(0).unwrap();
        assert_eq!(disk.drive.report().doubts.len(), doubts);
    }
}

#[test]
fn a_file_outside_the_folder_is_a_doubt_if_it_is_data() {
    let append = "for n in $(seq 20); do echo $n | tee -a ../file; done";
    let cases = [
        (append, "cat ../file", 1),
        (append, "echo more | tee -a ../file", 0),
        ("echo 1 | tee ../file", "cat ../file", 0),
        ("for n in $(seq 20); do echo $n | tee -a /dev/stderr; done 2>> ../file", "cat ../file", 0),
    ];
    for (before, after, doubts) in cases {
        let disk = Disk::new(Filesystem::Ext4);
        disk.run("sh", before);
        disk.after_cut(0);
        disk.run("sh", after);
        assert_eq!(disk.drive.report().doubts.len(), doubts, "{before}; {after}");
    }
}

#[test]
fn what_others_do_in_the_folder_stays_and_saves_nothing_else() {
    let disk = Disk::new(Filesystem::Ext4);
    disk.run("sh", "printf long > log; sync log; printf lost >> log; printf lost >> old; mv old moved");
    disk.visit("mkdir a; printf x > a/f; printf y > given; truncate -s 2 log");
    disk.run("sh", "rm given");
    assert_eq!(disk.after_cut(0), "a/f=x given=y log=lo old=before");
}

#[test]
fn a_failed_sync_is_reported_once_and_its_pages_are_never_written() {
    let cases = [
        ("printf lost >> old; ! sync old && sync old && grep -q lost old", "true", "old=before...."),
        ("printf XX 1<> old; ! sync old && sync old", "sync old", "old=before"),
        ("printf XX 1<> old; ! sync old && sync old", "printf XX 1<> old; sync old", "old=XXfore"),
        ("printf XX 1<> old; ! sync old && printf XX 1<> old && ! sync old", "true", "old=before"),
        ("printf lost >> old; ! sync old && truncate -s 6 old", "printf new >> old; sync old", "old=beforenew"),
        // The program has ended without a retry, so its successor may trust what it reads.
        ("printf kept >> old; ! sync old", "sync old", "old=beforekept"),
    ];
    for (failing, healed, expected) in cases {
        let disk = Disk::new(Filesystem::Ext4);
        disk.drive.set_error(Some(DiskError::FailingSyncs));
        disk.run("sh", failing);
        disk.drive.set_error(None);
        disk.run("sh", healed);
        assert_eq!(disk.after_cut(0), expected, "{failing}; {healed}");
    }
}

#[test]
#[ignore = "needs python3"]
fn a_failed_sync_is_reported_to_each_descriptor_and_through_a_mapping() {
    let start = "
import mmap, os
def fails(sync, *arguments):
    try:
        sync(*arguments)
    except OSError:
        return True
one, other = os.open('old', os.O_RDWR), os.open('old', os.O_RDWR)";
    let cases = [
        "os.write(one, b'X'); assert [fails(os.fsync, file) for file in (one, other) * 2] == [True, True, None, None]",
        "map = mmap.mmap(one, 6); map[0] = 88; assert fails(map.flush); fails(map.flush)",
        "map = mmap.mmap(one, 6); map[0] = 88; assert fails(map.flush); map[0] = 88; assert fails(map.flush)",
    ];
    for script in cases {
        let disk = Disk::new(Filesystem::Ext4);
        disk.drive.set_error(Some(DiskError::FailingSyncs));
        disk.run("python3", &format!("{start}\n{script}"));
        assert_eq!(disk.after_cut(0), "old=before", "{script}");
    }
}

#[test]
#[ignore = "needs python3"]
fn a_large_mapping_is_followed_page_by_page() {
    let disk = Disk::new(Filesystem::Ext4);
    let script = "
import mmap, os
file = os.open('old', os.O_RDWR)
os.write(file, b'-' * (40 << 20))
os.fsync(file)
map = mmap.mmap(file, 0)
map[0], map[-1] = b'AZ'
map.flush(0, 1)";
    disk.run("python3", script);
    let left = disk.after_cut(0);
    assert!(left.starts_with("old=A-") && left.ends_with("--"));
}

#[test]
#[ignore = "needs python3"]
fn so_do_stores_to_a_mapping_and_writes_with_flags() {
    let open = "import mmap, os; file = os.open('old', os.O_RDWR)";
    let cases = [
        ("map = mmap.mmap(file, 6); map[0] = 88", "old=before"),
        ("map = mmap.mmap(file, 6); map[0] = 88; map.flush(); map[1] = 88", "old=Xefore"),
        ("map = mmap.mmap(file, 6); map[0] = 88; os.fsync(file); map[1] = 88", "old=Xefore"),
        ("map = mmap.mmap(file, 6); map[0] = 88; mmap.mmap(-1, 6).flush()", "old=before"),
        ("map = mmap.mmap(file, 6, prot=mmap.PROT_READ); os.write(file, b'X')", "old=before"),
        ("map = mmap.mmap(file, 6, prot=mmap.PROT_READ); os.write(file, b'X'); os.fsync(file)", "old=Xefore"),
        (
            "import ctypes as c; libc = c.CDLL(None); libc.mmap.restype = c.c_void_p
at = c.c_void_p(libc.mmap(None, 6, 1, 1, file, c.c_long(0))); libc.mprotect(at, 6, 3); c.memset(at, 88, 1)",
            "old=before",
        ),
        ("os.write(file, b'X'); import ctypes; ctypes.CDLL(None).sync_file_range(file, 0, 0, 7)", "old=before"),
        ("import ctypes as c; assert c.CDLL(None).fallocate(file, 3, c.c_long(0), c.c_long(4)) == 0", "old=before"),
        ("os.pwritev(file, [b'X', b'Y'], 1)", "old=before"),
        ("os.pwritev(file, [b'X', b'Y'], 1, os.RWF_DSYNC)", "old=bXYore"),
    ];
    cases
        .iter()
        .for_each(|(script, expected)| leaves(Filesystem::Ext4, "python3", &format!("{open}; {script}"), expected));

    let disk = Disk::new(Filesystem::Ext4);
    disk.run("python3", "import ctypes; ctypes.CDLL(None).syscall(425, 1, 0)");
    assert!(disk.drive.report().remarks[0].contains("io_uring"));
}

#[test]
fn later_cuts_tear_what_was_not_synced_and_nothing_else() {
    let disk = Disk::new(Filesystem::Ext4);
    let after = |seed| {
        disk.run("sh", "printf synced > old; sync old; printf %5000s >> old");
        disk.after_cut(seed)
    };
    let outcomes: BTreeSet<String> = (0..20).map(after).collect();
    assert!(outcomes.len() > 3 && outcomes.iter().all(|outcome| outcome.trim_end() == "old=synced"), "{outcomes:?}");
}

#[test]
fn a_disk_error_fails_just_its_own_calls() {
    let disk = Disk::new(Filesystem::Ext4);
    let append = "printf x | dd of=old conv=notrunc oflag=append";
    let cases = [
        (DiskError::FailingWrites, append, "Input/output error", "sync old"),
        (DiskError::FailingSyncs, "printf x >> old; sync old", "Input/output error", append),
        (DiskError::Full, append, "No space left", "printf x 1<> old; printf x > ../elsewhere"),
    ];
    for (error, failing, message, working) in cases {
        disk.drive.set_error(Some(error));
        assert!(String::from_utf8_lossy(&disk.try_to("sh", failing).stderr).contains(message), "{error:?}");
        disk.run("sh", working);
        assert_eq!(disk.drive.set_error(None), 1);
    }
}
