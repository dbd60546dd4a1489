//! Counts the operations, and times how long each element takes to be in every read.

use checker::events::{Quantiles, Traffic};
use itertools::Itertools;
use serde_json::Value;
use std::collections::{BTreeMap, HashSet};
use std::time::Instant;

#[derive(Default)]
struct Element {
    /// When its add was acknowledged, or a read first returned it.
    known: Option<Instant>,
    /// When the last read with it began, and the last without.
    last_with: Option<Instant>,
    last_without: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Meter {
    pub invoked: u64,
    pub succeeded: u64,
    /// The messages that the router has counted.
    pub traffic: Traffic,
    elements: BTreeMap<u64, Element>,
}

impl Meter {
    pub fn add_began(&mut self, element: u64) {
        self.elements.entry(element).or_default();
    }

    pub fn add_ended(&mut self, element: u64, now: Instant) {
        self.elements.entry(element).or_default().known.get_or_insert(now);
    }

    pub fn read_ended(&mut self, values: &[Value], began: Instant, now: Instant) {
        let present: HashSet<u64> = values.iter().filter_map(Value::as_u64).collect();
        for (value, element) in &mut self.elements {
            if present.contains(value) {
                element.known.get_or_insert(now);
                element.last_with = element.last_with.max(Some(began));
            } else {
                element.last_without = element.last_without.max(Some(began));
            }
        }
    }

    fn stable_latencies(&self) -> Option<Quantiles> {
        let stable = self.elements.values().filter(|element| element.last_with > element.last_without);
        let latency = |element: &Element| match element.last_without.zip(element.known) {
            Some((missed, known)) => missed.saturating_duration_since(known).as_millis() as u64,
            None => 0,
        };
        let sorted: Vec<u64> = stable.map(latency).sorted().collect();
        let max = *sorted.last()?;
        let at = |share: f64| sorted[(sorted.len() as f64 * share) as usize];
        Some(Quantiles { min: sorted[0], median: at(0.5), p95: at(0.95), p99: at(0.99), max })
    }

    /// The router's counts, with all that depends on the operations.
    pub fn complete(&self) -> Traffic {
        let mut traffic = self.traffic.clone();
        for counts in [&mut traffic.all, &mut traffic.clients, &mut traffic.servers] {
            counts.msgs_per_op = counts.msg_count as f64 / self.invoked.max(1) as f64;
        }
        traffic.ok_fraction = if self.invoked == 0 { 1.0 } else { self.succeeded as f64 / self.invoked as f64 };
        traffic.stable_latencies = self.stable_latencies();
        traffic
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn an_element_is_stable_from_the_start_of_the_last_read_that_missed_it() {
        let start = Instant::now();
        let at = |milliseconds| start + Duration::from_millis(milliseconds);
        let mut meter = Meter::default();
        for element in 0..3 {
            meter.add_began(element);
            meter.add_ended(element, at(10));
        }
        meter.read_ended(&[0.into(), 1.into()], at(20), at(30));
        meter.read_ended(&[0.into()], at(50), at(90));
        meter.read_ended(&[0.into(), 1.into()], at(100), at(110));
        assert_eq!(meter.stable_latencies(), Some(Quantiles { min: 0, median: 40, p95: 40, p99: 40, max: 40 }));
    }
}
