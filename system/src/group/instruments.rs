//! Tells the harness what each command did to a group's shards, by comparing the state before and after.

use super::state::GroupState;
use crate::instruments::trace::{self, MoveStep, TraceEvent};
use crate::{ConfigNum, ShardId, ShardState};
use std::collections::BTreeMap;
use std::sync::Mutex;

/// For each shard, when it was last reported as served.
static SERVED: Mutex<BTreeMap<ShardId, (ConfigNum, Option<ShardState>)>> = Mutex::new(BTreeMap::new());

impl GroupState {
    /// Call it whenever a key has been read or written.
    pub fn report_served(&self, key: &str) {
        if trace::is_on() {
            let shard = self.config().shard_of(key);
            let config = self.config().num;
            let state = self.state_of(shard);
            if SERVED.lock().unwrap().insert(shard, (config, state)) != Some((config, state)) {
                trace::emit(|| TraceEvent::Served { shard, config, state });
            }
        }
    }

    pub fn report_moves_since(&self, before: &GroupState) {
        for (shard, state, keys) in self.shards() {
            let was = before.state_of(shard);
            if matches!(state, ShardState::MoveOut(_)) && was != Some(state) {
                self.report(shard, MoveStep::Frozen, keys);
            } else if matches!(was, Some(ShardState::MoveIn(_))) && was != Some(state) {
                self.report(shard, MoveStep::Arrived, keys);
            }
        }
        for (shard, _, keys) in before.shards().filter(|&(shard, ..)| self.state_of(shard).is_none()) {
            before.report(shard, MoveStep::Deleted, keys);
        }
    }

    fn report(&self, shard: ShardId, step: MoveStep, keys: usize) {
        let hash = self.hash_of(shard).unwrap_or(0);
        trace::emit(|| TraceEvent::Moved { shard, config: self.config().num, step, hash, keys });
    }
}
