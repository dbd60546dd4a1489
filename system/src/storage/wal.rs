//! The write-ahead log: numbered segments of checksummed records. One thread writes them, and one
//! sync covers everything that queued up during the last.

use super::disk::{DiskFile, synced_length};
use super::{DataFolder, record, record::Decoded};
use crate::instruments::{Mark, Point, SECTOR_BYTES};
use anyhow::{Context, Result, bail, ensure};
use serde::{Serialize, de::DeserializeOwned};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{fs, io};

pub(crate) type SegmentId = u64;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Syncing {
    BeforeAck,
    /// `Bug::AckBeforeSync`.
    Lazily,
}

type Done = Box<dyn FnOnce(io::Result<()>) + Send>;

enum Job {
    Write(Vec<u8>),
    Roll(SegmentId),
    Remove(SegmentId),
    Notify(Done),
}

pub(crate) struct Wal {
    jobs: Sender<Job>,
    oldest: SegmentId,
    segment: SegmentId,
    pending: Vec<u8>,
}

fn segment_path(folder: &DataFolder, id: SegmentId) -> PathBuf {
    folder.path.join(format!("log-{id:08}"))
}

/// Whether a sector of the record is still zeros, from the record's start on. A power cut can lose one sector of a
/// write and keep a later one.
fn has_unwritten_sector(bytes: &[u8], record: Range<usize>) -> bool {
    let first = record.start / SECTOR_BYTES * SECTOR_BYTES;
    (first..record.end).step_by(SECTOR_BYTES).any(|sector| {
        let part = bytes.get(sector.max(record.start)..sector + SECTOR_BYTES);
        part.is_some_and(|part| part.iter().all(|&byte| byte == 0))
    })
}

impl Wal {
    pub fn create(folder: &DataFolder) -> Result<Wal> {
        Self::start(folder, 1, 1, Syncing::BeforeAck)
    }

    /// Gives `replay` each record with its segment and size, and cuts off a torn tail that was never synced.
    pub fn open<R: DeserializeOwned>(
        folder: &DataFolder,
        syncing: Syncing,
        mut replay: impl FnMut(SegmentId, R, usize),
    ) -> Result<Wal> {
        let mut ids: Vec<SegmentId> = folder.list("log-")?.iter().filter_map(|(id, _)| id.parse().ok()).collect();
        ids.sort_unstable();
        let (Some(&first), Some(&last)) = (ids.first(), ids.last()) else {
            bail!("{} has lost its log", folder.path.display());
        };
        let reached = folder.list("reached-")?.iter().filter_map(|(id, _)| id.parse().ok()).max();
        let last = reached.unwrap_or(last).max(last);
        for id in first..=last {
            let path = segment_path(folder, id);
            let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            let end = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |at| at + 1);
            let mut at = 0;
            while at < end {
                let damaged = || format!("{} is damaged at byte {at}", path.display());
                match record::decode(&bytes[at..end]) {
                    Decoded::Whole { payload, size } => {
                        replay(id, rmp_serde::from_slice(payload).with_context(damaged)?, size);
                        at += size;
                    }
                    Decoded::Torn => break,
                    Decoded::Damaged { size } if has_unwritten_sector(&bytes, at..at + size) => break,
                    Decoded::Damaged { .. } => bail!(damaged()),
                }
            }
            let synced = synced_length(&path);
            ensure!(
                at as u64 >= synced,
                "{} is damaged at byte {at}: {synced} bytes were synced, so acknowledged writes are missing; \
                 the node needs `shardkv member replace`",
                path.display()
            );
            if at < bytes.len() {
                // A segment is synced whole before the next one is made.
                ensure!(id == last, "{} is damaged at byte {at}", path.display());
                // Zeros alone are the room that was made for more records.
                if Mark::TornTail.reach_if(at < end) {
                    tracing::warn!(file = %path.display(), bytes = end - at, "cut a torn tail");
                }
                fs::File::options().write(true).open(&path)?.set_len(at as u64)?;
            }
        }
        Self::start(folder, first, last, syncing)
    }

    fn start(folder: &DataFolder, oldest: SegmentId, segment: SegmentId, syncing: Syncing) -> Result<Wal> {
        let path = segment_path(folder, segment);
        let file = folder.disk.append(&path).with_context(|| format!("cannot write {}", path.display()))?;
        let writer = Writer { folder: folder.clone(), path, file, unsynced_since: None, syncing };
        let (jobs, queue) = mpsc::channel();
        std::thread::Builder::new().name("log".into()).spawn(move || writer.run(queue))?;
        Ok(Wal { jobs, oldest, segment, pending: Vec::new() })
    }

    /// The first segment that there was when the log was opened.
    pub fn oldest_segment(&self) -> SegmentId {
        self.oldest
    }

    /// The segment that records now go to.
    pub fn segment(&self) -> SegmentId {
        self.segment
    }

    /// Returns the record's size. It is written by the next [`Wal::sync`] at the latest.
    pub fn push(&mut self, record: &impl Serialize) -> usize {
        let before = self.pending.len();
        record::encode(&mut self.pending, record);
        self.pending.len() - before
    }

    /// Calls `done` once everything so far is durable. After one failure, every call fails.
    pub fn sync(&mut self, done: impl FnOnce(io::Result<()>) + Send + 'static) {
        self.send(Job::Notify(Box::new(done)));
    }

    pub fn sync_and_wait(&mut self) -> io::Result<()> {
        let (done, result) = mpsc::channel();
        self.sync(move |outcome| drop(done.send(outcome)));
        result.recv().map_err(io::Error::other)?
    }

    pub fn roll(&mut self) {
        self.segment += 1;
        self.send(Job::Roll(self.segment));
    }

    /// Removes the oldest segment, once everything so far is durable.
    pub fn remove(&mut self, segment: SegmentId) {
        self.send(Job::Remove(segment));
    }

    fn send(&mut self, job: Job) {
        let write = (!self.pending.is_empty()).then(|| Job::Write(std::mem::take(&mut self.pending)));
        for job in write.into_iter().chain([job]) {
            self.jobs.send(job).expect("the writer outlives the log");
        }
    }
}

