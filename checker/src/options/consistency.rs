//! The levels of isolation, by Elle's names, and which of them implies which.

use self::Consistency::*;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoEnumIterator};

/// What a database promises of its transactions. A level never comes before one that it implies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumIter, EnumString)]
#[strum(serialize_all = "kebab-case", parse_err_ty = String, parse_err_fn = unknown_level)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Consistency {
    /// Writes do not interleave.
    ReadUncommitted,
    /// Reads see only what is committed.
    ReadCommitted,
    /// Each transaction reads from one snapshot, and two that write one key do not overlap.
    SnapshotIsolation,
    /// Adya's: no cycle of dependencies on single keys.
    RepeatableRead,
    /// Some order of the transactions explains every read.
    Serializable,
    /// Snapshot isolation, in which a snapshot holds its own client's earlier transactions.
    StrongSessionSnapshotIsolation,
    /// Serializable, in an order that keeps each client's own.
    StrongSessionSerializable,
    /// Snapshot isolation, in which a snapshot holds every transaction that has ended.
    StrongSnapshotIsolation,
    /// Serializable, in an order that keeps real time.
    #[default]
    #[strum(to_string = "strict-serializable", serialize = "strong-serializable", serialize = "linearizable")]
    StrictSerializable,
}

/// The cycles of dependencies that a level forbids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cycles {
    OfWrites,
    OfWritesAndReads,
    /// All but those with two read-write edges in a row.
    OfSnapshots,
    All,
}

/// The order among transactions that a level keeps, beside what their values force.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timing {
    Any,
    Process,
    RealTime,
}

fn unknown_level(_: &str) -> String {
    format!("the levels are {}", Consistency::all().format(", "))
}

impl Consistency {
    /// Each level, from the weakest.
    pub fn all() -> impl DoubleEndedIterator<Item = Consistency> {
        Consistency::iter()
    }

    /// Whether every history that this allows is allowed by `other`.
    pub fn implies(self, other: Consistency) -> bool {
        match self {
            // It lets a transaction contradict itself, which the others from snapshot isolation up do not.
            RepeatableRead => matches!(other, ReadUncommitted | ReadCommitted | RepeatableRead),
            _ => self.cycles() >= other.cycles() && self.timing() >= other.timing(),
        }
    }

    pub(crate) fn cycles(self) -> Cycles {
        match self {
            ReadUncommitted => Cycles::OfWrites,
            ReadCommitted => Cycles::OfWritesAndReads,
            SnapshotIsolation | StrongSessionSnapshotIsolation | StrongSnapshotIsolation => Cycles::OfSnapshots,
            RepeatableRead | Serializable | StrongSessionSerializable | StrictSerializable => Cycles::All,
        }
    }

    pub(crate) fn timing(self) -> Timing {
        match self {
            StrongSessionSnapshotIsolation | StrongSessionSerializable => Timing::Process,
            StrongSnapshotIsolation | StrictSerializable => Timing::RealTime,
            _ => Timing::Any,
        }
    }
}
