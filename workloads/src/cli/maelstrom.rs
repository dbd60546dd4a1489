//! `shardquake maelstrom`: Maelstrom's command line, as a test of the target `maelstrom`.

use super::one_run;
use crate::batch::{Repetition, matrix};
use crate::describe::{CommonOptions, SavedPlan, Suite, TestOptions};
use crate::support::error::OrBadInput;
use crate::support::exit::Exit;
use crate::support::{terminal, units};
use crate::targets::maelstrom::{self, Options};
use crate::targets::{TargetOptions, Variables};
use anyhow::Result;
use std::time::Duration;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run one test, with Maelstrom's flags, defaults and exit codes
    #[command(args_override_self = true)]
    #[command(
        after_help = "Example:\n  shardquake maelstrom test -w broadcast --bin ./node.py --time-limit 20 --rate 10 --nemesis partition"
    )]
    Test(Test),
    /// Run a test under each fault and several seeds, with an index page and JUnit XML
    #[command(args_override_self = true)]
    Matrix {
        #[command(flatten)]
        shared: Shared,
        #[command(flatten)]
        axes: matrix::Axes,
    },
    /// Say where the last report is, which needs no server
    Serve,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Shared {
    /// What the clients do: {maelstrom workloads}
    #[arg(long, short, value_name = "NAME", default_value = "lin-kv")]
    workload: String,
    /// How long the load lasts, in seconds or as in 5m
    #[arg(long, value_name = "T", default_value = "60", value_parser = units::duration)]
    time_limit: Duration,
    /// Operations a second, from all clients together; 0 for none
    #[arg(long, value_name = "R", default_value_t = 5.0, value_parser = units::rate)]
    rate: f64,
    /// Clients: a number, or as in 2n a number for each node
    #[arg(long, value_name = "N", default_value = "1n", value_parser = concurrency)]
    concurrency: (usize, bool),
    /// The usual length of a partition, and of the calm after it
    #[arg(long, value_name = "T", default_value = "10", value_parser = units::duration)]
    nemesis_interval: Duration,
    /// Run one thread at a time on a virtual clock, so that the seed fixes the whole run and waiting costs nothing
    #[arg(long)]
    simulate: bool,
    /// Strike only at random times, and not also at the nodes' sites
    #[arg(long)]
    no_sites: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Test {
    #[command(flatten)]
    shared: Shared,
    /// Faults, comma-separated: {maelstrom faults}, all [default: none]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    nemesis: Vec<String>,
    /// Run this many times, or until a run is invalid
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    test_count: u32,
    /// Fixes the fault plan and each client's choices, and with --simulate the timing too [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Follow a saved, perhaps edited, plan.json
    #[arg(long, value_name = "FILE", conflicts_with = "nemesis", value_parser = SavedPlan::parser())]
    plan: Option<SavedPlan>,
    /// Have the seed leave some faults out and turn others up, as `matrix` does
    #[arg(long)]
    swarm: bool,
    #[command(flatten)]
    output: crate::run::Output,
    /// Maelstrom takes these from Jepsen, and has no use for them either.
    #[arg(long = "username", aliases = ["password", "ssh-private-key"], hide = true)]
    _unused_values: Vec<String>,
    #[arg(long = "no-ssh", aliases = ["strict-host-key-checking", "leave-db-running", "logging-json"], hide = true)]
    _unused_switch: bool,
}

/// A number of clients, and whether that is for each node.
fn concurrency(text: &str) -> Result<(usize, bool), String> {
    let parsed = text.strip_suffix('n').unwrap_or(text).parse().map(|count| (count, text.ends_with('n')));
    parsed.map_err(|_| "expected a number of clients, such as 10, or 2n for two a node".into())
}

impl Shared {
    fn common_options(&self) -> Result<CommonOptions> {
        if let Some(arg) = self.options.args.iter().find(|arg| arg.starts_with(['–', '—'])) {
            terminal::tell(format_args!(
                "warning: {arg} starts with a long dash, so it is an argument for the program and not a flag; type two hyphens"
            ));
        }
        let variables = Variables { set: self.options.variables()?.into_iter().collect() };
        Ok(CommonOptions {
            target: TargetOptions::new(maelstrom::NAME, variables),
            time_limit: Some(self.time_limit),
            // Maelstrom's interval is the time from a fault's start to its end, and again to the next start.
            fault_interval: self.nemesis_interval * 2,
            concurrency: match self.concurrency {
                (count, false) => count,
                (count, true) => count.saturating_mul(self.options.node_names()?.len()),
            },
            rate: self.rate,
            simulate: self.simulate,
            sites: !self.no_sites,
            ..CommonOptions::default()
        })
    }
}

fn test(
    Test { shared, nemesis: mut faults, test_count, seed, plan, swarm, output, .. }: Test,
    suite: &Suite,
) -> Result<Exit> {
    faults.retain(|name| !name.trim().is_empty());
    if faults.is_empty() && plan.is_none() {
        faults.push("none".into());
    }
    let common = shared.common_options().or_bad_input()?;
    let options =
        TestOptions { workload: Some(shared.workload), faults, plan, seed, swarm, common, ..TestOptions::default() };
    let repeat = Some(test_count).filter(|&count| count > 1);
    one_run::perform(&options, suite, Repetition { repeat, until_invalid: repeat.is_some(), output }, false)
}

pub fn main(command: Command, suite: &Suite) -> Result<Exit> {
    match command {
        Command::Test(args) => test(args, suite),
        Command::Matrix { shared, axes } => {
            let test = TestOptions { common: shared.common_options().or_bad_input()?, ..TestOptions::default() };
            matrix::run(test, vec![shared.workload], axes, false, suite)
        }
        Command::Serve => terminal::print("A report needs no server: open runs/latest/report.html in a browser.")
            .map(|()| Exit::Valid),
    }
}
