//! How fast one of a benchmark's targets is beside the others.

use crate::folder::measurement::{Measurement, Round, median};
use serde::Serialize;

/// One target's throughput over another's. Each round gives a ratio, since its turns are close in time.
#[derive(Serialize)]
pub struct Ratio<'a> {
    pub target: &'a str,
    pub against: &'a str,
    pub concurrency: usize,
    pub client_processes: usize,
    pub median: f64,
    pub min: f64,
    pub max: f64,
    pub rounds: usize,
}

impl<'a> Ratio<'a> {
    /// The first target against each of the others.
    pub fn all(measurements: &'a [Measurement]) -> Vec<Ratio<'a>> {
        let (firsts, others): (Vec<_>, Vec<_>) =
            measurements.iter().partition(|one| one.target == measurements[0].target);
        let with_first = |other: &'a Measurement| {
            let first = firsts
                .iter()
                .find(|first| first.concurrency == other.concurrency && first.processes == other.processes)?;
            Ratio::between(first, other)
        };
        others.into_iter().filter_map(with_first).collect()
    }

    fn between(one: &'a Measurement, other: &'a Measurement) -> Option<Ratio<'a>> {
        let ratio = |own: &Round| {
            let theirs = other.rounds.iter().find(|round| round.number == own.number)?;
            Some(own.ops_per_second() / theirs.ops_per_second()).filter(|ratio| ratio.is_finite())
        };
        let ratios: Vec<f64> = one.rounds.iter().filter_map(ratio).collect();
        Some(Ratio {
            target: &one.target,
            against: &other.target,
            concurrency: one.concurrency,
            client_processes: one.processes,
            min: ratios.iter().copied().reduce(f64::min)?,
            max: ratios.iter().copied().reduce(f64::max)?,
            median: median(&ratios),
            rounds: ratios.len(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn a_ratio_is_taken_round_by_round() {
        let measured = |target: &str, counts: &[u64]| Measurement {
            rounds: (1..)
                .zip(counts)
                .map(|(number, &ok)| Round { number, ok, length: Duration::from_secs(1) })
                .collect(),
            target: target.into(),
            ..Measurement::default()
        };
        let measurements = [measured("ours", &[60, 20, 90, 500]), measured("theirs", &[20, 10, 10])];
        let [ratio] = &Ratio::all(&measurements)[..] else { panic!() };
        assert_eq!((ratio.min, ratio.median, ratio.max, ratio.rounds), (2.0, 3.0, 9.0, 3));
    }
}
