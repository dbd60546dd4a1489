//! Raft's log and vote, kept in memory and in the write-ahead log.

use super::instruments::promises::{entry_id, promise_of};
use crate::instruments::promises::{self, LogEpoch};
use crate::instruments::{Knob, Mark, Point};
use crate::protocol::Command;
use crate::protocol::raft::{Entry, LogId, Types, Vote};
use crate::storage::{DataFolder, SegmentId, Syncing, Wal};
use anyhow::{Result, ensure};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogState, RaftLogReader};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::{Bound, RangeBounds};
use std::sync::{Arc, Mutex, MutexGuard};

#[derive(Serialize, Deserialize)]
enum Record {
    Vote(Vote),
    Entry(Entry),
    TruncateAfter(Option<LogId>),
    Purge(LogId),
}

#[derive(Default)]
struct Segment {
    bytes: usize,
    /// The lowest index ever written here, and the highest that has not been truncated.
    indexes: Option<(u64, u64)>,
}

/// What the records add up to.
#[derive(Default)]
struct Contents {
    vote: Option<Vote>,
    purged: Option<LogId>,
    /// Each entry with its size.
    entries: VecDeque<(Entry, usize)>,
    segments: BTreeMap<SegmentId, Segment>,
}

impl Contents {
    fn apply(&mut self, segment: SegmentId, record: Record, size: usize) {
        let segment = self.segments.entry(segment).or_default();
        segment.bytes += size;
        match record {
            Record::Vote(vote) => self.vote = Some(vote),
            Record::Entry(entry) => {
                let index = entry.log_id.index;
                let (low, high) = segment.indexes.unwrap_or((index, index));
                segment.indexes = Some((low.min(index), high.max(index)));
                self.entries.push_back((entry, size));
            }
            Record::TruncateAfter(kept) => {
                self.entries.truncate(kept.map_or(0, |id| self.position(id.index + 1)));
                for (_, high) in self.segments.values_mut().filter_map(|segment| segment.indexes.as_mut()) {
                    *high = kept.map_or(0, |id| id.index).min(*high);
                }
            }
            Record::Purge(id) => {
                self.entries.drain(..self.position(id.index + 1));
                self.purged = self.purged.max(Some(id));
            }
        }
    }

    /// How many entries come before `index`.
    fn position(&self, index: u64) -> usize {
        self.entries.partition_point(|(entry, _)| entry.log_id.index < index)
    }

    fn range(&self, range: impl RangeBounds<u64>) -> impl Iterator<Item = &(Entry, usize)> {
        let start = match range.start_bound() {
            Bound::Included(&index) => index,
            Bound::Excluded(&index) => index + 1,
            Bound::Unbounded => 0,
        };
        self.entries.range(self.position(start)..).take_while(move |(entry, _)| range.contains(&entry.log_id.index))
    }
}

struct Inner {
    wal: Wal,
    contents: Contents,
}

impl Inner {
    fn write(&mut self, record: Record) {
        let size = self.wal.push(&record);
        self.contents.apply(self.wal.segment(), record, size);
    }

    fn purge(&mut self, id: LogId) {
        // The only copy of the vote may be in a segment that is about to go.
        if let Some(vote) = self.contents.vote {
            self.write(Record::Vote(vote));
        }
        self.write(Record::Purge(id));
        while let Some(oldest) = self.contents.segments.first_entry()
            && *oldest.key() < self.wal.segment()
            && oldest.get().indexes.is_none_or(|(_, high)| high <= id.index)
        {
            self.wal.remove(oldest.remove_entry().0);
        }
    }

    fn roll(&mut self) {
        Mark::SegmentRolled.reach();
        self.wal.roll();
        self.contents.segments.entry(self.wal.segment()).or_default();
    }
}

#[derive(Clone)]
pub(super) struct Log(Arc<Mutex<Inner>>);

impl Log {
    pub fn create(folder: &DataFolder, first: Option<Entry>) -> Result<()> {
        let mut wal = Wal::create(folder)?;
        if let Some(entry) = first {
            wal.push(&Record::Entry(entry));
        }
        Ok(wal.sync_and_wait()?)
    }

    pub fn open(folder: &DataFolder, syncing: Syncing) -> Result<Log> {
        let mut contents = Contents::default();
        let wal = Wal::open(folder, syncing, |segment, record, size| contents.apply(segment, record, size))?;
        // Segments with no record must be removed in their turn too.
        for id in wal.oldest_segment()..=wal.segment() {
            contents.segments.entry(id).or_default();
        }
        let first = contents.purged.map_or(0, |id| id.index + 1);
        let whole = contents.entries.front().is_none_or(|(entry, _)| entry.log_id.index == first)
            && (wal.oldest_segment() == 1 || contents.purged.is_some());
        ensure!(whole, "{} has lost the start of its log", folder.path.display());
        let is_in_order = (first..).zip(&contents.entries).all(|(index, (entry, _))| entry.log_id.index == index);
        ensure!(is_in_order, "{} has a log whose entries are missing or repeated", folder.path.display());
        Ok(Log(Arc::new(Mutex::new(Inner { wal, contents }))))
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap()
    }

