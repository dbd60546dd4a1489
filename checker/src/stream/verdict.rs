//! Puts the keys' standings together, when a long history has ended.

use super::key_log::Standing;
use super::ledger::{Ledger, MOST_WITNESSES};
use crate::history::{Entry, Names, in_order};
use crate::model::READ_AS_PAIRS;
use crate::{Error, KeyReport, Limits, Report, Verdict};
use foldhash::HashMap;
use std::time::{Duration, Instant};

const TIME_FOR_LOSSES: Duration = Duration::from_secs(5);

/// The report, and the operations in which its witnesses have their positions.
pub(super) fn conclude(ledger: &mut Ledger, names: &Names, allow_empty: bool) -> Result<(Report, Vec<Entry>), Error> {
    let is_judged = |&number: &usize| !matches!(ledger.logs[number].standing, Standing::New | Standing::Unwanted);
    let mut numbers: Vec<usize> = (0..ledger.logs.len()).filter(is_judged).collect();
    numbers.sort_unstable_by_key(|&number| ledger.logs[number].first_call);
    if let Some(wanted) = ledger.wanted.as_ref().filter(|_| numbers.is_empty()) {
        return Err(Error::Input(format!("the history has no key {wanted:?}")));
    }
    let mut report = Report::counting(ledger.counts);
    let mut decided_late = decide_the_rest(ledger, names, &numbers, &mut report)?;
    look_for_losses(ledger, names, &numbers)?;
    report.keys.reserve_exact(numbers.len());
    for number in numbers {
        let log = &ledger.logs[number];
        let key = decided_late.remove(&number).unwrap_or_else(|| KeyReport {
            key: ledger.key_name(number, names),
            verdict: if let Standing::Invalid(_) = log.standing { Verdict::Invalid } else { Verdict::Valid },
            method: log.method,
            reason: None,
            linearization: Vec::new(),
        });
        report.verdict = report.verdict.max(key.verdict);
        report.note_exercise(log.exercise);
        report.keys.push(key);
    }
    let evidence = add_anomalies(ledger, &mut report);
    if !allow_empty {
        report.demand_observation();
    }
    if ledger.model.has_pairs() {
        report.note(READ_AS_PAIRS.into());
    }
    Ok((report, evidence))
}

/// Shares the time limit among the keys that no look could decide, as many at once as fit in memory.
/// Each has its share before any has more, so that a hard one cannot hide an anomaly in the rest.
fn decide_the_rest(
    ledger: &mut Ledger,
    names: &Names,
    numbers: &[usize],
    report: &mut Report,
) -> Result<HashMap<usize, KeyReport>, Error> {
    let is_undecided = |&number: &usize| matches!(ledger.logs[number].standing, Standing::Undecided { .. });
    let mut waiting: Vec<usize> = numbers.iter().copied().filter(is_undecided).collect();
    let limits = ledger.model.options().limits.clone();
    let began = Instant::now();
    let mut decided = HashMap::<usize, KeyReport>::default();
    for is_last_round in [false, true] {
        let mut rest = &waiting[..];
        while !rest.is_empty() {
            let keys_left = rest.len() as u32;
            let batch = rest.split_off(..batch_length(ledger, rest)).expect("it is no longer than the rest");
            let timeout = limits.timeout.saturating_sub(began.elapsed()) / keys_left * batch.len() as u32;
            let mut found = decide_batch(ledger, names, batch, Limits { timeout, ..limits.clone() })?;
            report.has_observation |= found.has_observation;
            report.exercise = report.exercise.with(found.exercise);
            if is_last_round || found.keys.iter().all(|key| key.verdict != Verdict::Unknown) {
                found.notes.drain(..).for_each(|note| report.note(note));
            }
            decided.extend(batch.iter().copied().zip(found.keys));
        }
        waiting.retain(|number| decided[number].verdict == Verdict::Unknown);
    }
    Ok(decided)
}

/// A key that was refuted early is judged again with its final reads, which may show that it has lost writes.
fn look_for_losses(ledger: &mut Ledger, names: &Names, numbers: &[usize]) -> Result<(), Error> {
    let may_show_more = |&number: &usize| {
        let log = &ledger.logs[number];
        let is_small = log.ops as usize <= ledger.tuning.many_ops;
        log.has_final_read && is_small && log.standing.refutation().is_some()
    };
    let refuted: Vec<usize> = numbers.iter().copied().filter(may_show_more).take(MOST_WITNESSES).collect();
    let limits = ledger.model.options().limits.clone();
    let began = Instant::now();
    let mut rest = &refuted[..];
    // The verdict is already certain, so this may not take long.
    while let Some(timeout) = limits.timeout.min(TIME_FOR_LOSSES).checked_sub(began.elapsed())
        && !rest.is_empty()
    {
        let batch = rest.split_off(..batch_length(ledger, rest)).expect("it is no longer than the rest");
        decide_batch(ledger, names, batch, Limits { timeout, ..limits.clone() })?;
    }
    Ok(())
}

fn batch_length(ledger: &Ledger, numbers: &[usize]) -> usize {
    let mut ops = 0;
    let has_room = |&&number: &&usize| {
        let before = ops;
        ops += ledger.logs[number].ops as usize;
        before < ledger.tuning.many_ops
    };
    numbers.iter().take_while(has_room).count()
}

/// `batch` is in the order of the keys' first operations, as the report's keys are. Its anomalies go to the ledger.
fn decide_batch(ledger: &mut Ledger, names: &Names, batch: &[usize], limits: Limits) -> Result<Report, Error> {
    let mut entries = Vec::new();
    batch.iter().try_for_each(|&number| ledger.spool.load(ledger.logs[number].newest, &mut entries))?;
    let entries = in_order(&entries);
    let mut part = ledger.model.part(names.operations(entries.iter().copied()));
    part.annotations = ledger.spool.resends_since(entries[0].call)?;
    let mut found = ledger.model.check(&part, &ledger.model.initial(), limits)?;
    for (&number, key) in batch.iter().zip(&mut found.keys) {
        key.linearization = Vec::new();
        let is_its_own = |anomaly: &crate::Anomaly| key.verdict == Verdict::Invalid && anomaly.key == key.key;
        if let Some(place) = found.anomalies.iter().position(is_its_own) {
            ledger.logs[number].standing = Standing::refuted(found.anomalies.remove(place), Vec::new(), &entries);
        }
    }
    Ok(found)
}

fn add_anomalies(ledger: &Ledger, report: &mut Report) -> Vec<Entry> {
    let refutations = || ledger.logs.iter().filter_map(|log| log.standing.refutation());
    let evidence = in_order(refutations().flat_map(|refutation| &refutation.evidence));
    for refutation in refutations() {
        let mut anomaly = refutation.anomaly.clone();
        for (position, _) in &mut anomaly.witness.ops {
            let call = refutation.evidence[*position as usize].call;
            *position = evidence.partition_point(|entry| entry.call < call) as u32;
        }
        report.anomalies.push(anomaly);
        refutation.notes.iter().for_each(|note| report.note(note.clone()));
    }
    report.sort_anomalies();
    evidence.into_iter().cloned().collect()
}
