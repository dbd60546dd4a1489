//! Puts the keys' statuses together, when a long history has ended.

use super::by_key::{ByKey, MOST_WITNESSES};
use super::context::resends_since;
use super::key_state::Status;
use crate::history::{Error, Names, Result, in_order};
use crate::linearizability::READ_AS_PAIRS;
use crate::options::Limits;
use crate::report::{Anomaly, KeyReport, Report, Verdict};
use foldhash::HashMap;
use std::time::{Duration, Instant};

const TIME_FOR_LOSSES: Duration = Duration::from_secs(5);

/// The verdicts on the keys that were decided only at the end, by their numbers.
type Late = HashMap<usize, KeyReport>;

pub(super) fn conclude(by_key: &mut ByKey, names: &Names, allow_empty: bool) -> Result<Report> {
    let is_judged = |&number: &usize| !matches!(by_key.keys[number].status, Status::New | Status::Unwanted);
    let mut numbers: Vec<usize> = (0..by_key.keys.len()).filter(is_judged).collect();
    numbers.sort_unstable_by_key(|&number| by_key.keys[number].first_call);
    if let Some(wanted) = by_key.wanted.as_ref().filter(|_| numbers.is_empty()) {
        return Err(Error::no_key(wanted));
    }
    let mut report = Report::counting(by_key.counts);
    let mut decided_late = decide_the_rest(by_key, names, &numbers, &mut report)?;
    look_for_losses(by_key, names, &numbers)?;
    report.keys.reserve_exact(numbers.len());
    for number in numbers {
        let state = &by_key.keys[number];
        let verdict = if let Status::Invalid(_) = state.status { Verdict::Invalid } else { Verdict::Valid };
        let decided_early = || KeyReport::new(by_key.key_name(number, names), verdict, state.method);
        let key = decided_late.remove(&number).unwrap_or_else(decided_early);
        report.verdict = report.verdict.max(key.verdict);

        report.keys.push(key);
    }
    for refutation in by_key.keys.iter().filter_map(|state| state.status.refutation()) {
        report.anomalies.push(refutation.anomaly.clone());
        refutation.notes.iter().for_each(|note| report.note(note));
    }
    report.sort_anomalies();
    if !allow_empty {
        report.doubt_as_vacuous(by_key.coverage.lack());
    }
    if report.verdict == Verdict::Invalid && by_key.model.options.try_weaker_levels {
        report.note("the history is too long for weaker levels to be tried unasked; --consistency asks for one");
    }
    if by_key.model.has_pairs() {
        report.note(READ_AS_PAIRS);
    }
    Ok(report)
}

/// Shares the time limit among the keys that no look could decide, as many at once as fit in memory.
/// Each has its share before any has more, so that a hard one cannot hide an anomaly in the rest.
fn decide_the_rest(by_key: &mut ByKey, names: &Names, numbers: &[usize], report: &mut Report) -> Result<Late> {
    let is_undecided = |&number: &usize| matches!(by_key.keys[number].status, Status::Undecided { .. });
    let mut waiting: Vec<usize> = numbers.iter().copied().filter(is_undecided).collect();
    let limits = by_key.model.options.limits.clone();
    let began = Instant::now();
    let mut decided = Late::default();
    for is_last_round in [false, true] {
        let mut rest = &waiting[..];
        while !rest.is_empty() {
            let keys_left = rest.len() as u32;
            let batch = next_batch(by_key, &mut rest);
            let timeout = limits.timeout.saturating_sub(began.elapsed()) / keys_left * batch.len() as u32;
            let mut found = decide_batch(by_key, names, batch, Limits { timeout, ..limits.clone() })?;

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
fn look_for_losses(by_key: &mut ByKey, names: &Names, numbers: &[usize]) -> Result<()> {
    let may_show_more = |&number: &usize| {
        let state = &by_key.keys[number];
        let is_small = state.ops as usize <= by_key.tuning.many_ops;
        state.has_final_read && is_small && state.status.refutation().is_some()
    };
    let refuted: Vec<usize> = numbers.iter().copied().filter(may_show_more).take(MOST_WITNESSES).collect();
    let limits = by_key.model.options.limits.clone();
    let began = Instant::now();
    let mut rest = &refuted[..];
    // The verdict is already certain, so this may not take long.
    while let Some(timeout) = limits.timeout.min(TIME_FOR_LOSSES).checked_sub(began.elapsed())
        && !rest.is_empty()
    {
        let batch = next_batch(by_key, &mut rest);
        decide_batch(by_key, names, batch, Limits { timeout, ..limits.clone() })?;
    }
    Ok(())
}

/// Takes as many keys off the start of `numbers` as fit in memory.
fn next_batch<'n>(by_key: &ByKey, numbers: &mut &'n [usize]) -> &'n [usize] {
    let mut ops = 0;
    let last = numbers.iter().position(|&number| {
        ops += by_key.keys[number].ops as usize;
        ops >= by_key.tuning.many_ops
    });
    numbers.split_off(..last.map_or(numbers.len(), |last| last + 1)).expect("it is no longer than they are")
}

/// `batch` is in the order of the keys' first operations, as the report's keys are. Each anomaly becomes its key's
/// status.
fn decide_batch(by_key: &mut ByKey, names: &Names, batch: &[usize], limits: Limits) -> Result<Report> {
    let mut entries = Vec::new();
    batch.iter().try_for_each(|&number| by_key.spool.load(by_key.keys[number].newest, &mut entries))?;
    let entries = in_order(&entries);
    let mut part = by_key.model.part(names.operations(entries.iter().copied()));
    part.annotations = resends_since(&by_key.spool, entries[0].call)?;
    let mut found = by_key.model.check(&part, &by_key.model.initial(), limits)?;
    for (&number, key) in batch.iter().zip(&mut found.keys) {
        key.linearization = Vec::new();
        let is_its_own = |anomaly: &Anomaly| key.verdict == Verdict::Invalid && anomaly.key == key.key;
        if let Some(place) = found.anomalies.iter().position(is_its_own) {
            by_key.keys[number].status = Status::refuted(found.anomalies.remove(place), Vec::new(), &entries);
        }
    }
    Ok(found)
}
