//! `shardquake` with no subcommand, and `shardquake report`.

use crate::batch;
use crate::describe::{Prepared, Suite, TestOptions};
use crate::run::{self, AnalyzedRun, Invocation};
use crate::support::error::OrBadInput;
use crate::support::exit::{self, Exit};
use crate::support::terminal;
use anyhow::Result;
use checker::Verdict;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    test: TestOptions,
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
}

pub fn main(args: Args, suite: &Suite) -> Result<Exit> {
    let options =
        if args.from_batch { serde_json::from_reader(std::io::stdin().lock()).or_bad_input()? } else { args.test };
    let repetition =
        batch::Repetition { count: args.repeat, until_invalid: args.until_invalid, out: args.out, json: args.json };
    perform(&options, suite, repetition, args.from_batch)
}

/// Runs a test once, unless the repetition asks for more.
pub(super) fn perform(
    options: &TestOptions,
    suite: &Suite,
    repetition: batch::Repetition,
    is_in_batch: bool,
) -> Result<Exit> {
    let test = Prepared::new(options, suite).or_bad_input()?;
    if repetition.count.is_some() || repetition.until_invalid {
        return batch::repeat(options, suite, repetition);
    }
    exit::enter_sandbox(test.abilities.uses_namespaces)?;
    let stop = exit::stop_on_interrupt("Stopping early: healing, checking and reporting.")?;
    let repeat = test.repeat_command(&terminal::program_name());
    let command = if is_in_batch { repeat.clone() } else { terminal::command_line() };
    let run = run::perform(&test, Invocation { command, repeat, out: repetition.out, stop, shows_progress: true })?;
    print_summary(&run, repetition.json)
}

pub fn report(dir: &Path, json: bool, suite: &Suite) -> Result<Exit> {
    let run = run::reopen(dir, suite, true)?;
    run.history.warnings().iter().for_each(|warning| terminal::tell(format_args!("warning: {warning}")));
    run.write_pages()?;
    print_summary(&run, json)
}

fn print_summary(AnalyzedRun { folder, results, .. }: &AnalyzedRun, json: bool) -> Result<Exit> {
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
