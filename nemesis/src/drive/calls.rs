//! What a stopped call is about to do to the files in one folder. Where that cannot be found out, a write
//! counts as none and a sync as one of everything, so that doubt never loses data.

use crate::seccomp::NATIVE;
use nix::libc::{self, seccomp_notif};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

const MOST_VECTORS: u64 = 1024;

/// A file or a folder.
#[derive(Clone)]
pub(super) struct Subject {
    /// It leads there for as long as the call is stopped, even if the name has gone.
    pub link: PathBuf,
    pub inode: u64,
    pub length: u64,
    pub is_folder: bool,
}

#[derive(Clone)]
pub(super) enum Synced {
    One(Subject),
    Everything,
}

pub(super) enum Call {
    Write {
        file: Subject,
        range: Range<u64>,
        is_synchronous: bool,
    },
    Truncate {
        file: Subject,
        length: u64,
    },
    /// With `rewrites`, it also changes or moves bytes that are there.
    Allocate {
        file: Subject,
        rewrites: bool,
    },
    MapForWriting(Subject),
    Sync(Synced),
    /// Outside the folder. It may be another name of a file in there, and it commits the same journal.
    SyncElsewhere(Subject),
    /// It would write and sync with no call for us to see.
    Unfollowable(&'static str),
    /// That of a program for another kind of machine.
    Foreign,
}

struct Caller<'a> {
    /// Its folder in `/proc`.
    root: PathBuf,
    folder: &'a Path,
}

/// `None` if it does nothing to `folder`.
pub(super) fn interpret(question: &seccomp_notif, folder: &Path) -> Option<Call> {
    if question.data.arch != NATIVE {
        return Some(Call::Foreign);
    }
    let caller = Caller { root: format!("/proc/{}", question.pid).into(), folder };
    let [first, second, third, fourth, fifth, sixth] = question.data.args;
    let here = libc::AT_FDCWD as u64;
    match libc::c_long::from(question.data.nr) {
        libc::SYS_write => caller.write(first, None, || third, 0),
        libc::SYS_pwrite64 => caller.write(first, Some(fourth), || third, 0),
        libc::SYS_writev => caller.write(first, None, || caller.total(second, third), 0),
        libc::SYS_pwritev => caller.write(first, Some(fourth), || caller.total(second, third), 0),
        libc::SYS_pwritev2 => {
            caller.write(first, Some(fourth).filter(|&at| at != u64::MAX), || caller.total(second, third), sixth as i32)
        }
        libc::SYS_sendfile => caller.write(first, None, || fourth, 0),
        libc::SYS_splice | libc::SYS_copy_file_range => caller.write(third, caller.number(fourth), || fifth, 0),
        libc::SYS_fsync | libc::SYS_fdatasync => caller.sync(caller.descriptor(first)),
        libc::SYS_msync if third as i32 & libc::MS_SYNC != 0 => {
            caller.sync_mappings(first..first.saturating_add(second))
        }
        libc::SYS_sync | libc::SYS_syncfs => Some(Call::Sync(Synced::Everything)),
        libc::SYS_ftruncate => Some(Call::Truncate { file: caller.file(caller.descriptor(first))?, length: second }),
        libc::SYS_truncate => caller.truncate(here, first, second),
        libc::SYS_openat => caller.truncate(first, second, 0),
        libc::SYS_openat2 if caller.number(third)? as i32 & libc::O_TRUNC != 0 => caller.truncate(first, second, 0),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_open | libc::SYS_creat => caller.truncate(here, first, 0),
        libc::SYS_fallocate => {
            let rewrites = second as i32 & !libc::FALLOC_FL_KEEP_SIZE != 0;
            Some(Call::Allocate { file: caller.file(caller.descriptor(first))?, rewrites })
        }
        libc::SYS_mmap if third as i32 & libc::PROT_WRITE != 0 => {
            caller.file(caller.descriptor(fifth)).map(Call::MapForWriting)
        }
        libc::SYS_io_uring_setup => Some(Call::Unfollowable("io_uring")),
        libc::SYS_io_setup => Some(Call::Unfollowable("Linux AIO")),
        _ => None,
    }
}

fn subject(link: PathBuf) -> Option<Subject> {
    let metadata = fs::metadata(&link).ok().filter(|metadata| metadata.is_file() || metadata.is_dir())?;
    Some(Subject { link, inode: metadata.ino(), length: metadata.len(), is_folder: metadata.is_dir() })
}

