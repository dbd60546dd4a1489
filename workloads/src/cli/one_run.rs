//! `shardquake` with no subcommand, and `shardquake report`.

use crate::batch;
use crate::describe::{Prepared, SavedPlan, Suite, TestFlags, TestOptions};
use crate::run::{self, Conclusion, Invocation};
use crate::support::error::OrBadInput;
use crate::support::exit::{self, Exit};
use crate::support::terminal;
use anyhow::Result;
use checker::Verdict;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Args {
    /// Faults, comma-separated or repeated: partition, packet, kill, pause, power, snapshot, member, failpoint, disk, corrupt, clock, all, none [default: partition]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    nemesis: Vec<String>,
    /// What the clients do: append, register, list-append, rw-register, set, set-full, counter, total-queue, unique-ids, bank, config, mapreduce, or one of the target's own [default: append, or the target's first]
    #[arg(long, value_name = "NAME")]
    workload: Option<String>,
    /// Fixes the fault plan and each client's operations, but not the timing [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Follow a saved, perhaps edited, plan.json
    #[arg(long, value_name = "FILE", conflicts_with = "nemesis")]
    plan: Option<PathBuf>,
    /// Run the store with one deliberate bug; `bugs --list` names them
    #[arg(long, value_name = "BUG")]
    plant: Option<String>,
    /// Have the seed leave some features out and turn others up, as `matrix` and `bugs` do
    #[arg(long)]
    swarm: bool,
    /// Run this many times, and give the failure rate
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repeat: Option<u32>,
    /// Run again and again until a run is invalid, or until --repeat runs are done
    #[arg(long)]
    until_invalid: bool,
    /// The run folder [default: runs/TIME-NAME, linked as runs/latest]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// The test is on standard input, from a batch
    #[arg(long, hide = true)]
    from_batch: bool,
    #[command(flatten)]
    test: TestFlags,
}

impl Args {
    fn recipe(&self) -> Result<TestOptions> {
        if self.from_batch {
            return Ok(serde_json::from_reader(std::io::stdin().lock())?);
        }
        Ok(TestOptions {
            faults: self.nemesis.clone(),
            workload: self.workload.clone(),
            seed: self.seed,
            plan: self.plan.as_deref().map(SavedPlan::read).transpose()?,
            plant: self.plant.clone(),
            swarm: self.swarm,
            ..self.test.recipe()
        })
    }
}

pub fn main(args: Args, suite: &Suite) -> Result<Exit> {
    let recipe = args.recipe().or_bad_input()?;
    let repetition =
        batch::Repetition { count: args.repeat, until_invalid: args.until_invalid, out: args.out, json: args.json };
    perform(&recipe, suite, repetition, args.from_batch)
}

/// Runs a test once, unless the repetition asks for more.
pub(super) fn perform(
    recipe: &TestOptions,
    suite: &Suite,
    repetition: batch::Repetition,
    is_in_batch: bool,
) -> Result<Exit> {
    let test = Prepared::new(recipe, suite).or_bad_input()?;
    if repetition.count.is_some() || repetition.until_invalid {
        return batch::repeat(recipe, suite, repetition);
    }
    exit::enter_sandbox(test.abilities.uses_namespaces)?;
    let stop = exit::stop_on_interrupt("Stopping early: healing, checking and reporting.")?;
    let repeat = test.repeat_command(&terminal::program_name());
    let command = if is_in_batch { repeat.clone() } else { terminal::command_line() };
    let conclusion =
        run::perform(&test, Invocation { command, repeat, out: repetition.out, stop, shows_progress: true })?;
    print_summary(&conclusion, repetition.json)
}

pub fn report(dir: &Path, json: bool, suite: &Suite) -> Result<Exit> {
    let concluded = run::reopen(dir, suite, true)?;
    concluded.history.warnings().iter().for_each(|warning| terminal::tell(format_args!("warning: {warning}")));
    concluded.write_pages()?;
    print_summary(&concluded.conclusion, json)
}

fn print_summary(Conclusion { folder, results, .. }: &Conclusion, json: bool) -> Result<Exit> {
    if json {
        terminal::print(serde_json::to_string(results)?)?;
    } else {
        terminal::print(format_args!("{results}\nrepeat:    {}", folder.info.repeat))?;
        if results.verdict == Verdict::Invalid {
            let words = [&*terminal::program_name(), "shrink", &folder.path.to_string_lossy()].map(String::from);
            terminal::print(format_args!("shrink:    {}", terminal::shell_line(words.iter().map(String::as_str))))?;
        }
        terminal::print(format_args!("report:    {}", results.report.display()))?;
    }
    Ok(results.verdict.into())
}
