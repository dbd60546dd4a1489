//! `shardquake replay`.

use super::one_run;
use crate::describe::{Prepared, Suite, TestOptions};
use crate::run::{Breakpoint, Divergence, Environment, Output, Replay};
use crate::support::error::OrBadInput;
use crate::support::exit::Exit;
use crate::support::{terminal, units};
use anyhow::{Context, Result, ensure};
use reports::RunFolder;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The folder of a run that was made with --simulate
    dir: PathBuf,
    /// Freeze the nodes for a debugger at this virtual time, as the report gives it, such as 12.5
    #[arg(long, value_name = "T", value_parser = units::duration, conflicts_with = "json")]
    stop_at: Option<Duration>,
    /// Freeze them just before the history's event with this index, which is 1234 for the operation #1234
    #[arg(long, value_name = "INDEX", conflicts_with_all = ["stop_at", "json"])]
    stop_at_op: Option<u64>,
    #[command(flatten)]
    output: Output,
}

fn open(args: &Args, suite: &Suite) -> Result<(RunFolder, Prepared)> {
    // The replay becomes `runs/latest` as soon as it starts.
    let dir = args.dir.canonicalize().with_context(|| format!("cannot open {}", args.dir.display()))?;
    let original = RunFolder::open(&dir)?;
    let options = TestOptions::of_run(&original)?;
    let name = args.dir.display();
    ensure!(options.common.simulate, "{name} was run in real time, and only a run with --simulate can be replayed");
    let was_interrupted = original.results().map_or(true, |results| results.interrupted);
    ensure!(
        !was_interrupted,
        "{name} was stopped from outside, at a moment that cannot be replayed; repeat it instead"
    );
    Ok((original, Prepared::new(&options, suite)?))
}

pub fn main(args: Args, suite: &Suite) -> Result<Exit> {
    let (original, test) = open(&args, suite).or_bad_input()?;
    let at_time = args.stop_at.map(|time| Breakpoint::at_time(&original, time));
    let at_event = args.stop_at_op.map(|index| Breakpoint::at_event(&original, index));
    let breakpoint = at_time.or(at_event).transpose().or_bad_input()?;
    let replay = Replay { environment: original.read_json(Environment::FILE).or_bad_input()?, breakpoint };
    let run = one_run::perform_once(&test, args.output.out, false, Some(replay))?;
    if run.folder.path.join(nemesis::Simulation::FROZEN).exists() {
        terminal::tell(format_args!(
            "The nodes' logs and files, as they were then, are in {}.",
            run.folder.path.display()
        ));
        return Ok(Exit::Unknown);
    }
    let exit = one_run::print_summary(&run, args.output.json)?;
    let Some(divergence) = Divergence::between(&original, &run.folder)? else {
        terminal::tell("The replay was exact: the running hash and the history are the same.");
        return Ok(exit);
    };
    terminal::tell(format_args!("The replay was NOT exact: {divergence}"));
    terminal::tell("A program, a file that it reads or the environment has changed, or it escapes the simulator.");
    // That the original's failure has not come back then proves nothing.
    Ok(if exit == Exit::Valid { Exit::Unknown } else { exit })
}
