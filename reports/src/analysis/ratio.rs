//! How fast one of a benchmark's targets is beside the others.

use crate::{Measurement, Round, median};
use itertools::Itertools;

/// One target's throughput over another's. Each round gives a ratio, since its turns are close in time.
pub struct Ratio<'a> {
    pub target: &'a Measurement,
    pub against: &'a Measurement,
    /// The median, the least and the most.
    pub figures: [f64; 3],
    pub rounds: usize,
}

/// The first target against each of the others.
pub fn ratios(all: &[Measurement]) -> impl Iterator<Item = Ratio<'_>> {
    let is_first = |one: &&Measurement| one.target == all[0].target;
    all.iter().filter(move |one| !is_first(one)).filter_map(move |against| {
        let is_alike =
            |one: &&Measurement| (one.concurrency, one.processes) == (against.concurrency, against.processes);
        let target = all.iter().filter(is_first).find(is_alike)?;
        let ratio = |own: &Round| {
            let theirs = against.rounds.iter().find(|round| round.number == own.number)?;
            Some(own.ops_per_second() / theirs.ops_per_second()).filter(|ratio| ratio.is_finite())
        };
        let ratios = target.rounds.iter().filter_map(ratio).collect_vec();
        let (&least, &most) = ratios.iter().minmax().into_option()?;
        Some(Ratio { target, against, figures: [median(&ratios), least, most], rounds: ratios.len() })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn a_ratio_is_taken_round_by_round() {
        let round = |(number, &ok)| Round { number, ok, length: Duration::from_secs(1) };
        let measured = |target: &str, counts: &'static [u64]| {
            let rounds = (1..).zip(counts).map(round).collect();
            Measurement { rounds, target: target.into(), ..Measurement::default() }
        };
        let measurements = [measured("ours", &[60, 20, 90, 500]), measured("theirs", &[20, 10, 10])];
        let ratio = ratios(&measurements).exactly_one().ok().unwrap();
        assert_eq!((ratio.figures, ratio.rounds), ([3.0, 2.0, 9.0], 3));
    }
}
