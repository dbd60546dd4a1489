//! Puts the keys' standings together, when a long history has ended.

use super::key_log::Standing;
use super::ledger::Ledger;
use crate::history::{Entry, Names, in_order};
use crate::model::READ_AS_PAIRS;
use crate::{Error, KeyReport, Limits, Report, Verdict};
use foldhash::HashMap;
use std::time::Instant;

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
        report.has_observation |= log.has_observation;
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

/// Gives the keys that no look could decide the whole of the time limit, as many at once as fit in memory.
fn decide_the_rest(
    ledger: &mut Ledger,
    names: &Names,
    numbers: &[usize],
    report: &mut Report,
) -> Result<HashMap<usize, KeyReport>, Error> {
    let is_undecided = |&number: &usize| matches!(ledger.logs[number].standing, Standing::Undecided { .. });
    let mut waiting = numbers.iter().copied().filter(is_undecided).collect::<Vec<_>>().into_iter().peekable();
    let mut limits = ledger.model.options().limits.clone();
    let mut decided = HashMap::default();
    while waiting.peek().is_some() {
        let mut batch = Vec::new();
        let mut entries = Vec::new();
        while let Some(number) = waiting.next_if(|_| entries.len() < ledger.tuning.many_ops) {
            ledger.spool.load(ledger.logs[number].newest, &mut entries)?;
            batch.push(number);
        }
        let began = Instant::now();
        let keys = decide_batch(ledger, names, &batch, &entries, limits.clone(), report)?;
        decided.extend(batch.into_iter().zip(keys));
        limits.timeout = limits.timeout.saturating_sub(began.elapsed());
    }
    Ok(decided)
}

/// `batch` is in the order of the keys' first operations, as the result is.
fn decide_batch(
    ledger: &mut Ledger,
    names: &Names,
    batch: &[usize],
    entries: &[Entry],
    limits: Limits,
    report: &mut Report,
) -> Result<Vec<KeyReport>, Error> {
    let entries = in_order(entries);
    let mut part = ledger.model.part(names.operations(entries.iter().copied()));
    part.annotations = ledger.spool.resends_since(entries[0].call)?;
    let mut found = ledger.model.check(&part, &ledger.model.initial(), limits)?;
    report.has_observation |= found.has_observation;
    found.notes.into_iter().for_each(|note| report.note(note));
    for (&number, key) in batch.iter().zip(&mut found.keys) {
        key.linearization = Vec::new();
        let is_its_own = |anomaly: &crate::Anomaly| key.verdict == Verdict::Invalid && anomaly.key == key.key;
        if let Some(place) = found.anomalies.iter().position(is_its_own) {
            ledger.logs[number].standing = Standing::refuted(found.anomalies.remove(place), Vec::new(), &entries);
        }
    }
    Ok(found.keys)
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
    report.anomalies.sort_by_key(|anomaly| anomaly.culprit);
    evidence.into_iter().cloned().collect()
}
