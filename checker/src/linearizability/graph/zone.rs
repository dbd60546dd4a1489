//! Where a chain lies in real time.

use super::links::{Id, NONE};
use crate::history::NEVER;

/// All that real time cares about in a set of operations: the first to end and the last to begin.
#[derive(Clone, Copy)]
pub(super) struct Zone {
    pub first_end: (u32, Id),
    pub last_start: (u32, Id),
}

impl Zone {
    pub const EMPTY: Zone = Zone { first_end: (NEVER, NONE), last_start: (0, NONE) };

    pub fn add(&mut self, id: Id, call: u32, ret: u32) {
        if ret < self.first_end.0 {
            self.first_end = (ret, id);
        }
        if call > self.last_start.0 {
            self.last_start = (call, id);
        }
    }
}

/// A chain's operations, in the order that their values force.
#[derive(Clone, Copy)]
pub(super) struct Members<'a> {
    pub zone: Zone,
    pub ids: &'a [Id],
}
