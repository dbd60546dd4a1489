//! What a power cut takes from a real process's files, and what it must leave.

#![cfg(target_os = "linux")]

use nemesis::{Ailment, Clock, Drive, Filesystem};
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
        Disk { drive: Drive::new(&folder, &root.path().join("keep"), filesystem).unwrap(), root }
    }

    fn try_to(&self, program: &str, script: &str) -> Output {
        let mut command = Command::new(program);
        self.drive.attach(command.args(["-c", script]).env("LC_ALL", "C").current_dir(self.root.path().join("node")));
        command.output().unwrap()
    }

    #[track_caller]
    fn run(&self, program: &str, script: &str) {
        let output = self.try_to(program, script);
        assert!(output.status.success(), "{script}: {output:?}");
    }

    /// Each file as `name=contents`, with a dot for a zero.
    fn after_cut(&self, seed: u64) -> String {
        self.drive.cut_power(seed).unwrap();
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
#[ignore = "needs python3"]
fn so_do_stores_to_a_mapping_and_writes_with_flags() {
    let open = "import mmap, os; file = os.open('old', os.O_RDWR)";
    let cases = [
        ("map = mmap.mmap(file, 6); map[0] = 88", "old=before"),
        ("map = mmap.mmap(file, 6); map[0] = 88; map.flush(); map[1] = 88", "old=Xefore"),
        ("map = mmap.mmap(file, 6); map[0] = 88; os.fsync(file); map[1] = 88", "old=Xefore"),
        ("os.pwritev(file, [b'X', b'Y'], 1)", "old=before"),
        ("os.pwritev(file, [b'X', b'Y'], 1, os.RWF_DSYNC)", "old=bXYore"),
    ];
    cases
        .iter()
        .for_each(|(script, expected)| leaves(Filesystem::Ext4, "python3", &format!("{open}; {script}"), expected));

    let disk = Disk::new(Filesystem::Ext4);
    disk.run("python3", "import ctypes; ctypes.CDLL(None).syscall(425, 1, 0)");
    assert!(disk.drive.remarks()[0].contains("io_uring"));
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
fn an_ailment_fails_just_its_own_calls() {
    let disk = Disk::new(Filesystem::Ext4);
    let append = "printf x | dd of=old conv=notrunc oflag=append";
    let cases = [
        (Ailment::FailingWrites, append, "Input/output error", "sync old"),
        (Ailment::FailingSyncs, "sync old", "Input/output error", append),
        (Ailment::Full, append, "No space left", "printf x 1<> old; printf x > ../elsewhere"),
    ];
    for (ailment, failing, error, working) in cases {
        disk.drive.set_ailment(Some(ailment));
        assert!(String::from_utf8_lossy(&disk.try_to("sh", failing).stderr).contains(error), "{ailment:?}");
        disk.run("sh", working);
        assert_eq!(disk.drive.set_ailment(None), 1);
    }
}

#[test]
fn a_clock_is_shifted_for_its_own_commands_alone() {
    let clock = Clock::new().unwrap();
    let lead = || {
        let mut command = Command::new("date");
        clock.attach(command.arg("+%s"));
        let told: i64 = String::from_utf8(command.output().unwrap().stdout).unwrap().trim().parse().unwrap();
        (told - std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 + 1800).div_euclid(3600)
    };
    assert_eq!((lead(), clock.shifted_readings().unwrap()), (0, 0));
    clock.shift(-5 * 3_600_000).unwrap();
    assert_eq!(lead(), -5);
    assert!(clock.shifted_readings().unwrap() > 0);
}
