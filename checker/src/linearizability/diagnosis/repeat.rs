//! Recognises an append or a `cas` that took effect a second time, after something had wiped out the first.
//!
//! No one read shows such a duplicate. It looks like a stale read, or as if the writes around it were lost. So each
//! of the three hypotheses is tried on the operations that follow, and the one that explains the most of them wins.

use super::case::{Case, with_its_writes};
use crate::history::NEVER;
use crate::linearizability::datatype::Versioned;
use crate::linearizability::subhistory::{LOST_WRITE, Subhistory, Timed, Violation};
use crate::report::Relation::{Wr, Ww};
use foldhash::HashSet;
use itertools::Itertools;

/// These limits bound the work, which is a search for each hypothesis and each horizon.
const LONGEST_KEY: usize = 5000;
const MOST_SUSPECTS: usize = 4;
/// How many operations past the read a hypothesis is tried on.
const HORIZONS: [usize; 4] = [0, 2, 8, 40];

/// Gives a linearization of some operations, as positions among them, if it can find one.
pub(crate) type Linearize<'a, T> = &'a dyn Fn(&Subhistory<T>) -> Option<Vec<u32>>;

impl<T: Versioned> Case<'_, T> {
    pub(super) fn applied_again(&self, linearize: Linearize<T>) -> Option<Violation> {
        let Case { key, found, .. } = *self;
        let named = key.ops.iter().filter(|op| found.ops.contains(&op.id) && op.is_ok() && op.op.is_observer());
        let read = named.max_by_key(|op| op.ret).filter(|_| key.ops.len() <= LONGEST_KEY)?;
        let search = DuplicateSearch { ops: &key.ops, read, case: *self, linearize };
        let duplicate = search.duplicate()?;
        let mut violation = search.violation(&duplicate);

        // The witness must tell the hypotheses apart as the whole key does.
        let is_kept = |op: &&Timed<T>| {
            let is_named = violation.ops.contains(&op.id) || found.ops.contains(&op.id);
            is_named || (op.is_ok() && op.op.is_observer() && op.call > duplicate.overwriter.map_or(NEVER, |op| op.ret))
        };
        let considered = search.up_to(duplicate.reach);
        let few = considered.iter().filter(is_kept).filter(|op| op.call <= read.call);
        let witness = few.flat_map(|op| with_its_writes(key, op)).chain(found.witness.clone());
        let witness: HashSet<u32> = witness.map(|(id, _)| id).collect();
        let ops = &key.ops.iter().filter(|op| witness.contains(&op.id)).cloned().collect::<Vec<_>>();
        let is_enough = DuplicateSearch { ops, ..search }.duplicate().is_some();
        violation.witness = if is_enough { ops } else { &considered }.iter().map(|op| (op.id, op.is_ok())).collect();
        Some(violation)
    }
}

#[derive(Clone, Copy)]
struct DuplicateSearch<'a, T> {
    ops: &'a [Timed<T>],
    /// The operation that showed the anomaly.
    read: &'a Timed<T>,
    case: Case<'a, T>,
    linearize: Linearize<'a, T>,
}

struct Duplicate<'a, T> {
    write: &'a Timed<T>,
    /// What replaced the value between the two times.
    overwriter: Option<&'a Timed<T>>,
    /// The farthest of the horizons that the hypothesis holds to.
    reach: usize,
    /// Why it would have been sent twice, or what else may have happened.
    remark: &'static str,
}

impl<'a, T: Versioned> DuplicateSearch<'a, T> {
    fn duplicate(&self) -> Option<Duplicate<'a, T>> {
        let suspects = self.suspects();
        let retried: Vec<_> = suspects.iter().copied().filter(|write| self.retry_reason(write).is_some()).collect();
        let together = (retried.len() > 1).then_some(retried);
        let hypotheses = suspects.into_iter().map(|write| vec![write]).chain(together);
        let few = DuplicateSearch { ops: &self.around_the_anomaly(), ..*self };
        let hypotheses = hypotheses.filter(|writes| few.order(0, |ops| repeat(ops, writes)).is_some());
        let reaches = hypotheses.filter_map(|writes| Some((self.reach(|ops| repeat(ops, &writes))?, writes)));
        let (reach, writes) = reaches.min_by_key(|&(reach, _)| std::cmp::Reverse(reach))?;

