//! How one file on the disk differs from what its readers see.
//!
//! The real file plays the page cache. A page is saved just before it is changed, and a power cut puts it back.

use super::call::WHOLE_FILE;
use nix::libc;
use nix::sys::statfs::{BTRFS_SUPER_MAGIC, EXT4_SUPER_MAGIC, FsType, OVERLAYFS_SUPER_MAGIC, fstatfs};
use nix::unistd::{Whence, lseek};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::{Duration, SystemTime};

/// Pages reach the disk in any order, and an appended tail ends with some sector.
const PAGE: u64 = 4096;
const SECTOR: u64 = 512;
const ZEROS: &[u8] = &[0; PAGE as usize];
/// How many pages of a mapped file are read at once.
const BATCH: u64 = 64;
/// The saved pages of one drive are kept in memory, up to this much.
pub(super) const MOST_SAVED_BYTES: u64 = 1 << 30;

/// How much of what was not synced goes.
#[derive(Clone, PartialEq)]
pub(super) enum Share {
    All,
    /// All but the pages of this range.
    AllBut(Range<u64>),
    Some,
    None,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    /// The next sync writes it.
    Dirty,
    /// It could not be written and has been marked clean, so no sync writes it until it is changed again.
    Failed,
}

struct Page {
    /// Zeros follow up to the end of the page.
    on_disk: Vec<u8>,
    status: Status,
}

impl Page {
    fn new(bytes: &[u8]) -> Page {
        Page { on_disk: if is_zero(bytes) { Vec::new() } else { bytes.into() }, status: Status::Dirty }
    }

    /// `bytes` is a whole page.
    fn matches(&self, bytes: &[u8]) -> bool {
        bytes.strip_prefix(&*self.on_disk).is_some_and(is_zero)
    }
}

#[derive(Default)]
pub(super) struct Unsynced {
    /// The bytes that all the drive's files had saved before the present change.
    pub saved_by_drive: u64,
    /// The length on the disk. It is an upper bound while a synchronous write may still be making the file longer.
    synced_length: u64,
    /// By number. A page past `synced_length` that is not here is dirty, and has zeros on the disk.
    pages: BTreeMap<u64, Page>,
    /// The least length that the file has been truncated to, while that is not on the disk.
    truncated_to: Option<u64>,
    /// Stores to memory are not seen, so all pages of a mapped file have been saved, except for its holes.
    is_mapped: bool,
    /// The pages of a mapped file that synchronous writes are putting on the disk, and that have not been read since.
    written_through: Vec<Range<u64>>,
    /// Whether it has been written since its last sync, be that a failed one.
    is_written: bool,
    /// Whether its next sync must allocate blocks or change its length, which goes through the journal.
    needs_blocks: bool,
    /// The time of modification that a mapped file was given when its sync failed. A later store changes it.
    failed_at: Option<SystemTime>,
}

fn is_zero(bytes: &[u8]) -> bool {
    ZEROS.starts_with(bytes)
}

fn page_numbers(range: &Range<u64>) -> Range<u64> {
    if range.is_empty() { 0..0 } else { range.start / PAGE..range.end.div_ceil(PAGE) }
}

/// What lies past the end of the file reads as zeros.
fn read(file: &File, start: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    let mut done = 0;
    while done < bytes.len() {
        match file.read_at(&mut bytes[done..], start + done as u64)? {
            0 => break,
            count => done += count,
        }
    }
    Ok(bytes)
}

fn seek(file: &File, from: u64, whence: Whence) -> Option<u64> {
    lseek(file, from as i64, whence).ok().map(|at| at as u64)
}

/// The parts of a range that are not holes.
fn extents(file: &File, range: Range<u64>) -> Vec<Range<u64>> {
    let next = |from: u64| {
        let start = seek(file, from, Whence::SeekData).filter(|&start| start < range.end)?;
        Some(start..seek(file, start, Whence::SeekHole)?.min(range.end))
    };
    std::iter::successors(next(range.start), |last| next(last.end)).collect()
}

/// Fails if a drive that has `saved` so many bytes has no room for `more`.
pub(super) fn demand(saved: u64, more: u64) -> io::Result<()> {
    if more <= MOST_SAVED_BYTES.saturating_sub(saved) {
        return Ok(());
    }
    Err(io::Error::other(format!("over {} GiB were mapped, or overwritten and not synced", MOST_SAVED_BYTES >> 30)))
}

