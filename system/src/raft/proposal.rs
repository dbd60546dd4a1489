//! Proposes one command, and says whether a failure is certain.

use super::{Applied, Command, Raft};
use crate::protocol::Refusal;
use openraft::errors::{ClientWriteError, RaftError};
use std::time::Duration;

/// A leader without a quorum keeps its accepted writes pending for ever.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) async fn propose(raft: &Raft, command: Command) -> Result<Applied, Refusal> {
    match tokio::time::timeout(COMMIT_TIMEOUT, raft.client_write(command)).await {
        Ok(Ok(response)) => Ok(response.data),
        // Not `forward_to_leader()`, which also matches a discarded entry that may yet commit.
        Ok(Err(RaftError::APIError(ClientWriteError::ForwardToLeader(_)))) => Err(Refusal::NotLeader),
        _ => Err(Refusal::Unknown),
    }
}
