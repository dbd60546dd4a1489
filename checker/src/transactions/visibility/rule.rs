//! What each level makes visible to a read.

use crate::options::Consistency::{self, *};

/// A read always sees the transactions that its own has read from. The fields say what else it sees.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::transactions) struct Rule {
    /// The name of the anomaly that breaks it.
    pub kind: &'static str,
    pub(super) scope: Scope,
    /// Whether a transaction that writes a key sees the earlier writers of that key.
    pub(super) sees_overwritten: bool,
    /// Whether a transaction sees its client's earlier ones.
    pub(super) sees_session: bool,
    pub(super) closure: Closure,
}

/// The steps of a transaction that bind one of its reads.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    /// Only its writes to the key that it reads.
    SameKey,
    EarlierSteps,
    AllSteps,
}

/// What is visible because something else is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Closure {
    Nothing,
    /// All that a visible transaction saw.
    Transitive,
    /// All that comes before a visible transaction in the order.
    Prefix,
    /// A transaction that writes sees all before it. One that only reads sees all that a visible one depends on,
    /// through `rw` edges too.
    SerialUpdates,
}

impl Rule {
    /// Returns `None` for a level that is not decided in this way.
    pub fn of(level: Consistency) -> Option<Rule> {
        use Closure::{Nothing, SerialUpdates, Transitive};
        use Scope::{AllSteps, EarlierSteps, SameKey};
        let (kind, scope, sees_overwritten, closure) = match level {
            MonotonicAtomicView => ("observed-transaction-vanishes", EarlierSteps, false, Nothing),
            CursorStability => ("G-cursor", SameKey, true, Nothing),
            MonotonicView => ("G-monotonic", EarlierSteps, true, Transitive),
            MonotonicSnapshotRead => ("G-MSR", EarlierSteps, true, Closure::Prefix),
            // No history shows a transaction's logical start, so the second forbids no more than the first. The third
            // adds only `internal`.
            ConsistentView | ForwardConsistentView | ParallelSnapshotIsolation => {
                ("G-single-item", AllSteps, true, Transitive)
            }
            ReadAtomic => ("fractured-read", AllSteps, false, Nothing),
            UpdateAtomic => ("unseen-conflict", AllSteps, true, Nothing),
            CausalCerone => ("causality-violation", AllSteps, false, Transitive),
            Causal => ("causality-violation-process", AllSteps, false, Transitive),
            Prefix => ("long-fork", AllSteps, false, Closure::Prefix),
            UpdateSerializable => ("G-update", AllSteps, true, SerialUpdates),
            _ => return None,
        };
        Some(Rule { kind, scope, sees_overwritten, sees_session: level == Causal, closure })
    }
}
