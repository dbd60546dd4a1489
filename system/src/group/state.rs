//! Which shards a group holds, and how each configuration and migration step changes that.

use super::events::{self, Event, EventLogs};
use super::held::Held;
use super::shard::{Changes, Chunk, KeyWrite, Write, WriteResult};
use crate::duplicates::{DuplicateTable, Receipt, WriteId};
use crate::ids::Key;
use crate::instruments::{Bug, Mark, trace};
use crate::{Config, ConfigNum, GroupId, ShardId, ShardState};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Names one move. Every step carries it, so a late or repeated step does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Handover {
    pub config: ConfigNum,
    pub shard: ShardId,
}

/// A migration step in the log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum MigrationStep {
    /// Gives the group its incarnation, unless it has one.
    Found(u64),
    /// Only in logs of format 1, where a shard was frozen as soon as it was given away.
    Configure(Arc<Config>),
    /// Takes the next configuration.
    Adopt(Arc<Config>),
    Install(Handover, Chunk),
    CatchUp(Handover, Changes),
    /// At the old owner, when the new one lacks only the last changes.
    Freeze(Handover),
    /// At the old owner, once the new one says that it has the shard.
    Delete(Handover),
    /// At the new owner, once the old one has deleted its copy.
    Settle(Handover),
    /// Has the group keep events for watches, once every member is known to understand this step.
    KeepEvents,
}

/// Work that the leader must do before the group can take the next configuration.
#[derive(Clone, Debug)]
pub(crate) enum MigrationTask {
    Pull { from: GroupId, after: Option<Key> },
    CatchUp { from: GroupId, after: u64 },
    Release { from: GroupId },
    AwaitRelease,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum NotServing {
    /// In the configuration that the group has reached, this one owns the shard.
    NotOwner(Option<GroupId>),
    /// The data has yet to arrive from this group, which may be serving it still.
    Arriving(GroupId),
}

impl NotServing {
    /// The group to ask instead.
    pub fn hint(self) -> Option<GroupId> {
        match self {
            NotServing::NotOwner(owner) => owner,
            NotServing::Arriving(from) => Some(from),
        }
    }
}

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub(crate) struct GroupState {
    id: GroupId,
    incarnation: Option<u64>,
    config: Arc<Config>,
    pub(super) held: BTreeMap<ShardId, Held>,
    /// A snapshot without this field can still be sent to a member of an older version.
    #[serde(default, skip_serializing_if = "EventLogs::is_off")]
    pub(super) events: EventLogs,
    #[serde(skip)]
    pub bug: Option<Bug>,
}

impl GroupState {
    pub fn new(id: GroupId, shard_count: usize) -> Self {
        let config = Arc::new(Config::empty(shard_count));
        Self { id, incarnation: None, config, held: BTreeMap::new(), events: EventLogs::default(), bug: None }
    }

    pub fn id(&self) -> GroupId {
        self.id
    }

    pub fn incarnation(&self) -> Option<u64> {
        self.incarnation
    }

    pub fn config(&self) -> &Arc<Config> {
        &self.config
    }

    pub fn is_settled(&self) -> bool {
        !self.held.values().any(|held| held.state.is_moving())
    }

    /// The newest configuration whose moves are all finished here.
    pub fn settled(&self) -> ConfigNum {
        ConfigNum(self.config.num.0 - u64::from(!self.is_settled()))
    }

    /// Each shard held, with its number of keys.
    pub fn shards(&self) -> impl Iterator<Item = (ShardId, ShardState, usize)> {
        self.held.iter().map(|(&id, held)| (id, held.state, held.shard.values.len()))
    }

    pub fn state_of(&self, shard: ShardId) -> Option<ShardState> {
        self.held.get(&shard).map(|held| held.state)
    }

    /// Of the keys, the values and the duplicate table.
    pub fn hash_of(&self, shard: ShardId) -> Option<u64> {
        self.held.get(&shard).map(|held| trace::hash(&held.shard))
    }

    pub fn serving(&self, key: &str) -> Result<ShardId, NotServing> {
        let shard = self.config.shard_of(key);
        match self.held.get(&shard).map(|held| held.state) {
            Some(state) if state.serves() => Ok(shard),
            Some(ShardState::MoveIn(_)) if self.bug == Some(Bug::ServeBeforeArrival) => Ok(shard),
            Some(ShardState::MoveIn(from)) => Err(NotServing::Arriving(from)),
            _ => Err(NotServing::NotOwner(self.config.owner(shard))),
        }
    }

    pub fn read(&self, key: &str) -> Result<Option<Bytes>, NotServing> {
        Ok(self.held[&self.serving(key)?].shard.values.get(key).cloned())
    }

    /// The most that a write would add to what a move must carry, as a key's new value or as an event.
    pub fn bytes_to_move(&self, KeyWrite { key, change, .. }: &KeyWrite) -> usize {
        let value = match change {
            Write::Put(value) | Write::Cas { new: value, .. } => value.len(),
            Write::Append(suffix) => self.read(key).ok().flatten().map_or(0, |old| old.len()) + suffix.len(),
            Write::Delete => 0,
        };
        events::OVERHEAD_BYTES + key.len() + value
    }

