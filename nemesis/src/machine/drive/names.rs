//! The creates, renames and deletes that a power cut would undo.
//!
//! Just before the node first changes a directory entry, what the entry leads to is saved. So an entry that anyone
//! else changes, such as a user's own fault, stays as it is.

use super::keep::{Keep, Link};
use nix::fcntl::AtFlags;
use nix::sys::stat::fstatat;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// What a directory entry leads to on the disk.
enum Entry {
    Absent,
    /// Anything but a folder.
    File(Link),
    /// The handle has its permissions, and keeps its inode number from being used again.
    Folder(u64, File),
}

impl Entry {
    fn inode(&self) -> Option<u64> {
        match self {
            Entry::Absent => None,
            Entry::File(link) => Some(link.inode),
            Entry::Folder(inode, _) => Some(*inode),
        }
    }
}

/// A folder with unsynced changes.
struct Changed {
    entries: BTreeMap<OsString, Entry>,
    /// Keeps the folder's inode number from being used again.
    handle: File,
}

#[derive(Default)]
pub(super) struct Names {
    /// By the folder's inode.
    folders: HashMap<u64, Changed>,
}

fn inode_at(path: &Path) -> Option<u64> {
    path.symlink_metadata().ok().map(|metadata| metadata.ino())
}

/// Each with its inode.
fn subfolders(folder: &Path) -> io::Result<Vec<(PathBuf, u64)>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            found.push((entry.path(), entry.metadata()?.ino()));
        }
    }
    Ok(found)
}

fn read_entry(path: &Path, keep: &mut Keep) -> io::Result<Entry> {
    let mut read = || {
        let metadata = path.symlink_metadata()?;
        Ok(if metadata.is_dir() {
            Entry::Folder(metadata.ino(), File::open(path)?)
        } else {
            Entry::File(keep.link(path)?)
        })
    };
    read().or_else(
        |error: io::Error| if error.kind() == io::ErrorKind::NotFound { Ok(Entry::Absent) } else { Err(error) },
    )
}

impl Names {
    /// For an entry that is about to change.
    pub fn save(&mut self, path: &Path, keep: &mut Keep) -> io::Result<()> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
        // If the folder has just gone, the call fails.
        let Ok(handle) = File::open(parent) else { return Ok(()) };
        let inode = handle.metadata()?.ino();
        let folder = self.folders.entry(inode).or_insert(Changed { entries: BTreeMap::new(), handle });
        if !folder.entries.contains_key(name) {
            folder.entries.insert(name.into(), read_entry(path, keep)?);
        }
        Ok(())
    }

    /// Whether the name has been given to its file since the last sync of names.
    pub fn is_unsynced(&self, path: &Path, inode: u64) -> bool {
        let entry = || self.folders.get(&inode_at(path.parent()?)?)?.entries.get(path.file_name()?);
        !self.folders.is_empty() && entry().is_some_and(|entry| entry.inode() != Some(inode))
    }

    /// Whether the file has a name on the disk that it has since lost.
    pub fn has_moved(&self, inode: u64) -> bool {
        self.folders.values().flat_map(|folder| folder.entries.values()).any(|entry| entry.inode() == Some(inode))
    }

    pub fn has_changes(&self) -> bool {
        !self.folders.is_empty()
    }

    pub fn sync_all(&mut self) {
        self.folders.clear();
    }

    pub fn sync_folder(&mut self, inode: u64) {
        let Some(Changed { entries, handle }) = self.folders.remove(&inode) else { return };
        let children = entries.keys().filter_map(|name| fstatat(&handle, &**name, AtFlags::AT_SYMLINK_NOFOLLOW).ok());
        let children: HashSet<u64> = children.map(|child| child.st_ino).collect();
        // A folder has one place, which is the last that was synced.
        for entry in self.folders.values_mut().flat_map(|folder| folder.entries.values_mut()) {
            if matches!(entry, Entry::Folder(child, _) if children.contains(child)) {
                *entry = Entry::Absent;
            }
        }
    }

    /// Puts the names under `root` back as they were synced, and gives how many that changes. Nothing may be running.
    pub fn undo(&mut self, root: &Path, keep: &mut Keep) -> io::Result<u64> {
        if self.folders.is_empty() {
            return Ok(0);
        }
        let mut undo = Undo { names: self, keep, set_aside: HashMap::new(), placed: HashSet::new(), changes: 0 };
        let inode = root.metadata()?.ino();
        undo.take_out(root, inode)?;
        undo.put_back(root, inode)?;
        undo.set_aside.values().try_for_each(fs::remove_dir_all)?;
        Ok(undo.changes)
    }
}

/// All that is in the wrong place is taken out first, since a folder may have to go back to anywhere.
struct Undo<'a> {
    names: &'a Names,
    keep: &'a mut Keep,
    /// The folders that have been taken out, by inode.
    set_aside: HashMap<u64, PathBuf>,
    /// The folders that have been put back. This ends the circle made by folders that were moved into each other.
    placed: HashSet<u64>,
    changes: u64,
}

impl<'a> Undo<'a> {
    fn saved(&self, inode: u64) -> impl Iterator<Item = (&'a OsString, &'a Entry)> + use<'a> {
        self.names.folders.get(&inode).into_iter().flat_map(|folder| &folder.entries)
    }

    fn take_out(&mut self, folder: &Path, inode: u64) -> io::Result<()> {
        subfolders(folder)?.iter().try_for_each(|(path, inode)| self.take_out(path, *inode))?;
        for (name, entry) in self.saved(inode) {
            let path = folder.join(name);
            let Ok(found) = path.symlink_metadata() else { continue };
            if entry.inode() == Some(found.ino()) {
                continue;
            }
            // An entry that is to lead to something else is counted when that is put back.
            self.changes += u64::from(entry.inode().is_none());
            if found.is_dir() {
                let aside = self.keep.unused_path();
                fs::rename(path, &aside)?;
                self.set_aside.insert(found.ino(), aside);
            } else {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    /// `inode` is the one that the folder had, which differs from its present one if it had to be made again.
    fn put_back(&mut self, folder: &Path, inode: u64) -> io::Result<()> {
        let mut below = subfolders(folder)?;
        for (name, entry) in self.saved(inode).filter(|(name, _)| inode_at(&folder.join(name)).is_none()) {
            let path = folder.join(name);
            match entry {
                Entry::File(link) => fs::hard_link(&link.path, path)?,
                Entry::Folder(inode, handle) if self.placed.insert(*inode) => {
                    if let Some(aside) = self.set_aside.remove(inode) {
                        fs::rename(aside, &path)?;
                    } else {
                        fs::create_dir(&path)?;
                        fs::set_permissions(&path, handle.metadata()?.permissions())?;
                    }
                    below.push((path, *inode));
                }
                Entry::Absent | Entry::Folder(..) => continue,
            }
            self.changes += 1;
        }
        below.iter().try_for_each(|(path, inode)| self.put_back(path, *inode))
    }
}
