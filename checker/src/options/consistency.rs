//! The levels of consistency, by Elle's names, and which of them implies which.

use self::Consistency::*;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::sync::LazyLock;
use strum::{Display, EnumIter, EnumString, IntoEnumIterator};

/// What a system promises of its transactions or its registers. A level never comes before one that it implies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumIter, EnumString)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive, parse_err_ty = String, parse_err_fn = unknown_level)]
#[serde(into = "String", try_from = "String")]
#[non_exhaustive]
pub enum Consistency {
    /// A client's reads show its own earlier writes.
    ReadYourWrites,
    /// A client's reads never go back.
    MonotonicReads,
    /// A client's writes take effect in its own order.
    MonotonicWrites,
    /// A client's write takes effect after the writes that the client had read.
    WritesFollowReads,
    /// Read your writes, monotonic reads and monotonic writes together.
    #[strum(to_string = "PRAM")]
    Pram,
    /// Writes do not interleave.
    #[strum(to_string = "read-uncommitted", serialize = "PL-1")]
    ReadUncommitted,
    /// Reads see only what is committed.
    #[strum(to_string = "read-committed", serialize = "PL-2")]
    ReadCommitted,
    /// Once a transaction has read one of another's writes, its later reads miss none of them.
    MonotonicAtomicView,
    /// No write to a key comes between a transaction's read of it and its own write.
    #[strum(to_string = "cursor-stability", serialize = "PL-CS")]
    CursorStability,
    /// A read misses nothing that its transaction's earlier steps depend on.
    #[strum(to_string = "monotonic-view", serialize = "PL-2L")]
    MonotonicView,
    /// Each step works on a snapshot, and a transaction's snapshots never go back.
    #[strum(to_string = "monotonic-snapshot-read", serialize = "PL-MSR")]
    MonotonicSnapshotRead,
    /// A transaction misses nothing that it depends on.
    #[strum(to_string = "consistent-view", serialize = "PL-2+")]
    ConsistentView,
    /// A consistent view that holds all that was committed at a logical start, which the database chooses.
    #[strum(to_string = "forward-consistent-view", serialize = "PL-FCV")]
    ForwardConsistentView,
    /// A transaction sees all of another's writes or none.
    ReadAtomic,
    /// Read atomic, and of two transactions that write one key, one sees the other.
    #[strum(to_string = "update-atomic", serialize = "ROLA")]
    UpdateAtomic,
    /// Read atomic, and a transaction sees all that was seen by those it sees.
    CausalCerone,
    /// Each transaction sees a prefix of one order of them all.
    Prefix,
    /// Snapshot isolation that allows long forks.
    ParallelSnapshotIsolation,
    /// Each transaction reads from one snapshot, and two that write one key do not overlap.
    #[strum(to_string = "snapshot-isolation", serialize = "PL-SI")]
    SnapshotIsolation,
    /// Adya's: no cycle of dependencies on single keys.
    #[strum(to_string = "repeatable-read", serialize = "PL-2.99")]
    RepeatableRead,
    /// The transactions that write are serializable, together with any one that only reads.
    #[strum(to_string = "update-serializable", serialize = "PL-3U")]
    UpdateSerializable,
    /// Some order of the transactions explains every read.
    #[strum(
        to_string = "serializable",
        serialize = "PL-3",
        serialize = "conflict-serializable",
        serialize = "view-serializable",
        serialize = "1SR"
    )]
    Serializable,
    /// Read uncommitted, with the writes in an order that keeps each client's own.
    #[strum(to_string = "strong-session-read-uncommitted", serialize = "strong-session-PL-1")]
    StrongSessionReadUncommitted,
    /// Read committed, in an order that keeps each client's own. Reads may be stale.
    #[strum(to_string = "strong-session-read-committed", serialize = "strong-session-PL-2")]
    StrongSessionReadCommitted,
    /// A client sees all that led to what it has seen or done.
    Causal,
    /// Some order of the operations keeps each client's own, and explains every read.
    Sequential,
    /// Snapshot isolation, in which a snapshot holds its own client's earlier transactions.
    StrongSessionSnapshotIsolation,
    /// Serializable, in an order that keeps each client's own.
    #[strum(to_string = "strong-session-serializable", serialize = "session-serializable")]
    StrongSessionSerializable,
    /// Read uncommitted, with the writes in an order that keeps real time.
    #[strum(to_string = "strong-read-uncommitted", serialize = "strong-PL-1")]
    StrongReadUncommitted,
    /// Read committed, in an order that keeps real time. Reads may be stale.
    #[strum(to_string = "strong-read-committed", serialize = "strong-PL-2")]
    StrongReadCommitted,
    /// Snapshot isolation, in which a snapshot holds every transaction that has ended.
    StrongSnapshotIsolation,
    /// Some order of the operations keeps real time, and explains every read.
    Linearizable,
    /// Serializable, in an order that keeps real time.
    #[default]
    #[strum(
        to_string = "strict-serializable",
        serialize = "strong-serializable",
        serialize = "PL-SS",
        serialize = "strict-1SR"
    )]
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

fn unknown_level(name: &str) -> String {
    let (of_transactions, of_registers) = (Consistency::of_transactions(), Consistency::of_registers());
    format!(
        "no level is called {name:?}; the levels are {}, and for registers {}",
        of_transactions.format(", "),
        of_registers.format(", ")
    )
}

