//! A run in virtual time. The command starts a simulator, which starts this program once more to go through the phases.
//! That one knows only the run's `test.json`, so how the command was typed makes no difference to it.

use super::analysis::{self, joined};
use super::breakpoint::Breakpoint;
use super::checking::{CheckProgress, UnknownOnFailure, unwinding};
use super::environment::Environment;
use super::phases;
use super::tail::OpenForWriting;
use crate::describe::{Prepared, Suite, TestOptions};
use crate::support::error::OrBadInput;
use crate::support::exit::{self, Exit};
use crate::support::{own_program, terminal};
use anyhow::{Context, Result, anyhow};
use indicatif::{ProgressBar, ProgressStyle};
use nemesis::{Simulation, Stop};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use reports::RunFolder;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

/// The hidden subcommands.
const SIMULATOR: &str = "simulator";
const HARNESS: &str = "simulated-harness";

/// What a replay takes from the run that it repeats, beside the test.
pub struct Replay {
    pub environment: Environment,
    pub breakpoint: Option<Breakpoint>,
}

/// Returns when the history is complete.
pub(super) fn simulate(folder: &RunFolder, stop: &Stop, shows_progress: bool, replay: Option<&Replay>) -> Result<()> {
    let environment = replay.map_or_else(Environment::current, |replay| replay.environment.clone());
    folder.write_json(Environment::FILE, &environment)?;
    let breakpoint = replay.and_then(|replay| replay.breakpoint.as_ref());
    let line = if shows_progress && breakpoint.is_none() { ProgressBar::new_spinner() } else { ProgressBar::hidden() };
    line.set_style(ProgressStyle::with_template("{elapsed:>3} simulating")?);
    line.enable_steady_tick(Duration::from_millis(500));
    let output = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut command = own_program::child()?;
        environment.apply(&mut command);
        command.args([SIMULATOR, &folder.info.settings.seed.to_string()]).arg(&folder.path).stdin(Stdio::null());
        command.args(breakpoint.map(|breakpoint| breakpoint.time.as_nanos().to_string()));
        let child = command.spawn().context("cannot start the simulator")?;
        let id = Pid::from_raw(child.id().context("the simulator has ended at once")? as i32);
        let mut output = std::pin::pin!(child.wait_with_output());
        let explain = async {
            if let Some(breakpoint) = breakpoint {
                breakpoint.explain_when_reached(folder).await?;
            }
            std::future::pending().await
        };
        tokio::select! {
            output = &mut output => return anyhow::Ok(output?),
            failure = explain => return failure,
            () = stop.wait() => kill(id, Signal::SIGTERM)?,
        }
        Ok(output.await?)
    });
    line.finish_and_clear();
    let output = output?;
    let error =
        String::from_utf8_lossy(&output.stdout).trim_end().replace(Simulation::FOLDER, &folder.path.to_string_lossy());
    let is = |exit: Exit| output.status.code() == Some(exit as i32);
    if [Exit::Valid, Exit::Interrupted, Exit::Terminated].into_iter().any(is) {
        Ok(())
    } else if error.is_empty() {
        Err(anyhow!("the simulator ended with {}", output.status))
    } else if is(Exit::BadInput) {
        Err(anyhow!(error)).or_bad_input()
    } else {
        Err(anyhow!(error))
    }
}

/// The command reads an error from our standard output, and reports it as its own.
fn hand_back(error: &anyhow::Error) -> Exit {
    let _ = terminal::print(format_args!("{error:#}"));
    Exit::of(error)
}

/// It ends as the simulated harness has.
pub fn serve_as_simulator(seed: u64, folder: PathBuf, freeze_at: Option<Duration>) -> ! {
    let mut simulation = Simulation::new(seed, folder, vec![HARNESS.into()]);
    simulation.freeze_at = freeze_at;
    std::process::exit(match simulation.run() {
        Ok(status) => {
            status.code().unwrap_or_else(|| hand_back(&anyhow!("the simulated harness ended with {status}")) as i32)
        }
        Err(error) => hand_back(&error) as i32,
    })
}

pub fn serve_as_simulated_harness(suite: &Suite) -> Exit {
    let serve = || {
        nemesis::join_simulation()?;
        let stop = exit::stop_on_interrupt("")?;
        let folder = RunFolder::open(Simulation::FOLDER.as_ref())?;
        let test = Prepared::new(&TestOptions::of_run(&folder)?, suite)?;
        // A new thread has new keys for its hash tables, however many tables it took to read the options.
        std::thread::scope(|threads| joined(threads.spawn(|| go_through_phases(&test, &folder, &stop))))
    };
    serve().map_or_else(|error| hand_back(&error), |()| Exit::Valid)
}

fn go_through_phases(test: &Prepared, folder: &RunFolder, stop: &Stop) -> Result<()> {
    let load = test.workload.load(&test.setup())?;
    let site = phases::site(test, folder, Path::new(Simulation::DATA), Instant::now())?;
    let (checker, options) = (UnknownOnFailure(test.workload.checker()), analysis::options(folder));
    let progress = CheckProgress::default();
    std::thread::scope(|threads| {
        let writing = OpenForWriting::default();
        let history = writing.follow(&folder.history())?;
        // The verdict is reached outside, in real time. This check only ends the run, at the same moment in each replay.
        threads.spawn(|| {
            if test.options.common.stop_on_anomaly {
                let mut stream = analysis::stream(&checker, &options);
                let _ = unwinding(|| stream.follow(history, |stream| drop(progress.update(stream))));
            }
        });
        phases::block_on(phases::run_all(test, load, site, folder, &progress, stop, false))
    })
}
