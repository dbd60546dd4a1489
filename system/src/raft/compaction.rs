//! Snapshots the state and drops the log behind it: when the log outgrows the snapshot, and when
//! a deleted shard is still in a file.

use super::replica::Replica;
use crate::storage::Incoming;
use std::convert::Infallible;
use std::time::Duration;

const CHECK_EVERY: Duration = Duration::from_millis(250);

impl Replica {
    pub(super) async fn compact_as_needed(&self) -> Infallible {
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            let snapshot = self.store.snapshot();
            let snapshot_index = snapshot.as_ref().and_then(|snapshot| Some(snapshot.meta.last_log_id?.index));
            // Waiting for as much log as state keeps the cost of snapshots in proportion to the writes.
            let allowance = self.settings.snapshot_after_bytes.max(snapshot.map_or(0, |s| s.snapshot.tag.length));
            let freed_at = self.store.state().freed_at;
            let holds_freed_shard = freed_at.is_some_and(|freed| {
                snapshot_index < Some(freed) || self.log.oldest_on_disk().is_some_and(|oldest| oldest <= freed)
            });
            if holds_freed_shard || self.log.bytes_on_disk() > allowance {
                self.compact().await;
            }
        }
    }

    /// Each wait is bounded, and whatever is left is seen to the next time.
    pub async fn compact(&self) {
        let within = |seconds| self.raft.wait(Some(Duration::from_secs(seconds)));
        let sealed = self.log.seal();
        let _ = within(1).applied_index_at_least(sealed, "the sealed segments").await;
        let Some(applied) = self.store.state().applied else { return };
        if self.store.snapshot().is_none_or(|snapshot| snapshot.meta.last_log_id < Some(applied)) {
            // openraft ignores a trigger during a build, which may have begun too early for us.
            for _ in 0..60 {
                let _ = self.raft.trigger().snapshot().await;
                if within(1).metrics(|metrics| metrics.snapshot >= Some(applied), "the snapshot").await.is_ok() {
                    break;
                }
            }
            if let Ok(_no_transfer) = self.receiving.try_lock() {
                // This node is applying its log, so it has no use for half a snapshot.
                let _ = Incoming::discard(&self.store.0.folder);
            }
        }
        let _ = self.raft.trigger().purge_log(applied.index).await;
        let _ = within(1).metrics(|metrics| metrics.purged >= Some(applied), "the purge").await;
    }
}
