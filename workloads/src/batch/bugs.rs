//! `shardquake bugs`: how likely the suite is to catch each planted bug.

use super::grid::{BatchFlags, Grid};
use super::scores::Bug;
use crate::api::PlantedBug;
use crate::describe::{CommonOptions, Prepared, Suite, TestOptions};
use crate::support::error::OrBadInput;
use crate::support::exit::Exit;
use crate::support::terminal::print;
use anyhow::{Result, ensure};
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
    test: CommonOptions,
}

fn chosen(names: &[String], base: &TestOptions, suite: &Suite) -> Result<Vec<PlantedBug>> {
    let test = Prepared::new(base, suite)?;
    let mut bugs = test.abilities.instruments.bugs;
    ensure!(!bugs.is_empty(), "{} has no bugs to plant", test.settings.target);
    for name in names {
        ensure!(bugs.iter().any(|bug| bug.name == *name), "there is no bug {name:?}; `bugs --list` names them");
    }
    bugs.retain(|bug| names.is_empty() || names.contains(&bug.name));
    Ok(bugs)
}

pub fn main(args: Args, suite: &Suite) -> Result<Exit> {
    let swarm = !args.batch.no_swarm;
    let mut base = TestOptions { faults: vec!["all".into()], swarm, common: args.test, ..TestOptions::default() };
    base.common.stop_on_anomaly = true;
    base.common.time_limit.get_or_insert(Duration::from_secs(60));
    let bugs = chosen(&args.bugs, &base, suite).or_bad_input()?;
    if args.list {
        let names: Vec<String> = bugs.into_iter().map(|bug| bug.name).collect();
        let text =
            if args.batch.output.json { serde_json::json!({"bugs": names}).to_string() } else { names.join("\n") };
        return print(text).map(|()| Exit::Valid);
    }
    let case = |PlantedBug { name, workload, .. }: &PlantedBug| {
        (name.clone(), TestOptions { plant: Some(name.clone()), workload: workload.clone(), ..base.clone() })
    };
    let cases = bugs.iter().map(case).collect();
    let bugs = bugs.into_iter().map(|bug| Bug { name: bug.name, stalls: bug.stalls }).collect();
    Grid { base, cases, seeds: args.seeds, bugs, must_reach_all: false }.run(args.batch, suite)
}
