//! The stages of a shard's move.

use crate::GroupId;
use serde::{Deserialize, Serialize};

/// Where a shard that a group holds stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ShardState {
    /// Owned and served.
    #[display("normal")]
    Normal,
    /// Owned, and being pulled from this group. Not served.
    #[display("move-in from group {_0}")]
    MoveIn(GroupId),
    /// Arrived and served. This group has yet to confirm that it deleted its copy.
    #[display("gc at group {_0}")]
    Gc(GroupId),
    /// Frozen until this group says that it has committed the shard. Not served.
    #[display("move-out to group {_0}")]
    MoveOut(GroupId),
    /// Kept while no group owns it. Not served.
    #[display("parked")]
    Parked,
    /// Given to this group, and served here until that has copied all but the last changes.
    #[display("copy-out to group {_0}")]
    CopyOut(GroupId),
}

impl ShardState {
    /// Whether clients can read and write the shard here.
    pub fn serves(self) -> bool {
        matches!(self, Self::Normal | Self::Gc(_) | Self::CopyOut(_))
    }

    /// Whether the shard keeps its group from taking the next configuration.
    pub fn is_moving(self) -> bool {
        !matches!(self, Self::Normal | Self::Parked)
    }
}
