//! A batch's failures, by kind of anomaly.

use crate::{Batch, Entry};
use checker::Anomaly;
use itertools::Itertools;
use serde::Serialize;

/// One kind of anomaly over a whole batch.
#[derive(Serialize)]
pub struct Failure<'a> {
    pub(crate) kind: &'a str,
    /// The runs that show it, of those that gave a verdict.
    pub(crate) runs: usize,
    pub(crate) of: usize,
    pub(crate) rate: f64,
    /// The run that showed it soonest.
    pub(crate) shortest: Example<'a>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Example<'a> {
    pub name: &'a str,
    pub repeat: &'a str,
    /// When the anomaly showed, from the start of the run.
    pub seconds: f64,
    /// The same moment without the time that the nodes took to start.
    pub load_seconds: f64,
    pub anomaly: &'a Anomaly,
}

impl std::fmt::Display for Failure<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Failure { kind, runs, of, rate, shortest: Example { name, load_seconds: seconds, .. } } = self;
        write!(f, "{kind} in {runs} of {of} runs ({:.0}%), soonest in {name} after {seconds:.1} s", rate * 100.0)
    }
}

/// The run's first anomaly of each kind.
fn examples(run: &Entry) -> Vec<Example<'_>> {
    let Some(results) = &run.results else { return Vec::new() };
    let example = |(anomaly, &seconds): (_, &f64)| {
        let load_seconds = (seconds - results.load_start_seconds).max(0.0);
        Example { name: &run.name, repeat: &run.repeat, seconds, load_seconds, anomaly }
    };
    results
        .anomalies
        .iter()
        .zip(&results.anomaly_seconds)
        .unique_by(|(anomaly, _)| &anomaly.kind)
        .map(example)
        .collect()
}

impl Batch {
    /// The kinds of anomaly that the runs showed, the commonest first.
    pub fn failures(&self) -> Vec<Failure<'_>> {
        let of = self.runs.iter().filter(|run| run.results.is_some()).count();
        let examples = self.runs.iter().flat_map(examples);
        let soonest_first = examples.sorted_by(|one, other| one.load_seconds.total_cmp(&other.load_seconds));
        let by_kind = soonest_first.into_group_map_by(|example| &*example.anomaly.kind);
        let failures = by_kind.into_iter().map(|(kind, all)| Failure {
            kind,
            runs: all.len(),
            of,
            rate: all.len() as f64 / of as f64,
            shortest: all[0],
        });
        failures.sorted_by_key(|failure| (std::cmp::Reverse(failure.runs), failure.kind)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::folder::results::Results;

    #[test]
    fn each_kind_has_its_share_of_the_runs_and_its_soonest_example_without_start_up() {
        let run = |name: &str, found: &[(&str, f64)]| {
            let mut results = Results::default();
            results.anomalies = found.iter().map(|(kind, _)| Anomaly::new(kind, String::new())).collect();
            results.load_start_seconds = if name == "b" { 7.0 } else { 0.0 };
            results.anomaly_seconds = found.iter().map(|&(_, seconds)| results.load_start_seconds + seconds).collect();
            Entry { name: name.into(), results: Some(results), ..Entry::default() }
        };
        let runs = vec![
            run("a", &[("crash", 1.0), ("stale-read", 8.0), ("stale-read", 9.0)]),
            run("b", &[("stale-read", 2.0)]),
            run("c", &[]),
            run("d", &[]),
            Entry::default(),
        ];
        let batch = Batch { runs, ..Batch::default() };
        let [commonest, rarest] = &batch.failures()[..] else { panic!() };
        assert_eq!(commonest.to_string(), "stale-read in 2 of 4 runs (50%), soonest in b after 2.0 s");
        assert_eq!(rarest.to_string(), "crash in 1 of 4 runs (25%), soonest in a after 1.0 s");
    }
}
