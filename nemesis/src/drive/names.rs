//! The names that would outlive a power cut. Each file among them has a second link elsewhere, from which it
//! can come back.

use serde::Deserialize;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

/// A folder's time of change is this coarse at worst, so a listing that is younger may have missed one.
const TIME_GRAIN: Duration = Duration::from_secs(2);
const MOST_ATTEMPTS: usize = 20;

/// When a create, a rename or a delete becomes durable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Filesystem {
    /// At the next sync of anything, which commits the journal.
    #[default]
    Ext4,
    /// Only when its own folder is synced.
    Posix,
}

impl std::fmt::Display for Filesystem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(if *self == Filesystem::Ext4 { "ext4" } else { "POSIX" })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Named {
    /// Or a symbolic link.
    File(u64),
    Folder(u64),
}

#[derive(Clone)]
struct Listing {
    entries: Arc<BTreeMap<OsString, Named>>,
    metadata: Metadata,
    is_settled: bool,
    /// Keeps the folder's inode number from being used again.
    _handle: Arc<File>,
}

impl Listing {
    fn folders(&self) -> impl Iterator<Item = u64> {
        self.entries.values().filter_map(|named| if let Named::Folder(inode) = named { Some(*inode) } else { None })
    }
}

/// By each folder's inode.
type Tree = HashMap<u64, Listing>;

pub(super) struct Names {
    root: PathBuf,
    /// Holds a link to each file, named by its inode.
    keep: PathBuf,
    kept: HashSet<u64>,
    filesystem: Filesystem,
    seen: Tree,
    durable: Tree,
}

fn changed_at(metadata: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32)
}

/// Sockets and pipes are left as they are.
fn entries(folder: &Path) -> io::Result<BTreeMap<OsString, Named>> {
    let mut entries = BTreeMap::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let kind = entry.file_type()?;
        if kind.is_dir() {
            entries.insert(entry.file_name(), Named::Folder(entry.metadata()?.ino()));
        } else if kind.is_file() || kind.is_symlink() {
            entries.insert(entry.file_name(), Named::File(entry.ino()));
        }
    }
    Ok(entries)
}

fn is_same(one: &Tree, other: &Tree) -> bool {
    one.len() == other.len()
        && one.iter().all(|(inode, own)| other.get(inode).is_some_and(|other| other.entries == own.entries))
}

impl Names {
    pub fn new(root: &Path, keep: &Path, filesystem: Filesystem) -> io::Result<Names> {
        fs::create_dir_all(keep)?;
        let mut names = Names {
            root: root.into(),
            keep: keep.into(),
            kept: HashSet::new(),
            filesystem,
            seen: Tree::new(),
            durable: Tree::new(),
        };
        names.sync(None)?;
        Ok(names)
    }

    fn keep_file(&mut self, path: &Path, inode: u64) -> io::Result<()> {
        if self.kept.contains(&inode) {
            return Ok(());
        }
        let link = self.keep.join(inode.to_string());
        fs::hard_link(path, &link)?;
        if fs::symlink_metadata(&link)?.ino() != inode {
            fs::remove_file(link)?;
            return Err(io::Error::other(format!("{} keeps changing", path.display())));
        }
        self.kept.insert(inode);
        Ok(())
    }

    fn list(&mut self, folder: &Path, tree: &mut Tree) -> io::Result<()> {
        let metadata = fs::metadata(folder)?;
        let is_current = |known: &&Listing| known.is_settled && changed_at(&known.metadata) == changed_at(&metadata);
        let listing = match self.seen.get(&metadata.ino()).filter(is_current) {
            Some(known) => known.clone(),
            None => Listing {
                is_settled: changed_at(&metadata).elapsed().is_ok_and(|age| age > TIME_GRAIN),
                entries: Arc::new(entries(folder)?),
                _handle: Arc::new(File::open(folder)?),
                metadata: metadata.clone(),
            },
        };
        let is_known =
            self.seen.get(&metadata.ino()).is_some_and(|known| Arc::ptr_eq(&known.entries, &listing.entries));
        for (name, named) in listing.entries.iter() {
            match *named {
                Named::Folder(_) => self.list(&folder.join(name), tree)?,
                Named::File(inode) if !is_known && !self.kept.contains(&inode) => {
                    self.keep_file(&folder.join(name), inode)?
                }
                Named::File(_) => {}
            }
        }
        tree.insert(metadata.ino(), listing);
        Ok(())
    }

