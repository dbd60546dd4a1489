//! The names of the rare paths.

use clap::ValueEnum;
use derive_more::Display;
use serde::{Deserialize, Serialize};

/// A path that ordinary use seldom takes. Each replica counts it, also when it replays its log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum Mark {
    DuplicateRepeated,
    DuplicateSuperseded,
    DuplicateEvicted,
    DuplicateForgotten,
    WriteRefusedOnApply,
    KeyDeleted,
    CasRefused,
    WriteBatchFull,
    AppendBatchFull,
    ReadBatchFull,
    CommitTimedOut,
    AnswerWithheld,
    WitnessReplaced,
    LaterChunk,
    WriteDuringCopy,
    LaterChanges,
    DeleteCaughtUp,
    WriterSlowed,
    StaleStep,
    ShardParked,
    LogTruncated,
    SegmentRolled,
    SegmentRemoved,
    TornTail,
    SnapshotLoaded,
    SnapshotInstalled,
    LaterSnapshotChunk,
    SnapshotResumed,
    PowerCutRehearsed,
}
