//! `shardquake bugs`: how likely the suite is to catch each planted bug.

use super::{Common, Job};
use crate::exit::{self, Exit};
use crate::run;
use anyhow::Result;
use checker::Verdict;
use clap::ValueEnum;
use reports::{Batch, Entry, Results};
use serde::Serialize;
use std::collections::BTreeSet;
use std::time::Duration;
use system::harness::Bug;

#[derive(clap::Args)]
#[command(
    after_help = "Exits 0 if every bug was caught at least once, 1 if one never was, and 2 if one was never tried.\n\nExample:\n  shardquake bugs stale-read ack-before-sync --seeds 3"
)]
pub struct Args {
    /// The bugs to plant [default: all]
    #[arg(value_name = "BUG")]
    bugs: Vec<Bug>,
    /// Print the bugs' names, one a line
    #[arg(long)]
    list: bool,
    /// Runs for each bug
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=1000))]
    seeds: u32,
    #[command(flatten)]
    common: Common,
}

#[derive(Serialize)]
struct Score {
    bug: String,
    runs: usize,
    caught: usize,
    median_seconds: Option<f64>,
    anomalies: BTreeSet<String>,
    /// Runs in which a node crashed. A crash is not a catch.
    crashes: usize,
}

fn name(bug: Bug) -> String {
    bug.to_possible_value().expect("none is skipped").get_name().into()
}

/// A user does not know their bug beforehand, so only a bug in another service gets another workload.
fn workload(bug: Bug) -> &'static str {
    match bug {
        Bug::LocalConfigQuery => "config",
        Bug::TimeoutOverwritesDone | Bug::PartialOutput => "mapreduce",
        _ => "append",
    }
}

fn score(bug: Bug, batch: &Batch) -> Score {
    let has_bug = |run: &&Entry| run.name.rsplit_once('-').is_some_and(|(planted, _)| planted == name(bug));
    // A run that broke down counts as a miss.
    let tried = batch.runs.iter().filter(has_bug);
    let runs: Vec<&Results> = tried.clone().filter_map(|run| run.results.as_ref()).collect();
    let counts = |kind: &str| kind != "crash" && (kind != "no-progress" || bug == Bug::GcOnTimeout);
    let catch = |run: &&Results| {
        run.anomalies
            .iter()
            .zip(&run.anomaly_seconds)
            .find(|(anomaly, _)| counts(&anomaly.kind))
            .map(|(anomaly, &at)| (at, anomaly.kind.clone()))
    };
    let (mut seconds, anomalies): (Vec<f64>, _) = runs.iter().filter_map(catch).unzip();
    seconds.sort_by(f64::total_cmp);
    let median_seconds = seconds.get(seconds.len() / 2).map(|upper| upper.midpoint(seconds[(seconds.len() - 1) / 2]));
    let crashes = runs.iter().filter(|run| run.anomalies.iter().any(|anomaly| anomaly.kind == "crash")).count();
    Score { bug: name(bug), runs: tried.count(), caught: seconds.len(), median_seconds, anomalies, crashes }
}

pub fn main(args: Args) -> Result<Exit> {
    let bugs: Vec<Bug> =
        Bug::value_variants().iter().copied().filter(|bug| args.bugs.is_empty() || args.bugs.contains(bug)).collect();
    if args.list {
        let names: Vec<String> = bugs.into_iter().map(name).collect();
        let text = if args.common.json { serde_json::json!({"bugs": names}).to_string() } else { names.join("\n") };
        return exit::print(text).map(|()| Exit::Valid);
    }
    let mut base = run::Args { nemesis: vec!["all".into()], ..run::Args::with(&args.common.options) };
    base.options.time_limit.get_or_insert(Duration::from_secs(60));
    base.options.stop_on_anomaly = true;
    let mut jobs = Vec::new();
    for (seed, &bug) in
        args.common.seeds(args.seeds).into_iter().flat_map(|seed| bugs.iter().map(move |bug| (seed, bug)))
    {
        let run =
            run::Args { plant: Some(bug), workload: Some(workload(bug).into()), seed: Some(seed), ..base.clone() };
        jobs.push(Job::new(format!("{}-{seed}", name(bug)), &run)?);
    }
    let (batch, folder) = super::run_all("bugs", jobs.into_iter(), bugs.len(), &args.common, false)?;
    let scores: Vec<Score> = bugs.iter().map(|&bug| score(bug, &batch)).collect();

    let mut table = format!(
        "| {:<23} | Caught | Median time | Crashed | First anomaly |\n|{}|--------|-------------|---------|---------------|",
        "Bug",
        "-".repeat(25)
    );
    for Score { bug, runs, caught, median_seconds, anomalies, crashes } in &scores {
        let (time, kinds) = (
            median_seconds.map_or("-".into(), |seconds| format!("{seconds:.0} s")),
            Vec::from_iter(anomalies.iter().cloned()).join(", "),
        );
        table +=
            &format!("\n| {bug:<23} | {:>6} | {time:>11} | {crashes:>7} | {kinds} |", format!("{caught} of {runs}"));
    }
    std::fs::write(folder.join("summary.md"), format!("{table}\n"))?;
    match args.common.json {
        true => exit::print(serde_json::json!({"format": 1, "bugs": scores}))?,
        false => exit::print(format_args!("{table}\nindex: {}", folder.join("index.html").display()))?,
    }
    let verdict = |score: &Score| match (score.runs, score.caught) {
        (0, _) => Verdict::Unknown,
        (_, 0) => Verdict::Invalid,
        _ => Verdict::Valid,
    };
    Ok(super::breakdown(&batch).unwrap_or(scores.iter().map(verdict).max().unwrap_or(Verdict::Unknown).into()))
}
