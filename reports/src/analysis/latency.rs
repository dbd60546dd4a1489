//! Latency histograms, in nanoseconds, of the operations that succeeded.

use super::outages::Outage;
use super::recording::Recording;
use super::timings::{End, Timing};
use crate::Times;
use anyhow::Result;
use itertools::Itertools;
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Default)]
pub struct Latencies {
    pub ok: Times,
    pub failed: u64,
    pub unknown: u64,
}

impl Latencies {
    pub fn add(&mut self, op: &Timing) {
        match op.outcome {
            End::Ok => self.ok.0 += op.last_seen() - op.start,
            End::Fail => self.failed += 1,
            End::Info => self.unknown += 1,
        }
    }
}

/// Each operation is in `all`, and in one of the others.
#[derive(Default)]
pub struct Periods {
    pub all: Latencies,
    pub calm: Latencies,
    /// The operations that overlapped a fault.
    pub faulty: Latencies,
    /// Start-up, recovery from a fault, and the final reads.
    pub settling: Latencies,
}

pub type ByFunction<'a> = BTreeMap<&'a str, Periods>;

/// Stretches of time, sorted by start, each with the latest end so far.
struct Stretches(Vec<Range<u64>>);

impl Stretches {
    fn new(stretches: impl Iterator<Item = Range<u64>>) -> Stretches {
        let with_latest_end = |latest: &mut u64, stretch: Range<u64>| {
            *latest = stretch.end.max(*latest);
            Some(stretch.start..*latest)
        };
        Stretches(stretches.sorted_by_key(|stretch| stretch.start).scan(0, with_latest_end).collect())
    }

    fn overlap(&self, from: u64, to: u64) -> bool {
        let begun = &self.0[..self.0.partition_point(|stretch| stretch.start <= to)];
        begun.last().is_some_and(|stretch| stretch.end >= from)
    }
}

/// The latencies of each kind of operation, in each period.
pub fn by_function<'a>(recording: &'a Recording, outages: &[Outage]) -> Result<ByFunction<'a>> {
    let harmful = recording.faults.iter().filter(|fault| !fault.is_routine);
    let faults = Stretches::new(harmful.map(|fault| fault.start..recording.end_of(fault)));
    let load = recording.load();
    // An outage with no fault near it is the system's own doing, and belongs in its calm figures.
    let is_recovery = |outage: &&Outage| {
        let just_before = outage.from.saturating_sub(recording.second());
        just_before <= load.start || faults.overlap(just_before, outage.to)
    };
    let recoveries = Stretches::new(outages.iter().filter(is_recovery).map(|outage| outage.from..outage.to));
    let functions = &recording.timings.functions;
    let mut all: Vec<Periods> = functions.iter().map(|_| Periods::default()).collect();
    recording.timings.each(|op| {
        let end = op.end().unwrap_or(recording.end);
        let periods = &mut all[op.f];
        periods.all.add(op);
        if faults.overlap(op.start, end) {
            periods.faulty.add(op);
        } else if !load.contains(&op.start) || recoveries.overlap(op.start, end) {
            periods.settling.add(op);
        } else {
            periods.calm.add(op);
        }
    })?;
    Ok(functions.iter().map(String::as_str).zip(all).collect())
}
