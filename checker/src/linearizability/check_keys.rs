//! Judges every key, in parallel and within the limits, and assembles the report.

use super::decision::{Decision, Judge, KeyChecker};
use super::subhistory::{Describe, Finding, Subhistory, Violation};
use crate::history::{Error, Operation, Result, Witness};
use crate::options::{Budget, Exhausted, Limits};
use crate::report::{Anomaly, Counts, Edge, KeyReport, Report, Verdict};
use itertools::Itertools;
use rayon::prelude::*;
use std::time::Instant;

pub(crate) fn check_keys<I, O, T: Clone + Sync>(
    operations: &[Operation<I, O>],
    keys: &[Subhistory<T>],
    checker: &impl KeyChecker<T>,
    describe: Describe,
    limits: &Limits,
) -> Result<Report> {
    let (mut report, mut unconfirmed) = (Report::counting(Counts::default()), 0);
    let decisions = decide_all(keys, limits, |key, budget| Judge { key, checker, describe, budget }.decide())?;
    for (key, Decision { method, finding, is_unconfirmed }) in keys.iter().zip(decisions) {
        let mut entry = KeyReport::new(key.name.clone(), Verdict::Unknown, method);
        match finding {
            Finding::Order(order) => (entry.verdict, entry.linearization) = (Verdict::Valid, order),
            Finding::Violation(violation) => {
                entry.verdict = Verdict::Invalid;
                report.anomalies.push(anomaly(operations, key.name.clone(), *violation));
            }
            Finding::GaveUp(limit) => entry.reason = Some(format!("the search reached {}", limit.in_words(limits))),
            Finding::Undecidable(reason) => entry.reason = Some(reason.into()),
        }
        unconfirmed += usize::from(is_unconfirmed);
        report.ops.merge(key.counts);
        report.verdict = report.verdict.max(entry.verdict);
        report.keys.push(entry);
    }
    report.sort_anomalies();
    report.notes.extend(undecided(&report.keys));
    if unconfirmed > 0 {
        let of = report.anomalies.len();
        report.note(format!("a second method could not finish on the witness of {unconfirmed} of {of} anomalies"));
    }
    Ok(report)
}

fn decide_all<T: Sync>(
    keys: &[Subhistory<T>],
    limits: &Limits,
    decide: impl Fn(&Subhistory<T>, Budget) -> Result<Decision> + Sync,
) -> Result<Vec<Decision>> {
    let deadline = limits.deadline();
    let timeout = deadline.saturating_duration_since(Instant::now());
    let threads = rayon::current_num_threads().min(keys.len()).max(1);
    let decide_by = |key: &Subhistory<T>, deadline| {
        let decision = decide(key, Budget::new(threads, deadline, limits.memory))?;
        if !matches!(decision.finding, Finding::GaveUp(_)) {
            limits.progress.advance();
        }
        Ok::<_, Error>(decision)
    };
    limits.progress.start(keys.len());
    if let [only] = keys {
        return Ok(vec![decide_by(only, deadline)?]);
    }
    // Every key gets a short turn first, so that a few hard ones cannot hide an anomaly in the rest.
    let turn = if keys.len() > threads { timeout / (2 * keys.len() as u32) } else { timeout };
    let first_turn = |key| decide_by(key, deadline.min(Instant::now() + turn));
    let decisions: Vec<Decision> = keys.par_iter().map(first_turn).collect::<Result<_, _>>()?;
    let is_unfinished =
        |decision: &Decision| matches!(decision.finding, Finding::GaveUp(Exhausted::Time)) && Instant::now() < deadline;
    if !decisions.iter().any(is_unfinished) {
        return Ok(decisions);
    }
    let second_turn = |(key, first)| if is_unfinished(&first) { decide_by(key, deadline) } else { Ok(first) };
    keys.par_iter().zip(decisions).with_max_len(1).map(second_turn).collect()
}

fn undecided(keys: &[KeyReport]) -> Option<String> {
    let mut undecided = keys.iter().filter(|key| key.verdict == Verdict::Unknown);
    let first = undecided.next()?;
    let subject = first.key.as_ref().map_or("the history".into(), |key| format!("key {}", key.escape_debug()));
    let others = undecided.count();
    let others = if others == 0 { String::new() } else { format!(", as are {others} more keys") };
    Some(format!("{subject} is undecided{others}: {}", first.reason.as_ref()?))
}

fn anomaly<I, O>(operations: &[Operation<I, O>], key: Option<String>, violation: Violation) -> Anomaly {
    let index = |position: u32| operations[position as usize].index;
    let edge = |(from, to, relation)| Edge::new(index(from), index(to), relation);
    let call = |position: u32| operations[position as usize].call;
    let (ops, named) = violation.ops.iter().sorted().dedup().map(|&position| (index(position), call(position))).unzip();
    let witnessed = violation.witness.iter().map(|&(position, is_completed)| (call(position), is_completed));
    Anomaly {
        key,

        ops,
        culprit: Some(index(violation.culprit)),
        cycle: violation.cycle.into_iter().map(edge).collect(),
        links: violation.links.into_iter().map(edge).collect(),
        states: violation.states,
        is_loss: violation.is_loss,
        witness: Witness { ops: witnessed.collect(), named, ..Witness::default() },
        ..Anomaly::new(violation.kind, violation.explanation)
    }
}
