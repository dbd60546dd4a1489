//! The barrier that makes a read linearizable. One round of messages serves every read that was
//! waiting when the round began.

use super::read_quorum::ReadQuorum;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};

/// A leader without a quorum does not step down, so the wait needs a bound of our own.
const TIMEOUT: Duration = Duration::from_millis(500);

/// The queue is bounded by the node's limit on requests in flight.
pub(super) struct ReadBarrier(mpsc::UnboundedSender<oneshot::Sender<bool>>);

impl ReadBarrier {
    pub fn start(mut read_quorum: ReadQuorum) -> ReadBarrier {
        let (sender, mut queue) = mpsc::unbounded_channel::<oneshot::Sender<bool>>();
        tokio::spawn(async move {
            let timeout = read_quorum.timing().allow(TIMEOUT, 4);
            let mut round = Vec::new();
            while queue.recv_many(&mut round, usize::MAX).await > 0 {
                let confirmed = tokio::time::timeout(timeout, read_quorum.confirm()).await;
                for reader in round.drain(..) {
                    let _ = reader.send(confirmed == Ok(true));
                }
            }
        });
        ReadBarrier(sender)
    }

    /// Whether this node led at some moment after the call, and has applied all that anyone could have seen by then.
    pub async fn pass(&self) -> bool {
        let (reader, confirmed) = oneshot::channel();
        self.0.send(reader).is_ok() && confirmed.await == Ok(true)
    }
}