impl Unsynced {
    pub fn new(synced_length: u64) -> Unsynced {
        Unsynced { synced_length, ..Unsynced::default() }
    }

    /// The memory that it takes, at most.
    pub fn saved_bytes(&self) -> u64 {
        self.pages.len() as u64 * PAGE
    }

    pub fn is_mapped(&self) -> bool {
        self.is_mapped
    }

    pub fn may_have_bytes(&self) -> bool {
        self.is_written || self.is_mapped
    }

    /// Whether a power cut could keep only a part of what a file of this length has not synced.
    pub fn can_tear(&self, length: u64) -> bool {
        let start = self.synced_length.min(self.truncated_to.unwrap_or(u64::MAX));
        let tail = if length > start { length.div_ceil(SECTOR) - start / SECTOR } else { 0 };
        let overwritten = self.pages.range(..start.div_ceil(PAGE)).take(2).count() as u64;
        self.is_mapped || tail + overwritten > 1
    }

    /// Whether a power cut would take nothing, so that there is no need to keep this.
    pub fn is_clean(&self) -> bool {
        self.pages.is_empty() && self.truncated_to.is_none() && !self.is_mapped && !self.is_written
    }

    /// Takes in what synchronous writes have done, all of which must have ended, and that someone else may have
    /// truncated the file.
    pub fn reconcile(&mut self, file: &File) -> io::Result<()> {
        let length = file.metadata()?.len();
        if self.synced_length == u64::MAX {
            self.synced_length = length;
        }
        if length < self.synced_length.min(self.truncated_to.unwrap_or(u64::MAX)) {
            self.truncated_to = Some(length);
            self.sync_truncation();
        }
        let end = self.synced_length.div_ceil(PAGE);
        for number in self.written_through.drain(..).flat_map(|numbers| numbers.start..numbers.end.min(end)) {
            let length = PAGE.min(self.synced_length - number * PAGE);
            self.pages.insert(number, Page::new(&read(file, number * PAGE, length)?));
        }
        Ok(())
    }

    /// Saves those of the range's pages that have not been saved.
    fn fill(&mut self, file: &File, range: Range<u64>) -> io::Result<()> {
        for number in page_numbers(&range) {
            if let Entry::Vacant(entry) = self.pages.entry(number) {
                let length = if self.is_mapped { 0 } else { self.synced_length.saturating_sub(number * PAGE) };
                entry.insert(Page::new(&read(file, number * PAGE, length.min(PAGE))?));
            }
        }
        Ok(())
    }

    fn fill_extents(&mut self, file: &File, range: Range<u64>) -> io::Result<()> {
        extents(file, range).into_iter().try_for_each(|extent| self.fill(file, extent))
    }

    fn save(&mut self, file: &File, range: Range<u64>) -> io::Result<()> {
        for (_, page) in self.pages.range_mut(page_numbers(&range)).filter(|(_, page)| page.status == Status::Failed) {
            page.status = Status::Dirty;
        }
        let end = if self.is_mapped { range.start } else { range.end.min(self.synced_length) };
        demand(self.saved_by_drive, end.saturating_sub(range.start))?;
        self.fill(file, range.start..end)
    }

    /// For a write that is about to happen. In a file that `is_preallocated`, the first write to a block changes its
    /// extent from unwritten to written, which goes through the journal.
    pub fn write(&mut self, file: &File, range: Range<u64>, is_preallocated: bool) -> io::Result<()> {
        self.is_written = true;
        self.needs_blocks = self.needs_blocks
            || range.end > self.synced_length
            || seek(file, range.start, Whence::SeekHole).is_none_or(|hole| hole < range.end);
        self.save(file, range.clone())?;
        self.needs_blocks |=
            is_preallocated && self.pages.range(page_numbers(&range)).any(|(_, page)| page.on_disk.is_empty());
        Ok(())
    }

    /// For writes that have already happened, and have made the file longer than this.
    pub fn note_append(&mut self, synced_length: u64) {
        self.synced_length = self.synced_length.min(synced_length);
        (self.is_written, self.needs_blocks) = (true, true);
    }

    /// For a truncation that is about to drop this range.
    pub fn truncate(&mut self, file: &File, dropped: Range<u64>) -> io::Result<()> {
        self.truncated_to = Some(dropped.start.min(self.truncated_to.unwrap_or(u64::MAX)));
        self.save(file, dropped)
    }

