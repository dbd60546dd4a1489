//! Judges every key, in parallel and within the limits, and assembles the report.

use crate::history::Timed;
use crate::limits::{Budget, Exhausted};
use crate::{Anomaly, Counts, Dependency, Edge, Error, History, KeyReport, Limits, Method, Report, Verdict, Witness};
use rayon::prelude::*;
use std::time::{Duration, Instant};

/// One key's operations, in the order of their invocations.
pub(crate) struct Key<T> {
    pub name: Option<String>,
    pub ops: Vec<Timed<T>>,
    /// Kept only to explain where a value came from.
    pub failed: Vec<Timed<T>>,
    pub counts: Counts,
}

impl<T> Key<T> {
    pub fn new(name: Option<String>) -> Key<T> {
        Key { name, ops: Vec::new(), failed: Vec::new(), counts: Counts::default() }
    }
}

/// What a method concludes about one key.
pub(crate) enum Finding {
    /// A linearization, as positions in the key's operations.
    Order(Vec<u32>),
    Violation(Box<Violation>),
    GaveUp(Exhausted),
}

/// An anomaly, with operations named by their position in the history.
#[derive(Default)]
pub(crate) struct Violation {
    pub kind: &'static str,
    pub explanation: String,
    pub culprit: u32,
    pub ops: Vec<u32>,
    pub edges: Vec<(u32, u32, Dependency)>,
    pub states: Vec<String>,
    pub witness: Vec<(u32, bool)>,
}

/// Puts the operation at a position in the history into words.
pub(crate) type Describe<'a> = &'a (dyn Fn(u32) -> String + Sync);

pub(crate) trait Judge<T>: Sync {
    fn decide(&self, key: &Key<T>, budget: &Budget) -> (Method, Finding);
    fn replay(&self, key: &Key<T>, order: &[u32]) -> Result<(), String>;
}

pub(crate) fn judge<I, O, T: Sync>(
    history: &History<I, O>,
    keys: &[Key<T>],
    judge: &impl Judge<T>,
    limits: &Limits,
) -> Result<Report, Error> {
    let timeout = limits.timeout.min(Duration::from_secs(u32::MAX.into()));
    let deadline = Instant::now() + timeout;
    let threads = rayon::current_num_threads().min(keys.len()).max(1);
    let decide = |key: &Key<T>, deadline| {
        let (method, mut finding) = judge.decide(key, &Budget::new(deadline, limits.memory / threads));
        if let Finding::Order(order) = &mut finding {
            judge.replay(key, order).map_err(Error::Internal)?;
            order.iter_mut().for_each(|position| *position = key.ops[*position as usize].id);
        }
        if !matches!(finding, Finding::GaveUp(_)) {
            limits.progress.advance();
        }
        Ok((method, finding))
    };
    limits.progress.start(keys.len());
    // Every key gets a short turn first, so that a few hard ones cannot hide an anomaly in the rest.
    let turn = if keys.len() > threads { timeout / (2 * keys.len() as u32) } else { timeout };
    let findings: Vec<_> = match keys {
        [only] => vec![decide(only, deadline)?],
        _ => {
            keys.par_iter().map(|key| decide(key, deadline.min(Instant::now() + turn))).collect::<Result<_, Error>>()?
        }
    };
    let unfinished =
        |finding: &Finding| matches!(finding, Finding::GaveUp(Exhausted::Time)) && Instant::now() < deadline;
    let findings = if findings.iter().any(|(_, finding)| unfinished(finding)) {
        let again =
            |(key, first): (_, (Method, Finding))| if unfinished(&first.1) { decide(key, deadline) } else { Ok(first) };
        keys.par_iter().zip(findings).with_max_len(1).map(again).collect::<Result<_, Error>>()?
    } else {
        findings
    };

    let mut report = Report {
        verdict: Verdict::Valid,
        ops: Counts::default(),
        anomalies: Vec::new(),
        keys: Vec::new(),
        notes: Vec::new(),
    };
    for (key, (method, finding)) in keys.iter().zip(findings) {
        let mut entry = KeyReport {
            key: key.name.clone(),
            verdict: Verdict::Valid,
            method,
            reason: None,
            linearization: Vec::new(),
        };
        match finding {
            Finding::Order(order) => entry.linearization = order,
            Finding::Violation(violation) => {
                entry.verdict = Verdict::Invalid;
                report.anomalies.push(anomaly(history, key.name.clone(), *violation));
            }
            Finding::GaveUp(exhausted) => {
                entry.verdict = Verdict::Unknown;
                entry.reason = Some(match exhausted {
                    Exhausted::Memory => format!("the search reached the memory limit of {} MiB", limits.memory >> 20),
                    _ => format!("the search reached the timeout of {timeout:?}"),
                });
            }
        }
        report.ops.merge(key.counts);
        report.verdict = report.verdict.max(entry.verdict);
        report.keys.push(entry);
    }
    report.anomalies.sort_by_key(|anomaly| anomaly.culprit);
    let undecided: Vec<&KeyReport> = report.keys.iter().filter(|key| key.verdict == Verdict::Unknown).collect();
    if let [KeyReport { key, reason: Some(reason), .. }, others @ ..] = &undecided[..] {
        let subject = key.as_ref().map_or("the history".into(), |key| format!("key {}", key.escape_debug()));
        let others = if others.is_empty() { String::new() } else { format!(", as are {} more keys", others.len()) };
        report.notes.push(format!("{subject} is undecided{others}: {reason}"));
    }
    Ok(report)
}

fn anomaly<I, O>(history: &History<I, O>, key: Option<String>, mut violation: Violation) -> Anomaly {
    let index = |position: u32| history.operations[position as usize].index;
    violation.ops.sort_unstable();
    violation.ops.dedup();
    violation.witness.sort_unstable();
    violation.witness.dedup();
    Anomaly {
        kind: violation.kind.into(),
        key,
        explanation: violation.explanation,
        ops: violation.ops.into_iter().map(index).collect(),
        culprit: Some(index(violation.culprit)),
        edges: violation
            .edges
            .into_iter()
            .map(|(from, to, dependency)| Edge { from: index(from), to: index(to), dependency })
            .collect(),
        states: violation.states,
        witness: Witness { ops: violation.witness },
    }
}

impl Report {
    /// A history in which nothing succeeded is linearizable, and proves nothing.
    pub(crate) fn unless_empty(mut self) -> Report {
        if self.ops.ok == 0 {
            self.verdict = Verdict::Unknown;
            self.notes.push("no operation succeeded, so the history proves nothing".into());
        }
        self
    }
}
