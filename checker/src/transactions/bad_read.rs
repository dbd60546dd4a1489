//! The anomalies that one read shows, with no cycle.

use super::accesses::Access;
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
}

impl Flaw<'_> {
    pub fn kind(&self) -> &'static str {
        match self {
            Flaw::Unwritten { .. } => "unwritten-value",
            Flaw::Duplicate { .. } => "duplicate-elements",
            Flaw::Aborted { .. } => "G1a",
            Flaw::DirtyUpdate { .. } => "dirty-update",
            Flaw::Intermediate { .. } => "G1b",
            Flaw::Future { .. } => "future-read",
            Flaw::Incompatible { .. } | Flaw::OutOfOrder { .. } => "incompatible-order",
            Flaw::Internal { .. } => "internal",
            Flaw::LostUpdate { .. } => "lost-update",
        }
    }

    pub fn is_forbidden_at(&self, level: Consistency) -> bool {
        match self {
            Flaw::Unwritten { .. } | Flaw::Duplicate { .. } => true,
            Flaw::Internal { .. } => level.implies(Consistency::ReadAtomic),
            Flaw::LostUpdate { .. } => level.implies(Consistency::CursorStability),
            _ => level.implies(Consistency::ReadCommitted),
        }
    }
}
