//! `shardquake replay`.

use super::one_run;
use crate::describe::{Prepared, Suite, TestOptions};
use crate::run::{Divergence, Output};
use crate::support::error::OrBadInput;
use crate::support::exit::Exit;
use crate::support::terminal;
use anyhow::{Context, Result, ensure};
use reports::RunFolder;
use std::path::PathBuf;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The folder of a run that was made with --simulate
    dir: PathBuf,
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
    let run = one_run::perform_once(&test, args.output.out, false)?;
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
