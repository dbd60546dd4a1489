//! Judges every key, in parallel and within the limits, and assembles the report.

use super::decision::{Decision, KeyChecker, decide};
use super::subhistory::{Finding, Subhistory, Violation};
use crate::history::{Error, Operation, Witness};
use crate::options::{Budget, Exhausted, Limits};
use crate::report::{Anomaly, Counts, Edge, KeyReport, Report, Verdict};
use rayon::prelude::*;
use std::time::Instant;

pub(crate) fn check_keys<I, O, T: Clone + Sync>(
    operations: &[Operation<I, O>],
    keys: &[Subhistory<T>],
    checker: &impl KeyChecker<T>,
    limits: &Limits,
    allow_empty: bool,
) -> Result<Report, Error> {
    let decisions = decide_all(keys, checker, limits)?;
    let unconfirmed = decisions.iter().filter(|decision| decision.is_unconfirmed).count();
    let mut report = assemble(operations, keys, decisions, limits);
    if unconfirmed > 0 {
        let of = report.anomalies.len();
        report.note(format!("a second method could not finish on the witness of {unconfirmed} of {of} anomalies"));
    }
    keys.iter().for_each(|key| report.note_coverage(checker.coverage(key)));
    if !allow_empty {
        report.demand_observation();
    }
    Ok(report)
}

fn decide_all<T: Clone + Sync>(
    keys: &[Subhistory<T>],
    checker: &impl KeyChecker<T>,
    limits: &Limits,
) -> Result<Vec<Decision>, Error> {
    let deadline = limits.deadline();
    let timeout = deadline.saturating_duration_since(Instant::now());
    let threads = rayon::current_num_threads().min(keys.len()).max(1);
    let decide_by = |key: &Subhistory<T>, deadline| {
        let decision = decide(key, checker, &Budget::one_of(threads, deadline, limits.memory))?;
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

fn assemble<I, O, T>(
    operations: &[Operation<I, O>],
    keys: &[Subhistory<T>],
    decisions: Vec<Decision>,
    limits: &Limits,
) -> Report {
    let mut report = Report::counting(Counts::default());
    for (key, Decision { method, finding, .. }) in keys.iter().zip(decisions) {
        let mut entry = KeyReport::new(key.name.clone(), Verdict::Unknown, method);
        match finding {
            Finding::Order(order) => {
                entry.verdict = Verdict::Valid;
                entry.linearization = order;
            }
            Finding::Violation(violation) => {
                entry.verdict = Verdict::Invalid;
                report.anomalies.push(anomaly(operations, key.name.clone(), *violation));
            }
            Finding::GaveUp(limit) => entry.reason = Some(format!("the search reached {}", limit.in_words(limits))),
            Finding::Undecidable(reason) => entry.reason = Some(reason.into()),
        }
        report.ops.merge(key.counts);
        report.verdict = report.verdict.max(entry.verdict);
        report.keys.push(entry);
    }
    report.sort_anomalies();
    report.notes.extend(undecided(&report.keys));
    report
}

fn undecided(keys: &[KeyReport]) -> Option<String> {
    let mut undecided = keys.iter().filter(|key| key.verdict == Verdict::Unknown);
    let first = undecided.next()?;
    let subject = first.key.as_ref().map_or("the history".into(), |key| format!("key {}", key.escape_debug()));
    let others = match undecided.count() {
        0 => String::new(),
        count => format!(", as are {count} more keys"),
    };
    Some(format!("{subject} is undecided{others}: {}", first.reason.as_ref()?))
}

fn anomaly<I, O>(operations: &[Operation<I, O>], key: Option<String>, mut violation: Violation) -> Anomaly {
    let index = |position: u32| operations[position as usize].index;
    let edge = |(from, to, relation)| Edge::new(index(from), index(to), relation);
    violation.ops.sort_unstable();
    violation.ops.dedup();
    Anomaly {
        kind: violation.kind.into(),
        key,
        explanation: violation.explanation,
        ops: violation.ops.into_iter().map(index).collect(),
        culprit: Some(index(violation.culprit)),
        cycle: violation.cycle.into_iter().map(edge).collect(),
        links: violation.links.into_iter().map(edge).collect(),
        states: violation.states,
        is_loss: violation.is_loss,
        witness: Witness { ops: violation.witness, ..Witness::default() },
        ..Anomaly::default()
    }
}
