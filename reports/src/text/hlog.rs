//! `latency.hlog`: latencies in HdrHistogram's interval log format, which its plotting tools read.

use crate::analysis::recording::{Recording, SECOND};
use crate::{Bench, Times};
use anyhow::{Result, anyhow};
use hdrhistogram::Histogram;
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

/// A longer run has longer intervals.
const MOST_INTERVALS: u64 = 300;

impl Recording {
    /// A run's `latency.hlog`: a histogram for each interval and kind of operation, by time of completion.
    pub fn hlog(&self, started: &str) -> Result<Vec<u8>> {
        let seconds = self.end.div_ceil(MOST_INTERVALS * SECOND);
        write_log(humantime::parse_rfc3339(started)?, |log| {
            let mut write = |start: u64, by_function: BTreeMap<&str, Times>| {
                for (f, times) in by_function {
                    log(Duration::from_secs(start), Duration::from_secs(seconds), f, &times.0);
                }
            };
            let mut current = BTreeMap::<&str, Times>::new();
            let mut start = 0;
            self.timings.each(|op| {
                let own_start = op.last_seen() / SECOND / seconds * seconds;
                if own_start > start {
                    write(std::mem::replace(&mut start, own_start), std::mem::take(&mut current));
                }
                if op.is_ok() {
                    current.entry(&self.timings.functions[op.f]).or_default().0 += op.last_seen() - op.start;
                }
            })?;
            write(start, current);
            Ok(())
        })
    }
}

impl Bench {
    /// A benchmark's `latency.hlog`: a histogram for each second, tagged with its target and number of clients.
    pub fn hlog(&self) -> Result<Vec<u8>> {
        let mut tagged = Vec::new();
        for measured in &self.measurements {
            // A tag may hold no comma or white space.
            let tag = format!("{}/{}", measured.series(), measured.concurrency).replace([',', ' ', '\r', '\n'], "_");
            tagged.extend(measured.intervals.iter().map(|interval| (interval, tag.clone())));
        }
        tagged.sort_by_key(|(interval, _)| interval.start);
        write_log(self.started, |log| {
            tagged.iter().for_each(|(second, tag)| log(second.start, second.length, tag, &second.latency.0));
            Ok(())
        })
    }
}

/// Takes an interval's start and length, its tag and its histogram.
type Log<'a> = &'a mut dyn FnMut(Duration, Duration, &str, &Histogram<u64>);

/// Each histogram is compressed as `fill` gives it, since a long run's would not fit in memory together.
fn write_log(started: SystemTime, fill: impl FnOnce(Log) -> Result<()>) -> Result<Vec<u8>> {
    let (mut log, mut serializer) = (Vec::new(), V2DeflateSerializer::new());
    let mut builder = IntervalLogWriterBuilder::new();
    builder.add_comment("Latency, in nanoseconds").with_max_value_divisor(1e6);
    builder.with_start_time(started).with_base_time(started);
    let mut writer = builder.begin_log_with(&mut log, &mut serializer)?;
    let mut failure = None;
    fill(&mut |start, length, tag, histogram| {
        failure = failure.take().or(writer.write_histogram(histogram, start, length, Tag::new(tag)).err());
    })?;
    failure.map_or(Ok(log), |error| Err(anyhow!("{error:?}")))
}
