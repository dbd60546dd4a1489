//! Recognises a write that took effect twice. Its old value comes back, which looks like a stale read,
//! except that the write was still being sent, and that what it wiped out is never seen again.

use super::versioned::{Context, Versioned, with_its_writes};
use crate::history::NEVER;
use crate::linearizability::subhistory::{Subhistory, Timed, Violation};
use crate::report::MOST_OPS;
use crate::report::Relation::{Realtime, Wr, Ww};

const KIND: &str = "duplicate-write";
/// These limits bound the work, which is quadratic.
const LONGEST_KEY: usize = 5000;
const MOST_OBSERVERS: usize = 200;

pub(super) fn applied_twice<T: Versioned>(
    key: &Subhistory<T>,
    found: &Violation,
    context: &Context,
) -> Option<Violation> {
    if key.ops.len() > LONGEST_KEY {
        return None;
    }
    let named = key.ops.iter().filter(|op| found.ops.contains(&op.id));
    let mut writes = named.filter(|op| op.is_ok()).filter_map(|observer| sole_origin(key, observer));
    let twice = |write| {
        let judged = |pattern: Option<Reappearance<T>>| pattern?.judge(key, found, context);
        judged(Reappearance::after_later_write(key, write))
            .or_else(|| judged(Reappearance::without_its_appends(key, write)))
    };
    writes.find_map(twice).or_else(|| deleted_twice(key, found, context))
}

/// The only write that the observer's value can start with, if that sets the whole value.
fn sole_origin<'a, T: Versioned>(key: &'a Subhistory<T>, observer: &Timed<T>) -> Option<&'a Timed<T>> {
    let mut origins = key.ops.iter().filter(|write| observer.op.starts_with(write.op));
    origins.next().filter(|write| write.op.is_overwrite() && !write.op.is_delete() && origins.next().is_none())
}

/// `write` had taken effect by the end of `proof`, and `later` came after it. Then `read` began, and
/// found the value of `write` without that of `later`.
struct Reappearance<'a, T> {
    write: &'a Timed<T>,
    proof: &'a Timed<T>,
    later: &'a Timed<T>,
    read: &'a Timed<T>,
}

impl<'a, T: Versioned> Reappearance<'a, T> {
    /// `later` began when `proof` had ended.
    fn after_later_write(key: &'a Subhistory<T>, write: &'a Timed<T>) -> Option<Self> {
        let proof = observers(key, write).chain([write]).min_by_key(|op| op.ret)?;
        let is_later = |op: &&Timed<T>| op.is_ok() && op.op.is_write() && op.call > proof.ret;
        let later = key.ops.iter().filter(is_later).min_by_key(|op| op.ret)?;
        Reappearance::completed(key, write, proof, later)
    }

    /// `proof` itself shows `later` on top of `write`.
    fn without_its_appends(key: &'a Subhistory<T>, write: &'a Timed<T>) -> Option<Self> {
        let on_top = |proof: &Timed<T>| key.ops.iter().find(|op| op.id != write.id && proof.op.shows(op.op));
        let (proof, later) =
            observers(key, write).take(MOST_OBSERVERS).find_map(|proof| Some((proof, on_top(proof)?)))?;
        Reappearance::completed(key, write, proof, later)
    }

    fn completed(
        key: &'a Subhistory<T>,
        write: &'a Timed<T>,
        proof: &'a Timed<T>,
        later: &'a Timed<T>,
    ) -> Option<Self> {
        let mut pattern = Reappearance { write, proof, later, read: proof };
        let lacks_later = |op: &&Timed<T>| op.call > pattern.changed_by() && !op.op.shows(later.op);
        pattern.read = observers(key, write).filter(lacks_later).min_by_key(|op| op.ret)?;
        // A read of the future is an anomaly of its own, and proves nothing about the write.
        let foresees = |op: &Timed<T>| key.ops.iter().any(|other| other.call > op.ret && op.op.shows(other.op));
        (![proof, later, pattern.read].into_iter().any(foresees)).then_some(pattern)
    }

    fn proof_shows_later(&self) -> bool {
        self.proof.op.shows(self.later.op)
    }

