//! The newest writes of each shard, which watches deliver.
//!
//! An event's revision is the count of its shard's duplicate table. That count is replicated and moves with the shard,
//! so a revision means the same at every leader and every owner.

use crate::ShardId;
use crate::ids::Key;
use crate::instruments::Knob;
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::collections::{BTreeMap, VecDeque};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// A shard keeps as many events as would fill this many chunks, so they add only a few steps to a move.
const CHUNKS_KEPT: usize = 8;
/// About what an event takes beyond its key and its value.
pub(super) const OVERHEAD_BYTES: usize = 64;

/// One change to a key.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// It rises with each write to the key's shard, so one key's revisions have gaps.
    pub revision: u64,
    /// The key.
    pub key: Key,
    /// The whole value after the change, or `None` if the key was deleted.
    pub value: Option<Bytes>,
}

impl Event {
    fn size(&self) -> usize {
        OVERHEAD_BYTES + self.key.len() + self.value.as_ref().map_or(0, Bytes::len)
    }
}

/// The answer to a watch.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Watched {
    /// Every event of the key after the revision that was asked for, up to `upto`.
    Events { events: Vec<Event>, upto: u64 },
    /// The shard's events up to this revision are gone.
    Compacted(u64),
}

/// Some of a shard's events on their way to a new owner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct EventBatch {
    floor: u64,
    pub events: Vec<Event>,
}

/// Events in the order of their revisions, which are stored and hashed as a map from revision to event. They are
/// bounded, so copying them at the first write after a snapshot costs less than a persistent map would.
#[derive(Clone, Debug, Default)]
struct Events(Arc<VecDeque<Event>>);

impl Serialize for Events {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.0.iter().map(|event| (event.revision, event)))
    }
}

impl<'de> Deserialize<'de> for Events {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Events, D::Error> {
        Ok(Events(Arc::new(BTreeMap::<u64, Event>::deserialize(from)?.into_values().collect())))
    }
}

impl Hash for Events {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.iter().for_each(|event| (event.revision, event).hash(hasher));
    }
}

/// Every event of one shard with a revision above `floor`.
#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
pub(super) struct EventLog {
    floor: u64,
    bytes: usize,
    events: Events,
}

impl EventLog {
    pub fn starting_after(floor: u64) -> EventLog {
        EventLog { floor, ..EventLog::default() }
    }

    /// The newest event always stays, however large it is.
    pub fn push(&mut self, event: Event) {
        self.bytes += event.size();
        let events = Arc::make_mut(&mut self.events.0);
        events.push_back(event);
        while self.bytes > CHUNKS_KEPT * Knob::ChunkBytes.size()
            && events.len() > 1
            && let Some(oldest) = events.pop_front()
        {
            self.bytes -= oldest.size();
            self.floor = oldest.revision;
        }
    }

    pub fn newest(&self) -> u64 {
        self.events.0.back().map_or(self.floor, |event| event.revision)
    }

    /// The wanted events after a revision until they hold `budget` bytes, and whether any were left out.
    fn after(&self, revision: u64, budget: usize, is_wanted: impl Fn(&Event) -> bool) -> (Vec<Event>, bool) {
        let (mut taken, mut bytes) = (Vec::new(), 0);
        for event in self.events.0.range(self.events.0.partition_point(|event| event.revision <= revision)..) {
            if !is_wanted(event) {
                continue;
            }
            if bytes >= budget && !taken.is_empty() {
                return (taken, true);
            }
            bytes += event.size();
            taken.push(event.clone());
        }
        (taken, false)
    }

    /// `count` is the shard's present revision.
    pub fn watch(&self, key: &str, after: u64, count: u64, budget: usize) -> Watched {
        if after < self.floor {
            return Watched::Compacted(self.floor);
        }
        let (events, is_cut) = self.after(after, budget, |event| &*event.key == key);
        let upto = events.last().filter(|_| is_cut).map_or(count, |last| last.revision);
        Watched::Events { events, upto }
    }

    /// What a new owner that has the events up to `revision` lacks, and at most how many more are waiting.
    pub fn batch(&self, revision: u64, budget: usize) -> (EventBatch, u64) {
        let (events, _) = self.after(revision, budget, |_| true);
        let behind = events.last().map_or(0, |last| self.newest() - last.revision);
        (EventBatch { floor: self.floor, events }, behind)
    }

