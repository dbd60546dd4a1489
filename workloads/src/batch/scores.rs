//! How often each planted bug was caught.

use crate::support::terminal::print;
use anyhow::Result;
use checker::Verdict;
use itertools::Itertools;
use reports::{Batch, Results};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::Path;

/// A planted bug that a batch looks for.
#[derive(Clone, Serialize, Deserialize)]
pub struct Bug {
    pub name: String,
    /// Whether `no-progress` counts as catching it.
    pub stalls: bool,
}

impl Bug {
    /// Whether the run of this name in JUnit XML is one of its own.
    pub fn has(&self, case: &str) -> bool {
        case.rsplit_once(" #").is_some_and(|(name, _)| name == self.name)
    }
}

#[derive(Default, Serialize)]
struct Score {
    bug: String,
    /// The runs that could tell: a catch or a miss.
    runs: usize,
    caught: usize,
    /// The runs that proved nothing, broke down or were interrupted.
    unknown: usize,
    median_seconds: Option<f64>,
    anomalies: BTreeSet<String>,
    /// Runs in which a node crashed. A crash is not a catch.
    crashes: usize,
}

impl Score {
    fn of<'a>(bug: &Bug, runs: impl Iterator<Item = Option<&'a Results>>) -> Score {
        let mut score = Score { bug: bug.name.clone(), ..Score::default() };
        let mut times = Vec::new();
        let counts = |kind: &str| kind != "crash" && (kind != "no-progress" || bug.stalls);
        for run in runs {
            let found = || run.into_iter().flat_map(|run| run.anomalies.iter().zip(&run.anomaly_seconds));
            score.crashes += usize::from(found().any(|(anomaly, _)| anomaly.kind == "crash"));
            let catches = found().filter(|(anomaly, _)| counts(&anomaly.kind));
            if let Some((anomaly, &seconds)) = catches.min_by(|one, other| one.1.total_cmp(other.1)) {
                times.push(seconds);
                score.anomalies.insert(anomaly.kind.clone());
            } else if run.is_none_or(|run| run.verdict == Verdict::Unknown || run.interrupted) {
                score.unknown += 1;
                continue;
            }
            score.runs += 1;
        }
        score.caught = times.len();
        score.median_seconds = (!times.is_empty()).then(|| reports::median(&times));
        score
    }

    fn verdict(&self) -> Verdict {
        match (self.runs, self.caught) {
            (0, _) => Verdict::Unknown,
            (_, 0) => Verdict::Invalid,
            _ => Verdict::Valid,
        }
    }
}

fn table(scores: &[Score]) -> String {
    let mut table = format!("| {:<23} |   Caught | Unknown | Median time | Crashed | First anomaly |\n", "Bug");
    table += &format!("|{}|----------|---------|-------------|---------|---------------|", "-".repeat(25));
    for Score { bug, runs, caught, unknown, median_seconds, anomalies, crashes } in scores {
        let caught = format!("{caught} of {runs}");
        let time = median_seconds.map_or("-".into(), |seconds| format!("{seconds:.0} s"));
        let kinds = anomalies.iter().join(", ");
        table += &format!("\n| {bug:<23} | {caught:>8} | {unknown:>7} | {time:>11} | {crashes:>7} | {kinds} |");
    }
    table
}

/// Prints the scores, and says whether every bug was caught.
pub(super) fn tell(batch: &Batch, folder: &Path, bugs: &[Bug], json: bool) -> Result<Verdict> {
    let score =
        |bug: &Bug| Score::of(bug, batch.runs.iter().filter(|run| bug.has(&run.case)).map(|run| run.results.as_ref()));
    let scores: Vec<Score> = bugs.iter().map(score).collect();
    let table = batch.gaps.iter().fold(table(&scores), |table, gap| format!("{table}\n\n    {gap}"));
    reports::write_file(&folder.join("summary.md"), format!("{table}\n"))?;
    match json {
        true => print(serde_json::json!({"format": 1, "bugs": scores, "missing": batch.gaps}))?,
        false => print(format_args!("{table}\nindex: {}", folder.join("index.html").display()))?,
    }
    // What is missing may have held the only catch.
    Ok(scores.iter().map(Score::verdict).max().filter(|_| batch.gaps.is_empty()).unwrap_or(Verdict::Unknown))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(verdict: Verdict, anomaly: Option<&str>) -> Results {
        let mut results = Results::default();
        results.verdict = verdict;
        results.anomalies.extend(anomaly.map(|kind| checker::Anomaly::new(kind, String::new())));
        results.anomaly_seconds.extend(anomaly.map(|_| 3.0));
        results
    }

    fn score(runs: &[Results]) -> Score {
        Score::of(&Bug { name: "bug".into(), stalls: false }, runs.iter().map(Some))
    }

    #[test]
    fn a_run_that_could_not_tell_is_neither_a_catch_nor_a_miss() {
        let unknown = || run(Verdict::Unknown, None);
        let mut interrupted = run(Verdict::Valid, None);
        interrupted.interrupted = true;
        assert_eq!(score(&[unknown(), interrupted]).verdict(), Verdict::Unknown);
        assert_eq!(score(&[unknown(), run(Verdict::Invalid, Some("crash"))]).verdict(), Verdict::Invalid);
        let mixed = score(&[unknown(), run(Verdict::Valid, None), run(Verdict::Invalid, Some("stale-read"))]);
        assert_eq!((mixed.caught, mixed.runs, mixed.unknown, mixed.verdict()), (1, 2, 1, Verdict::Valid));
    }
}
