//! What `/proc` tells of a thread that is stopped in a system call.

use crate::machine::procfs::{self, field};
use crate::machine::root::paths::{resolve, resolve_parent};
use nix::libc;
use nix::unistd::Pid;
use std::cell::Cell;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const MOST_VECTORS: u64 = 1024;
const LONGEST_LINE: u64 = 1024;

pub(super) struct Caller {
    pub thread: Pid,
    /// Its folder in `/proc`.
    root: PathBuf,
    was_denied: Cell<bool>,
}

/// The state of an open file.
pub(super) struct Opened {
    pub flags: i32,
    pub position: u64,
}

impl Caller {
    pub fn new(thread: Pid) -> Caller {
        Caller { thread, root: format!("/proc/{thread}").into(), was_denied: Cell::new(false) }
    }

    /// Whether something could not be read for want of permission, as for a process that is not dumpable.
    pub fn was_denied(&self) -> bool {
        self.was_denied.get()
    }

    fn checked<T>(&self, outcome: io::Result<T>) -> Option<T> {
        if outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
            self.was_denied.set(true);
        }
        outcome.ok()
    }

    fn text(&self, file: &str) -> Option<String> {
        self.checked(procfs::read(self.thread, file))
    }

    /// False only once the thread has ended, or sleeps in some other system call.
    pub fn may_be_writing(&self) -> bool {
        use libc::{SYS_copy_file_range, SYS_sendfile, SYS_splice};
        use libc::{SYS_pwrite64, SYS_pwritev, SYS_pwritev2, SYS_write, SYS_writev};
        let Some(state) = self.text("syscall") else { return self.was_denied() };
        let Some(call) = state.split(' ').next().and_then(|number| number.parse().ok()) else { return true };
        [SYS_write, SYS_pwrite64, SYS_writev, SYS_pwritev, SYS_pwritev2].contains(&call)
            || [SYS_sendfile, SYS_splice, SYS_copy_file_range].contains(&call)
    }

    /// The link through which a descriptor can be reached.
    pub fn link(&self, descriptor: u64) -> PathBuf {
        self.root.join(format!("fd/{}", descriptor as i32))
    }

    /// The path of what a link leads to. It is `None` for a socket or a pipe.
    pub fn target(&self, link: &Path) -> Option<PathBuf> {
        self.checked(fs::read_link(link)).filter(|path| path.is_absolute())
    }

    pub fn opened(&self, descriptor: u64) -> Option<Opened> {
        let info = self.text(&format!("fdinfo/{}", descriptor as i32))?;
        let flags = u32::from_str_radix(field(&info, "flags:")?, 8).ok()? as i32;
        Some(Opened { flags, position: field(&info, "pos:")?.parse().ok()? })
    }

    /// As much as is mapped there.
    fn memory(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        let read = self.checked(File::open(self.root.join("mem")))?.read_at(&mut bytes, address).ok()?;
        bytes.truncate(read);
        Some(bytes)
    }

    /// `None` for a null pointer too.
    pub fn number(&self, address: u64) -> Option<u64> {
        Some(u64::from_ne_bytes(self.memory(Some(address).filter(|&address| address != 0)?, 8)?.try_into().ok()?))
    }

    /// The first line in a buffer, or the start of it.
    pub fn line(&self, address: u64, length: u64) -> Option<String> {
        let bytes = self.memory(address, length.min(LONGEST_LINE) as usize)?;
        Some(String::from_utf8_lossy(&bytes).trim_start().lines().next()?.into())
    }

    /// The bytes in a list of `iovec`s.
    pub fn total(&self, address: u64, count: u64) -> u64 {
        let vectors =
            self.memory(address, count.min(MOST_VECTORS) as usize * size_of::<libc::iovec>()).unwrap_or_default();
        let lengths = vectors.as_chunks().0.iter().skip(1).step_by(2);
        lengths.map(|&length| u64::from_ne_bytes(length)).fold(0, u64::saturating_add)
    }

    /// The path argument at `address`, relative to the descriptor `base`. The result goes through `/proc`, so it
    /// leads to what the caller sees in its own mount namespace.
    pub fn path(&self, base: u64, address: u64) -> Option<PathBuf> {
        let bytes = self.memory(address, libc::PATH_MAX as usize)?;
        let name = Path::new(OsStr::from_bytes(bytes.split(|&byte| byte == 0).next()?));
        let (start, rest) = match name.strip_prefix("/") {
            Ok(rest) => (self.root.join("root"), rest),
            Err(_) if base as i32 == libc::AT_FDCWD => (self.root.join("cwd"), name),
            Err(_) => (self.link(base), name),
        };
        let Some(own_root) = self.own_root() else { return Some(start.join(rest)) };
        let start = self.target(&start)?;
        resolve_parent(&self.root.join("root"), &start.strip_prefix(own_root).ok()?.join(rest)).ok()
    }

    /// The folder that the caller sees as `/`, if it is in a container. The kernel would follow the links in there
    /// from our own root, so they are followed for it.
    fn own_root(&self) -> Option<PathBuf> {
        self.target(&self.root.join("root")).filter(|root| root != Path::new("/"))
    }

    /// A result of [`Caller::path`] that can be opened, even if its last name is a link.
    pub fn followed(&self, path: PathBuf) -> Option<PathBuf> {
        let root = self.root.join("root");
        match path.strip_prefix(&root) {
            Ok(rest) if self.own_root().is_some() => resolve(&root, rest).ok(),
            _ => Some(path),
        }
    }

    /// The files that have a shared mapping at these addresses, each with the range of it that is mapped there.
    pub fn shared_mappings(&self, addresses: Range<u64>) -> Vec<(PathBuf, Range<u64>)> {
        let mapping = |line: &str| {
            let Range { start, end } = procfs::addresses(line)?;
            let mut fields = line.split(' ').skip(1);
            let is_shared = fields.next()?.ends_with('s');
            let offset = u64::from_str_radix(fields.next()?, 16).ok()?;
            let (from, to) = (start.max(addresses.start), end.min(addresses.end));
            let path = PathBuf::from(&line[line.find('/')?..]);
            (is_shared && from < to).then(|| (path, offset + (from - start)..offset + (to - start)))
        };
        self.text("maps").unwrap_or_default().lines().filter_map(mapping).collect()
    }
}
