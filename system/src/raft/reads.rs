//! The barrier that makes a read linearizable. One round of heartbeats serves every read that was
//! waiting when the round began.

use super::{Raft, Replica};
use openraft::async_runtime::WatchReceiver;
use openraft::{Instant, ReadPolicy};
use std::convert::Infallible;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};

/// A leader without a quorum does not step down, so the wait needs a bound of our own.
const TIMEOUT: Duration = Duration::from_millis(500);

/// Two heartbeats.
const OVERDUE: Duration = Duration::from_millis(100);

/// The queue is bounded by the node's limit on requests in flight.
pub(super) struct ReadBarrier(mpsc::UnboundedSender<oneshot::Sender<bool>>);

impl ReadBarrier {
    pub fn start(raft: Raft) -> ReadBarrier {
        let (sender, mut queue) = mpsc::unbounded_channel::<oneshot::Sender<bool>>();
        tokio::spawn(async move {
            let mut round = Vec::new();
            while queue.recv_many(&mut round, usize::MAX).await > 0 {
                // Never `LeaseRead`: a restarted node forgets the lease that it granted.
                let confirmed = tokio::time::timeout(TIMEOUT, raft.ensure_linearizable(ReadPolicy::ReadIndex)).await;
                for reader in round.drain(..) {
                    let _ = reader.send(matches!(confirmed, Ok(Ok(_))));
                }
            }
        });
        ReadBarrier(sender)
    }

    /// Whether this node led at some moment after the call, and has applied all that was committed then.
    pub async fn pass(&self) -> bool {
        let (reader, confirmed) = oneshot::channel();
        self.0.send(reader).is_ok() && confirmed.await == Ok(true)
    }
}

impl Replica {
    /// openraft drops a heartbeat's answer that takes longer than the interval, so on a slow link
    /// or a busy machine no read would pass. Answers to entries prove as much and have no such
    /// limit, so a leader that has heard from no quorum lately writes an empty one.
    pub(super) async fn stand_in_for_late_heartbeats(&self) -> Infallible {
        loop {
            self.until_leading_is(true).await;
            let acked = self.raft.data_metrics().borrow_watched().last_quorum_acked;
            let silence = acked.map_or(Duration::ZERO, |acked| acked.into_inner().elapsed());
            // A sole voter is its own quorum, and never hears from it.
            let needs_others = self.store.state().membership.voter_ids().any(|voter| voter != self.settings.id.number);
            if !needs_others {
                tokio::time::sleep(OVERDUE).await;
                continue;
            }
            if silence >= OVERDUE {
                tokio::select! {
                    _ = self.raft.write_blank() => {}
                    () = self.until_leading_is(false) => {}
                }
            }
            tokio::time::sleep(OVERDUE.saturating_sub(silence).max(OVERDUE / 10)).await;
        }
    }
}
