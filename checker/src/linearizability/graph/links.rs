//! The links between the operations of one key: what each read saw, what each write extends, and where the chains
//! that those form lie in real time.

use crate::history::NEVER;
use crate::linearizability::subhistory::{Describe, Timed};

/// An operation is named by its position among the key's. A version is named by the write that made it.
pub(super) type Id = u32;
pub(super) const NONE: Id = Id::MAX;

#[derive(Clone, Copy)]
pub(super) struct Node {
    /// The version that a read saw or that a write extends.
    pub source: Id,
    /// The write that extends this version. `seen_by` is an operation which proves that the version existed.
    pub child: Id,
    pub seen_by: Id,
    pub is_read: bool,
    /// A read of nothing, which stands in for the delete that it shows.
    pub saw_a_gap: bool,
}

pub(super) struct Graph<'a, T> {
    pub ops: &'a [Timed<T>],
    /// There is a node for each operation, and a last one for the initial version.
    pub nodes: Vec<Node>,
    /// Whether an unobserved write is an append, which no later read should lack.
    pub is_append: fn(&T) -> bool,
    pub describe: Describe<'a>,
}

impl<'a, T> Graph<'a, T> {
    pub fn new(ops: &'a [Timed<T>], is_append: fn(&T) -> bool, describe: Describe<'a>) -> Self {
        let node = Node { source: NONE, child: NONE, seen_by: NONE, is_read: false, saw_a_gap: false };
        Graph { ops, nodes: vec![node; ops.len() + 1], is_append, describe }
    }

    pub fn initial(&self) -> Id {
        self.ops.len() as Id
    }

    pub fn op(&self, id: Id) -> &Timed<T> {
        &self.ops[id as usize]
    }

    pub fn node(&self, id: Id) -> Node {
        self.nodes[id as usize]
    }

    pub fn see(&mut self, version: Id, by: Id) {
        let seen_by = &mut self.nodes[version as usize].seen_by;
        if *seen_by == NONE {
            *seen_by = by;
        }
    }

    pub fn read(&mut self, read: Id, version: Id) {
        self.nodes[read as usize] = Node { source: version, is_read: true, ..self.node(read) };
        self.see(version, read);
    }

    pub fn link(&mut self, parent: Id, write: Id) {
        self.nodes[write as usize].source = parent;
        self.nodes[parent as usize].child = write;
    }

    /// A write of unknown outcome that nobody saw may as well never have happened.
    pub fn is_kept(&self, id: Id) -> bool {
        self.op(id).is_ok() || self.node(id).seen_by != NONE
    }
}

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