    /// Other threads go on renaming, so a listing counts only if it is the same as the one before it.
    fn look(&mut self) -> io::Result<()> {
        let mut obstacle = io::Error::other("its names never stood still");
        for _ in 0..MOST_ATTEMPTS {
            let mut tree = Tree::new();
            match self.list(&self.root.clone(), &mut tree) {
                Ok(()) if is_same(&std::mem::replace(&mut self.seen, tree), &self.seen) => return Ok(()),
                Ok(()) => {}
                Err(error) => obstacle = error,
            }
        }
        Err(obstacle)
    }

    /// For a sync of this inode, or with `None` of everything.
    pub fn sync(&mut self, inode: Option<u64>) -> io::Result<()> {
        self.look()?;
        let before = self.durable.clone();
        match inode.filter(|_| self.filesystem == Filesystem::Posix) {
            Some(inode) => self.sync_folder(inode),
            None => self.durable = self.seen.clone(),
        }
        if is_same(&before, &self.durable) { Ok(()) } else { self.drop_unneeded_links() }
    }

    fn sync_folder(&mut self, inode: u64) {
        let Some(listing) = self.seen.get(&inode).cloned() else { return };
        for child in listing.folders() {
            // A folder has one place, which is the last that was synced.
            for other in self.durable.values_mut().filter(|other| other.folders().any(|known| known == child)) {
                Arc::make_mut(&mut other.entries).retain(|_, named| *named != Named::Folder(child));
            }
            if let Some(seen) = self.seen.get(&child) {
                self.durable.entry(child).or_insert_with(|| Listing { entries: Arc::default(), ..seen.clone() });
            }
        }
        self.durable.insert(inode, listing);
        let named: HashSet<u64> = self.durable.values().flat_map(Listing::folders).collect();
        self.durable.retain(|inode, _| named.contains(inode) || self.seen.contains_key(inode));
    }

    fn drop_unneeded_links(&mut self) -> io::Result<()> {
        let named = self.durable.values().chain(self.seen.values()).flat_map(|listing| listing.entries.values());
        let needed: HashSet<u64> =
            named.filter_map(|named| if let Named::File(inode) = named { Some(*inode) } else { None }).collect();
        self.kept
            .extract_if(|inode| !needed.contains(inode))
            .try_for_each(|inode| fs::remove_file(self.keep.join(inode.to_string())))
    }

    /// Puts the names back as they were synced, and gives how many that changes. Nothing may be running.
    pub fn undo(&mut self) -> io::Result<u64> {
        self.restore(&self.root, fs::metadata(&self.root)?.ino(), &mut HashSet::new())
    }

    /// `done` ends the circle that folders make which have been moved into each other.
    fn restore(&self, folder: &Path, inode: u64, done: &mut HashSet<u64>) -> io::Result<u64> {
        let listing = self.durable.get(&inode).filter(|_| done.insert(inode));
        let wanted = listing.map(|listing| listing.entries.clone()).unwrap_or_default();
        let found = entries(folder)?;
        let stays = |name: &OsString| found.contains_key(name) && found.get(name) == wanted.get(name);
        for (name, named) in found.iter().filter(|(name, _)| !stays(name)) {
            let remove = if let Named::Folder(_) = named { fs::remove_dir_all } else { fs::remove_file::<PathBuf> };
            remove(folder.join(name))?;
        }
        let mut changes = found
            .keys()
            .chain(wanted.keys().filter(|name| !found.contains_key(*name)))
            .filter(|name| !stays(name))
            .count() as u64;
        for (name, named) in wanted.iter() {
            let path = folder.join(name);
            match *named {
                Named::File(_) if stays(name) => {}
                Named::File(inode) => fs::hard_link(self.keep.join(inode.to_string()), path)?,
                Named::Folder(inode) => {
                    if !stays(name) {
                        fs::create_dir(&path)?;
                        self.durable
                            .get(&inode)
                            .iter()
                            .try_for_each(|old| fs::set_permissions(&path, old.metadata.permissions()))?;
                    }
                    changes += self.restore(&path, inode, done)?;
                }
            }
        }
        Ok(changes)
    }
}
