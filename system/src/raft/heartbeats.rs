//! Keeps reads going when heartbeats are answered late.

use super::replica::{Replica, heartbeat_interval};
use openraft::Instant;
use openraft::async_runtime::WatchReceiver;
use std::convert::Infallible;
use std::time::Duration;

impl Replica {
    /// A heartbeat's answer is dropped if it takes longer than the interval, so on a slow link
    /// or a busy machine no read would pass. Answers to entries prove as much and have no such
    /// limit, so a leader that has heard from no quorum lately writes an empty one.
    pub(super) async fn cover_late_heartbeats(&self) -> Infallible {
        let overdue = 2 * heartbeat_interval(self.timing);
        loop {
            self.until_leading_is(true).await;
            let acked = self.raft.data_metrics().borrow_watched().last_quorum_acked;
            let silence = acked.map_or(Duration::ZERO, |acked| acked.into_inner().elapsed());
            // A sole voter is its own quorum, and never hears from it.
            let needs_others = self.store.state().membership.voter_ids().any(|voter| voter != self.settings.id.number);
            if !needs_others {
                tokio::time::sleep(overdue).await;
                continue;
            }
            if silence >= overdue {
                tokio::select! {
                    _ = self.raft.write_blank() => {}
                    () = self.until_leading_is(false) => {}
                }
            }
            tokio::time::sleep(overdue.saturating_sub(silence).max(overdue / 10)).await;
        }
    }
}
