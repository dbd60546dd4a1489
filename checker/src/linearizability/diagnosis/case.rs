//! An invalid key, and what a diagnosis asks of the history around it.

use crate::history::History;
use crate::linearizability::datatype::Versioned;
use crate::linearizability::subhistory::{Subhistory, Timed, Violation};
use foldhash::HashSet;
use std::ops::Range;

/// Bounds the work on a long chain of `cas`, each link of which takes a pass over the key.
const LONGEST_CHAIN: usize = 200;
/// Where values repeat, a value's last few writes stand for all.
const MOST_ORIGINS: usize = 2;

/// The `f` of an annotation which says that a write was sent again.
pub(crate) const RESEND: &str = "resend";

/// Operations are named by their position in the history, and moments as in `Timed`.
#[derive(Clone, Copy)]
pub(crate) struct Case<'a, T> {
    pub key: &'a Subhistory<T>,
    pub found: &'a Violation,
    pub history: &'a History,
}

impl<'a, T: Versioned> Case<'a, T> {
    pub(super) fn culprit(&self) -> Option<&'a Timed<T>> {
        self.key.ops.iter().find(|op| op.id == self.found.culprit)
    }

    /// The culprit, if nothing is known of the value from before it began. The anomaly may then only be a starting
    /// value which the check was not told.
    pub fn first_observer(&self) -> Option<&'a Timed<T>> {
        self.culprit().filter(|read| read.op.is_observer() && self.key.ops.iter().all(|op| op.ret > read.call))
    }

    pub(super) fn names<const N: usize>(&self, ops: [&Timed<T>; N]) -> [String; N] {
        ops.map(|op| self.history.describe(op.id))
    }

    /// Says why a write may have been sent again during these moments, given when its value was certainly gone.
    pub(super) fn retry_reason(&self, write: &Timed<T>, during: Range<u32>, replaced_by: u32) -> Option<&'static str> {
        if self.was_resent(write.id, during.start, during.end) {
            Some("It had been sent again in between.")
        } else if !write.is_ok() {
            Some("Its outcome was unknown, so it may have been retried; or else that read is stale.")
        } else {
            (write.ret > replaced_by).then_some("Its client had no answer yet, so it was probably retried.")
        }
    }

    /// Whether an annotation between the two moments says that it was sent again.
    pub(super) fn was_resent(&self, id: u32, after: u32, before: u32) -> bool {
        let index = self.history.operations[id as usize].index;
        let notes = &self.history.annotations;
        let later = &notes[notes.partition_point(|note| note.position < after as usize)..];
        let mut between = later.iter().take_while(|note| note.position < before as usize);
        between.any(|note| note.f == RESEND && note.value["of"] == index)
    }
}

/// An observer, with what its value came from, and theirs.
pub(super) fn with_its_writes<T: Versioned>(key: &Subhistory<T>, observer: &Timed<T>) -> Vec<(u32, bool)> {
    let mut kept = HashSet::from_iter([observer.id]);
    let mut observers = vec![observer];
    for _ in 0..LONGEST_CHAIN {
        let Some(op) = observers.pop() else { break };
        let sources = key.ops.iter().rev().filter(|write| write.call < op.ret && op.op.shows(write.op));
        let (appends, origins): (Vec<&Timed<T>>, Vec<_>) = sources.partition(|write| write.op.is_append());
        for write in appends.into_iter().chain(origins.into_iter().take(MOST_ORIGINS)) {
            if kept.insert(write.id) && write.op.is_observer() {
                observers.push(write);
            }
        }
    }
    kept.into_iter().map(|id| (id, true)).collect()
}