        let stale = self.reach(|ops| self.let_reads_lag(ops));
        let lost = self.maybe_lost().filter_map(|write| self.reach(|ops| lose(ops, write))).max();
        let remark = match self.retry_reason(writes[0]) {
            _ if stale.max(lost) > Some(reach) => return None,
            Some(retry_reason) => retry_reason,
            None if stale.max(lost) < Some(reach) => "No stale read or single lost write explains that.",
            // In a tie a stale read keeps its name. The appends that a `lost-write` would blame were only wiped out.
            None if self.case.found.kind != LOST_WRITE => return None,
            None if lost == Some(reach) => "Or else the write between the two was lost.",
            None => "Or else that read is stale.",
        };
        self.placed(&writes, reach, remark)
    }

    /// The operations that the anomaly names, and the writes that they may have seen. A hypothesis that does not
    /// explain these does not explain the key, and they are few enough to show that quickly.
    fn around_the_anomaly(&self) -> Vec<Timed<T>> {
        let is_named = |op: &Timed<T>| self.case.found.ops.contains(&op.id);
        let named: Vec<T> = self.ops.iter().filter(|op| is_named(op)).map(|op| op.op).collect();
        let may_be_seen = |write: T| named.iter().any(|op| op.shows(write) || op.can_start_from(write));
        let few: Vec<Timed<T>> = self.ops.iter().filter(|op| is_named(op) || may_be_seen(op.op)).copied().collect();
        // What an unnamed `cas` saw would have to be kept too.
        if few.iter().any(|op| op.op.is_observer() && !is_named(op)) { self.ops.to_vec() } else { few }
    }

    /// The oldest writes in the read's value that build on the value before them, and may have been wiped out.
    fn suspects(&self) -> Vec<&'a Timed<T>> {
        let read = self.read;
        let earlier = || self.ops.iter().filter(|op| op.call < read.ret && op.id != read.id);
        let last_wipe = earlier().filter(|op| op.op.replaces()).map(|op| op.ret).max().unwrap_or(0);
        let shown = || earlier().filter(|write| write.op.is_write() && read.op.shows(write.op));
        // A `cas` that comes back is as well explained by a rollback, or by another write of its value.
        let is_telling = |write: &&Timed<T>| {
            write.op.is_append()
                || (!write.op.is_overwrite() && self.retry_reason(write).is_some() && shown().count() == 1)
        };
        shown().filter(|write| write.call < last_wipe).filter(is_telling).take(MOST_SUSPECTS).collect()
    }

    fn retry_reason(&self, write: &Timed<T>) -> Option<&'static str> {
        let overwriters =
            self.ops.iter().filter(|op| op.op.replaces() && op.call > write.call && op.ret < self.read.ret);
        let changed_by = overwriters.map(|op| op.ret).min().unwrap_or(self.read.ret);
        self.case.retry_reason(write, write.call..self.read.ret, changed_by)
    }

    /// The acknowledged writes whose loss could be what the read shows.
    fn maybe_lost(&self) -> impl Iterator<Item = &'a Timed<T>> {
        let read = self.read;
        let is_missed =
            move |op: &&Timed<T>| op.op.is_write() && op.is_ok() && op.call < read.ret && !read.op.shows(op.op);
        let missed = self.ops.iter().filter(is_missed);
        let named = missed.clone().filter(|op| self.case.found.ops.contains(&op.id));
        named.chain(missed.rev().filter(|op| op.op.replaces()).take(MOST_SUSPECTS))
    }

    /// The history as it stood when this many more operations than the read had succeeded.
    fn up_to(&self, horizon: usize) -> Vec<Timed<T>> {
        let ends = self.ops.iter().map(|op| op.ret).filter(|ret| (self.read.ret..NEVER).contains(ret)).sorted();
        let end = ends.take(horizon + 1).next_back().expect("the read is among them");
        let begun = self.ops.iter().filter(|op| op.call < end && (op.ret <= end || op.op.is_write()));
        begun.map(|op| Timed { ret: if op.ret <= end { op.ret } else { NEVER }, ..*op }).collect()
    }

    /// The operations under a hypothesis, in an order that explains them.
    fn order(&self, horizon: usize, hypothesis: impl Fn(&mut Vec<Timed<T>>)) -> Option<Vec<u32>> {
        let mut ops = self.up_to(horizon);
        hypothesis(&mut ops);
        let key = Subhistory::new(renumbered(ops));
        Some((self.linearize)(&key)?.into_iter().map(|position| key.ops[position as usize].id).collect())
    }

    fn reach(&self, hypothesis: impl Fn(&mut Vec<Timed<T>>)) -> Option<usize> {
        HORIZONS.into_iter().take_while(|&horizon| self.order(horizon, &hypothesis).is_some()).last()
    }

    /// Lets the reads that the anomaly names, and all that follow, see any earlier state.
    fn let_reads_lag(&self, ops: &mut [Timed<T>]) {
        let lags = |op: &&mut Timed<T>| op.ret >= self.read.ret || self.case.found.ops.contains(&op.id);
        ops.iter_mut().filter(|op| !op.op.is_write()).filter(lags).for_each(|read| read.call = 0);
    }

    fn placed(&self, writes: &[&'a Timed<T>], reach: usize, remark: &'static str) -> Option<Duplicate<'a, T>> {
        // A hypothesis that is not needed up to the read says nothing of this anomaly.
        self.order(0, |_| ()).is_none().then_some(())?;
        let order = self.order(reach, |ops| repeat(ops, writes))?;
        writes.iter().find_map(|&write| {
            let first = order.iter().position(|&id| id == write.id)?;
            let second = order.iter().rposition(|&id| id == write.id).filter(|&second| second > first)?;
            let mut between = order[first + 1..second].iter().filter_map(|&id| self.ops.iter().find(|op| op.id == id));
            Some(Duplicate { write, overwriter: between.rfind(|op| op.op.replaces()), reach, remark })
        })
    }

    fn violation(&self, &Duplicate { write, overwriter, remark, .. }: &Duplicate<T>) -> Violation {
        let ([writer, reader], read) = (self.case.names([write, self.read]), self.read.id);
        let when = |op: &Timed<T>| format!(" before {} and again after it", self.case.history.describe(op.id));
        let when = overwriter.map(when).unwrap_or_default();
        let wiped = overwriter.map(|overwriter| (write.id, overwriter.id, Ww));
        Violation {
            kind: if write.op.is_append() { "duplicate-append" } else { "duplicate-write" },
            explanation: format!("{writer} was applied twice: it took effect{when}, as {reader} shows. {remark}"),
            culprit: read,
            ops: [write.id, read].into_iter().chain(overwriter.map(|overwriter| overwriter.id)).collect(),
            links: wiped.into_iter().chain([(write.id, read, Wr)]).collect(),
            ..Violation::default()
        }
    }
}

/// Gives each write a copy that may take effect at any later moment.
fn repeat<T: Copy>(ops: &mut Vec<Timed<T>>, writes: &[&Timed<T>]) {
    ops.extend(writes.iter().map(|&&write| Timed { ret: NEVER, ..write }));
}

fn lose<T>(ops: &mut [Timed<T>], write: &Timed<T>) {
    ops.iter_mut().filter(|op| op.id == write.id).for_each(|op| op.ret = NEVER);
}

/// The methods need the operations in the order of their invocations, and no two events at one position.
fn renumbered<T>(mut ops: Vec<Timed<T>>) -> Vec<Timed<T>> {
    ops.sort_by_key(|op| op.call);
    let events = ops.iter_mut().flat_map(|op| [&mut op.call, &mut op.ret]);
    let positions = events.filter(|position| **position != NEVER).sorted();
    (1..).zip(positions).for_each(|(number, position)| *position = number);
    ops
}
