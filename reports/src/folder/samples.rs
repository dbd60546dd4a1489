//! What the clients of a benchmark did in some stretch of time.

use hdrhistogram::Histogram;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Counts and latencies of operations. Those of several processes, or of several seconds, add up.
#[derive(Default, Serialize, Deserialize)]
pub struct Samples {
    /// Operations that succeeded.
    pub ok: u64,
    /// Operations that failed or timed out, and reads of the wrong value.
    pub errors: u64,
    /// At a fixed rate, operations that were due and still waiting for a client at the end.
    pub unsent: u64,
    /// The latencies of the operations that ended, failed ones included.
    pub latency: Times,
    /// How long each operation had waited that was unsent or under way at the end.
    pub unanswered: Times,
    /// The latencies while no fault was in force, in a benchmark with faults.
    pub calm: Times,
    /// The latencies of the other shards while a shard was moving.
    pub moving: Times,
}

impl std::ops::AddAssign<&Samples> for Samples {
    fn add_assign(&mut self, other: &Samples) {
        self.ok += other.ok;
        self.errors += other.errors;
        self.unsent += other.unsent;
        self.latency.0 += &other.latency.0;
        self.unanswered.0 += &other.unanswered.0;
        self.calm.0 += &other.calm.0;
        self.moving.0 += &other.moving.0;
    }
}

/// Times in nanoseconds, to three significant digits. They serialise as a list of `[time, count]`.
pub struct Times(pub Histogram<u64>);

/// Latencies in milliseconds.
#[derive(Serialize)]
#[allow(missing_docs, reason = "their names say it")]
pub struct Percentiles {
    pub p50: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

impl Times {
    /// The usual percentiles, which are all 0 if there are no times.
    pub fn percentiles(&self) -> Percentiles {
        let [p50, p99, p999, max] = [0.5, 0.99, 0.999, 1.0].map(|at| self.0.value_at_quantile(at) as f64 / 1e6);
        Percentiles { p50, p99, p999, max }
    }
}

impl Default for Times {
    fn default() -> Times {
        Times(Histogram::new(3).expect("3 digits are allowed"))
    }
}

impl Serialize for Times {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter_recorded().map(|step| [step.value_iterated_to(), step.count_at_value()]))
    }
}

impl<'de> Deserialize<'de> for Times {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Times, D::Error> {
        let mut times = Times::default();
        for [time, count] in Vec::<[u64; 2]>::deserialize(deserializer)? {
            times.0.record_n(time, count).map_err(serde::de::Error::custom)?;
        }
        Ok(times)
    }
}
