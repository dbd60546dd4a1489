//! Sends to the followers that a commit does not wait for less often, and so in larger batches.
//! Raft's cost is mostly per message and per sync, and in a group of three this saves a third of both.

use super::state_store::StateStore;
use crate::protocol::raft::LogId;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// The pause between two messages to a follower that no commit waits for. It is also the most that a commit
/// can be held up when the fastest follower fails.
const PAUSE: Duration = Duration::from_millis(15);

#[derive(Clone)]
pub(super) struct Pacer {
    pub store: StateStore,
    /// The last entry that each follower has acknowledged.
    pub acknowledged: Arc<Mutex<HashMap<u64, LogId>>>,
}

impl Pacer {
    /// Waits a moment if the follower is up to date, and a quorum had the entries without it.
    /// `committed` is as of when they were sent.
    pub async fn after_success(&self, follower: u64, last: Option<LogId>, committed: Option<LogId>) {
        let Some(last) = last else { return };
        if self.was_spare(follower, last) && Some(last) >= committed {
            tokio::time::sleep(PAUSE).await;
        }
    }

    fn was_spare(&self, follower: u64, last: LogId) -> bool {
        let mut acknowledged = self.acknowledged.lock().unwrap();
        acknowledged.insert(follower, last);
        let state = self.store.state();
        let voters = state.membership.voter_ids().count();
        let others = state.membership.voter_ids().filter(|&voter| voter != follower);
        others.filter(|voter| acknowledged.get(voter) >= Some(&last)).count() >= voters / 2
    }
}
