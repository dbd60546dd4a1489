//! Throughput and latency over time, for the timeline's charts.

use super::recording::Recording;
use anyhow::Result;
use serde::Serialize;

/// Each bucket's successes and other outcomes a second, and its median and 99th percentile in ms.
#[derive(Default, Serialize)]
pub struct Series {
    /// A bucket's length, in microseconds.
    bucket: u64,
    ok: Vec<f32>,
    other: Vec<f32>,
    /// `None` where nothing succeeded.
    p50: Vec<Option<f32>>,
    p99: Vec<Option<f32>>,
}

#[derive(Default)]
struct Bucket {
    latencies: Vec<u64>,
    others: usize,
}

impl Series {
    pub fn without_latencies(self) -> Series {
        Series { p50: Vec::new(), p99: Vec::new(), ..self }
    }

    pub fn of(recording: &Recording) -> Result<Series> {
        let length = (recording.end / 1000).max(100_000_000);
        let mut series = Series { bucket: length / 1000, ..Series::default() };
        let mut bucket = Bucket::default();
        recording.timings.each(|op| {
            let Some(end) = op.end() else { return };
            series.fill_to(end / length, &mut bucket);
            if op.is_ok() { bucket.latencies.push(end - op.start) } else { bucket.others += 1 }
        })?;
        series.fill_to(recording.end / length + 1, &mut bucket);
        Ok(series)
    }

    fn fill_to(&mut self, buckets: u64, current: &mut Bucket) {
        while (self.ok.len() as u64) < buckets {
            let Bucket { mut latencies, others } = std::mem::take(current);
            latencies.sort_unstable();
            let rate = |count: usize| (count as f64 * 1e6 / self.bucket as f64) as f32;
            let percentile =
                |rank| latencies.get(latencies.len() * rank / 100).map(|&ns: &u64| (ns / 1000) as f32 / 1e3);
            self.ok.push(rate(latencies.len()));
            self.other.push(rate(others));
            self.p50.push(percentile(50));
            self.p99.push(percentile(99));
        }
    }
}
