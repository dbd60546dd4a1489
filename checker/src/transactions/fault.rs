//! The anomalies that one read shows, with no cycle.

use super::accesses::Access;
use crate::Consistency;
use crate::history::Packed;

#[derive(Clone, Copy)]
pub(super) struct Fault<'h> {
    pub key: u32,
    pub read: Access<'h>,
    pub what: What<'h>,
}

#[derive(Clone, Copy)]
pub(super) enum What<'h> {
    Unwritten {
        value: Packed<'h>,
    },
    Duplicate {
        write: Access<'h>,
    },
    Aborted {
        write: Access<'h>,
    },
    /// `update` follows `aborted` in the list.
    DirtyUpdate {
        aborted: Access<'h>,
        update: Access<'h>,
    },
    Intermediate {
        write: Access<'h>,
        next: Packed<'h>,
    },
    Future {
        value: Packed<'h>,
    },
    /// Neither it nor `other` is a prefix of the other.
    Incompatible {
        other: Access<'h>,
    },
    /// The list holds `write` without, before it, what the same transaction appended first.
    OutOfOrder {
        write: Access<'h>,
        earlier: Packed<'h>,
    },
    /// It contradicts the step of its own transaction that came before it.
    Internal {
        earlier: Access<'h>,
    },
    /// `other` read the same, and both went on to write.
    LostUpdate {
        other: u32,
    },
}

impl What<'_> {
    pub fn kind(&self) -> &'static str {
        match self {
            What::Unwritten { .. } => "unwritten-value",
            What::Duplicate { .. } => "duplicate-elements",
            What::Aborted { .. } => "G1a",
            What::DirtyUpdate { .. } => "dirty-update",
            What::Intermediate { .. } => "G1b",
            What::Future { .. } => "future-read",
            What::Incompatible { .. } | What::OutOfOrder { .. } => "incompatible-order",
            What::Internal { .. } => "internal",
            What::LostUpdate { .. } => "lost-update",
        }
    }

    pub fn is_forbidden_at(&self, level: Consistency) -> bool {
        match self {
            What::Unwritten { .. } | What::Duplicate { .. } => true,
            What::Internal { .. } => level.implies(Consistency::SnapshotIsolation),
            What::LostUpdate { .. } => {
                level.implies(Consistency::SnapshotIsolation) || level.implies(Consistency::RepeatableRead)
            }
            _ => level.implies(Consistency::ReadCommitted),
        }
    }
}
