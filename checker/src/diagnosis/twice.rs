//! Recognises a write that took effect twice. Its old value comes back, which looks like a stale read,
//! except that the write was still being sent, and that what it wiped out is never seen again.

use super::versioned::{Surroundings, Versioned};
use crate::Dependency::{RealTime, WriteRead};
use crate::finding::{Key, Violation};
use crate::history::Timed;
use crate::report::MOST_OPS;

const KIND: &str = "duplicate-write";

pub(super) fn applied_twice<T: Versioned>(key: &Key<T>, found: &Violation, around: &Surroundings) -> Option<Violation> {
    let named = key.ops.iter().filter(|op| found.ops.contains(&op.id));
    let mut writes = named.filter(|op| op.is_ok()).filter_map(|observer| sole_origin(key, observer));
    writes
        .find_map(|write| Return::of(key, write)?.judge(key, found, around))
        .or_else(|| deleted_twice(key, found, around))
}

/// The only write that the observer's value can start with, if that sets the whole value.
fn sole_origin<'a, T: Versioned>(key: &'a Key<T>, observer: &Timed<T>) -> Option<&'a Timed<T>> {
    let mut origins = key.ops.iter().filter(|write| observer.op.starts_with(write.op));
    origins.next().filter(|write| write.op.is_overwrite() && !write.op.is_delete() && origins.next().is_none())
}

/// `write` had taken effect by the end of `proof`, and `later` began after that. Then `read` began,
/// and found the value of `write` without that of `later`.
struct Return<'a, T> {
    write: &'a Timed<T>,
    proof: &'a Timed<T>,
    later: &'a Timed<T>,
    read: &'a Timed<T>,
}

impl<'a, T: Versioned> Return<'a, T> {
    fn of(key: &'a Key<T>, write: &'a Timed<T>) -> Option<Self> {
        let succeeded = || key.ops.iter().filter(|op| op.is_ok());
        let observers = || succeeded().filter(|op| op.op.starts_with(write.op));
        let proof = observers().chain([write]).min_by_key(|op| op.ret)?;
        let is_later = |op: &&Timed<T>| op.op.is_write() && op.call > proof.ret;
        let later = succeeded().filter(is_later).min_by_key(|op| op.ret)?;
        let read = observers().filter(|op| op.call > later.ret && !op.op.shows(later.op)).min_by_key(|op| op.ret)?;
        Some(Return { write, proof, later, read })
    }

    fn judge(&self, key: &Key<T>, found: &Violation, around: &Surroundings) -> Option<Violation> {
        let Return { write, later, read, .. } = *self;
        let occasion = if around.was_resent(write.id, later.call, read.ret) {
            "It had been sent again in between."
        } else if write.ret > later.ret {
            "Its client had no answer yet, so it was probably retried."
        } else {
            return None;
        };
        let Some(survivor) = self.survivor(key) else { return Some(self.violation(key, occasion, around)) };
        // The read was only stale, and its witness must show that too.
        let mut stale = found.clone();
        stale.witness.extend(with_its_writes(key, survivor));
        Some(stale)
    }

    /// A later observer of something that a second `write` would have wiped out.
    fn survivor(&self, key: &'a Key<T>) -> Option<&'a Timed<T>> {
        let is_wiped = |op: &&Timed<T>| op.op.is_write() && op.call > self.proof.ret && op.ret < self.read.call;
        let is_telling = |op: &&Timed<T>| !op.op.is_delete() && !self.read.op.shows(op.op);
        let wiped: Vec<_> = key.ops.iter().filter(is_wiped).filter(is_telling).collect();
        let mut afterwards = key.ops.iter().filter(|op| op.is_ok() && op.call > self.read.ret);
        afterwards.find(|op| wiped.iter().any(|write| op.op.shows(write.op)))
    }

    fn violation(&self, key: &Key<T>, occasion: &str, around: &Surroundings) -> Violation {
        let [write, proof, later, read] = [self.write, self.proof, self.later, self.read].map(|op| op.id);
        let name = around.describe;
        let first = if proof == write { "it was acknowledged".into() } else { format!("{} saw it", name(proof)) };
        let mut links = vec![(write, proof, WriteRead), (proof, later, RealTime), (later, read, RealTime)];
        links.retain(|&(from, to, _)| from != to);
        links.push((write, read, WriteRead));
        Violation {
            kind: KIND,
            explanation: format!(
                "{} took effect twice: {first}, then {} changed the value, and then {} found it back. {occasion}",
                name(write),
                name(later),
                name(read)
            ),
            culprit: read,
            ops: vec![write, proof, later, read],
            links,
            witness: [self.proof, self.later, self.read].into_iter().flat_map(|op| with_its_writes(key, op)).collect(),
            ..Violation::default()
        }
    }
}

/// An observer, with what its value came from, and theirs.
fn with_its_writes<T: Versioned>(key: &Key<T>, observer: &Timed<T>) -> Vec<(u32, bool)> {
    let mut kept = vec![observer];
    let mut next = 0;
    while let Some(&op) = kept.get(next) {
        let is_source = |write: &&Timed<T>| write.call < op.ret && op.op.shows(write.op);
        let is_new = |write: &&Timed<T>| kept.iter().all(|known| known.id != write.id);
        let sources: Vec<_> = key.ops.iter().filter(is_source).filter(is_new).collect();
        kept.extend(sources);
        next += 1;
    }
    kept.iter().map(|op| (op.id, true)).collect()
}

/// Deletes are all alike, so only an annotation can tell that one came again.
fn deleted_twice<T: Versioned>(key: &Key<T>, found: &Violation, around: &Surroundings) -> Option<Violation> {
    let read = key.ops.iter().find(|op| op.id == found.culprit && op.op.is_observer())?;
    let is_missed = |op: &&Timed<T>| op.op.is_write() && op.ret < read.call && !read.op.shows(op.op);
    let missed = key.ops.iter().filter(|op| found.ops.contains(&op.id) && !op.op.is_delete()).rfind(is_missed)?;
    let is_from_nothing =
        !key.ops.iter().any(|op| op.op.is_overwrite() && !op.op.is_delete() && read.op.starts_with(op.op));
    let is_resent =
        |op: &&Timed<T>| op.op.is_delete() && op.ret < missed.call && around.was_resent(op.id, missed.call, read.ret);
    let delete = key.ops.iter().find(is_resent).filter(|_| is_from_nothing && found.ops.len() < MOST_OPS)?;
    let name = around.describe;
    let mut twice = found.clone();
    twice.kind = KIND;
    twice.explanation = format!(
        "{} took effect twice: it was sent again after {} began, and {} lacks that write.",
        name(delete.id),
        name(missed.id),
        name(read.id)
    );
    twice.ops.push(delete.id);
    twice.witness.push((delete.id, true));
    Some(twice)
}
