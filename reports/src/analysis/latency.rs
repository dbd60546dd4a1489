//! Latency histograms, in nanoseconds, of the operations that succeeded.

use crate::analysis::outages::Outage;
use crate::analysis::recording::Recording;
use crate::analysis::timings::{End, Timing};
use anyhow::Result;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, SystemTime};

/// A longer run has longer intervals in its `latency.hlog`.
const MOST_INTERVALS: u64 = 300;
const SECOND: u64 = 1_000_000_000;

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
    pub fn add(&mut self, op: &Timing) {
        match op.outcome {
            End::Ok => self.ok.record(op.last_seen() - op.start).expect("the histogram grows to fit"),
            End::Fail => self.failed += 1,
            End::Info => self.unknown += 1,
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

pub(crate) type ByFunction<'a> = BTreeMap<&'a str, Periods>;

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
    pub(crate) fn latencies(&self, outages: &[Outage]) -> Result<ByFunction<'_>> {
        let harmful = self.faults.iter().filter(|fault| fault.is_harmful());
        let faults = Stretches::new(harmful.map(|fault| fault.start..fault.end(self)));
        let load = self.load();
        // An outage out of the blue is the system's own doing, and belongs in its calm figures.
        let has_excuse = |outage: &&Outage| {
            let just_before = outage.from.saturating_sub(self.second());
            just_before <= load.start || faults.overlap(just_before, outage.to)
        };
        let recoveries = Stretches::new(outages.iter().filter(has_excuse).map(|outage| outage.from..outage.to));
        let functions = &self.timings.functions;
        let mut all: Vec<Periods> = functions.iter().map(|_| Periods::default()).collect();
        self.timings.each(|op| {
            let end = op.end().unwrap_or(self.end);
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

    /// `latency.hlog`: a histogram for each interval and kind of operation, by time of completion.
    pub fn hlog(&self, started: &str) -> Result<Vec<u8>> {
        let seconds = self.end.div_ceil(MOST_INTERVALS * SECOND);
        write_hlog(humantime::parse_rfc3339(started)?, |log| {
            let mut write = |start: u64, by_function: BTreeMap<&str, Latencies>| {
                for (f, latencies) in by_function {
                    log(Duration::from_secs(start)..Duration::from_secs(start + seconds), f, &latencies.ok);
                }
            };
            let mut current = BTreeMap::<&str, Latencies>::new();
            let mut start = 0;
            self.timings.each(|op| {
                let own_start = op.last_seen() / SECOND / seconds * seconds;
                if own_start > start {
                    write(std::mem::replace(&mut start, own_start), std::mem::take(&mut current));
                }
                if op.is_ok() {
                    current.entry(&self.timings.functions[op.f]).or_default().add(op);
                }
            })?;
            write(start, current);
            Ok(())
        })
    }
}

/// Takes an interval, its tag and its histogram.
type Log<'a> = &'a mut dyn FnMut(Range<Duration>, &str, &Histogram<u64>);

/// An HdrHistogram interval log of what `fill` puts in it.
pub(crate) fn write_hlog(started: SystemTime, fill: impl FnOnce(Log) -> Result<()>) -> Result<Vec<u8>> {
    let (mut log, mut serializer) = (Vec::new(), V2DeflateSerializer::new());
    let mut builder = IntervalLogWriterBuilder::new();
    builder
        .add_comment("Latency, in nanoseconds")
        .with_start_time(started)
        .with_base_time(started)
        .with_max_value_divisor(1e6);
    let mut writer = builder.begin_log_with(&mut log, &mut serializer)?;
    let mut failure = None;
    fill(&mut |interval, tag, histogram| {
        let written = writer.write_histogram(histogram, interval.start, interval.end - interval.start, Tag::new(tag));
        failure = failure.take().or(written.err());
    })?;
    failure.map_or(Ok(log), |error| Err(anyhow::anyhow!("{error:?}")))
}
