//! The check for keys on which each value is written at most once. `docs/method.md` has the argument.
//!
//! `register` and `kv` link each write to the version that it extends, `chains` orders the chains
//! that the links form, and `explain` puts a contradiction into words.

#![allow(clippy::result_large_err, reason = "a key ends at its first violation, so there is one at most")]

mod chains;
mod emptied;
mod explain;
pub(crate) mod kv;
pub(crate) mod register;
mod zone;

use crate::finding::{Describe, Finding};
use crate::history::Timed;

/// An operation is named by its position among the key's. A version is named by the write that made it.
type Id = u32;
const NONE: Id = Id::MAX;

#[derive(Clone, Copy)]
struct Node {
    /// The version that a read saw or that a write extends.
    source: Id,
    /// For a version: the write that extends it, and an operation that proves that it existed.
    child: Id,
    seen_by: Id,
    is_read: bool,
    /// A read of nothing, which stands in for the delete that it shows.
    saw_a_gap: bool,
}

struct Graph<'a, T> {
    ops: &'a [Timed<T>],
    /// One for each operation, and a last one for the initial version.
    nodes: Vec<Node>,
    /// Whether an unobserved write is an append, which no later read should lack.
    is_append: fn(&T) -> bool,
    describe: Describe<'a>,
}

impl<'a, T> Graph<'a, T> {
    fn new(ops: &'a [Timed<T>], is_append: fn(&T) -> bool, describe: Describe<'a>) -> Self {
        let node = Node { source: NONE, child: NONE, seen_by: NONE, is_read: false, saw_a_gap: false };
        Graph { ops, nodes: vec![node; ops.len() + 1], is_append, describe }
    }

    fn initial(&self) -> Id {
        self.ops.len() as Id
    }

    fn op(&self, id: Id) -> &Timed<T> {
        &self.ops[id as usize]
    }

    fn node(&self, id: Id) -> Node {
        self.nodes[id as usize]
    }

    fn see(&mut self, version: Id, by: Id) {
        let seen_by = &mut self.nodes[version as usize].seen_by;
        if *seen_by == NONE {
            *seen_by = by;
        }
    }

    fn read(&mut self, read: Id, version: Id) {
        self.nodes[read as usize] = Node { source: version, is_read: true, ..self.node(read) };
        self.see(version, read);
    }

    fn link(&mut self, parent: Id, write: Id) {
        self.nodes[write as usize].source = parent;
        self.nodes[parent as usize].child = write;
    }

    /// A write of unknown outcome that nobody saw may as well never have happened.
    fn is_kept(&self, id: Id) -> bool {
        self.op(id).is_ok() || self.node(id).seen_by != NONE
    }

    fn finish(&self) -> Finding {
        self.linearize().map_or_else(|violation| Finding::Violation(Box::new(violation)), Finding::Order)
    }
}
