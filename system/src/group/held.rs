//! One shard that a group holds, with how far its move has got.

use super::changes::ChangeLog;
use super::shard::{Changes, Chunk, Shard, Write, WriteResult};
use crate::duplicates::{DuplicateTable, Receipt, WriteId};
use crate::ids::Key;
use crate::instruments::Mark;
use crate::{GroupId, ShardState};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub(super) struct Held {
    pub state: ShardState,
    /// The last key installed, while the shard is moving in.
    pub pulled: Option<Key>,
    pub shard: Shard,
    /// Once every chunk is in, the stamp of the last change installed.
    #[serde(default)]
    pub caught_up: Option<u64>,
    /// While the shard is moving out.
    #[serde(default)]
    written: ChangeLog,
}

impl Held {
    pub fn empty(state: ShardState) -> Held {
        Held { state, pulled: None, shard: Shard::default(), caught_up: None, written: ChangeLog::default() }
    }

    pub fn write(&mut self, write_id: WriteId, key: Key, write: Write) -> Receipt<WriteResult> {
        let copied = matches!(self.state, ShardState::CopyOut(_)).then(|| key.clone());
        let receipt = self.shard.write(write_id, key, write);
        if let (Some(key), Receipt::Done { result: WriteResult::Changed, repeat: false, .. }) = (copied, &receipt) {
            Mark::WriteDuringCopy.reach();
            self.written.note(key);
        }
        receipt
    }

    pub fn is_outgoing(&self) -> bool {
        matches!(self.state, ShardState::CopyOut(_) | ShardState::MoveOut(_))
    }

    pub fn is_frozen(&self) -> bool {
        matches!(self.state, ShardState::MoveOut(_))
    }

    pub fn changes(&self, after: u64, budget: usize) -> Changes {
        let changes = self.shard.changes(&self.written, after, budget);
        let is_last = self.is_frozen() && changes.behind == 0;
        Changes { duplicates: is_last.then(|| self.shard.duplicates.clone()), ..changes }
    }

    /// Like every step of a move, it returns whether it applied. A late or repeated step does nothing.
    pub fn install(&mut self, chunk: Chunk) -> bool {
        let ShardState::MoveIn(from) = self.state else { return false };
        if self.caught_up.is_some() || self.pulled != chunk.after {
            return false;
        }
        Mark::LaterChunk.reach_if(chunk.after.is_some());
        self.pulled = chunk.pairs.last().map(|(key, _)| key.clone());
        self.shard.values.extend(chunk.pairs);
        self.caught_up = chunk.is_last.then_some(0);
        self.arrive_with(chunk.duplicates, from);
        true
    }

    pub fn catch_up(&mut self, changes: Changes) -> bool {
        let ShardState::MoveIn(from) = self.state else { return false };
        if self.caught_up != Some(changes.after) {
            return false;
        }
        Mark::LaterChanges.reach_if(changes.after > 0);
        self.shard.take_changes(changes.pairs);
        self.caught_up = Some(changes.upto);
        self.arrive_with(changes.duplicates, from);
        true
    }

    /// The duplicate table comes with the last piece of a move, and so ends it.
    fn arrive_with(&mut self, duplicates: Option<DuplicateTable<WriteResult>>, from: GroupId) {
        let Some(duplicates) = duplicates else { return };
        self.shard.duplicates = duplicates;
        self.state = ShardState::Gc(from);
        self.pulled = None;
        self.caught_up = None;
    }

    pub fn freeze(&mut self) -> bool {
        let ShardState::CopyOut(to) = self.state else { return false };
        self.state = ShardState::MoveOut(to);
        true
    }

    pub fn settle(&mut self) -> bool {
        let ShardState::Gc(_) = self.state else { return false };
        self.state = ShardState::Normal;
        true
    }
}