impl Caller<'_> {
    fn descriptor(&self, number: u64) -> PathBuf {
        self.root.join(format!("fd/{}", number as i32))
    }

    fn file(&self, link: PathBuf) -> Option<Subject> {
        fs::read_link(&link).ok().filter(|path| path.starts_with(self.folder))?;
        subject(link).filter(|file| !file.is_folder)
    }

    /// As much as is mapped there.
    fn memory(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        let read = File::open(self.root.join("mem")).ok()?.read_at(&mut bytes, address).ok()?;
        bytes.truncate(read);
        Some(bytes)
    }

    /// `None` for a null pointer too.
    fn number(&self, address: u64) -> Option<u64> {
        Some(u64::from_ne_bytes(self.memory(Some(address).filter(|&address| address != 0)?, 8)?.try_into().ok()?))
    }

    /// The bytes in a list of `iovec`s.
    fn total(&self, address: u64, count: u64) -> u64 {
        let vectors =
            self.memory(address, count.min(MOST_VECTORS) as usize * size_of::<libc::iovec>()).unwrap_or_default();
        vectors
            .as_chunks()
            .0
            .iter()
            .skip(1)
            .step_by(2)
            .map(|&length| u64::from_ne_bytes(length))
            .fold(0, u64::saturating_add)
    }

    fn write(&self, descriptor: u64, offset: Option<u64>, length: impl Fn() -> u64, options: i32) -> Option<Call> {
        let file = self.file(self.descriptor(descriptor))?;
        let Ok(info) = fs::read_to_string(self.root.join(format!("fdinfo/{}", descriptor as i32))) else {
            return Some(Call::Write { file, range: 0..0, is_synchronous: true });
        };
        let field = |name, radix| {
            u64::from_str_radix(info.lines().find_map(|line| line.strip_prefix(name))?.trim(), radix).ok()
        };
        let flags = field("flags:", 8).map_or(libc::O_DSYNC, |flags| flags as i32);
        let appends = flags & libc::O_APPEND != 0 || options & libc::RWF_APPEND != 0;
        let start = if appends { file.length } else { offset.or(field("pos:", 10)).unwrap_or(0) };
        // O_SYNC has the bit of O_DSYNC too.
        let is_synchronous = flags & libc::O_DSYNC != 0 || options & (libc::RWF_SYNC | libc::RWF_DSYNC) != 0;
        Some(Call::Write { file, range: start..start.saturating_add(length()), is_synchronous })
    }

    fn truncate(&self, base: u64, name: u64, length: u64) -> Option<Call> {
        let name = self.memory(name, libc::PATH_MAX as usize)?;
        let name = OsStr::from_bytes(name.split(|&byte| byte == 0).next()?);
        let base = if base as i32 == libc::AT_FDCWD { self.root.join("cwd") } else { self.descriptor(base) };
        let path = base.join(name).canonicalize().ok().filter(|path| path.starts_with(self.folder))?;
        Some(Call::Truncate { file: subject(path).filter(|file| !file.is_folder)?, length })
    }

    fn sync(&self, link: PathBuf) -> Option<Call> {
        match fs::read_link(&link) {
            Ok(path) if path.starts_with(self.folder) => {
                Some(Call::Sync(subject(link).map_or(Synced::Everything, Synced::One)))
            }
            Ok(_) => subject(link).filter(|other| self.shares_device(other)).map(Call::SyncElsewhere),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
            Err(_) => Some(Call::Sync(Synced::Everything)),
        }
    }

    fn shares_device(&self, other: &Subject) -> bool {
        let device = |path: &Path| fs::metadata(path).ok().map(|metadata| metadata.dev());
        device(&other.link) == device(self.folder)
    }

    /// It counts for the whole file.
    fn sync_mappings(&self, addresses: Range<u64>) -> Option<Call> {
        let everything = Some(Call::Sync(Synced::Everything));
        let Ok(maps) = fs::read_to_string(self.root.join("maps")) else { return everything };
        let holds_all = |line: &&str| {
            let range = line.split(' ').next().and_then(|range| range.split_once('-'));
            let [start, end] =
                range.map_or([None; 2], |(start, end)| [start, end].map(|text| u64::from_str_radix(text, 16).ok()));
            start <= Some(addresses.start) && Some(addresses.end) <= end
        };
        let path = maps.lines().find(holds_all).and_then(|line| Some(PathBuf::from(&line[line.find('/')?..])));
        match path.filter(|path| path.starts_with(self.folder)).and_then(subject) {
            Some(file) => Some(Call::Sync(Synced::One(file))),
            None => everything,
        }
    }
}
