//! What some clients have done since they were last asked.

use hdrhistogram::Histogram;
use reports::Measurement;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Times are in nanoseconds, and each field is that of the same name in [`Measurement`].
#[derive(Default, Serialize, Deserialize)]
pub struct Samples {
    pub ok: u64,
    pub errors: u64,
    pub unsent: u64,
    pub latency: Times,
    pub unanswered: Times,
    pub calm: Times,
    pub moving: Times,
}

impl Samples {
    /// Adds its latencies to `latency`, and the rest to `measured`.
    pub fn add_to(self, measured: &mut Measurement, latency: &mut Histogram<u64>) {
        measured.ok += self.ok;
        measured.errors += self.errors;
        measured.unsent += self.unsent;
        measured.unanswered += self.unanswered.0;
        measured.calm += self.calm.0;
        measured.moving += self.moving.0;
        *latency += self.latency.0;
    }
}

/// A histogram, which goes between processes as a list of `[time, count]`.
pub struct Times(pub Histogram<u64>);

impl Default for Times {
    fn default() -> Times {
        Times(Measurement::histogram())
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