impl From<Consistency> for String {
    fn from(level: Consistency) -> String {
        level.to_string()
    }
}

impl TryFrom<String> for Consistency {
    type Error = String;

    fn try_from(name: String) -> Result<Consistency, String> {
        name.parse()
    }
}

/// For each level, the bits of all that it implies.
static IMPLIED: LazyLock<Vec<u64>> = LazyLock::new(|| {
    let mut implied = Vec::new();
    for level in Consistency::all() {
        let bits = level.next_weaker().iter().fold(level.bit(), |bits, &weaker| bits | implied[weaker as usize]);
        implied.push(bits);
    }
    implied
});

impl Consistency {
    /// Each level, from the weakest.
    pub fn all() -> impl DoubleEndedIterator<Item = Consistency> + Clone {
        Consistency::iter()
    }

    /// The levels that a check of transactions reports on, from the weakest.
    pub fn of_transactions() -> impl DoubleEndedIterator<Item = Consistency> + Clone {
        Consistency::all().filter(|&level| level.implies(ReadUncommitted) && level.for_transactions() == level)
    }

    /// The levels that are defined for single objects, from the weakest.
    pub fn of_registers() -> impl DoubleEndedIterator<Item = Consistency> + Clone {
        [ReadYourWrites, MonotonicReads, MonotonicWrites, WritesFollowReads, Pram, Causal, Sequential, Linearizable]
            .into_iter()
    }

    /// Whether every history that this allows is allowed by `other`.
    pub fn implies(self, other: Consistency) -> bool {
        IMPLIED[self as usize] & other.bit() != 0
    }

    /// What the level demands of transactions, when the whole database is taken as one object.
    pub(crate) fn for_transactions(self) -> Consistency {
        match self {
            Linearizable => StrictSerializable,
            Sequential => StrongSessionSerializable,
            _ => self,
        }
    }

    pub(super) fn bit(self) -> u64 {
        1 << self as u64
    }

    fn next_weaker(self) -> &'static [Consistency] {
        match self {
            ReadYourWrites | MonotonicReads | MonotonicWrites | WritesFollowReads | ReadUncommitted => &[],
            Pram => &[ReadYourWrites, MonotonicReads, MonotonicWrites],
            ReadCommitted => &[ReadUncommitted],
            MonotonicAtomicView => &[ReadCommitted],
            CursorStability => &[ReadCommitted],
            MonotonicView => &[MonotonicAtomicView],
            MonotonicSnapshotRead => &[MonotonicView],
            ConsistentView => &[CursorStability, MonotonicView],
            ForwardConsistentView => &[ConsistentView],
            ReadAtomic => &[MonotonicAtomicView],
            UpdateAtomic => &[ReadAtomic, CursorStability],
            CausalCerone => &[ReadAtomic],
            Prefix => &[CausalCerone],
            ParallelSnapshotIsolation => &[CausalCerone, UpdateAtomic, ForwardConsistentView],
            SnapshotIsolation => &[ParallelSnapshotIsolation, Prefix, MonotonicSnapshotRead],
            RepeatableRead => &[CursorStability, MonotonicAtomicView],
            UpdateSerializable => &[ForwardConsistentView],
            Serializable => &[SnapshotIsolation, RepeatableRead, UpdateSerializable],
            StrongSessionReadUncommitted => &[ReadUncommitted],
            StrongSessionReadCommitted => &[ReadCommitted, StrongSessionReadUncommitted],
            Causal => &[Pram, WritesFollowReads, CausalCerone, StrongSessionReadCommitted],
            Sequential => &[Causal],
            StrongSessionSnapshotIsolation => &[SnapshotIsolation, Causal],
            StrongSessionSerializable => &[Serializable, StrongSessionSnapshotIsolation, Sequential],
            StrongReadUncommitted => &[StrongSessionReadUncommitted],
            StrongReadCommitted => &[StrongSessionReadCommitted, StrongReadUncommitted],
            StrongSnapshotIsolation => &[StrongSessionSnapshotIsolation, StrongReadCommitted],
            Linearizable => &[Sequential],
            StrictSerializable => &[StrongSessionSerializable, StrongSnapshotIsolation, Linearizable],
        }
    }

    /// Whether the level forbids nothing but bad reads and the cycles that [`Consistency::cycles`] names.
    pub(crate) fn is_defined_by_cycles(self) -> bool {
        self.cycles() >= Cycles::OfSnapshots || (self.implies(ReadUncommitted) && StrongReadCommitted.implies(self))
    }

    /// The widest class of cycles that the level forbids whole.
    pub(crate) fn cycles(self) -> Cycles {
        [
            (RepeatableRead, Cycles::All),
            (SnapshotIsolation, Cycles::OfSnapshots),
            (ReadCommitted, Cycles::OfWritesAndReads),
        ]
        .into_iter()
        .find_map(|(level, cycles)| self.implies(level).then_some(cycles))
        .unwrap_or(Cycles::OfWrites)
    }

    pub(crate) fn timing(self) -> Timing {
        [(StrongReadUncommitted, Timing::RealTime), (StrongSessionReadUncommitted, Timing::Process)]
            .into_iter()
            .find_map(|(level, timing)| self.implies(level).then_some(timing))
            .unwrap_or(Timing::Any)
    }
}
