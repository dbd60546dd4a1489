//! The old owner's part in a move: it answers the new owner, which drives it.

use super::state::Node;
use crate::group::{Changes, Handover, MigrationStep};
use crate::ids::Key;
use crate::instruments::{Bug, Knob, Point};
use crate::protocol::{Answer, Command, Reply};
use crate::raft::Machine;

const NOT_BEGUN: &str = "the group has not begun this move";
/// Changes race with the writes, and once the shard is frozen its clients are waiting. So an answer
/// of changes may be as large as this many chunks.
const CHUNKS_OF_CHANGES: usize = 4;
const CHUNKS_WHEN_FROZEN: usize = 16;

impl Node {
    pub(super) async fn give_chunk(&self, handover: Handover, after: Option<Key>) -> Reply {
        let chunk = |machine: &Machine| machine.group()?.chunk(handover, after.clone(), Knob::ChunkBytes.size());
        let chunk = self.long_poll(chunk, NOT_BEGUN).await?;
        Point::MoveChunkRead.pass().await;
        Ok(Answer::Chunk(chunk))
    }

    /// Freezes the shard once what is left fits in one answer, and slows its writers if that would never be.
    pub(super) async fn give_changes(
        &self,
        handover: Handover,
        after: u64,
        revision: Option<u64>,
        is_stalled: bool,
    ) -> Reply {
        let read = |machine: &Machine| {
            let group = machine.group()?;
            let chunks = if group.state_of(handover.shard)?.serves() { CHUNKS_OF_CHANGES } else { CHUNKS_WHEN_FROZEN };
            group.changes_and_events(handover, after, revision, chunks * Knob::ChunkBytes.size())
        };
        let early = self.long_poll(read, NOT_BEGUN).await?;
        let is_serving = self.group(|group| group.state_of(handover.shard))?.is_some_and(|state| state.serves());
        if !is_serving {
            return Ok(Answer::Changes(early));
        }
        if early.behind > 0 {
            // An answer that leaves something behind is full, of either keys or events.
            let taken = early.value_bytes().max(CHUNKS_OF_CHANGES * Knob::ChunkBytes.size());
            self.throttle.note_taken(handover, taken, is_stalled);
            return Ok(Answer::Changes(early));
        }
        Point::MoveBeforeFreeze.pass().await;
        self.replica.propose(Command::Step(MigrationStep::Freeze(handover))).await?;
        self.throttle.end(handover.shard);
        tracing::info!(shard = %handover.shard, config = %handover.config, "froze a shard");
        Point::MoveFrozen.pass().await;
        let last = self.long_poll(read, NOT_BEGUN).await?;
        if self.bug == Some(Bug::ChangesBeforeFreeze) {
            return Ok(Answer::Changes(Changes { duplicates: last.duplicates, ..early }));
        }
        Ok(Answer::Changes(last))
    }

    /// Deletes an outgoing shard once its new owner says that it has it, and answers once that has committed.
    pub(super) async fn release(&self, handover: Handover) -> Reply {
        let reached = |machine: &Machine| {
            let group = machine.group()?;
            (group.config().num >= handover.config).then(|| group.has_released(handover))
        };
        if !self.long_poll(reached, "the group has not reached that configuration").await? {
            Point::MoveBeforeDelete.pass().await;
            self.replica.propose(Command::Step(MigrationStep::Delete(handover))).await?;
            Point::MoveDeleted.pass().await;
            tracing::info!(shard = %handover.shard, config = %handover.config, "deleted a shard that has moved");
        }
        Ok(Answer::Done)
    }
}
