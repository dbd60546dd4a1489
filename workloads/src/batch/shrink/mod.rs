//! `shardquake shrink`: from a failing run to the few faults that matter.

mod candidate;
mod original;
mod proposals;
mod search;
#[cfg(test)]
mod tests;
mod trials;

use crate::describe::Suite;
use crate::run;
use crate::support::error::OrBadInput;
use crate::support::exit::{self, Exit};
use crate::support::terminal::{self, print};
use crate::support::units;
use crate::targets::Variables;
use anyhow::{Context, Result};
use nemesis::ScheduledStep;
use original::Original;
use search::{Search, Shrunk};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use trials::{Progress, Trials};

#[derive(clap::Args)]
#[command(
    after_help = "Exits 0 with a plan that failed again in fresh runs, 2 without one, and 254 if the run is not invalid.\n\nExample:\n  shardquake shrink runs/latest --budget 5m --jobs 2"
)]
pub struct Args {
    /// The folder of an invalid run
    dir: PathBuf,
    /// Start no run that would not end within this time
    #[arg(long, value_name = "T", default_value = "9m", value_parser = units::duration)]
    budget: Duration,
    /// Runs at once [default: 1, or for a simulated run one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=64))]
    jobs: Option<u16>,
    /// The kind of anomaly that must return [default: any of the run's plainest kinds]
    #[arg(long, value_name = "KIND")]
    kind: Option<String>,
    /// The run's target, if its file is no longer where the run found it
    #[arg(long, value_name = "FILE")]
    target: Option<String>,
    #[command(flatten)]
    variables: Variables,
    #[command(flatten)]
    output: run::Output,
}

pub fn main(args: Args, suite: &Suite) -> Result<Exit> {
    let deadline = Instant::now() + args.budget;
    let failed = run::reopen(&args.dir, suite, true)?;
    let kinds = original::goals(&failed.results, args.kind, &args.dir).or_bad_input()?;
    let mut options = original::options_of(&failed.folder).or_bad_input()?;
    let target = &mut options.common.target;
    target.name = args.target.or(target.name.take());
    target.variables.set.extend(args.variables.set);
    let at_once = args.jobs.map_or(options.common.default_jobs(), usize::from);
    options.common.check_runs_at_once(at_once).or_bad_input()?;
    let original =
        &Original::new(&failed.folder, options, suite).context("the test cannot run again").or_bad_input()?;

    let folder = &run::unlinked_folder(args.output.out.as_deref(), "shrink").or_bad_input()?;
    let stop = exit::stop_on_interrupt("Stopping, and keeping the best plan so far.")?;
    terminal::tell(format_args!("looking for {} in less than {}", kinds.join(" or "), original.candidate));
    let clues = failed.clues(&kinds)?;
    let mut trials = Trials { original, suite, kinds, folder, at_once, deadline, stop, progress: Progress::default() };
    let shrunk = Search::new(&mut trials).shrink(&original.candidate, &clues);
    let chosen = shrunk.as_ref().ok().and_then(Option::as_ref);
    let holds_a_run = trials.finish(chosen.map(|shrunk| &shrunk.candidate))?;
    match args.output.out {
        None if holds_a_run => run::link_as_latest(folder),
        None => std::fs::remove_dir(folder)?,
        Some(_) => {}
    }
    match shrunk? {
        Some(shrunk) => tell_plan(&shrunk, &trials, args.output.json),
        None => tell_no_plan(&args.dir, &trials, args.output.json),
    }
}

fn tell_plan(Shrunk { candidate, fresh }: &Shrunk, trials: &Trials, json: bool) -> Result<Exit> {
    let test = trials.test(candidate)?;
    let command = match trials.original.is_simulated() {
        true => terminal::command_on("replay", trials.folder),
        false => test.repeat_command(&terminal::program_name()),
    };
    let report = trials.folder.join("report.html");
    let is_confirmed = fresh.failed > 0;
    let kinds = trials.kinds_of(candidate);
    if json {
        print(serde_json::json!({
            "format": 1,
            "confirmed": is_confirmed,
            "kind": kinds.first(),
            "kinds": kinds,
            "steps": candidate.steps.len(),
            "time_limit": candidate.time_limit,
            "concurrency": candidate.clients,
            "failure_rate": fresh.rate(),
            "fresh_runs": fresh.runs(),
            "args": test.flags,
            "command": command,
            "plan": trials.plan().to_string_lossy(),
            "report": report.to_string_lossy(),
        }))?;
    } else {
        let heading = if is_confirmed { "SHRUNK" } else { "UNCONFIRMED" };
        print(format_args!("{heading}: {candidate}\nfrom:      {}", trials.original.candidate))?;
        for ScheduledStep { fault, variant, at, lasts, when, .. } in &candidate.steps {
            let site = when.as_ref().and_then(|when| Some(format!(", {} `{}`", when.moment, when.site.as_ref()?)));
            let site = site.unwrap_or_default();
            print(format_args!("step:      {fault} {variant} at {at:.1} s{site}, for {lasts:.1} s"))?;
        }
        let rate = match fresh.runs() {
            0 => "while it was being chosen; it was stopped before any fresh run".into(),
            runs => format!("in {} of {runs} fresh runs", fresh.failed),
        };
        print(format_args!("fails:     with {} {rate}", kinds.join(" or ")))?;
        print(format_args!("plan:      {}", trials.plan().display()))?;
        print(format_args!("repeat:    {command}\nreport:    {}", report.display()))?;
    }
    Ok(if is_confirmed { Exit::Valid } else { Exit::Unknown })
}

fn tell_no_plan(dir: &Path, trials: &Trials, json: bool) -> Result<Exit> {
    let kind = trials.kinds.join(" or ");
    let longest = trials.progress.longest_seconds;
    let message = match trials.progress.runs {
        _ if trials.stop.is_set() => format!("it was interrupted before the {kind} had returned"),
        0 => "the budget is too short for one run; give a longer --budget".into(),
        runs if runs == trials.progress.breakdowns.len() => {
            format!("every run broke down: {}", trials.progress.breakdowns[0])
        }
        runs if longest < trials.original.candidate.time_limit => {
            format!(
                "the {kind} did not return in {runs} runs of up to {longest} s; a longer --budget would try the whole plan"
            )
        }
        runs => format!("the {kind} did not return in {runs} runs; it is rare, or it has been fixed"),
    };
    if json {
        print(
            serde_json::json!({"format": 1, "confirmed": false, "kind": kind, "failure_rate": 0.0, "message": message}),
        )?;
    } else {
        print(format_args!("NOT SHRUNK: {message}\nThe smallest failing run is still {}", dir.display()))?;
    }
    Ok(Exit::Unknown)
}