    pub fn purged(&self) -> Option<LogId> {
        self.lock().contents.purged
    }

    pub fn vote(&self) -> Option<Vote> {
        self.lock().contents.vote
    }

    pub fn last(&self) -> Option<LogId> {
        let Contents { purged, entries, .. } = &self.lock().contents;
        entries.back().map(|(entry, _)| entry.log_id).or(*purged)
    }

    /// Whether each entry after this one holds clients' writes.
    pub fn has_only_writes_after(&self, index: u64) -> bool {
        let is_writes = |(entry, _): &(Entry, usize)| matches!(entry.payload, EntryPayload::Normal(Command::Writes(_)));
        self.lock().contents.range(index + 1..).all(is_writes)
    }

    pub fn bytes_on_disk(&self) -> u64 {
        self.lock().contents.segments.values().map(|segment| segment.bytes as u64).sum()
    }

    /// The lowest index that is still in a file, purged or not.
    pub fn oldest_on_disk(&self) -> Option<u64> {
        self.lock().contents.segments.values().filter_map(|segment| Some(segment.indexes?.0)).min()
    }

    /// Starts a new segment, so that a purge up to the returned index frees all the others.
    pub fn seal(&self) -> Option<u64> {
        let mut inner = self.lock();
        if inner.contents.segments[&inner.wal.segment()].indexes.is_some() {
            inner.roll();
        }
        // Segments that an earlier purge emptied while they were still being written can go now.
        if let Some(purged) = inner.contents.purged {
            inner.purge(purged);
        }
        inner.contents.entries.back().map(|(entry, _)| entry.log_id.index)
    }

    async fn synced(&self) -> io::Result<()> {
        let (done, result) = tokio::sync::oneshot::channel();
        self.lock().wal.sync(move |outcome| drop(done.send(outcome)));
        result.await.map_err(io::Error::other)?
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R: RangeBounds<u64> + Send>(&mut self, range: R) -> io::Result<Vec<Entry>> {
        Ok(self.lock().contents.range(range).map(|(entry, _)| entry.clone()).collect())
    }

    /// openraft batches by count, and shard chunks are entries.
    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for (entry, size) in self.lock().contents.range(start..end) {
            if Mark::AppendBatchFull.reach_if(bytes >= Knob::AppendBatchBytes.size()) {
                break;
            }
            bytes += size;
            batch.push(entry.clone());
        }
        Ok(batch)
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.vote())
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Log;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        Ok(LogState { last_purged_log_id: self.purged(), last_log_id: self.last() })
    }

    async fn get_log_reader(&mut self) -> Log {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        Point::VoteBeforeSave.pass().await;
        self.lock().write(Record::Vote(*vote));
        self.synced().await?;
        Point::VoteAfterSave.pass().await;
        Ok(())
    }

    async fn append<I: IntoIterator<Item = Entry> + Send>(
        &mut self,
        entries: I,
        flushed: IOFlushed<Types>,
    ) -> io::Result<()> {
        let mut inner = self.lock();
        if inner.contents.segments[&inner.wal.segment()].bytes > Knob::SegmentBytes.size() {
            inner.roll();
        }
        entries.into_iter().for_each(|entry| inner.write(Record::Entry(entry)));
        // A leader's own copy counts towards the quorum, although no message tells of it.
        let promise = promise_of(None, inner.contents.entries.back().map(|(entry, _)| entry.log_id));
        let epoch = LogEpoch::current();
        inner.wal.sync(move |outcome| {
            outcome.iter().for_each(|()| epoch.promise(promise));
            flushed.io_completed(outcome);
        });
        Ok(())
    }

    async fn truncate_after(&mut self, kept: Option<LogId>) -> io::Result<()> {
        Mark::LogTruncated.reach();
        Point::TruncationBefore.pass().await;
        promises::release_after(kept.map(entry_id));
        self.lock().write(Record::TruncateAfter(kept));
        self.synced().await?;
        Point::TruncationAfter.pass().await;
        Ok(())
    }

    /// Does not wait for the disk: until the record is there, the segments are too.
    async fn purge(&mut self, id: LogId) -> io::Result<()> {
        self.lock().purge(id);
        Ok(())
    }
}
