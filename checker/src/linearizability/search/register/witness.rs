//! Shrinks an invalid register history to the few operations that make it so.
//!
//! Every step is a relaxation, so shrinking cannot make an anomaly of its own.

use super::relax::{OTHER, Relaxation, Stuck, loosened, window, windows};
use super::timeline::Op;
use crate::linearizability::datatype::{Register, RegisterOp, Token, Versioned};
use crate::linearizability::graph;
use crate::linearizability::search::evidence::{dead_end, minimise};
use crate::linearizability::subhistory::{Finding, STALE_READ, Subhistory, Violation};
use crate::options::Budget;
use foldhash::HashSet;
use itertools::Itertools;

/// A value's origin is traced back this many writes, which also ends a chain that runs in a circle.
const LONGEST_ORIGIN: usize = 16;
/// The fourth window holds the last 160 operations.
const WINDOWS_FOR_VALUES: usize = 4;
const STEPS_FOR_VALUES: u64 = 20_000;

pub(super) fn explain(register: &Register, ops: &[Op], culprit: Op, by: Relaxation, budget: &Budget) -> Violation {
    let (witness, stuck) = shrink(ops, culprit, register.initial, by, &budget.for_evidence());
    let culprit = stuck.as_ref().map_or(culprit, |stuck| stuck.op);
    let show = |value| if value == OTHER { "some other value".into() } else { register.tokens.show(value) };
    let values = possible_values(ops, culprit, register.initial, &budget.for_evidence());
    let states = values.or(stuck.map(|stuck| stuck.values)).unwrap_or(vec![OTHER]).into_iter().map(show).collect();
    let searched = dead_end(&witness, culprit.id, culprit.op.writes().is_none(), states, register.describe);

    // What is left often has unique values, and then the graph check has a better name for it.
    // It may blame the other of two reads that contradict each other, though, which was still possible.
    let never_written = !ops.iter().any(|op| op.op.writes() == culprit.op.observes());
    let is_better = |kind| kind == STALE_READ || (kind == "unwritten-value" && never_written);
    match graph::register::decide(register, &Subhistory::new(witness)) {
        Some(Finding::Violation(named)) if named.culprit == searched.culprit && is_better(named.kind) => {
            Violation { witness: searched.witness, ..*named }
        }
        _ => searched,
    }
}

/// The values that the culprit could have found. A witness shows too few, since it leaves out the
/// writes that nothing observed. `None` if they are too costly to find.
fn possible_values(ops: &[Op], culprit: Op, initial: Token, budget: &Budget) -> Option<Vec<Token>> {
    let (_, mut recent, from) = windows(ops, culprit, initial).take(WINDOWS_FOR_VALUES).last()?;
    let at = recent.iter().position(|op| op.id == culprit.id)?;
    let written = recent.iter().rev().filter_map(|op| op.op.writes()).chain(from);
    let candidates: Vec<Token> = written.filter(|&value| Some(value) != culprit.op.observes()).unique().collect();
    let mut budget = budget.with_steps(STEPS_FOR_VALUES);
    let mut possible = Vec::new();
    for value in candidates {
        recent[at].op = RegisterOp::Read(value);
        if Relaxation::NONE.run(&recent, from, &mut budget).ok()?.is_none() {
            possible.push(value);
        }
    }
    Some(possible).filter(|possible| !possible.is_empty())
}

/// `by` is the relaxation that refuted the history.
fn shrink(ops: &[Op], culprit: Op, initial: Token, by: Relaxation, budget: &Budget) -> (Vec<Op>, Option<Stuck>) {
    let attempt = |relaxation: Relaxation, ops: &[Op], initial| {
        relaxation.run(ops, initial, &mut budget.with_steps(2000 + 50 * ops.len() as u64)).ok().flatten()
    };
    let run = |ops: &[Op], initial| attempt(by, ops, initial).filter(|stuck| stuck.op.id == culprit.id);
    let smallest = windows(ops, culprit, initial)
        .find(|(_, window, initial)| initial.is_some() || run(window, *initial).is_some());
    let (start, window_ops, from) = smallest.expect("the last window is the whole history");

    let keeping = |kept: &[u32]| {
        let choose =
            |op: &Op| if op.id == culprit.id || kept.binary_search(&op.id).is_ok() { Some(*op) } else { loosened(op) };
        without_unobserved(window_ops.iter().filter_map(choose).collect())
    };
    let candidates = window_ops.iter().filter(|op| op.is_ok() && op.id != culprit.id).map(|op| op.id).collect();
    let core =
        keeping(&minimise(candidates, |kept| budget.check_time().ok().map(|()| run(&keeping(kept), from).is_some())));

    // The core is invalid from any value, so it stays so after some writes from before the window.
    // They show where its values came from, and must let it get as far as the culprit.
    let observed: HashSet<Token> = core.iter().filter_map(|op| op.op.observes()).collect();
    let earlier: Vec<Vec<Op>> = observed.into_iter().map(|value| origin(ops, value, start)).collect();
    for prelude in [earlier.concat()].into_iter().chain(earlier).chain([Vec::new()]) {
        let mut witness = [prelude, core.clone()].concat();
        witness.sort_by_key(|op| op.call);
        witness.dedup_by_key(|op| op.id);
        // A relaxation lets a `cas` pass that needs a write which was left out.
        let stops_sooner = attempt(Relaxation::NONE, &witness, Some(initial)).is_some_and(|at| at.op.id != culprit.id);
        if !stops_sooner && let Some(stuck) = run(&witness, Some(initial)) {
            return (witness, Some(stuck));
        }
    }
    (window(ops, 0, culprit.ret), None)
}

/// The last plain write of `value` by event `end`, or else the chain of `cas` that led to it.
fn origin(ops: &[Op], value: Token, end: u32) -> Vec<Op> {
    let last = |value, before: u32| {
        let writers =
            || ops.iter().rev().filter(|op| op.ret <= end && op.call < before && op.op.writes() == Some(value));
        writers().find(|op| op.op == RegisterOp::Write(value)).or_else(|| writers().next()).copied()
    };
    std::iter::successors(last(value, end), |op| last(op.op.observes()?, op.ret)).take(LONGEST_ORIGIN).collect()
}

/// Leaves out the writes of unknown outcome that nothing here could observe.
fn without_unobserved(mut ops: Vec<Op>) -> Vec<Op> {
    let mut observed: HashSet<Token> = HashSet::default();
    let matters = |op: &Op, observed: &HashSet<Token>| {
        op.is_ok() || op.op.writes().is_some_and(|value| observed.contains(&value))
    };
    loop {
        let known = observed.len();
        for op in ops.iter().rev() {
            if matters(op, &observed) {
                observed.extend(op.op.observes());
            }
        }
        if observed.len() == known {
            ops.retain(|op| matters(op, &observed));
            return ops;
        }
    }
}
