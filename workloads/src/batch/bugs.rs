//! `shardquake bugs`: how likely the suite is to catch each planted bug.

use super::job::Job;
use super::queue::{BatchFlags, Finished};
use super::summary::breakdown;
use crate::blame::Blame;
use crate::exit::Exit;
use crate::flags::TestFlags;
use crate::prepared::Prepared;
use crate::recipe::Recipe;
use crate::suite::Suite;
use crate::target::PlantedBug;
use crate::terminal::print;
use anyhow::{Result, ensure};
use checker::Verdict;
use reports::{Batch, Results};
use serde::Serialize;
use std::collections::BTreeSet;
use std::time::Duration;

#[derive(clap::Args)]
#[command(
    after_help = "Exits 0 if every bug was caught at least once, 1 if one never was, and 2 if one never had a run that could tell.\n\nExample:\n  shardquake bugs stale-read ack-before-sync --seeds 3"
)]
pub struct Args {
    /// The bugs to plant [default: all]
    #[arg(value_name = "BUG")]
    bugs: Vec<String>,
    /// Print the bugs' names, one a line
    #[arg(long)]
    list: bool,
    /// Runs for each bug
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=1000))]
    seeds: u32,
    #[command(flatten)]
    batch: BatchFlags,
    #[command(flatten)]
    test: TestFlags,
}

#[derive(Default, Serialize)]
struct Score {
    bug: String,
    /// The runs that could tell: a catch or a miss.
    runs: usize,
    caught: usize,
    /// The others, which proved nothing, broke down or were interrupted.
    unknown: usize,
    median_seconds: Option<f64>,
    anomalies: BTreeSet<String>,
    /// Runs in which a node crashed. A crash is not a catch.
    crashes: usize,
}

impl Score {
    fn of<'a>(bug: &PlantedBug, runs: impl Iterator<Item = Option<&'a Results>>) -> Score {
        let mut score = Score { bug: bug.name.clone(), ..Score::default() };
        let mut times = Vec::new();
        let counts = |kind: &str| kind != "crash" && (kind != "no-progress" || bug.stalls);
        for run in runs {
            let found = || run.into_iter().flat_map(|run| run.anomalies.iter().zip(&run.anomaly_seconds));
            score.crashes += usize::from(found().any(|(anomaly, _)| anomaly.kind == "crash"));
            if let Some((anomaly, &seconds)) = found().find(|(anomaly, _)| counts(&anomaly.kind)) {
                times.push(seconds);
                score.anomalies.insert(anomaly.kind.clone());
            } else if run.is_none_or(|run| run.verdict == Verdict::Unknown || run.interrupted) {
                score.unknown += 1;
                continue;
            }
            score.runs += 1;
        }
        times.sort_by(f64::total_cmp);
        score.caught = times.len();
        score.median_seconds = times.get(times.len() / 2).map(|upper| upper.midpoint(times[(times.len() - 1) / 2]));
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
        let kinds = Vec::from_iter(anomalies.iter().cloned()).join(", ");
        table += &format!("\n| {bug:<23} | {caught:>8} | {unknown:>7} | {time:>11} | {crashes:>7} | {kinds} |");
    }
    table
}

fn chosen(names: &[String], base: &Recipe, suite: &Suite) -> Result<Vec<PlantedBug>> {
    let mut bugs = Prepared::new(base, suite)?.abilities.bugs;
    ensure!(!bugs.is_empty(), "bugs can be planted only in shardkv");
    for name in names {
        ensure!(bugs.iter().any(|bug| bug.name == *name), "there is no bug {name:?}; `bugs --list` names them");
    }
    bugs.retain(|bug| names.is_empty() || names.contains(&bug.name));
    Ok(bugs)
}

pub fn main(args: Args, suite: &Suite) -> Result<Exit> {
    let mut base =
        Recipe { faults: vec!["all".into()], stop_on_anomaly: true, ..args.batch.recipe(args.test.recipe()) };
    base.time_limit.get_or_insert(Duration::from_secs(60));
    let bugs = chosen(&args.bugs, &base, suite).blame_input()?;
    if args.list {
        let names: Vec<String> = bugs.into_iter().map(|bug| bug.name).collect();
        let text = if args.batch.json { serde_json::json!({"bugs": names}).to_string() } else { names.join("\n") };
        return print(text).map(|()| Exit::Valid);
    }
    let case = |bug: &PlantedBug, turn: u32| format!("{} #{turn}", bug.name);
    let mut jobs = Vec::new();
    for (turn, seed) in (1..).zip(args.batch.seeds(args.seeds)) {
        for bug in &bugs {
            let recipe = Recipe {
                plant: Some(bug.name.clone()),
                workload: bug.workload.clone(),
                seed: Some(seed),
                ..base.clone()
            };
            jobs.push(Job::new(&format!("{}-{seed}", bug.name), case(bug, turn), &recipe, suite)?);
        }
    }
    let batch = Batch { planted: true, breadth: bugs.len(), ..Batch::default() };
    let Finished { batch, folder } = args.batch.queue("bugs").run(batch, jobs.into_iter().map(Ok))?;
    let score = |bug| {
        let runs = (1..=args.seeds).filter_map(|turn| batch.runs.iter().find(|run| run.case == case(bug, turn)));
        Score::of(bug, runs.map(|run| run.results.as_ref()))
    };
    let scores: Vec<Score> = bugs.iter().map(score).collect();

    let table = table(&scores);
    std::fs::write(folder.join("summary.md"), format!("{table}\n"))?;
    match args.batch.json {
        true => print(serde_json::json!({"format": 1, "bugs": scores}))?,
        false => print(format_args!("{table}\nindex: {}", folder.join("index.html").display()))?,
    }
    Ok(breakdown(&batch).unwrap_or(scores.iter().map(Score::verdict).max().unwrap_or(Verdict::Unknown).into()))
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
        Score::of(&PlantedBug::new("bug"), runs.iter().map(Some))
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
