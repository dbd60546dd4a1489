//! The duplicate table, which makes a retried write apply once.
//!
//! It is bounded without clocks. The table counts its writes and stamps each entry with the count.
//! Evicting an entry raises `floor` to its stamp. A write carries the highest count its client had
//! seen before the first attempt, so if an earlier attempt was applied and then evicted, that
//! count is below the floor and the retry is refused.

use crate::instruments::{Knob, Mark};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// Identifies one write across all its attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct WriteId {
    pub client: u64,
    pub sequence: u64,
    pub seen: u64,
}

/// What became of a write.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Receipt<T> {
    /// `repeat` says that the result came from the table.
    Done { result: T, count: u64, repeat: bool },
    /// The table may have forgotten an earlier attempt. This attempt changed nothing.
    Forgotten { count: u64 },
    /// The client has since made a later write. This attempt changed nothing.
    Superseded,
}

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
struct Entry<T> {
    sequence: u64,
    stamp: u64,
    result: T,
}

/// The maps are bounded, so copying them at the first write after a snapshot costs less than persistent ones would.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DuplicateTable<T: Clone> {
    entries: Arc<BTreeMap<u64, Entry<T>>>,
    client_by_stamp: Arc<BTreeMap<u64, u64>>,
    count: u64,
    floor: u64,
}

impl<T: Clone> Default for DuplicateTable<T> {
    fn default() -> Self {
        Self { entries: Arc::default(), client_by_stamp: Arc::default(), count: 0, floor: 0 }
    }
}

/// Replicas of different versions are compared by this hash, which has never covered the maps' lengths.
impl<T: Clone + Hash> Hash for DuplicateTable<T> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.entries.iter().for_each(|entry| entry.hash(hasher));
        self.client_by_stamp.iter().for_each(|entry| entry.hash(hasher));
        (self.count, self.floor).hash(hasher);
    }
}

impl<T: Clone> DuplicateTable<T> {
    /// How many writes it has run.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The count just after this write was run, if it is still its client's last.
    pub fn stamp_of(&self, write_id: WriteId) -> Option<u64> {
        self.entries.get(&write_id.client).filter(|entry| entry.sequence == write_id.sequence).map(|entry| entry.stamp)
    }

    /// Runs `write` unless the id has been, or may have been, used before.
    pub fn once(&mut self, write_id: WriteId, write: impl FnOnce() -> T) -> Receipt<T> {
        let count = self.count;
        match self.entries.get(&write_id.client) {
            Some(entry) if write_id.sequence < entry.sequence => {
                Mark::DuplicateSuperseded.reach();
                return Receipt::Superseded;
            }
            Some(entry) if write_id.sequence == entry.sequence => {
                Mark::DuplicateRepeated.reach();
                return Receipt::Done { result: entry.result.clone(), count, repeat: true };
            }
            None if write_id.seen < self.floor => {
                Mark::DuplicateForgotten.reach();
                return Receipt::Forgotten { count };
            }
            _ => {}
        }
        let result = write();
        self.count += 1;
        let (entries, client_by_stamp) = (Arc::make_mut(&mut self.entries), Arc::make_mut(&mut self.client_by_stamp));
        let entry = Entry { sequence: write_id.sequence, stamp: self.count, result: result.clone() };
        if let Some(replaced) = entries.insert(write_id.client, entry) {
            client_by_stamp.remove(&replaced.stamp);
        }
        client_by_stamp.insert(self.count, write_id.client);
        if entries.len() > Knob::DuplicateEntries.size()
            && let Some((stamp, client)) = client_by_stamp.pop_first()
        {
            entries.remove(&client);
            self.floor = stamp;
            Mark::DuplicateEvicted.reach();
        }
        Receipt::Done { result, count: self.count, repeat: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write_id(client: u64, sequence: u64, seen: u64) -> WriteId {
        WriteId { client, sequence, seen }
    }

    #[test]
    fn a_retry_gets_the_first_result_and_an_older_write_is_dropped() {
        let mut table = DuplicateTable::default();
        table.once(write_id(1, 2, 0), || "first");
        let retry = table.once(write_id(1, 2, 0), || unreachable!());
        assert_eq!(retry, Receipt::Done { result: "first", count: 1, repeat: true });
        assert_eq!(table.once(write_id(1, 1, 0), || unreachable!()), Receipt::Superseded);
    }

    #[test]
    fn an_evicted_write_is_refused_and_the_table_stays_bounded() {
        let mut table = DuplicateTable::default();
        let clients = Knob::DuplicateEntries.size() as u64 + 1;
        for client in 0..clients {
            table.once(write_id(client, 1, client), || ());
        }
        assert_eq!(table.entries.len(), Knob::DuplicateEntries.size());
        let retry = table.once(write_id(0, 1, 0), || unreachable!());
        assert_eq!(retry, Receipt::Forgotten { count: clients });
        let fresh = table.once(write_id(0, 2, clients), || ());
        assert!(matches!(fresh, Receipt::Done { repeat: false, .. }));
    }
}