struct Writer {
    folder: DataFolder,
    path: PathBuf,
    file: Box<dyn DiskFile>,
    unsynced_since: Option<Instant>,
    syncing: Syncing,
}

impl Writer {
    fn run(mut self, queue: Receiver<Job>) {
        // After a failed sync the kernel may have dropped the pages, so a later success proves nothing.
        let mut health = Ok(());
        loop {
            let first = match queue.recv_timeout(Duration::from_millis(200)) {
                Err(RecvTimeoutError::Disconnected) => return,
                job => job.ok(),
            };
            let mut waiting = Vec::new();
            for job in first.into_iter().chain(queue.try_iter()) {
                match job {
                    Job::Notify(done) => waiting.push(done),
                    job => health = health.and_then(|()| self.work(job)),
                }
            }
            let overdue = |since: Instant| since.elapsed() >= Duration::from_millis(200);
            if self.syncing == Syncing::BeforeAck || self.unsynced_since.is_some_and(overdue) {
                health = health.and_then(|()| self.sync());
            }
            for done in waiting {
                let failure = |error| io::Error::other(format!("cannot write {}: {error}", self.path.display()));
                done(health.as_ref().copied().map_err(failure));
            }
        }
    }

    fn work(&mut self, job: Job) -> io::Result<()> {
        match job {
            Job::Write(bytes) => {
                Point::LogBeforeWrite.pass_blocking();
                self.unsynced_since.get_or_insert_with(Instant::now);
                self.file.write_all(&bytes)?;
                self.file.make_room(bytes.len())?;
            }
            Job::Roll(segment) => {
                // Only the last segment may end in zeros.
                if self.file.trim()? {
                    self.unsynced_since.get_or_insert_with(Instant::now);
                }
                self.sync()?;
                self.path = segment_path(&self.folder, segment);
                self.file = self.folder.disk.append(&self.path)?;
                Point::LogSegmentCreated.pass_blocking();
                // Without this mark, a log that had lost its newest segment would look whole.
                let older = self.folder.list("reached-")?;
                self.folder.disk.append(&self.folder.path.join(format!("reached-{segment}")))?;
                older.iter().try_for_each(|(_, mark)| self.folder.disk.remove(mark))?;
            }
            Job::Remove(segment) => {
                self.sync()?;
                Point::SnapshotBeforePurge.pass_blocking();
                self.folder.disk.remove(&segment_path(&self.folder, segment))?;
                Mark::SegmentRemoved.reach();
                Point::SnapshotAfterPurge.pass_blocking();
            }
            Job::Notify(_) => unreachable!("answered by the caller"),
        }
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        if self.unsynced_since.take().is_some() {
            Point::LogBeforeSync.pass_blocking();
            self.file.sync()?;
            Point::LogAfterSync.pass_blocking();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
