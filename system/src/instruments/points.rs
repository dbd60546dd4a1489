//! The failpoints' names.

use clap::ValueEnum;
use derive_more::Display;
use serde::{Deserialize, Serialize};

/// A place at which the harness can stop a node. The first word of its name is its area.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum Point {
    VoteBeforeSave,
    VoteAfterSave,
    VoteBeforeAnswer,
    LogBeforeWrite,
    LogBeforeSync,
    LogAfterSync,
    LogSegmentCreated,
    LogBeforeAnswer,
    LogAfterCommit,
    TruncationBefore,
    TruncationAfter,
    SnapshotBeforeSync,
    SnapshotBeforeRename,
    SnapshotSaved,
    SnapshotBeforePurge,
    SnapshotAfterPurge,
    InstallChunk,
    InstallBeforeSave,
    InstallSaved,
    InstallBeforeAnswer,
    MoveConfigured,
    MoveChunkRead,
    MoveChunkPulled,
    MoveChunkInstalled,
    MoveChangesPulled,
    MoveBeforeFreeze,
    MoveFrozen,
    MoveChangesInstalled,
    MoveBeforeDelete,
    MoveDeleted,
    MoveBeforeSettle,
}

impl Point {
    /// Such as `vote` or `move`.
    pub fn area(self) -> String {
        self.to_string().split('-').take(1).collect()
    }
}
