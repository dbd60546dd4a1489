//! The part of [`crate::instruments`] that needs Raft's types.

pub(super) mod promises;
pub(super) mod rehearsal;