    /// When `later` had certainly taken effect.
    fn changed_by(&self) -> u32 {
        if self.proof_shows_later() { self.proof.ret } else { self.later.ret }
    }

    fn judge(&self, key: &Subhistory<T>, found: &Violation, context: &Context) -> Option<Violation> {
        let Reappearance { write, later, read, .. } = *self;
        let retry_reason = context.retry_reason(write, later.call, self.changed_by(), read.ret)?;
        let Some(survivor) = self.survivor(key, context) else {
            return Some(self.violation(key, retry_reason, context));
        };
        // The read was only stale, and its witness must show that too.
        let mut stale = found.clone();
        stale.witness.extend(with_its_writes(key, survivor));
        Some(stale)
    }

    /// A later observer of something that a second `write` would have wiped out.
    fn survivor(&self, key: &'a Subhistory<T>, context: &Context) -> Option<&'a Timed<T>> {
        let is_wiped = |op: &&Timed<T>| {
            let is_between = op.op.is_write() && op.call > self.proof.ret && op.ret < self.read.call;
            is_between || self.proof.op.shows(op.op)
        };
        let is_telling = |op: &&Timed<T>| !op.op.is_delete() && !self.read.op.shows(op.op);
        // One that was itself sent again may come back just as well.
        let came_once = |op: &&Timed<T>| !context.was_resent(op.id, op.call, NEVER);
        let wiped: Vec<_> = key.ops.iter().filter(is_wiped).filter(is_telling).filter(came_once).collect();
        let afterwards = key.ops.iter().filter(|op| op.is_ok() && op.op.is_observer() && op.call > self.read.ret);
        afterwards.take(MOST_OBSERVERS).find(|op| wiped.iter().any(|write| op.op.shows(write.op)))
    }

    fn violation(&self, key: &Subhistory<T>, retry_reason: &str, context: &Context) -> Violation {
        let [write, proof, later, read] = [self.write, self.proof, self.later, self.read].map(|op| op.id);
        let name = context.describe;
        let first = if proof == write { "it was acknowledged".into() } else { format!("{} saw it", name(proof)) };
        let (change, mut links) = if self.proof_shows_later() {
            let links = vec![(write, later, Ww), (later, proof, Wr), (proof, read, Realtime)];
            (format!(" with {} on top", name(later)), links)
        } else {
            let links = vec![(write, proof, Wr), (proof, later, Realtime), (later, read, Realtime)];
            (format!(", then {} changed the value", name(later)), links)
        };
        links.retain(|&(from, to, _)| from != to);
        links.push((write, read, Wr));
        Violation {
            kind: KIND,
            explanation: format!(
                "{} took effect twice: {first}{change}, and then {} found it back without that. {retry_reason}",
                name(write),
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

fn observers<'a, T: Versioned>(key: &'a Subhistory<T>, write: &'a Timed<T>) -> impl Iterator<Item = &'a Timed<T>> {
    key.ops.iter().filter(|op| op.is_ok() && op.op.starts_with(write.op))
}

/// Deletes are all alike, so only an annotation can tell that one came again.
fn deleted_twice<T: Versioned>(key: &Subhistory<T>, found: &Violation, context: &Context) -> Option<Violation> {
    let read = key.ops.iter().find(|op| op.id == found.culprit && op.op.is_observer())?;
    let is_missed = |op: &&Timed<T>| op.op.is_write() && op.ret < read.call && !read.op.shows(op.op);
    let missed = key.ops.iter().filter(|op| found.ops.contains(&op.id) && !op.op.is_delete()).rfind(is_missed)?;
    let is_from_nothing =
        !key.ops.iter().any(|op| op.op.is_overwrite() && !op.op.is_delete() && read.op.starts_with(op.op));
    let is_resent =
        |op: &&Timed<T>| op.op.is_delete() && op.ret < missed.call && context.was_resent(op.id, missed.call, read.ret);
    let delete = key.ops.iter().find(is_resent).filter(|_| is_from_nothing && found.ops.len() < MOST_OPS)?;
    let name = context.describe;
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
