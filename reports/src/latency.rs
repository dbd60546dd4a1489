//! Latency histograms, in nanoseconds, of the operations that succeeded.

use crate::outages::Outage;
use crate::recording::{Op, Recording};
use anyhow::Result;
use checker::Outcome;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, SystemTime};

pub(crate) struct Latencies {
    pub ok: Histogram<u64>,
    pub failed: u64,
    pub unknown: u64,
}

impl Default for Latencies {
    fn default() -> Self {
        Latencies { ok: Histogram::new(3).expect("3 digits are allowed"), failed: 0, unknown: 0 }
    }
}

impl Latencies {
    pub fn add(&mut self, op: &Op) {
        match op.outcome {
            Outcome::Ok(()) => self.ok.record(op.last_seen() - op.start).expect("the histogram grows to fit"),
            Outcome::Fail => self.failed += 1,
            Outcome::Info => self.unknown += 1,
        }
    }
}

/// Each operation is in `all`, and in one of the others.
#[derive(Default)]
pub(crate) struct Periods {
    pub all: Latencies,
    pub calm: Latencies,
    /// A fault was in force at some moment of it.
    pub faulty: Latencies,
    /// Start-up, recovery from a fault, and the final reads.
    pub settling: Latencies,
}

/// Stretches of time, sorted by start, each with the latest end so far.
struct Stretches(Vec<Range<u64>>);

impl Stretches {
    fn new(stretches: impl Iterator<Item = Range<u64>>) -> Stretches {
        let mut stretches: Vec<_> = stretches.collect();
        stretches.sort_by_key(|stretch| stretch.start);
        let mut latest = 0;
        for stretch in &mut stretches {
            latest = latest.max(stretch.end);
            stretch.end = latest;
        }
        Stretches(stretches)
    }

    fn overlap(&self, from: u64, to: u64) -> bool {
        let begun = &self.0[..self.0.partition_point(|stretch| stretch.start <= to)];
        begun.last().is_some_and(|stretch| stretch.end >= from)
    }
}

impl Recording {
    /// For each kind of operation.
    pub(crate) fn latencies(&self, outages: &[Outage]) -> BTreeMap<&str, Periods> {
        let harmful = self.faults.iter().filter(|fault| fault.is_harmful());
        let faults = Stretches::new(harmful.map(|fault| fault.start..fault.end(self)));
        let load = self.load();
        // An outage out of the blue is the system's own doing, and belongs in its calm figures.
        let has_excuse = |outage: &&Outage| {
            let just_before = outage.from.saturating_sub(self.second());
            just_before <= load.start || faults.overlap(just_before, outage.to)
        };
        let recoveries = Stretches::new(outages.iter().filter(has_excuse).map(|outage| outage.from..outage.to));
        let mut all = BTreeMap::<&str, Periods>::new();
        for op in &self.ops {
            let end = op.end.unwrap_or(self.end);
            let periods = all.entry(&op.f).or_default();
            periods.all.add(op);
            if faults.overlap(op.start, end) {
                periods.faulty.add(op);
            } else if !load.contains(&op.start) || recoveries.overlap(op.start, end) {
                periods.settling.add(op);
            } else {
                periods.calm.add(op);
            }
        }
        all
    }

    /// `latency.hlog`: an interval for each second and kind of operation, by time of completion.
    pub fn hlog(&self, started: &str) -> Result<Vec<u8>> {
        let mut seconds = BTreeMap::<(u64, &str), Latencies>::new();
        for op in self.ops.iter().filter(|op| op.is_ok()) {
            seconds.entry((op.end.unwrap_or(0) / 1_000_000_000, &op.f)).or_default().add(op);
        }
        let intervals = seconds
            .iter()
            .map(|(&(second, f), latencies)| (Duration::from_secs(second), Duration::from_secs(1), f, &latencies.ok));
        write_hlog(humantime::parse_rfc3339(started)?, intervals)
    }
}

/// An HdrHistogram interval log, from each interval's start, length, tag and histogram.
pub(crate) fn write_hlog<'a>(
    started: SystemTime,
    intervals: impl Iterator<Item = (Duration, Duration, &'a str, &'a Histogram<u64>)>,
) -> Result<Vec<u8>> {
    let (mut log, mut serializer) = (Vec::new(), V2DeflateSerializer::new());
    let mut builder = IntervalLogWriterBuilder::new();
    builder
        .add_comment("Latency, in nanoseconds")
        .with_start_time(started)
        .with_base_time(started)
        .with_max_value_divisor(1e6);
    let mut writer = builder.begin_log_with(&mut log, &mut serializer)?;
    for (start, length, tag, histogram) in intervals {
        writer
            .write_histogram(histogram, start, length, Tag::new(tag))
            .map_err(|error| anyhow::anyhow!("{error:?}"))?;
    }
    Ok(log)
}