    pub fn map(&mut self, file: &File) -> io::Result<()> {
        if !self.is_mapped {
            demand(self.saved_by_drive, extents(file, WHOLE_FILE).iter().map(|part| part.end - part.start).sum())?;
            self.fill_extents(file, 0..self.synced_length)?;
            self.forget_failure();
            self.is_mapped = true;
        }
        Ok(())
    }

    /// Goes back to saving pages as they are written, for a file whose mappings turn out to be only read.
    pub fn unmap(&mut self, file: &File) -> io::Result<()> {
        self.fill_extents(file, 0..self.synced_length)?;
        self.is_mapped = false;
        for (number, page) in std::mem::take(&mut self.pages) {
            if !page.matches(&read(file, number * PAGE, PAGE)?) {
                self.is_written = true;
                self.pages.insert(number, page);
            }
        }
        Ok(())
    }

    /// Makes a truncation durable, as a commit of the journal does. What was written after it is still not.
    pub fn sync_truncation(&mut self) {
        let Some(length) = self.truncated_to.take() else { return };
        self.synced_length = self.synced_length.min(length);
        self.pages.retain(|number, page| {
            page.on_disk.truncate(length.saturating_sub(number * PAGE).min(PAGE) as usize);
            number * PAGE < length || page.status != Status::Dirty
        });
    }

    /// Whether a sync has anything to write.
    pub fn has_dirty_pages(&self, file: &File) -> io::Result<bool> {
        Ok(self.is_written || self.is_mapped && self.failed_at != Some(file.metadata()?.modified()?))
    }

    /// Marks the dirty pages clean without writing them, as Linux does when the device reports an error.
    pub fn fail(&mut self, file: &File) -> io::Result<()> {
        self.is_written = false;
        if self.is_mapped {
            return self.watch_for_stores(file);
        }
        self.fill_extents(file, self.synced_length..u64::MAX)?;
        self.pages.values_mut().for_each(|page| page.status = Status::Failed);
        Ok(())
    }

    /// A program may store the same bytes again, so comparing pages cannot tell a rewrite from a bare retry. A real
    /// sync write-protects the mapping, and the next store then updates the time of modification. On a filesystem
    /// that is not known to do so, the pages stay dirty.
    fn watch_for_stores(&mut self, file: &File) -> io::Result<()> {
        let known = [EXT4_SUPER_MAGIC, FsType(libc::XFS_SUPER_MAGIC as _), BTRFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC];
        if known.contains(&fstatfs(file)?.filesystem_type()) {
            let mark = file.metadata()?.modified()? - Duration::from_millis(1);
            file.set_modified(mark)?;
            file.sync_data()?;
            self.failed_at = Some(mark);
        }
        Ok(())
    }

    /// Makes the pages that could not be written dirty again.
    pub fn forget_failure(&mut self) {
        self.failed_at = None;
        for page in self.pages.values_mut().filter(|page| page.status == Status::Failed) {
            page.status = Status::Dirty;
            self.is_written = true;
        }
    }

    /// Writes the dirty pages in a range.
    pub fn sync(&mut self, file: &File, range: Range<u64>, is_preallocated: bool) -> io::Result<Written> {
        let length = file.metadata()?.len();
        let mut written =
            Written { has_stores: false, needs_journal: self.needs_blocks || self.truncated_to.is_some() };
        self.sync_truncation();
        if self.is_mapped {
            if self.has_dirty_pages(file)? {
                self.copy_stores(file, range.start..range.end.min(length), is_preallocated, &mut written)?;
                self.failed_at = None;
            }
            self.synced_length = length;
        } else {
            let numbers = page_numbers(&range);
            let end = range.end.min(length);
            self.fill_extents(file, self.synced_length..range.start.min(length))?;
            self.pages.retain(|number, page| page.status == Status::Failed || !numbers.contains(number));
            self.synced_length = if end == length { length } else { self.synced_length.max(end) };
        }
        if range == WHOLE_FILE {
            (self.is_written, self.needs_blocks) = (false, false);
        }
        Ok(written)
    }

