//! `shardquake matrix`.

use super::{Common, Job};
use crate::exit::{Blame, Exit};
use crate::run;
use anyhow::Result;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  shardquake matrix --workload append,register --nemesis partition,kill+pause,all --seeds 3"
)]
pub struct Args {
    /// Workloads, comma-separated [default: all that the target can run]
    #[arg(long, value_name = "LIST", value_delimiter = ',', alias = "workloads")]
    workload: Vec<String>,
    /// Fault mixes, comma-separated, with + joining the faults of one mix [default: all, and each fault alone]
    #[arg(long, value_name = "LIST", value_delimiter = ',', alias = "faults")]
    nemesis: Vec<String>,
    /// Seeds for each workload and mix
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    seeds: u32,
    /// Run the store with one deliberate bug
    #[arg(long, value_name = "BUG", hide_possible_values = true)]
    plant: Option<system::harness::Bug>,
    #[command(flatten)]
    common: Common,
}

pub fn main(args: Args) -> Result<Exit> {
    let base = run::Args { plant: args.plant, ..run::Args::with(&args.common.options) };
    let abilities = base.resolve().blame_input()?.target.abilities();
    let given_or = |mut given: Vec<String>, default: Vec<String>| {
        let mut seen = std::collections::HashSet::new();
        given.retain(|name| seen.insert(name.clone()));
        if given.is_empty() { default } else { given }
    };
    let workloads = given_or(args.workload, abilities.workloads);
    let mixes = given_or(args.nemesis, [vec!["all".into()], abilities.faults].concat());
    // Seeds vary slowest, so that a budget costs repeats and not breadth.
    let mut jobs = Vec::new();
    for seed in args.common.seeds(args.seeds) {
        for (mix, workload) in mixes.iter().flat_map(|mix| workloads.iter().map(move |workload| (mix, workload))) {
            let run = run::Args {
                workload: Some(workload.clone()),
                nemesis: mix.split('+').map(String::from).collect(),
                seed: Some(seed),
                ..base.clone()
            };
            jobs.push(Job::new(format!("{workload}-{mix}-{seed}"), &run)?);
        }
    }
    let (batch, folder) =
        super::run_all("matrix", jobs.into_iter(), workloads.len() * mixes.len(), &args.common, false)?;
    super::conclude(&batch, &folder, args.common.json)
}
