//! Limits and times that a test may turn down, so that a short run reaches what otherwise takes hours.

use clap::ValueEnum;
use derive_more::Display;
use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Duration;

/// A setting that is the same on every node of a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, ValueEnum)]
#[display(rename_all = "snake_case")]
pub enum Knob {
    /// A piece of a moving shard. Small, so that other shards' writes do not queue behind it.
    ChunkBytes,
    /// A piece of a snapshot on its way to a follower.
    SnapshotChunkBytes,
    /// Clients remembered by each shard's duplicate table, and by the controller's.
    DuplicateEntries,
    /// Bounds what a restart reads into memory at once.
    SegmentBytes,
    /// A log entry takes no more writes once it holds this much.
    WriteBatchBytes,
    /// A message to a follower takes no more entries once it holds this much.
    AppendBatchBytes,
    /// An answer to several gets takes no more values once it holds this much.
    ReadBatchBytes,
    /// The longest election timeout. It is also the leader's lease, which a follower waits out first.
    ElectionMs,
    /// A leader without a quorum keeps its accepted writes pending for ever, so the wait needs a bound.
    CommitTimeoutMs,
    /// Added to every sync, to widen the window in which a power cut loses something.
    SyncDelayMs,
    /// The share of the applied writes whose answer is that the outcome is unknown.
    DoubtPermille,
    /// The share of a move's steps before which an old step is taken again.
    EchoPercent,
    /// If not 0, each node's syncs take as long as they would on a disk of its own with this speed.
    DiskKilobytesPerSecond,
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
            Knob::SyncDelayMs | Knob::DoubtPermille | Knob::EchoPercent | Knob::DiskKilobytesPerSecond => 0,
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
    let knob = Knob::value_variants().iter().find(|knob| knob.to_string() == name).ok_or("there is no such knob")?;
    Ok((*knob, value.parse().map_err(|_| "the value is not a number")?))
}