    /// Brings the saved copy of a mapped file up to date.
    fn copy_stores(
        &mut self,
        file: &File,
        range: Range<u64>,
        is_preallocated: bool,
        written: &mut Written,
    ) -> io::Result<()> {
        let known_pages = self.pages.len();
        self.fill_extents(file, range.clone())?;
        let has_filled_hole = self.pages.len() > known_pages;
        let numbers = page_numbers(&range);
        let mut batch = (0..0, Vec::new());
        for (&number, page) in self.pages.range_mut(numbers.clone()) {
            if !batch.0.contains(&number) {
                let end = numbers.end.min(number + BATCH);
                batch = (number..end, read(file, number * PAGE, (end - number) * PAGE)?);
            }
            let bytes = &batch.1[((number - batch.0.start) * PAGE) as usize..][..PAGE as usize];
            if !page.matches(bytes) {
                written.has_stores = true;
                written.needs_journal |= page.on_disk.is_empty() && (is_preallocated || has_filled_hole);
                *page = Page::new(bytes);
            }
        }
        Ok(())
    }

    /// For a synchronous write that is about to happen, after [`Unsynced::write`]. Linux writes whole pages, and
    /// only those that the write touches.
    pub fn write_through(&mut self, file: &File, range: Range<u64>) -> io::Result<Written> {
        let written = Written { has_stores: true, needs_journal: self.needs_blocks || self.truncated_to.is_some() };
        self.sync_truncation();
        let numbers = page_numbers(&range);
        if self.is_mapped {
            self.written_through.push(numbers);
        } else {
            self.fill_extents(file, self.synced_length..range.start)?;
            self.pages.retain(|number, _| !numbers.contains(number));
        }
        self.synced_length = self.synced_length.max(range.end);
        if !self.is_mapped && self.pages.is_empty() && file.metadata()?.len() <= self.synced_length {
            (self.is_written, self.needs_blocks) = (false, false);
        }
        Ok(written)
    }

    /// For a write whose offset or order cannot be known, because it appends synchronously or races with a
    /// synchronous write. The file is taken to be synced up to wherever it ends when it is next looked at.
    pub fn leave_length_open(&mut self) {
        self.synced_length = u64::MAX;
    }

    /// Leaves the file as a power cut could, and gives how many bytes were lost. `file` must be open for writing.
    pub fn lose(mut self, file: &File, share: Share, keeps_journal: bool, rng: &mut ChaCha8Rng) -> io::Result<u64> {
        if keeps_journal {
            self.sync_truncation();
        }
        // What was written after a truncation cannot outlive it.
        let share = if self.truncated_to.is_some() { Share::All } else { share };
        let length = file.metadata()?.len();
        let has_failed = self.pages.values().any(|page| page.status == Status::Failed);
        let kept_length = match &share {
            _ if length <= self.synced_length || has_failed => self.synced_length,
            Share::Some => {
                // An end inside the tail is the outcome that no other cut has.
                let inside = self.synced_length / SECTOR + 1..length.div_ceil(SECTOR);
                if inside.is_empty() { length } else { rng.random_range(inside) * SECTOR }
            }
            Share::AllBut(kept) => kept.end.clamp(self.synced_length, length),
            Share::None => length,
            _ => self.synced_length,
        };
        file.set_len(kept_length)?;
        if self.is_mapped {
            self.fill_extents(file, 0..self.synced_length)?;
        }
        let mut lost = length.saturating_sub(kept_length);
        for (&number, page) in self.pages.range(..self.synced_length.div_ceil(PAGE)) {
            let is_lost = match &share {
                _ if page.status == Status::Failed || self.failed_at.is_some() => true,
                Share::All => true,
                Share::AllBut(kept) => !page_numbers(kept).contains(&number),
                Share::Some => rng.random_bool(0.5),
                Share::None => false,
            };
            if is_lost {
                lost += restore(file, number * PAGE, page, PAGE.min(self.synced_length - number * PAGE))?;
            }
        }
        Ok(lost)
    }
}

/// What a sync has found.
pub(super) struct Written {
    /// A mapped file had been stored to, which has changed its times.
    pub has_stores: bool,
    /// Even `fdatasync` has to commit the journal.
    pub needs_journal: bool,
}

/// Puts back the first `length` bytes of a page, and gives how many of them that changes.
fn restore(file: &File, start: u64, page: &Page, length: u64) -> io::Result<u64> {
    let cached = read(file, start, length)?;
    let mut old = page.on_disk.clone();
    old.resize(cached.len(), 0);
    if old == cached {
        return Ok(0);
    }
    file.write_all_at(&old, start)?;
    Ok(cached.iter().zip(&old).filter(|(cached, old)| cached != old).count() as u64)
}
