//! Limits and times that a test may turn down, so that a short run reaches what otherwise takes hours.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Duration;

super::named::named! {
    /// A setting that is the same on every node of a cluster.
    Knob {
        /// A piece of a moving shard. Small, so that other shards' writes do not queue behind it.
        ChunkBytes = "chunk_bytes",
        /// A piece of a snapshot on its way to a follower.
        SnapshotChunkBytes = "snapshot_chunk_bytes",
        /// Clients remembered by each shard's duplicate table, and by the controller's.
        DuplicateEntries = "duplicate_entries",
        /// Bounds what a restart reads into memory at once.
        SegmentBytes = "segment_bytes",
        /// A log entry takes no more writes once it holds this much.
        WriteBatchBytes = "write_batch_bytes",
        /// A message to a follower takes no more entries once it holds this much.
        AppendBatchBytes = "append_batch_bytes",
        /// An answer to several gets takes no more values once it holds this much.
        ReadBatchBytes = "read_batch_bytes",
        /// The longest election timeout. It is also the leader's lease, which a follower waits out first.
        ElectionMs = "election_ms",
        /// A leader without a quorum keeps its accepted writes pending for ever, so the wait needs a bound.
        CommitTimeoutMs = "commit_timeout_ms",
        /// Added to every sync, to widen the window in which a power cut loses something.
        SyncDelayMs = "sync_delay_ms",
        /// The share of the applied writes whose answer is that the outcome is unknown.
        DoubtPermille = "doubt_permille",
        /// The share of a move's steps before which an old step is taken again.
        EchoPercent = "echo_percent",
    }
}

static OVERRIDES: OnceLock<BTreeMap<Knob, u64>> = OnceLock::new();

/// Only the first call counts.
pub(crate) fn set(values: impl IntoIterator<Item = (Knob, u64)>) {
    let _ = OVERRIDES.set(values.into_iter().collect());
}

impl Knob {
    /// What `shardkv` runs with.
    pub const fn usual(self) -> u64 {
        match self {
            Knob::ChunkBytes | Knob::SnapshotChunkBytes => 64 << 10,
            Knob::DuplicateEntries => 4096,
            Knob::SegmentBytes => 16 << 20,
            Knob::WriteBatchBytes | Knob::AppendBatchBytes | Knob::ReadBatchBytes => 512 << 10,
            Knob::ElectionMs => 250,
            Knob::CommitTimeoutMs => 3000,
            Knob::SyncDelayMs | Knob::DoubtPermille | Knob::EchoPercent => 0,
        }
    }

    pub(crate) fn value(self) -> u64 {
        OVERRIDES.get().and_then(|overrides| overrides.get(&self).copied()).unwrap_or(self.usual())
    }

    pub(crate) fn size(self) -> usize {
        self.value() as usize
    }

    pub(crate) fn time(self) -> Duration {
        Duration::from_millis(self.value())
    }
}

/// Reads `NAME=VALUE`.
pub(crate) fn parse(text: &str) -> Result<(Knob, u64), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    let knob = Knob::ALL.iter().find(|knob| knob.name() == name).ok_or("there is no such knob")?;
    Ok((*knob, value.parse().map_err(|_| "the value is not a number")?))
}
