//! What a group tells watchers, and how events follow a shard to its new owner.

use super::events::{EventLog, Watched};
use super::shard::Changes;
use super::state::{GroupState, Handover, NotServing};
use crate::ShardId;
use crate::duplicates::WriteId;
use crate::instruments::Bug;

impl GroupState {
    pub fn keeps_events(&self) -> bool {
        !self.events.is_off()
    }

    /// Returns `None` while the group keeps no events.
    pub fn watch(&self, key: &str, after: u64, budget: usize) -> Result<Option<Watched>, NotServing> {
        let shard = self.serving(key)?;
        let count = self.held[&shard].shard.duplicates.count();
        Ok(self.events.of(shard).map(|log| log.watch(key, after, count, budget)))
    }

    /// The revision of a write, for as long as the duplicate table remembers it.
    pub fn revision_of(&self, key: &str, write_id: WriteId) -> Result<Option<u64>, NotServing> {
        Ok(self.held[&self.serving(key)?].shard.duplicates.stamp_of(write_id))
    }

    /// The revision up to which an arriving shard's events are here, if the group keeps events.
    pub fn events_pulled(&self, shard: ShardId) -> Option<u64> {
        self.events.of(shard).map(EventLog::newest)
    }

    /// As [`GroupState::changes`], and with the events after `revision` if the new owner asks for them.
    pub fn changes_and_events(
        &self,
        handover: Handover,
        after: u64,
        revision: Option<u64>,
        budget: usize,
    ) -> Option<Changes> {
        let mut changes = self.changes(handover, after, budget)?;
        if let Some((log, revision)) = self.events.of(handover.shard).zip(revision) {
            let (mut batch, behind) = log.batch(revision, budget);
            changes.behind += behind;
            changes.duplicates = changes.duplicates.filter(|_| behind == 0);
            if self.bug == Some(Bug::EventsLeftBehind) && changes.duplicates.is_some() {
                batch.events.pop();
            }
            changes.events = Some(batch);
        }
        Some(changes)
    }

    pub(super) fn start_keeping_events(&mut self) -> bool {
        self.events.turn_on(self.held.iter().map(|(&shard, held)| (shard, held.shard.duplicates.count())))
    }

    pub(super) fn catch_up(&mut self, handover: Handover, mut changes: Changes) -> bool {
        let batch = changes.events.take();
        let last_revision = changes.duplicates.as_ref().map(|table| table.count());
        if !self.moving(handover).is_some_and(|held| held.catch_up(changes)) {
            return false;
        }
        match (self.events.of_mut(handover.shard), batch, last_revision) {
            (Some(log), Some(batch), _) => log.install(batch),
            // The shard came without its events, so watchers must be told that those are gone.
            (Some(log), None, Some(revision)) => *log = EventLog::starting_after(revision),
            _ => {}
        }
        true
    }
}