    /// Ownership comes before the duplicate table, so a refusal is never stored.
    pub fn write(&mut self, write_id: WriteId, key: Key, write: Write) -> Result<Receipt<WriteResult>, NotServing> {
        let shard = match self.bug {
            Some(Bug::UncheckedOwner) => self.config.shard_of(&key),
            _ => self.serving(&key).inspect_err(|_| Mark::WriteRefusedOnApply.reach())?,
        };
        let held = self.held.get_mut(&shard).ok_or(NotServing::NotOwner(self.config.owner(shard)))?;
        // A put's event needs no second look into the map.
        let put = if let Write::Put(value) = &write { Some(value.clone()) } else { None };
        let receipt = held.write(write_id, key.clone(), write);
        if let Receipt::Done { result: WriteResult::Changed, count, repeat: false } = receipt
            && let Some(log) = self.events.of_mut(shard)
        {
            let value = put.or_else(|| held.shard.values.get(&key).cloned());
            log.push(Event { revision: count, key, value });
        }
        Ok(receipt)
    }

    pub fn migration_tasks(&self) -> impl Iterator<Item = (Handover, MigrationTask)> {
        self.held.iter().filter_map(|(&shard, held)| {
            let task = match held.state {
                ShardState::MoveIn(from) => match held.caught_up {
                    None => MigrationTask::Pull { from, after: held.pulled.clone() },
                    Some(after) => MigrationTask::CatchUp { from, after },
                },
                ShardState::Gc(from) => MigrationTask::Release { from },
                ShardState::CopyOut(_) | ShardState::MoveOut(_) => MigrationTask::AwaitRelease,
                ShardState::Normal | ShardState::Parked => return None,
            };
            Some((Handover { config: self.config.num, shard }, task))
        })
    }

    /// `None` unless the shard is going out in this very move.
    fn outgoing(&self, handover: Handover) -> Option<&Held> {
        self.held.get(&handover.shard).filter(|held| handover.config == self.config.num && held.is_outgoing())
    }

    /// Its keys need not be as of one moment, since each that changes comes again in [`GroupState::changes`].
    pub fn chunk(&self, handover: Handover, after: Option<Key>, budget: usize) -> Option<Chunk> {
        Some(self.outgoing(handover)?.shard.chunk(after, budget))
    }

    pub fn changes(&self, handover: Handover, after: u64, budget: usize) -> Option<Changes> {
        let mut changes = self.outgoing(handover)?.changes(after, budget);
        if self.bug == Some(Bug::DedupLeftBehind) {
            changes.duplicates = changes.duplicates.map(|_| DuplicateTable::default());
        }
        Some(changes)
    }

    /// Whether this group has given up its copy. False while it has yet to reach the configuration.
    pub fn has_released(&self, handover: Handover) -> bool {
        self.config.num > handover.config
            || (self.config.num == handover.config && !self.held.contains_key(&handover.shard))
    }

    pub fn step(&mut self, step: MigrationStep) {
        let was_due = match step {
            MigrationStep::Found(incarnation) => {
                self.incarnation.get_or_insert(incarnation);
                true
            }
            MigrationStep::Configure(config) => self.configure(config, ShardState::MoveOut),
            MigrationStep::Adopt(config) => self.configure(config, ShardState::CopyOut),
            MigrationStep::Install(handover, chunk) => self.moving(handover).is_some_and(|held| held.install(chunk)),
            MigrationStep::CatchUp(handover, changes) => self.catch_up(handover, changes),
            MigrationStep::Freeze(handover) => self.moving(handover).is_some_and(Held::freeze),
            MigrationStep::Delete(handover) => self.delete(handover),
            MigrationStep::Settle(handover) => self.moving(handover).is_some_and(Held::settle),
            MigrationStep::KeepEvents => self.start_keeping_events(),
        };
        self.events.keep_for(self.held.keys().copied());
        Mark::StaleStep.reach_if(!was_due);
    }

    fn delete(&mut self, handover: Handover) -> bool {
        let is_due = self.moving(handover).is_some_and(|held| held.is_frozen());
        if is_due {
            self.held.remove(&handover.shard);
        }
        is_due
    }

    pub(super) fn moving(&mut self, handover: Handover) -> Option<&mut Held> {
        self.held.get_mut(&handover.shard).filter(|_| handover.config == self.config.num)
    }

    /// Only sets states: data moves in later steps, so applying never waits on the network.
    fn configure(&mut self, config: Arc<Config>, outgoing: fn(GroupId) -> ShardState) -> bool {
        if config.num != self.config.num.next() || !self.is_settled() {
            return false;
        }
        self.config = config.clone();
        for (shard, (&last, &owner)) in (0..).map(ShardId).zip(config.last_owners.iter().zip(&config.owners)) {
            let (was_ours, is_ours) = (last == Some(self.id), owner == Some(self.id));
            assert_eq!(was_ours, self.held.contains_key(&shard), "a settled group holds what it last owned");
            let state = match (last, owner) {
                (Some(from), _) if is_ours && !was_ours => ShardState::MoveIn(from),
                _ if is_ours => ShardState::Normal,
                (_, Some(to)) if self.state_of(shard) == Some(ShardState::Parked) => ShardState::MoveOut(to),
                (_, Some(to)) if was_ours => outgoing(to),
                (_, None) if was_ours => ShardState::Parked,
                _ => continue,
            };
            Mark::ShardParked.reach_if(state == ShardState::Parked);
            self.held.entry(shard).or_insert_with(|| Held::empty(state)).state = state;
        }
        true
    }

    /// What goes into a snapshot.
    pub fn to_snapshot(&self) -> GroupState {
        let mut copy = self.clone();
        if self.bug == Some(Bug::DedupNotInSnapshot) {
            copy.held.values_mut().for_each(|held| held.shard.duplicates = DuplicateTable::default());
        }
        copy
    }
}
