//! The files that have unsynced changes, and the memory and descriptors that following them takes.

use super::call::Subject;
use super::contents::{MOST_SAVED_BYTES, Unsynced, demand};
use super::keep::{Keep, Link};
use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Files past this many are held by a hard link, which is slower but takes no descriptor.
const MOST_OPEN: usize = 128;

/// Leads to a file whatever becomes of its names, and keeps its inode number from being used again.
enum Handle {
    Open(Arc<File>),
    Linked(Link),
}

impl Handle {
    fn file(&self) -> io::Result<Arc<File>> {
        match self {
            Handle::Open(file) => Ok(file.clone()),
            Handle::Linked(link) => File::open(&link.path).map(Arc::new),
        }
    }

    fn path(&self) -> PathBuf {
        match self {
            Handle::Open(file) => format!("/proc/self/fd/{}", file.as_raw_fd()).into(),
            Handle::Linked(link) => link.path.to_path_buf(),
        }
    }

    fn is_deleted(&self) -> bool {
        let own_links = u64::from(matches!(self, Handle::Linked(_)));
        fs::metadata(self.path()).is_ok_and(|metadata| metadata.nlink() <= own_links)
    }
}

#[derive(Default)]
pub(super) struct Files {
    /// By inode.
    all: BTreeMap<u64, (Handle, Unsynced)>,
    saved_bytes: u64,
    /// How many files were left when the deleted ones were last dropped.
    count_after_pruning: usize,
}

impl Files {
    pub fn inodes(&self) -> Vec<u64> {
        self.all.keys().copied().collect()
    }

    /// Each file that may have unsynced bytes, with its present length.
    pub fn dirty(&self) -> impl Iterator<Item = (&Unsynced, u64)> {
        let dirty = self.all.values().filter(|(_, unsynced)| unsynced.may_have_bytes());
        dirty.filter_map(|(handle, unsynced)| Some((unsynced, fs::metadata(handle.path()).ok()?.len())))
    }

    pub fn has(&self, inode: u64) -> bool {
        self.all.contains_key(&inode)
    }

    pub fn is_mapped(&self, inode: u64) -> bool {
        self.all.get(&inode).is_some_and(|(_, unsynced)| unsynced.is_mapped())
    }

    /// Begins to follow a file, unless it is followed already.
    pub fn add(&mut self, subject: &Subject, keep: &mut Keep) -> io::Result<()> {
        if self.has(subject.inode) {
            return Ok(());
        }
        if self.all.len() >= MOST_OPEN.max(2 * self.count_after_pruning) || self.saved_bytes > MOST_SAVED_BYTES / 2 {
            self.prune();
        }
        // A file that has no name, or has just been given another, cannot be linked.
        let link = (self.all.len() >= MOST_OPEN).then(|| keep.link(&subject.path).ok()).flatten();
        let handle = match link.filter(|link| link.inode == subject.inode) {
            Some(link) => Handle::Linked(link),
            None => Handle::Open(Arc::new(File::open(&subject.link)?)),
        };
        let metadata = handle.file()?.metadata()?;
        // Otherwise another thread has closed the descriptor, or replaced the file, since the call was stopped.
        if metadata.ino() == subject.inode {
            self.all.insert(subject.inode, (handle, Unsynced::new(metadata.len())));
        }
        Ok(())
    }

    fn prune(&mut self) {
        self.all.retain(|_, (handle, _)| !handle.is_deleted());
        self.saved_bytes = self.all.values().map(|(_, unsynced)| unsynced.saved_bytes()).sum();
        self.count_after_pruning = self.all.len();
    }

    /// Gives `None` for a file that is not followed. It is no longer followed afterwards if it is clean, or on an error.
    pub fn update<T>(
        &mut self,
        inode: u64,
        change: impl FnOnce(&mut Unsynced, &File) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        let Some((handle, mut unsynced)) = self.all.remove(&inode) else { return Ok(None) };
        unsynced.saved_by_drive = self.saved_bytes;
        self.saved_bytes -= unsynced.saved_bytes();
        let outcome = change(&mut unsynced, &*handle.file()?)?;
        if !unsynced.is_clean() {
            demand(self.saved_bytes, unsynced.saved_bytes())?;
            self.saved_bytes += unsynced.saved_bytes();
            self.all.insert(inode, (handle, unsynced));
        }
        Ok(Some(outcome))
    }

    /// Stops following a file, so that it stays as it is.
    pub fn remove(&mut self, inode: u64) {
        self.saved_bytes -= self.all.remove(&inode).map_or(0, |(_, unsynced)| unsynced.saved_bytes());
    }

    /// Hands over each file, opened for writing.
    pub fn drain(&mut self, mut take: impl FnMut(u64, Unsynced, &File) -> io::Result<()>) -> io::Result<()> {
        let files = std::mem::take(self).all;
        files
            .into_iter()
            .try_for_each(|(inode, (handle, unsynced))| take(inode, unsynced, &open_for_writing(&handle.path())?))
    }
}

/// A program may create a file read-only, and write it through the descriptor that it got.
fn open_for_writing(path: &Path) -> io::Result<File> {
    let open = || File::options().read(true).write(true).open(path);
    open().or_else(|_| {
        let permissions = fs::metadata(path)?.permissions();
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        let file = open();
        fs::set_permissions(path, permissions)?;
        file
    })
}
