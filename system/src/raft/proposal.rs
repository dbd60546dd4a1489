//! Proposes one command, and says whether a failure is certain.

use super::state_store::Raft;
use crate::instruments::{Knob, Mark, Point};
use crate::protocol::{Applied, Command, Refusal};
use crate::timing::Timing;
use openraft::errors::{ClientWriteError, RaftError};

pub(super) async fn propose(raft: &Raft, command: Command, timing: Timing) -> Result<Applied, Refusal> {
    match tokio::time::timeout(timing.allow(Knob::CommitTimeoutMs.time(), 12), raft.client_write(command)).await {
        Ok(Ok(response)) => {
            Point::LogAfterCommit.pass().await;
            Ok(response.data)
        }
        // Not `forward_to_leader()`, which also matches a discarded entry that may yet commit.
        Ok(Err(RaftError::APIError(ClientWriteError::ForwardToLeader(_)))) => Err(Refusal::NotLeader),
        Ok(Err(_)) => Err(Refusal::Unknown),
        Err(_) => {
            Mark::CommitTimedOut.reach();
            Err(Refusal::Unknown)
        }
    }
}
