//! Notices a node that keeps its data outside its folder.
//!
//! Files out there may be the user's own, so a power cut leaves them alone. That does no harm for a log or a pid
//! file. But if the node reads back after a cut what it had been writing before, the cut has tested nothing.

use super::call::{Subject, Use};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use std::collections::HashMap;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

/// Files that are read back count as data once they have had this many writes together. A pid file has fewer.
const WRITES_OF_DATA: u32 = 12;
/// The count of writes for a file that is mapped, whose stores are not seen.
const COUNTLESS: u32 = u32::MAX;
/// Watches are a limited resource, and this many files are enough to tell.
const MOST_WATCHES: usize = 1024;

#[derive(Default)]
pub(super) struct Outside {
    inotify: Option<OwnedFd>,
    /// The files written since the last cut, by watch, each under the name that it was written by.
    written: HashMap<i32, PathBuf>,
    /// The writes are counted by name, since a file that is replaced through a rename is a new one each time.
    writes: HashMap<PathBuf, u32>,
    /// The files that a cut has spared and that have not been written since, by watch, with their counts of writes.
    spared: HashMap<i32, (PathBuf, u32)>,
    /// The length that each file had before its unsynced writes, by watch, in case it is moved into the folder.
    synced_lengths: HashMap<i32, u64>,
    writes_read_back: u32,
    data: Option<PathBuf>,
}

impl Outside {
    pub fn note(&mut self, file: &Subject, what: Use) {
        if self.data.is_some() {
            return;
        }
        self.take_events();
        if self.inotify.is_none() {
            self.inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        }
        let Some(inotify) = &self.inotify else { return };
        let Ok(watch) = inotify::add_watch(inotify, &file.link, WatchFlags::ACCESS) else { return };
        let writes = match what {
            Use::Write { .. } => 1,
            Use::Map => {
                self.read_back(watch);
                COUNTLESS
            }
            Use::Empty => 0,
        };
        self.spared.remove(&watch);
        if self.written.len() < MOST_WATCHES || self.written.contains_key(&watch) {
            self.written.insert(watch, file.path.clone());
            let count = self.writes.entry(file.path.clone()).or_default();
            *count = count.saturating_add(writes);
            if let Use::Write { is_synchronous: false } = what {
                self.synced_lengths.entry(watch).or_insert(file.length);
            } else {
                self.synced_lengths.remove(&watch);
            }
        } else if let Some(inotify) = &self.inotify {
            // It fails only if the file has gone, and its watch with it.
            let _ = inotify::remove_watch(inotify, watch);
        }
    }

    /// The watch of a file that has been written.
    fn watch_of(&self, file: &Subject) -> Option<i32> {
        let inotify = self.inotify.as_ref()?;
        // A file that is being watched gives the same watch again.
        let watch = inotify::add_watch(inotify, &file.link, WatchFlags::ACCESS).ok()?;
        if self.written.contains_key(&watch) || self.spared.contains_key(&watch) {
            return Some(watch);
        }
        inotify::remove_watch(inotify, watch).ok().and(None)
    }

    /// For a file that is moved into the folder. Gives the length that it had before its unsynced writes, if any.
    pub fn forget(&mut self, file: &Subject) -> Option<u64> {
        let watch = self.watch_of(file)?;
        inotify::remove_watch(self.inotify.as_ref()?, watch).ok()?;
        self.written.remove(&watch);
        self.spared.remove(&watch);
        self.synced_lengths.remove(&watch)
    }

    pub fn sync(&mut self, file: &Subject) {
        if let Some(watch) = self.watch_of(file) {
            self.synced_lengths.remove(&watch);
        }
    }

    pub fn sync_all(&mut self) {
        self.synced_lengths.clear();
    }

    fn take_events(&mut self) {
        let Some(inotify) = self.inotify.take() else { return };
        let mut buffer = [MaybeUninit::uninit(); 1024];
        let mut events = inotify::Reader::new(&inotify, &mut buffer);
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::IGNORED) {
                self.written.remove(&event.wd());
                self.spared.remove(&event.wd());
                self.synced_lengths.remove(&event.wd());
            } else {
                self.read_back(event.wd());
            }
        }
        self.inotify = Some(inotify);
    }

    fn read_back(&mut self, watch: i32) {
        let Some((path, writes)) = self.spared.remove(&watch) else { return };
        self.writes_read_back = self.writes_read_back.saturating_add(writes);
        if self.writes_read_back >= WRITES_OF_DATA {
            self.data.get_or_insert(path);
        }
    }

    /// What set-up has written counts as synced, but its mappings can still be stored to.
    pub fn end_set_up(&mut self) {
        self.writes.values_mut().filter(|writes| **writes != COUNTLESS).for_each(|writes| *writes = 0);
    }

    pub fn cut_power(&mut self) {
        self.take_events();
        self.sync_all();
        self.writes_read_back = 0;
        let writes = std::mem::take(&mut self.writes);
        self.spared.extend(self.written.drain().map(|(watch, path)| (watch, (path.clone(), writes[&path]))));
    }

    /// One of the files in which the node has been found to keep data.
    pub fn data(&mut self) -> Option<&Path> {
        self.take_events();
        self.data.as_deref()
    }
}
