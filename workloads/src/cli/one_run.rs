//! `shardquake` with no subcommand, and `shardquake report`.

use crate::batch::{self, Repetition};
use crate::bench;
use crate::describe::{Prepared, Suite, TestOptions};
use crate::run::{self, AnalyzedRun, Invocation, Replay};
use crate::support::error::OrBadInput;
use crate::support::exit::{self, Exit};
use crate::support::terminal;
use anyhow::{Result, anyhow};
use checker::Verdict;
use reports::{Bench, Passing, story_in_brief};
use std::fs::File;
use std::io::Write;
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
    let run = run::perform(test, Invocation { command, repeat, out, stop, shows_progress: true, replay })?;
    if !is_in_batch {
        add_to_job_summary(&run);
    }
    Ok(run)
}

/// A batch's runs are left to its `summary.md`. A summary that cannot be written changes no verdict.
fn add_to_job_summary(AnalyzedRun { folder, results, .. }: &AnalyzedRun) {
    let path = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty());
    let Some(path) = path.filter(|_| results.verdict == Verdict::Invalid) else { return };
    let append =
        |story: String| writeln!(File::options().create(true).append(true).open(&path)?, "{}", story_in_brief(&story));
    if let Err(error) = std::fs::read_to_string(folder.story()).and_then(append) {
        terminal::tell(format_args!("warning: cannot add the story to the job's summary, {}: {error}", path.display()));
    }
}

pub fn report(dir: &Path, against: Option<&Path>, json: bool, suite: &Suite) -> Result<Exit> {
    let holds = |name: &str| !dir.join("run.json").exists() && dir.join(name).exists();
    if holds(batch::MANIFEST) || holds(Bench::FILE) {
        if against.is_some() {
            return Err(anyhow!("--against is for one run, and {} is not the folder of one", dir.display()))
                .or_bad_input();
        }
        return if holds(Bench::FILE) { bench::redraw(dir, json) } else { batch::redraw(dir, json, suite) };
    }
    if holds("index.html") || holds("latency.hlog") {
        let reason =
            "it is the folder of a --repeat, whose runs can be given one by one, or of an earlier release's benchmark";
        return Err(anyhow!("cannot rebuild the pages of {}: {reason}", dir.display())).or_bad_input();
    }
    let passing = against.map(Passing::open).transpose().or_bad_input()?;
    let run = run::reopen(dir, suite, true)?;
    run.history.warnings().iter().for_each(|warning| terminal::tell(format_args!("warning: {warning}")));
    run.write_pages(passing)?;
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
            terminal::print(format_args!("story:     {}", folder.story().display()))?;
        }
        terminal::print(format_args!("report:    {}", results.report.display()))?;
    }
    Ok(results.verdict.into())
}
