//! `shardquake matrix`.

use super::grid::{BatchFlags, Grid};
use crate::describe::{CommonOptions, Prepared, Suite, TestOptions};
use crate::support::error::OrBadInput;
use crate::support::exit::Exit;
use anyhow::Result;
use itertools::{Itertools, iproduct};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  shardquake matrix --workload append,register --nemesis partition,kill+pause,all --seeds 3"
)]
pub struct Args {
    /// Workloads, comma-separated [default: all that the target can run]
    #[arg(long, value_name = "LIST", value_delimiter = ',', alias = "workloads")]
    workload: Vec<String>,
    /// Switch on one of the target's deliberate bugs
    #[arg(long, value_name = "BUG")]
    plant: Option<String>,
    /// Call the matrix unknown if one of the target's rare paths or failpoints is reached in no run
    #[arg(long)]
    reach_all: bool,
    #[command(flatten)]
    axes: Axes,
    #[command(flatten)]
    test: CommonOptions,
}

/// What every matrix varies.
#[derive(clap::Args)]
#[group(skip)]
pub struct Axes {
    /// Fault mixes, comma-separated, with + joining the faults of one mix [default: all, and each fault alone]
    #[arg(long, value_name = "LIST", value_delimiter = ',', alias = "faults")]
    nemesis: Vec<String>,
    /// Seeds for each workload and mix
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    seeds: u32,
    #[command(flatten)]
    batch: BatchFlags,
}

/// What was given, without repeats, or else the default.
fn given_or(given: Vec<String>, default: Vec<String>) -> Vec<String> {
    if given.is_empty() { default } else { given.into_iter().unique().collect() }
}

pub fn main(args: Args, suite: &Suite) -> Result<Exit> {
    let test = TestOptions { plant: args.plant, common: args.test, ..TestOptions::default() };
    run(test, args.workload, args.axes, args.reach_all, suite)
}

pub fn run(test: TestOptions, workloads: Vec<String>, axes: Axes, must_reach_all: bool, suite: &Suite) -> Result<Exit> {
    let base = TestOptions { workload: workloads.first().cloned(), swarm: !axes.batch.no_swarm, ..test };
    let abilities = Prepared::new(&base, suite).or_bad_input()?.abilities;
    let workloads = given_or(workloads, suite.workloads_offered(&abilities));
    let offered = suite.faults_offered(&abilities);
    let alone = offered.iter().filter(|fault| fault.is_part_of_all()).map(|fault| fault.name().into());
    let mixes = given_or(axes.nemesis, ["all".into()].into_iter().chain(alone).collect());
    let case = |(mix, workload): (&String, &String)| {
        let faults = mix.split('+').map(String::from).collect();
        (format!("{workload}-{mix}"), TestOptions { workload: Some(workload.clone()), faults, ..base.clone() })
    };
    let cases = iproduct!(&mixes, &workloads).map(case).collect();
    Grid { base, cases, seeds: axes.seeds, bugs: Vec::new(), must_reach_all }.run(axes.batch, suite)
}
