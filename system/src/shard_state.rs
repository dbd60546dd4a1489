//! The stages of a shard's move.

use crate::GroupId;
use serde::{Deserialize, Serialize};
use std::fmt;

/// Where a shard that a group holds stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ShardState {
    /// Owned and served.
    Normal,
    /// Owned, and being pulled from this group. Not served.
    MoveIn(GroupId),
    /// Arrived and served. This group has yet to confirm that it deleted its copy.
    Gc(GroupId),
    /// Frozen until this group says that it has committed the shard. Not served.
    MoveOut(GroupId),
    /// Kept while no group owns it. Not served.
    Parked,
    /// Given to this group, and served here until that has copied all but the last changes.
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

impl fmt::Display for ShardState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Normal => write!(f, "normal"),
            Self::MoveIn(from) => write!(f, "move-in from group {from}"),
            Self::Gc(from) => write!(f, "gc at group {from}"),
            Self::CopyOut(to) => write!(f, "copy-out to group {to}"),
            Self::MoveOut(to) => write!(f, "move-out to group {to}"),
            Self::Parked => write!(f, "parked"),
        }
    }
}
