//! What a file held at its last sync. Bytes are saved just before they are changed, so a change that
//! goes unseen is one that survives.

use nix::unistd::{Whence, lseek};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

/// Pages reach the disk in any order, and an appended tail ends with some sector.
const PAGE: u64 = 4096;
const SECTOR: u64 = 512;

/// How much of what was not synced goes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Share {
    All,
    Some,
}

pub(super) struct Unsynced {
    file: File,
    synced_length: u64,
    /// By number.
    pages: BTreeMap<u64, Vec<u8>>,
    was_cut: bool,
    /// Stores to memory are not seen, so all pages but its holes have been saved.
    is_mapped: bool,
}

impl Unsynced {
    /// `None` if the path has come to lead to another file.
    pub fn open(path: &Path, inode: u64) -> Option<Unsynced> {
        let file = File::options().read(true).write(true).open(path).ok()?;
        let synced_length = file.metadata().ok().filter(|metadata| metadata.ino() == inode)?.len();
        Some(Unsynced { file, synced_length, pages: BTreeMap::new(), was_cut: false, is_mapped: false })
    }

    pub fn weight(&self) -> u64 {
        self.pages.len() as u64 * PAGE
    }

    /// At most, if this range is saved too.
    pub fn weight_with(&self, range: &Range<u64>) -> u64 {
        self.weight() + range.end.min(self.synced_length).saturating_sub(range.start)
    }

    pub fn has_name(&self) -> bool {
        self.file.metadata().is_ok_and(|metadata| metadata.nlink() > 0)
    }

    fn read_page(&self, page: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; PAGE.min(self.synced_length - page * PAGE) as usize];
        self.file.read_exact_at(&mut bytes, page * PAGE)?;
        Ok(bytes)
    }

    pub fn save(&mut self, range: Range<u64>) -> io::Result<()> {
        let end = range.end.min(self.synced_length);
        if self.is_mapped || range.start >= end {
            return Ok(());
        }
        for page in range.start / PAGE..end.div_ceil(PAGE) {
            if !self.pages.contains_key(&page) {
                self.pages.insert(page, self.read_page(page)?);
            }
        }
        Ok(())
    }

    pub fn note_cut(&mut self) {
        self.was_cut = true;
    }

    /// The stretches that are no holes.
    fn data(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let seek = |from: u64, whence| lseek(&self.file, from as i64, whence).ok().map(|at| at as u64);
        let next =
            |from: u64| seek(from, Whence::SeekData).and_then(|start| Some(start..seek(start, Whence::SeekHole)?));
        std::iter::successors(next(0), |last| next(last.end)).collect::<Vec<_>>().into_iter()
    }

    pub fn stored_bytes(&self) -> u64 {
        self.data().map(|stretch| stretch.end - stretch.start).sum()
    }

    pub fn note_mapping(&mut self) -> io::Result<()> {
        self.data().try_for_each(|stretch| self.save(stretch))?;
        self.is_mapped = true;
        Ok(())
    }

    /// What is left to keep once the file has been synced.
    pub fn after_sync(self) -> Option<Unsynced> {
        let synced_length = self.is_mapped.then(|| self.file.metadata().ok())??.len();
        Some(Unsynced { synced_length, pages: BTreeMap::new(), was_cut: false, is_mapped: false, ..self })
    }

    /// Gives how many bytes were lost. `all_if_cut` keeps a truncation from outliving an earlier change of name.
    pub fn lose(mut self, share: Share, all_if_cut: bool, rng: &mut ChaCha8Rng) -> io::Result<u64> {
        let share = if self.was_cut && all_if_cut { Share::All } else { share };
        if self.was_cut && share == Share::Some {
            return Ok(0);
        }
        let length = self.file.metadata()?.len();
        let kept_length = match share {
            Share::Some if length > self.synced_length => {
                rng.random_range(self.synced_length..=length).next_multiple_of(SECTOR).min(length)
            }
            _ => self.synced_length,
        };
        self.file.set_len(kept_length)?;
        if self.is_mapped {
            self.add_filled_holes();
        }
        let mut lost = length.saturating_sub(kept_length);
        for (&page, old) in self.pages.iter().filter(|_| share == Share::All || rng.random_bool(0.5)) {
            lost += self.read_page(page)?.iter().zip(old).filter(|(new, old)| new != old).count() as u64;
            self.file.write_all_at(old, page * PAGE)?;
        }
        Ok(lost)
    }

    fn add_filled_holes(&mut self) {
        let length = self.synced_length;
        for page in self.data().flat_map(|stretch| stretch.start / PAGE..stretch.end.min(length).div_ceil(PAGE)) {
            if let Entry::Vacant(hole) = self.pages.entry(page) {
                hole.insert(vec![0; PAGE.min(length.saturating_sub(page * PAGE)) as usize]);
            }
        }
    }
}
