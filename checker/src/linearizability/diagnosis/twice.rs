//! Recognises a write that took effect twice. Its old value comes back, which looks like a stale read,
//! except that the write was still being sent, and that what it wiped out is never seen again.

use super::case::{Case, with_its_writes};
use crate::history::NEVER;
use crate::linearizability::datatype::Versioned;
use crate::linearizability::subhistory::{Subhistory, Timed, Violation};
use crate::report::MOST_OPS;
use crate::report::Relation::{Realtime, Wr, Ww};

const KIND: &str = "duplicate-write";
/// These limits bound the work, which is quadratic.
const LONGEST_KEY: usize = 5000;
const MOST_OBSERVERS: usize = 200;

impl<T: Versioned> Case<'_, T> {
    pub(super) fn applied_twice(&self) -> Option<Violation> {
        let key = Some(self.key).filter(|key| key.ops.len() <= LONGEST_KEY)?;
        let named = key.ops.iter().filter(|op| self.found.ops.contains(&op.id));
        let mut writes = named.filter(|op| op.is_ok()).filter_map(|observer| sole_origin(key, observer));
        let twice = |write| {
            let patterns = [Reappearance::after_later_write, Reappearance::without_its_appends];
            patterns.into_iter().find_map(|pattern| pattern(key, write)?.judge(self))
        };
        writes.find_map(twice).or_else(|| self.deleted_twice())
    }

    /// Deletes are all alike, so only an annotation can tell that one came again.
    fn deleted_twice(&self) -> Option<Violation> {
        let Case { key, found, .. } = *self;
        let read = self.culprit().filter(|op| op.op.is_observer())?;
        let is_missed = |op: &&Timed<T>| op.op.is_write() && op.ret < read.call && !read.op.shows(op.op);
        let missed = key.ops.iter().filter(|op| found.ops.contains(&op.id) && !op.op.is_delete()).rfind(is_missed)?;
        let is_origin = |op: &Timed<T>| op.op.is_overwrite() && !op.op.is_delete() && read.op.starts_with(op.op);
        let mut deletes = key.ops.iter().filter(|op| op.op.is_delete() && op.ret < missed.call);
        let delete = deletes.find(|op| self.was_resent(op.id, missed.call, read.ret));
        let delete = delete.filter(|_| !key.ops.iter().any(is_origin) && found.ops.len() < MOST_OPS)?;
        let [name, missed, read] = self.names([delete, missed, read]);
        let explanation =
            format!("{name} took effect twice: it was sent again after {missed} began, and {read} lacks that write.");
        let mut twice = Violation { kind: KIND, explanation, ..found.clone() };
        twice.ops.push(delete.id);
        twice.witness.push((delete.id, true));
        Some(twice)
    }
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
        Reappearance::completed(key, [write, proof, later])
    }

    /// `proof` itself shows `later` on top of `write`.
    fn without_its_appends(key: &'a Subhistory<T>, write: &'a Timed<T>) -> Option<Self> {
        let on_top = |proof: &Timed<T>| key.ops.iter().find(|op| op.id != write.id && proof.op.shows(op.op));
        let (proof, later) =
            observers(key, write).take(MOST_OBSERVERS).find_map(|proof| Some((proof, on_top(proof)?)))?;
        Reappearance::completed(key, [write, proof, later])
    }

    fn completed(key: &'a Subhistory<T>, [write, proof, later]: [&'a Timed<T>; 3]) -> Option<Self> {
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

    fn judge(&self, case: &Case<'a, T>) -> Option<Violation> {
        let reason = case.retry_reason(self.write, self.later.call..self.read.ret, self.changed_by())?;
        let Some(survivor) = self.survivor(case) else { return Some(self.violation(reason, case)) };
        // The read was only stale, and its witness must show that too.
        let mut stale = case.found.clone();
        stale.witness.extend(with_its_writes(case.key, survivor));
        Some(stale)
    }

    /// A later observer of something that a second `write` would have wiped out.
    fn survivor(&self, case @ Case { key, .. }: &Case<'a, T>) -> Option<&'a Timed<T>> {
        let is_wiped = |op: &&Timed<T>| {
            let is_between = op.op.is_write() && op.call > self.proof.ret && op.ret < self.read.call;
            is_between || self.proof.op.shows(op.op)
        };
        let is_telling = |op: &&Timed<T>| !op.op.is_delete() && !self.read.op.shows(op.op);
        // One that was itself sent again may come back just as well.
        let came_once = |op: &&Timed<T>| !case.was_resent(op.id, op.call, NEVER);
        let wiped: Vec<_> = key.ops.iter().filter(is_wiped).filter(is_telling).filter(came_once).collect();
        let afterwards = key.ops.iter().filter(|op| op.is_ok() && op.op.is_observer() && op.call > self.read.ret);
        afterwards.take(MOST_OBSERVERS).find(|op| wiped.iter().any(|write| op.op.shows(write.op)))
    }

    fn violation(&self, retry_reason: &str, case @ Case { key, .. }: &Case<T>) -> Violation {
        let [write, proof, later, read] = [self.write, self.proof, self.later, self.read].map(|op| op.id);
        let [writer, prover, changer, reader] = case.names([self.write, self.proof, self.later, self.read]);
        let first = if proof == write { "it was acknowledged".into() } else { format!("{prover} saw it") };
        let (change, mut links) = match self.proof_shows_later() {
            true => (format!(" with {changer} on top"), vec![(write, later, Ww), (later, proof, Wr)]),
            false => {
                (format!(", then {changer} changed the value"), vec![(write, proof, Wr), (proof, later, Realtime)])
            }
        };
        links.push((if self.proof_shows_later() { proof } else { later }, read, Realtime));
        links.retain(|&(from, to, _)| from != to);
        links.push((write, read, Wr));
        let last = format!("{reader} found it back without that");
        Violation {
            kind: KIND,
            explanation: format!("{writer} took effect twice: {first}{change}, and then {last}. {retry_reason}"),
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
