//! Judges every key, in parallel and within the limits, and assembles the report.

use crate::decision::{Decision, Judge, decide};
use crate::finding::{Finding, Key, Violation};
use crate::limits::{Budget, Exhausted};
use crate::{Anomaly, Counts, Edge, Error, KeyReport, Limits, Operation, Report, Verdict, Witness};
use rayon::prelude::*;
use std::time::{Duration, Instant};

pub(crate) fn judge<I, O, T: Clone + Sync>(
    operations: &[Operation<I, O>],
    keys: &[Key<T>],
    judge: &impl Judge<T>,
    limits: &Limits,
    allow_empty: bool,
) -> Result<Report, Error> {
    let decisions = decide_all(keys, judge, limits)?;
    let unconfirmed = decisions.iter().filter(|decision| decision.is_unconfirmed).count();
    let mut report = assemble(operations, keys, decisions, limits);
    if unconfirmed > 0 {
        let of = report.anomalies.len();
        report
            .notes
            .push(format!("a second method could not finish on the witness of {unconfirmed} of {of} anomalies"));
    }
    keys.iter().for_each(|key| report.note_exercise(judge.exercise(key)));
    if !allow_empty {
        report.demand_observation();
    }
    Ok(report)
}

fn timeout(limits: &Limits) -> Duration {
    limits.timeout.min(Duration::from_secs(u32::MAX.into()))
}

fn decide_all<T: Clone + Sync>(
    keys: &[Key<T>],
    judge: &impl Judge<T>,
    limits: &Limits,
) -> Result<Vec<Decision>, Error> {
    let deadline = Instant::now() + timeout(limits);
    let threads = rayon::current_num_threads().min(keys.len()).max(1);
    let decide_by = |key: &Key<T>, deadline| {
        let decision = decide(key, judge, &Budget::one_of(threads, deadline, limits.memory))?;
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
    let turn = if keys.len() > threads { timeout(limits) / (2 * keys.len() as u32) } else { timeout(limits) };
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
    keys: &[Key<T>],
    decisions: Vec<Decision>,
    limits: &Limits,
) -> Report {
    let mut report = Report::counting(Counts::default());
    for (key, Decision { method, finding, .. }) in keys.iter().zip(decisions) {
        let mut entry = KeyReport {
            key: key.name.clone(),
            verdict: Verdict::Unknown,
            method,
            reason: None,
            linearization: Vec::new(),
        };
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

/// A history whose times left some order open is valid only if it is also valid with the ties broken.
pub(crate) fn allowing_for_ties(
    mut report: Report,
    check_tie_break: Option<impl FnOnce() -> Result<Report, Error>>,
) -> Result<Report, Error> {
    if let Some(check) = check_tie_break
        && report.verdict == Verdict::Valid
        && check()?.verdict != Verdict::Valid
    {
        report.verdict = Verdict::Unknown;
        report
            .notes
            .push("the verdict depends on the order of events that have the same time; record finer times".into());
    }
    Ok(report)
}