    /// A batch may be late or repeated, but it never starts beyond what was here when it was asked for.
    pub fn install(&mut self, batch: EventBatch) {
        if batch.floor > self.newest() {
            *self = EventLog::starting_after(batch.floor);
        }
        let newest = self.newest();
        batch.events.into_iter().filter(|event| event.revision > newest).for_each(|event| self.push(event));
    }
}

/// A group's event logs. It keeps none until every member runs a version that knows of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct EventLogs(Option<BTreeMap<ShardId, EventLog>>);

impl EventLogs {
    pub fn is_off(&self) -> bool {
        self.0.is_none()
    }

    /// Returns whether it was off. Each shard comes with its present revision.
    pub fn turn_on(&mut self, shards: impl Iterator<Item = (ShardId, u64)>) -> bool {
        let was_off = self.is_off();
        self.0.get_or_insert_with(|| shards.map(|(shard, count)| (shard, EventLog::starting_after(count))).collect());
        was_off
    }

    pub fn of(&self, shard: ShardId) -> Option<&EventLog> {
        self.0.as_ref()?.get(&shard)
    }

    pub fn of_mut(&mut self, shard: ShardId) -> Option<&mut EventLog> {
        self.0.as_mut()?.get_mut(&shard)
    }

    /// Gives each of these shards a log, and drops those of the others.
    pub fn keep_for(&mut self, shards: impl Iterator<Item = ShardId>) {
        if let Some(logs) = &mut self.0 {
            *logs = shards.map(|shard| (shard, logs.remove(&shard).unwrap_or_default())).collect();
        }
    }
}

/// While it is off, a replica hashes as one of an older version does, so the two can be compared.
impl Hash for EventLogs {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.iter().for_each(|logs| logs.hash(hasher));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::instruments::trace;

    fn event(revision: u64, key: &str, bytes: usize) -> Event {
        Event { revision, key: key.into(), value: Some(vec![0; bytes].into()) }
    }

    #[test]
    fn the_log_is_bounded_and_says_what_it_has_dropped() {
        let (mut log, limit) = (EventLog::default(), CHUNKS_KEPT * Knob::ChunkBytes.size());
        (1..=100).for_each(|revision| log.push(event(revision, "k", limit / 10 - OVERHEAD_BYTES - 1)));
        assert_eq!(log.watch("k", 89, 100, 1), Watched::Compacted(90));
        assert!(matches!(log.watch("k", 90, 100, 1), Watched::Events { upto: 91, events } if events.len() == 1));
        assert_eq!(log.watch("other", 90, 103, 1), Watched::Events { events: Vec::new(), upto: 103 });

        let large = event(104, "k", 2 * limit);
        log.push(large.clone());
        assert_eq!(log.watch("k", 100, 104, 1), Watched::Events { events: vec![large], upto: 104 });
    }

    #[test]
    fn events_have_the_bytes_and_the_hash_of_a_map_as_in_format_3() {
        let events = [event(3, "a", 1), event(7, "b", 2)];
        let map: imbl::OrdMap<u64, Event> = events.iter().map(|event| (event.revision, event.clone())).collect();
        let bytes = rmp_serde::to_vec(&map).unwrap();
        let read: Events = rmp_serde::from_slice(&bytes).unwrap();
        assert_eq!(*read.0, events);
        assert_eq!((rmp_serde::to_vec(&read).unwrap(), trace::hash(&read)), (bytes, trace::hash(&map)));
    }

    #[test]
    fn a_copy_that_is_overtaken_by_compaction_has_no_hole() {
        let (mut source, mut copy) = (EventLog::default(), EventLog::default());
        (1..=2).for_each(|revision| source.push(event(revision, "k", 1)));
        let (first, behind) = source.batch(0, 1);
        assert_eq!(behind, 1);
        copy.install(first.clone());
        source.push(event(3, "k", CHUNKS_KEPT * Knob::ChunkBytes.size()));
        copy.install(source.batch(copy.newest(), 1).0);
        copy.install(first);
        assert_eq!((copy.watch("k", 1, 3, 1), copy.newest()), (Watched::Compacted(2), 3));
    }
}
