//! The system calls that a drive stops, and what each one's arguments mean.

use super::call::{Call, Subject, SyncCall, SyncKind, Synced, Use, WHOLE_FILE, Write};
use super::caller::Caller;
use crate::machine::seccomp::Condition::{Has, Lacks};
use crate::machine::seccomp::{NATIVE, Rule};
use nix::libc::{self, c_long, seccomp_data};
use nix::unistd::{Pid, SysconfVar, sysconf};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The calls that are stopped whatever their arguments.
const ALWAYS: &[c_long] = &[
    libc::SYS_write,
    libc::SYS_pwrite64,
    libc::SYS_writev,
    libc::SYS_pwritev,
    libc::SYS_pwritev2,
    libc::SYS_fsync,
    libc::SYS_fdatasync,
    libc::SYS_sync,
    libc::SYS_syncfs,
    libc::SYS_ftruncate,
    libc::SYS_truncate,
    libc::SYS_fallocate,
    libc::SYS_sendfile,
    libc::SYS_splice,
    libc::SYS_copy_file_range,
    libc::SYS_openat2,
    libc::SYS_mkdirat,
    libc::SYS_linkat,
    libc::SYS_symlinkat,
    libc::SYS_unlinkat,
    SYS_RENAMEAT,
    libc::SYS_renameat2,
    libc::SYS_io_setup,
    libc::SYS_io_uring_setup,
];

/// The older forms, which 64-bit Arm never had.
#[cfg(target_arch = "x86_64")]
const LEGACY: &[c_long] = &[
    libc::SYS_creat,
    libc::SYS_mkdir,
    libc::SYS_link,
    libc::SYS_symlink,
    libc::SYS_unlink,
    libc::SYS_rmdir,
    libc::SYS_rename,
];
#[cfg(not(target_arch = "x86_64"))]
const LEGACY: &[c_long] = &[];

/// The `libc` crate leaves it out for some targets on 64-bit Arm, although the kernel has it there.
const SYS_RENAMEAT: c_long = if cfg!(target_arch = "aarch64") { 38 } else { 264 };

const CHANGING_OPEN: i32 = libc::O_CREAT | libc::O_TRUNC;
const HERE: u64 = libc::AT_FDCWD as u64;

pub(super) fn rules() -> Vec<Rule> {
    let flagged = [
        Rule::new(libc::SYS_openat, &[Has(2, CHANGING_OPEN)]),
        Rule::new(libc::SYS_msync, &[Has(2, libc::MS_SYNC)]),
        Rule::new(libc::SYS_mmap, &[Has(3, libc::MAP_SHARED), Lacks(3, libc::MAP_ANONYMOUS)]),
        #[cfg(target_arch = "x86_64")]
        Rule::new(libc::SYS_open, &[Has(1, CHANGING_OPEN)]),
    ];
    ALWAYS.iter().chain(LEGACY).map(|&call| Rule::new(call, &[])).chain(flagged).collect()
}

/// `None` if the call is of no concern to the drive that has this folder.
pub(super) fn interpret(thread: Pid, call: &seccomp_data, folder: &Path) -> Option<Call> {
    if call.arch != NATIVE {
        return Some(Call::Foreign);
    }
    let decoder = Decoder { caller: Caller::new(thread), folder };
    let call = decoder.decode(call.nr.into(), call.args);
    if decoder.caller.was_denied() { Some(Call::Hidden) } else { call }
}

struct Decoder<'a> {
    caller: Caller,
    folder: &'a Path,
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

