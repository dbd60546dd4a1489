//! One shard's keys and its duplicate table.

use super::changes::ChangeLog;
use super::events::EventBatch;
use crate::duplicates::{DuplicateTable, Receipt, WriteId};
use crate::ids::Key;
use crate::instruments::Mark;
use crate::limits;
use bytes::Bytes;
use imbl::OrdMap;
use serde::{Deserialize, Serialize};
use std::ops::Bound;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Write {
    Put(Bytes),
    Append(Bytes),
    Cas { expected: Option<Bytes>, new: Bytes },
    Delete,
}

impl Write {
    pub fn values(&self) -> impl Iterator<Item = &Bytes> {
        let values = match self {
            Write::Put(value) | Write::Append(value) => [Some(value), None],
            Write::Cas { expected, new } => [expected.as_ref(), Some(new)],
            Write::Delete => [None, None],
        };
        values.into_iter().flatten()
    }
}

/// A client's write to one key, as it is sent and logged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyWrite {
    pub(crate) id: WriteId,
    pub(crate) key: Key,
    pub(crate) change: Write,
}

/// Kept in the duplicate table, so it holds no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum WriteResult {
    Changed,
    /// A `cas` that found another value, or a `delete` that found none.
    Unchanged,
    /// An `append` that would have taken the value past its limit.
    TooLarge,
}

/// A piece of a shard on its way to a new owner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Chunk {
    /// The key before the first one here. It makes a repeated or late chunk recognisable.
    pub after: Option<Key>,
    pub pairs: Vec<(Key, Bytes)>,
    /// Only in logs of format 1, where the last chunk had it and ended the move.
    pub duplicates: Option<DuplicateTable<WriteResult>>,
    #[serde(default)]
    pub is_last: bool,
}

/// Some of what has changed in a shard since its copying began.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Changes {
    /// They are those with a stamp above `after`, up to `upto`.
    pub after: u64,
    pub upto: u64,
    /// `None` for a key that has been deleted.
    pub pairs: Vec<(Key, Option<Bytes>)>,
    /// At most this many more were waiting.
    pub behind: u64,
    /// Set in the last changes of a frozen shard, which end the move.
    pub duplicates: Option<DuplicateTable<WriteResult>>,
    /// Only a new owner that asks for events gets this field, which an older version could not read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub events: Option<EventBatch>,
}

impl Changes {
    pub fn value_bytes(&self) -> usize {
        self.pairs.iter().filter_map(|(_, value)| value.as_ref()).map(Bytes::len).sum()
    }
}

/// The values are in a persistent map, so a snapshot copies a shard of any size in constant time.
#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
pub(super) struct Shard {
    pub values: OrdMap<Key, Bytes>,
    pub duplicates: DuplicateTable<WriteResult>,
}

impl Shard {
    pub fn write(&mut self, write_id: WriteId, key: Key, write: Write) -> Receipt<WriteResult> {
        let values = &mut self.values;
        self.duplicates.once(write_id, || {
            let new = match write {
                Write::Put(value) => value,
                Write::Append(suffix) => {
                    let old = values.get(&key).map_or(&[][..], |old| old);
                    if old.len() + suffix.len() > limits::VALUE_BYTES {
                        return WriteResult::TooLarge;
                    }
                    [old, &suffix].concat().into()
                }
                Write::Cas { expected, new } if values.get(&key) == expected.as_ref() => new,
                Write::Cas { .. } => {
                    Mark::CasRefused.reach();
                    return WriteResult::Unchanged;
                }
                Write::Delete if values.remove(&key).is_some() => {
                    Mark::KeyDeleted.reach();
                    return WriteResult::Changed;
                }
                Write::Delete => return WriteResult::Unchanged,
            };
            values.insert(key, new);
            WriteResult::Changed
        })
    }

    /// The pairs after `after`, until they hold `budget` bytes.
    pub fn chunk(&self, after: Option<Key>, budget: usize) -> Chunk {
        let start = after.clone().map_or(Bound::Unbounded, Bound::Excluded);
        let (mut pairs, mut bytes) = (Vec::new(), 0);
        for (key, value) in self.values.range::<_, Key>((start, Bound::Unbounded)) {
            if bytes >= budget {
                return Chunk { after, pairs, duplicates: None, is_last: false };
            }
            bytes += key.len() + value.len() + 8;
            pairs.push((key.clone(), value.clone()));
        }
        Chunk { after, pairs, duplicates: None, is_last: true }
    }

    /// The keys whose stamps are above `after`, as they are now, until they hold `budget` bytes.
    pub fn changes(&self, log: &ChangeLog, after: u64, budget: usize) -> Changes {
        let mut changes = Changes { after, upto: after, pairs: Vec::new(), behind: 0, duplicates: None, events: None };
        let mut bytes = 0;
        for (stamp, key) in log.after(after) {
            if bytes >= budget {
                changes.behind = log.newest() - changes.upto;
                break;
            }
            let value = self.values.get(key);
            bytes += key.len() + value.map_or(0, Bytes::len) + 8;
            changes.pairs.push((key.clone(), value.cloned()));
            changes.upto = stamp;
        }
        changes
    }

    pub fn take_changes(&mut self, pairs: Vec<(Key, Option<Bytes>)>) {
        for (key, value) in pairs {
            Mark::DeleteCaughtUp.reach_if(value.is_none());
            match value {
                Some(value) => self.values.insert(key, value),
                None => self.values.remove(&key),
            };
        }
    }
}
