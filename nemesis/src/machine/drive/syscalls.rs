//! The system calls that a drive stops, and what each one's arguments mean.

use super::call::{Call, Subject, SyncCall, SyncKind, Synced, Use, WHOLE_FILE, Write};
use super::caller::Caller;
use crate::machine::seccomp::Condition::{self, Has, Lacks};
use crate::machine::seccomp::{FOREIGN, NATIVE, Rule};
use crate::machine::site::Verb;
use nix::libc::{self, c_long, seccomp_data};
use nix::unistd::{Pid, SysconfVar, sysconf};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A call, the conditions under which it is stopped, and what its arguments mean.
type Stopped = (c_long, &'static [Condition], fn(&Decoder, [u64; 6]) -> Option<Call>);

const CALLS: &[Stopped] = &[
    (libc::SYS_write, &[], |on, [fd, _, length, ..]| on.write(fd, None, || length, 0)),
    (libc::SYS_pwrite64, &[], |on, [fd, _, length, at, ..]| on.write(fd, Some(at), || length, 0)),
    (libc::SYS_writev, &[], |on, [fd, list, count, ..]| on.write(fd, None, || on.caller.total(list, count), 0)),
    (libc::SYS_pwritev, &[], |on, [fd, list, count, at, ..]| {
        on.write(fd, Some(at), || on.caller.total(list, count), 0)
    }),
    (libc::SYS_pwritev2, &[], |on, [fd, list, count, at, _, options]| {
        on.write(fd, Some(at).filter(|&at| at != u64::MAX), || on.caller.total(list, count), options as i32)
    }),
    (libc::SYS_sendfile, &[], |on, [fd, _, _, length, ..]| on.write(fd, None, || length, 0)),
    (libc::SYS_splice, &[], |on, [.., fd, at, length, _]| on.write(fd, on.caller.number(at), || length, 0)),
    (libc::SYS_copy_file_range, &[], |on, [.., fd, at, length, _]| on.write(fd, on.caller.number(at), || length, 0)),
    (libc::SYS_fsync, &[], |on, [fd, ..]| on.sync_descriptor(fd, SyncKind::Full)),
    (libc::SYS_fdatasync, &[], |on, [fd, ..]| on.sync_descriptor(fd, SyncKind::Data)),
    (libc::SYS_msync, &[Has(2, libc::MS_SYNC)], |on, [address, length, ..]| on.sync_mappings(address, length)),
    (libc::SYS_sync, &[], |on, _| Some(on.sync(None, Synced::Everything { reports_errors: false }))),
    (libc::SYS_syncfs, &[], |on, [fd, ..]| {
        on.shares_device(&on.caller.link(fd)).then(|| on.sync(None, Synced::Everything { reports_errors: true }))
    }),
    (libc::SYS_ftruncate, &[], |on, [fd, length, ..]| on.truncate(on.descriptor(fd)?, length)),
    (libc::SYS_truncate, &[], |on, [name, length, ..]| on.truncate(on.named(on.caller.path(HERE, name)?)?, length)),
    (libc::SYS_fallocate, &[], |on, [fd, mode, at, length, ..]| on.allocate(fd, mode as i32, at, length)),
    (libc::SYS_mmap, &[Has(3, libc::MAP_SHARED), Lacks(3, libc::MAP_ANONYMOUS)], |on, [_, _, protection, _, fd, _]| {
        on.map(fd, protection as i32)
    }),
    (libc::SYS_openat, &[Has(2, CHANGING_OPEN)], |on, [base, name, flags, mode, ..]| on.open(base, name, flags, mode)),
    (libc::SYS_openat2, &[], |on, [base, name, how, ..]| {
        on.open(base, name, on.caller.number(how)?, on.caller.number(how.wrapping_add(8))?)
    }),
    (libc::SYS_mkdirat, &[], |on, [base, name, ..]| on.create(Verb::Mkdir, base, name)),
    (libc::SYS_symlinkat, &[], |on, [_, base, name, ..]| on.create(Verb::Link, base, name)),
    (libc::SYS_unlinkat, &[], |on, [base, name, ..]| on.remove(base, name)),
    (libc::SYS_linkat, &[], |on, [base, name, to_base, to, ..]| on.link(base, name, to_base, to)),
    (SYS_RENAMEAT, &[], |on, [base, name, to_base, to, ..]| on.rename(base, name, to_base, to)),
    (libc::SYS_renameat2, &[], |on, [base, name, to_base, to, ..]| on.rename(base, name, to_base, to)),
    (libc::SYS_io_uring_setup, &[], |_, _| Some(Call::Unfollowable("io_uring"))),
    (libc::SYS_io_setup, &[], |_, _| Some(Call::Unfollowable("Linux AIO"))),
    (FOREIGN, &[], |_, _| Some(Call::Foreign)),
];

/// The older forms, which 64-bit Arm never had.
#[cfg(target_arch = "x86_64")]
const LEGACY: &[Stopped] = &[
    (libc::SYS_open, &[Has(1, CHANGING_OPEN)], |on, [name, flags, mode, ..]| on.open(HERE, name, flags, mode)),
    (libc::SYS_creat, &[], |on, [name, mode, ..]| on.open(HERE, name, CHANGING_OPEN as u64, mode)),
    (libc::SYS_mkdir, &[], |on, [name, ..]| on.create(Verb::Mkdir, HERE, name)),
    (libc::SYS_symlink, &[], |on, [_, name, ..]| on.create(Verb::Link, HERE, name)),
    (libc::SYS_unlink, &[], |on, [name, ..]| on.remove(HERE, name)),
    (libc::SYS_rmdir, &[], |on, [name, ..]| on.remove(HERE, name)),
    (libc::SYS_link, &[], |on, [name, to, ..]| on.link(HERE, name, HERE, to)),
    (libc::SYS_rename, &[], |on, [name, to, ..]| on.rename(HERE, name, HERE, to)),
];
#[cfg(not(target_arch = "x86_64"))]
const LEGACY: &[Stopped] = &[];

/// The `libc` crate leaves it out for some targets on 64-bit Arm, although the kernel has it there.
const SYS_RENAMEAT: c_long = if cfg!(target_arch = "aarch64") { 38 } else { 264 };

const CHANGING_OPEN: i32 = libc::O_CREAT | libc::O_TRUNC;
const HERE: u64 = libc::AT_FDCWD as u64;

pub(super) fn rules() -> Vec<Rule> {
    CALLS.iter().chain(LEGACY).map(|(call, conditions, _)| Rule::new(*call, conditions)).collect()
}

/// `None` if the call is of no concern to the drive that has this folder.
pub(super) fn interpret(thread: Pid, call: &seccomp_data, folder: &Path, mount_points: &[PathBuf]) -> Option<Call> {
    let asked = if call.arch == NATIVE { call.nr.into() } else { FOREIGN };
    let decoder = Decoder { caller: Caller::new(thread), folder, mount_points };
    let (.., decode) = CALLS.iter().chain(LEGACY).find(|(number, ..)| *number == asked)?;
    let call = decode(&decoder, call.args);
    if decoder.caller.was_denied() { Some(Call::Hidden) } else { call }
}

/// The line that a call writes to the node's log, if that is what it does.
pub(super) fn logged(thread: Pid, call: &seccomp_data) -> Option<Call> {
    let [descriptor, buffer, length, ..] = call.args;
    let is_output = descriptor == libc::STDOUT_FILENO as u64;
    if call.arch != NATIVE || !is_output && descriptor != libc::STDERR_FILENO as u64 {
        return None;
    }
    let caller = Caller::new(thread);
    let leads_to = |stream: i32| fs::read_link(caller.link(stream as u64)).ok();
    if is_output && leads_to(libc::STDOUT_FILENO) != leads_to(libc::STDERR_FILENO) {
        return None;
    }
    let line = match c_long::from(call.nr) {
        libc::SYS_write => caller.line(buffer, length),
        // musl puts what it has buffered first, which may be nothing.
        libc::SYS_writev => (0..length.min(2)).find_map(|part| {
            let vector = buffer.wrapping_add(part * size_of::<libc::iovec>() as u64);
            caller.line(caller.number(vector)?, caller.number(vector.wrapping_add(8))?)
        }),
        _ => None,
    };
    line.filter(|line| line.contains(char::is_alphabetic)).map(Call::Log)
}

struct Decoder<'a> {
    caller: Caller,
    folder: &'a Path,
    mount_points: &'a [PathBuf],
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

impl Decoder<'_> {
    fn descriptor(&self, number: u64) -> Option<Subject> {
        let link = self.caller.link(number);
        let path = self.caller.target(&link)?;
        Subject::at(link, path)
    }

    fn file(&self, descriptor: u64) -> Option<Subject> {
        self.descriptor(descriptor).filter(|file| !file.is_folder)
    }

    fn is_inside(&self, subject: &Subject) -> bool {
        self.covers(&subject.path)
    }

    fn covers(&self, path: &Path) -> bool {
        path.starts_with(self.folder) && !self.mount_points.iter().any(|place| path.starts_with(place))
    }

    /// The regular file that a path argument names.
    fn named(&self, link: PathBuf) -> Option<Subject> {
        let link = self.caller.followed(link)?;
        let path = link.canonicalize().unwrap_or_else(|_| link.clone());
        Subject::at(link, path).filter(|file| !file.is_folder)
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
        Some(Call::Allocate { file, rewritten })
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

    fn open(&self, base: u64, name: u64, flags: u64, mode: u64) -> Option<Call> {
        let (path, flags) = (self.caller.path(base, name)?, flags as i32);
        if flags & libc::O_CREAT != 0 && !exists(&path) {
            let mut call = self.change_names(Verb::Create, &[&path], None)?;
            if let Call::ChangeNames { is_private, .. } = &mut call {
                *is_private = flags & libc::O_EXCL != 0 && mode & 0o777 == 0o600;
            }
            return Some(call);
        }
        // With O_EXCL the call fails, since the file exists.
        if flags & (libc::O_TRUNC | libc::O_EXCL) == libc::O_TRUNC { self.truncate(self.named(path)?, 0) } else { None }
    }

    fn create(&self, verb: Verb, base: u64, name: u64) -> Option<Call> {
        self.change_names(verb, &[&self.caller.path(base, name).filter(|path| !exists(path))?], None)
    }

    fn remove(&self, base: u64, name: u64) -> Option<Call> {
        self.change_names(Verb::Unlink, &[&self.caller.path(base, name).filter(|path| exists(path))?], None)
    }

    fn link(&self, base: u64, name: u64, to_base: u64, to: u64) -> Option<Call> {
        let (from, to) = (self.caller.path(base, name)?, self.caller.path(to_base, to)?);
        if exists(&to) { None } else { self.change_names(Verb::Link, &[&to], Some(&from)) }
    }

    fn rename(&self, base: u64, name: u64, to_base: u64, to: u64) -> Option<Call> {
        let (from, to) = (self.caller.path(base, name)?, self.caller.path(to_base, to)?);
        if exists(&from) { self.change_names(Verb::Rename, &[&from, &to], Some(&from)) } else { None }
    }

    /// `source` is the present name of the file that gets a new one.
    fn change_names(&self, verb: Verb, paths: &[&Path], source: Option<&Path>) -> Option<Call> {
        let entry = |path: &&Path| {
            let parent = path.parent()?.canonicalize().ok().filter(|parent| self.covers(parent))?;
            Some(parent.join(path.file_name()?))
        };
        let entries: Vec<PathBuf> = paths.iter().filter_map(entry).collect();
        let is_outside = |file: &Subject| !self.is_inside(file) && self.shares_device(&file.link);
        let moved_in = || self.named(source?.into()).filter(is_outside);
        (!entries.is_empty()).then(|| Call::ChangeNames { entries, verb, is_private: false, moved_in: moved_in() })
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
            true => Synced::Folder(subject),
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
        let inside = mappings.filter(|(path, _)| self.covers(path));
        let files: Vec<_> =
            inside.filter_map(|(path, range)| Some((Subject::at(path.clone(), path)?, range))).collect();
        (!files.is_empty()).then(|| self.sync(None, Synced::Files(files, SyncKind::Data)))
    }
}

/// A file with no name, such as that of shared memory, keeps nothing once its processes have ended.
fn use_outside(file: Subject, what: Use) -> Option<Call> {
    file.has_name.then_some(Call::UseOutside(file, what))
}
