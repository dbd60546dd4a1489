//! `--repeat` and `--until-invalid`.

use super::job::Job;
use super::queue::Queue;
use super::summary::conclude;
use crate::describe::{Suite, TestOptions};
use crate::run;
use crate::support::error::OrBadInput;
use crate::support::exit::Exit;
use anyhow::Result;
use reports::Batch;

#[derive(clap::Args)]
#[group(skip)]
pub struct Repetition {
    /// Run this many times, and give the failure rate
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub repeat: Option<u32>,
    /// Run again and again until a run is invalid, or until --repeat runs are done; with --simulate, a seed on each core
    #[arg(long)]
    pub until_invalid: bool,
    #[command(flatten)]
    pub output: run::Output,
}

impl Repetition {
    /// With no seed in the options, each run draws its own.
    pub fn run(self, options: &TestOptions, suite: &Suite) -> Result<Exit> {
        let folder = &run::empty_folder(self.output.out.as_deref(), "repeat").or_bad_input()?;
        let at_once = options.common.default_jobs();
        let queue = Queue { folder, budget: None, at_once, until_invalid: self.until_invalid, part_of: None };
        let job = |number: u32| {
            let mut options = options.clone();
            // A simulated run that was valid would be valid again, so a search counts up from the seed.
            if self.until_invalid && options.common.simulate {
                options.seed = options.seed.map(|seed| seed.wrapping_add(u64::from(number - 1)));
            }
            Job::new(&format!("run-{number}"), format!("run-{number}"), &options, suite)
        };
        let batch = Batch { breadth: 1, ..Batch::default() };
        let batch = match self.repeat {
            Some(count) => queue.run(batch, (1..=count).map(job))?,
            None => queue.run(batch, (1..).map(job))?,
        };
        conclude(&batch, folder, &[], self.output.json)
    }
}
