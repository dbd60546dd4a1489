//! Latency histograms, in nanoseconds, of the operations that succeeded.

use crate::recording::{Op, Recording};
use anyhow::Result;
use checker::Outcome;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

pub(crate) struct Latencies {
    pub ok: Histogram<u64>,
    pub failed: u64,
    pub timed_out: u64,
}

impl Default for Latencies {
    fn default() -> Self {
        Latencies { ok: Histogram::new(3).expect("3 digits are allowed"), failed: 0, timed_out: 0 }
    }
}

impl Latencies {
    pub fn add(&mut self, op: &Op) {
        match (&op.outcome, op.end) {
            (Outcome::Ok(()), Some(end)) => self.ok.record(end - op.start).expect("the histogram grows to fit"),
            (Outcome::Fail, _) if !op.answer.timeout => self.failed += 1,
            _ => self.timed_out += 1,
        }
    }
}

pub(crate) const PERIODS: [&str; 3] = ["all", "calm", "faulty"];

impl Recording {
    /// For each kind of operation, a histogram for each of [`PERIODS`]. An operation is "faulty" if
    /// a fault was in force at any moment of it.
    pub(crate) fn latencies(&self) -> BTreeMap<&str, [Latencies; 3]> {
        // The latest end among the faults that had started by then.
        let mut reach: Vec<(u64, u64)> = Vec::new();
        for fault in self.faults.iter().filter(|fault| fault.is_harmful()) {
            reach.push((fault.start, reach.last().map_or(0, |&(_, end)| end).max(fault.end(self))));
        }
        let mut all = BTreeMap::<&str, [Latencies; 3]>::new();
        for op in &self.ops {
            let started = &reach[..reach.partition_point(|&(start, _)| start <= op.end.unwrap_or(self.end))];
            let faulty = started.last().is_some_and(|&(_, end)| end >= op.start);
            let periods = all.entry(&op.f).or_default();
            periods[0].add(op);
            periods[1 + usize::from(faulty)].add(op);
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
