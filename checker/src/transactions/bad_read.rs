//! The anomalies that one read shows, with no cycle.

use super::accesses::Access;
use super::predicate::Predicate;
use crate::history::Packed;
use crate::options::Consistency;

#[derive(Clone, Copy)]
pub(super) struct BadRead<'h> {
    pub key: u32,
    pub read: Access<'h>,
    pub flaw: Flaw<'h>,
}

#[derive(Clone, Copy)]
pub(super) enum Flaw<'h> {
    /// Nobody wrote the value.
    Unwritten { value: Packed<'h> },
    /// The list holds one append twice.
    Duplicate { write: Access<'h> },
    /// The transaction that wrote the value failed.
    Aborted { write: Access<'h> },
    /// The committed `update` follows `aborted` in the list.
    DirtyUpdate { aborted: Access<'h>, update: Access<'h> },
    /// The read ends with `write`, whose transaction went on to write `next`.
    Intermediate { write: Access<'h>, next: Packed<'h> },
    /// The reader itself writes the value only later.
    Future { value: Packed<'h> },
    /// Neither the read nor `other` is a prefix of the other.
    Incompatible { other: Access<'h> },
    /// The list holds `write` without, before it, what the same transaction appended first.
    OutOfOrder { write: Access<'h>, earlier: Packed<'h> },
    /// The read contradicts the access of its own transaction that came before it.
    Internal { earlier: Access<'h> },
    /// The transaction `other` read the same, and both went on to write.
    LostUpdate { other: u32 },
    /// Something is wrong with which rows were found, by this predicate or else by the key.
    OfRow(RowFlaw<'h>, Option<Predicate<'h>>),
}

#[derive(Clone, Copy)]
pub(super) enum RowFlaw<'h> {
    /// The row was left out, although it has matched ever since `first`.
    Missed { first: Access<'h> },
    /// The row was returned, although it does not match.
    Unmatched,
    /// The row was returned twice.
    Repeated,
    /// Only a write that failed would hide the row.
    Aborted { write: Access<'h> },
    /// Only a write from the middle of a transaction would hide the row.
    Intermediate { write: Access<'h> },
    /// The row was left out, although its own transaction had just read or written a value that matches.
    Internal { earlier: Access<'h> },
}

impl Flaw<'_> {
    pub fn kind(&self) -> &'static str {
        match self {
            Flaw::Unwritten { .. } => "unwritten-value",
            Flaw::Duplicate { .. } | Flaw::OfRow(RowFlaw::Repeated, _) => "duplicate-elements",
            Flaw::Aborted { .. } | Flaw::OfRow(RowFlaw::Aborted { .. }, _) => "G1a",
            Flaw::DirtyUpdate { .. } => "dirty-update",
            Flaw::Intermediate { .. } | Flaw::OfRow(RowFlaw::Intermediate { .. }, _) => "G1b",
            Flaw::Future { .. } => "future-read",
            Flaw::Incompatible { .. } | Flaw::OutOfOrder { .. } => "incompatible-order",
            Flaw::Internal { .. } | Flaw::OfRow(RowFlaw::Internal { .. }, _) => "internal",
            Flaw::LostUpdate { .. } => "lost-update",
            Flaw::OfRow(RowFlaw::Missed { .. }, _) => "predicate-read-miss",
            Flaw::OfRow(RowFlaw::Unmatched, _) => "predicate-read-mismatch",
        }
    }

    pub fn is_forbidden_at(&self, level: Consistency) -> bool {
        match self {
            Flaw::Unwritten { .. } | Flaw::Duplicate { .. } => true,
            Flaw::Internal { .. } => level.implies(Consistency::ReadAtomic),
            Flaw::LostUpdate { .. } => level.implies(Consistency::CursorStability),
            Flaw::OfRow(RowFlaw::Unmatched | RowFlaw::Repeated, _) => true,
            Flaw::OfRow(RowFlaw::Missed { .. }, _) => level.implies(Consistency::SnapshotIsolation),
            Flaw::OfRow(RowFlaw::Internal { earlier }, _) => {
                Flaw::Internal { earlier: *earlier }.is_forbidden_at(level)
            }
            _ => level.implies(Consistency::ReadCommitted),
        }
    }
}
