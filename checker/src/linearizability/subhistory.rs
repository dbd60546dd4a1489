//! One key's part of a history, and what the graph check or a search concludes about it.

use crate::history::{NEVER, Operation};
use crate::options::Exhausted;
use crate::report::{Counts, Relation};

/// An operation of one key, in the form that a method works on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timed<T> {
    /// Its position in the history.
    pub id: u32,
    pub call: u32,
    /// This is [`NEVER`] unless the operation succeeded.
    pub ret: u32,
    pub op: T,
}

impl<T> Timed<T> {
    pub fn new<I, O>(id: usize, of: &Operation<I, O>, op: T) -> Timed<T> {
        Timed { id: id as u32, call: of.call, ret: if of.output().is_some() { of.ret } else { NEVER }, op }
    }

    pub fn is_ok(&self) -> bool {
        self.ret != NEVER
    }

    pub fn with<U>(&self, op: U) -> Timed<U> {
        Timed { id: self.id, call: self.call, ret: self.ret, op }
    }
}

/// One key's operations, in the order of their invocations.
pub(crate) struct Subhistory<T> {
    pub name: Option<String>,
    pub ops: Vec<Timed<T>>,
    /// Kept only to explain where a value came from.
    pub failed: Vec<Timed<T>>,
    pub counts: Counts,
}

impl<T> Subhistory<T> {
    pub fn new(ops: Vec<Timed<T>>) -> Subhistory<T> {
        Subhistory { name: None, ops, failed: Vec::new(), counts: Counts::default() }
    }
}

/// What a method concludes about one key.
pub(crate) enum Finding {
    /// A linearization, as positions in the key's operations.
    Order(Vec<u32>),
    Violation(Box<Violation>),
    GaveUp(Exhausted),
    /// The history leaves out what the verdict depends on.
    Undecidable(&'static str),
}

impl Finding {
    pub fn into_order(self) -> Option<Vec<u32>> {
        if let Finding::Order(order) = self { Some(order) } else { None }
    }
}

pub(crate) const LOST_WRITE: &str = "lost-write";
pub(crate) const STALE_READ: &str = "stale-read";

/// An [`Edge`](crate::Edge) whose ends are positions in the history, and not yet indexes.
pub(crate) type Link = (u32, u32, Relation);

/// An anomaly, with operations named by their position in the history.
#[derive(Clone, Default)]
pub(crate) struct Violation {
    pub kind: &'static str,
    pub explanation: String,
    pub culprit: u32,
    /// The final reads lack an acknowledged write.
    pub is_loss: bool,
    pub ops: Vec<u32>,
    pub cycle: Vec<Link>,
    pub links: Vec<Link>,
    pub states: Vec<String>,
    pub witness: Vec<(u32, bool)>,
}

impl Violation {
    /// The read lacks a write that was acknowledged before it began.
    pub fn missed(kind: &'static str, explanation: String, write: u32, read: u32) -> Violation {
        let cycle = vec![(read, write, Relation::Rw), (write, read, Relation::Realtime)];
        let witness = vec![(write, true), (read, true)];
        Violation { kind, explanation, culprit: read, ops: vec![write, read], cycle, witness, ..Violation::default() }
    }

    pub fn sort_witness(&mut self) {
        self.witness.sort_unstable();
        self.witness.dedup_by_key(|&mut (id, _)| id);
    }

    /// Whether the witness, which must be sorted, keeps an operation's completion. `None` if it lacks the operation.
    pub fn completes(&self, id: u32) -> Option<bool> {
        self.witness.binary_search_by_key(&id, |&(id, _)| id).ok().map(|at| self.witness[at].1)
    }

    /// The operations as the witness has them.
    pub fn as_witnessed<T: Clone>(&self, ops: &[Timed<T>]) -> Vec<Timed<T>> {
        let kept =
            |op: &Timed<T>| Some(Timed { ret: if self.completes(op.id)? { op.ret } else { NEVER }, ..op.clone() });
        ops.iter().filter_map(kept).collect()
    }
}

/// Puts the operation at a position in the history into words.
pub(crate) type Describe<'a> = &'a (dyn Fn(u32) -> String + Sync);