impl Decoder<'_> {
    fn decode(&self, number: c_long, [first, second, third, fourth, fifth, sixth]: [u64; 6]) -> Option<Call> {
        let caller = &self.caller;
        let path = |base, address| caller.path(base, address);
        match number {
            libc::SYS_write => self.write(first, None, || third, 0),
            libc::SYS_pwrite64 => self.write(first, Some(fourth), || third, 0),
            libc::SYS_writev => self.write(first, None, || caller.total(second, third), 0),
            libc::SYS_pwritev => self.write(first, Some(fourth), || caller.total(second, third), 0),
            libc::SYS_pwritev2 => {
                let offset = Some(fourth).filter(|&at| at != u64::MAX);
                self.write(first, offset, || caller.total(second, third), sixth as i32)
            }
            libc::SYS_sendfile => self.write(first, None, || fourth, 0),
            libc::SYS_splice | libc::SYS_copy_file_range => self.write(third, caller.number(fourth), || fifth, 0),
            libc::SYS_fsync => self.sync_descriptor(first, SyncKind::Full),
            libc::SYS_fdatasync => self.sync_descriptor(first, SyncKind::Data),
            libc::SYS_msync => self.sync_mappings(first, second),
            libc::SYS_sync => Some(self.sync(None, Synced::Everything { reports_errors: false })),
            libc::SYS_syncfs if self.shares_device(&caller.link(first)) => {
                Some(self.sync(None, Synced::Everything { reports_errors: true }))
            }
            libc::SYS_ftruncate => self.truncate(self.descriptor(first)?, second),
            libc::SYS_truncate => self.truncate(named(path(HERE, first)?)?, second),
            libc::SYS_fallocate => self.allocate(first, second as i32, third, fourth),
            libc::SYS_mmap => self.map(fifth, third as i32),
            libc::SYS_openat => self.open(path(first, second)?, third as i32),
            libc::SYS_openat2 => self.open(path(first, second)?, caller.number(third)? as i32),
            libc::SYS_mkdirat => self.create(&path(first, second)?),
            libc::SYS_linkat => self.link(path(first, second)?, path(third, fourth)?),
            libc::SYS_symlinkat => self.create(&path(second, third)?),
            libc::SYS_unlinkat => self.remove(path(first, second)?),
            SYS_RENAMEAT | libc::SYS_renameat2 => self.rename(path(first, second)?, path(third, fourth)?),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_open => self.open(path(HERE, first)?, second as i32),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_creat => self.open(path(HERE, first)?, CHANGING_OPEN),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_mkdir => self.create(&path(HERE, first)?),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_link => self.link(path(HERE, first)?, path(HERE, second)?),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_symlink => self.create(&path(HERE, second)?),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_unlink | libc::SYS_rmdir => self.remove(path(HERE, first)?),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_rename => self.rename(path(HERE, first)?, path(HERE, second)?),
            libc::SYS_io_uring_setup => Some(Call::Unfollowable("io_uring")),
            libc::SYS_io_setup => Some(Call::Unfollowable("Linux AIO")),
            _ => None,
        }
    }

    fn descriptor(&self, number: u64) -> Option<Subject> {
        let link = self.caller.link(number);
        let path = self.caller.target(&link)?;
        Subject::at(link, path)
    }

    fn file(&self, descriptor: u64) -> Option<Subject> {
        self.descriptor(descriptor).filter(|file| !file.is_folder)
    }

    fn is_inside(&self, subject: &Subject) -> bool {
        subject.path.starts_with(self.folder)
    }

    /// Standard output and standard error are logs, wherever they lead and however they have been opened again.
    fn is_log(&self, descriptor: u64, file: &Subject) -> bool {
        let streams = [libc::STDOUT_FILENO as u64, libc::STDERR_FILENO as u64];
        let leads_there = |&stream: &u64| self.file(stream).is_some_and(|log| log.path == file.path);
        streams.contains(&descriptor) || streams.iter().any(leads_there)
    }

    fn shares_device(&self, link: &Path) -> bool {
        let device = |path: &Path| fs::metadata(path).ok().map(|metadata| metadata.dev());
        device(link) == device(self.folder)
    }

    fn write(&self, descriptor: u64, offset: Option<u64>, length: impl Fn() -> u64, options: i32) -> Option<Call> {
        let file = self.file(descriptor).filter(|file| self.is_inside(file) || !self.is_log(descriptor, file))?;
        let opened = self.caller.opened(descriptor)?;
        // O_SYNC has the bit of O_DSYNC too.
        let sync = if opened.flags & libc::O_SYNC == libc::O_SYNC || options & libc::RWF_SYNC != 0 {
            Some(SyncKind::Full)
        } else {
            (opened.flags & libc::O_DSYNC != 0 || options & libc::RWF_DSYNC != 0).then_some(SyncKind::Data)
        };
        if !self.is_inside(&file) {
            return use_outside(file, Use::Write { is_synchronous: sync.is_some() });
        }
        let appends = opened.flags & libc::O_APPEND != 0 || options & libc::RWF_APPEND != 0;
        let start = if appends { file.length } else { offset.unwrap_or(opened.position) };
        let range = start..start.saturating_add(length());
        (!range.is_empty()).then_some(Call::Write(Write { file, range, appends, sync }))
    }

    fn truncate(&self, file: Subject, length: u64) -> Option<Call> {
        if self.is_inside(&file) {
            return Some(Call::Truncate { file, length });
        }
        use_outside(file, Use::Empty).filter(|_| length == 0)
    }

    fn allocate(&self, descriptor: u64, mode: i32, offset: u64, length: u64) -> Option<Call> {
        let file = self.file(descriptor).filter(|file| self.is_inside(file))?;
        // These two move all that follows the offset.
        let rewritten = if mode & (libc::FALLOC_FL_COLLAPSE_RANGE | libc::FALLOC_FL_INSERT_RANGE) != 0 {
            offset..file.length
        } else if mode & (libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_ZERO_RANGE) != 0 {
            offset..offset.saturating_add(length).min(file.length)
        } else {
            0..0
        };
        Some(Call::Allocate { needs_space: rewritten.is_empty(), file, rewritten })
    }

    fn map(&self, descriptor: u64, protection: i32) -> Option<Call> {
        let file = self.file(descriptor)?;
        let is_writable = protection & libc::PROT_WRITE != 0;
        if !self.is_inside(&file) {
            return use_outside(file, Use::Map).filter(|_| is_writable);
        }
        let may_be_written = self.caller.opened(descriptor)?.flags & libc::O_ACCMODE == libc::O_RDWR;
        may_be_written.then_some(Call::Map { file, is_writable })
    }

    fn open(&self, path: PathBuf, flags: i32) -> Option<Call> {
        if flags & libc::O_CREAT != 0 && !exists(&path) {
            return self.change_names(&[&path], None);
        }
        // With O_EXCL the call fails, since the file exists.
        if flags & (libc::O_TRUNC | libc::O_EXCL) == libc::O_TRUNC { self.truncate(named(path)?, 0) } else { None }
    }

    fn create(&self, path: &Path) -> Option<Call> {
        if exists(path) { None } else { self.change_names(&[path], None) }
    }

    fn remove(&self, path: PathBuf) -> Option<Call> {
        if exists(&path) { self.change_names(&[&path], None) } else { None }
    }

    fn link(&self, from: PathBuf, to: PathBuf) -> Option<Call> {
        if exists(&to) { None } else { self.change_names(&[&to], Some(&from)) }
    }

    fn rename(&self, from: PathBuf, to: PathBuf) -> Option<Call> {
        if exists(&from) { self.change_names(&[&from, &to], Some(&from)) } else { None }
    }

    /// `source` is the present name of the file that gets a new one.
    fn change_names(&self, paths: &[&Path], source: Option<&Path>) -> Option<Call> {
        let entry = |path: &&Path| {
            let parent = path.parent()?.canonicalize().ok().filter(|parent| parent.starts_with(self.folder))?;
            Some(parent.join(path.file_name()?))
        };
        let entries: Vec<PathBuf> = paths.iter().filter_map(entry).collect();
        let is_outside = |file: &Subject| !self.is_inside(file) && self.shares_device(&file.link);
        let moved_in = || named(source?.into()).filter(is_outside);
        (!entries.is_empty()).then(|| Call::ChangeNames { entries, moved_in: moved_in() })
    }

    fn sync(&self, descriptor: Option<i32>, synced: Synced) -> Call {
        Call::Sync(SyncCall { thread: self.caller.thread, descriptor, synced })
    }

    fn sync_descriptor(&self, descriptor: u64, kind: SyncKind) -> Option<Call> {
        let subject = self.descriptor(descriptor)?;
        if !self.is_inside(&subject) {
            return self.shares_device(&subject.link).then_some(Call::SyncOutside(subject, kind));
        }
        let synced = match subject.is_folder {
            true => Synced::Folder(subject.inode),
            false => Synced::Files(vec![(subject, WHOLE_FILE)], kind),
        };
        Some(self.sync(Some(descriptor as i32), synced))
    }

    fn sync_mappings(&self, address: u64, length: u64) -> Option<Call> {
        let page = sysconf(SysconfVar::PAGE_SIZE).ok()?? as u64;
        if !address.is_multiple_of(page) {
            // The kernel refuses it, and a program that overlooks the error has synced nothing.
            return None;
        }
        let end = address.checked_add(length)?.checked_next_multiple_of(page)?;
        let mappings = self.caller.shared_mappings(address..end).into_iter();
        let inside = mappings.filter(|(path, _)| path.starts_with(self.folder));
        let files: Vec<_> =
            inside.filter_map(|(path, range)| Some((Subject::at(path.clone(), path)?, range))).collect();
        (!files.is_empty()).then(|| self.sync(None, Synced::Files(files, SyncKind::Data)))
    }
}

/// The regular file that a path argument names.
fn named(link: PathBuf) -> Option<Subject> {
    let path = link.canonicalize().unwrap_or_else(|_| link.clone());
    Subject::at(link, path).filter(|file| !file.is_folder)
}

/// A file with no name, such as that of shared memory, keeps nothing once its processes have ended.
fn use_outside(file: Subject, what: Use) -> Option<Call> {
    file.has_name.then_some(Call::UseOutside(file, what))
}
