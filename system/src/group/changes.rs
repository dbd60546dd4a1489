//! The keys that have been written since a shard began to be copied, in the order of their last writes.

use crate::ids::Key;
use imbl::OrdMap;
use serde::{Deserialize, Serialize};

/// Each key has one stamp, which only ever rises. So whoever has taken every key up to some stamp
/// lacks only those with a higher one, whichever replicas it took them from.
#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
pub(super) struct ChangeLog {
    stamps: OrdMap<Key, u64>,
    keys: OrdMap<u64, Key>,
}

impl ChangeLog {
    pub fn note(&mut self, key: Key) {
        let stamp = self.newest() + 1;
        if let Some(earlier) = self.stamps.insert(key.clone(), stamp) {
            self.keys.remove(&earlier);
        }
        self.keys.insert(stamp, key);
    }

    pub fn newest(&self) -> u64 {
        self.keys.get_max().map_or(0, |&(stamp, _)| stamp)
    }

    pub fn after(&self, stamp: u64) -> impl Iterator<Item = (u64, &Key)> {
        self.keys.range(stamp + 1..).map(|(&stamp, key)| (stamp, key))
    }
}
