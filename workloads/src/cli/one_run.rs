//! `shardquake` with no subcommand, and `shardquake report`.

use crate::batch::Repetition;
use crate::describe::{Prepared, Suite, TestOptions};
use crate::run::{self, AnalyzedRun, Invocation, Replay};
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
    #[command(flatten)]
    repetition: Repetition,
    /// The test is on standard input, from a batch
    #[arg(long, hide = true)]
    from_batch: bool,
}

pub fn main(args: Args, suite: &Suite) -> Result<Exit> {
    let options =
        if args.from_batch { serde_json::from_reader(std::io::stdin().lock()).or_bad_input()? } else { args.test };
    perform(&options, suite, args.repetition, args.from_batch)
}

/// Runs a test once, unless the repetition asks for more.
pub(super) fn perform(options: &TestOptions, suite: &Suite, repetition: Repetition, is_in_batch: bool) -> Result<Exit> {
    let test = Prepared::new(options, suite).or_bad_input()?;
    if repetition.repeat.is_some() || repetition.until_invalid {
        return repetition.run(options, suite);
    }
    print_summary(&perform_once(&test, repetition.output.out, is_in_batch, None)?, repetition.output.json)
}

pub(super) fn perform_once(
    test: &Prepared,
    out: Option<PathBuf>,
    is_in_batch: bool,
    replay: Option<Replay>,
) -> Result<AnalyzedRun> {
    // A simulator has a sandbox of its own.
    exit::enter_sandbox(test.abilities.uses_namespaces && !test.settings.simulate)?;
    let stop = exit::stop_on_interrupt("Stopping early: healing, checking and reporting.")?;
    let repeat = test.repeat_command(&terminal::program_name());
    let command = if is_in_batch { repeat.clone() } else { terminal::command_line() };
    run::perform(test, Invocation { command, repeat, out, stop, shows_progress: true, replay })
}

pub fn report(dir: &Path, json: bool, suite: &Suite) -> Result<Exit> {
    let run = run::reopen(dir, suite, true)?;
    run.history.warnings().iter().for_each(|warning| terminal::tell(format_args!("warning: {warning}")));
    run.write_pages()?;
    print_summary(&run, json)
}

pub(super) fn print_summary(AnalyzedRun { folder, results, .. }: &AnalyzedRun, json: bool) -> Result<Exit> {
    if json {
        terminal::print(serde_json::to_string(results)?)?;
    } else {
        terminal::print(format_args!("{results}\nrepeat:    {}", folder.info.repeat))?;
        if results.verdict == Verdict::Invalid {
            if results.simulated {
                terminal::print(format_args!("replay:    {}", terminal::command_on("replay", &folder.path)))?;
            }
            terminal::print(format_args!("shrink:    {}", terminal::command_on("shrink", &folder.path)))?;
        }
        terminal::print(format_args!("report:    {}", results.report.display()))?;
    }
    Ok(results.verdict.into())
}
