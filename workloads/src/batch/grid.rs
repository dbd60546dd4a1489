//! What `matrix` and `bugs` share: each of some cases, run with each of some seeds.

use super::job::Job;
use super::manifest::BatchSpec;
use super::part::Part;
use super::queue::Queue;
use super::scores::Bug;
use super::summary::conclude;
use crate::describe::{Suite, TestOptions};
use crate::run;
use crate::support::error::OrBadInput;
use crate::support::exit::Exit;
use crate::support::{terminal, units};
use anyhow::Result;
use reports::Batch;
use std::time::Duration;

/// The flags that `matrix` and `bugs` share.
#[derive(clap::Args)]
#[group(skip)]
pub struct BatchFlags {
    /// The first seed; the others follow it [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Run only the Kth of N even parts of the runs; `merge` joins the parts' folders
    #[arg(long, value_name = "K/N", value_parser = |text: &str| Part::try_from(text.to_owned()))]
    part: Option<Part>,
    /// Start no run that would not end within this time
    #[arg(long, value_name = "T", value_parser = units::duration)]
    budget: Option<Duration>,
    /// Give every run every feature, and not a swarm's choice of them
    #[arg(long)]
    pub no_swarm: bool,
    /// Runs at once [default: 1, or with --simulate one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=64))]
    jobs: Option<u16>,
    #[command(flatten)]
    pub output: run::Output,
}

pub(super) struct Grid {
    /// The options that the cases derive from.
    pub base: TestOptions,
    /// Each case's name and options.
    pub cases: Vec<(String, TestOptions)>,
    pub seeds: u32,
    /// The planted bugs to look for. A matrix has none.
    pub bugs: Vec<Bug>,
    pub must_reach_all: bool,
}

impl Grid {
    pub fn run(self, flags: BatchFlags, suite: &Suite) -> Result<Exit> {
        let Grid { mut base, cases, seeds, mut bugs, must_reach_all } = self;
        let first_seed = flags.seed.unwrap_or_else(|| rand::random::<u32>().into());
        // Seeds vary slowest, so that a budget costs repeats and not breadth.
        let mut jobs = Vec::new();
        for (turn, (name, options)) in itertools::iproduct!(1..=seeds, &cases) {
            let seed = first_seed.wrapping_add((turn - 1).into());
            let options = TestOptions { seed: Some(seed), ..options.clone() };
            jobs.push(Job::new(&format!("{name}-{seed}"), format!("{name} #{turn}"), &options, suite)?);
        }
        let at_once = flags.jobs.map_or(base.common.default_jobs(), usize::from);
        base.common.check_runs_at_once(at_once).or_bad_input()?;
        // Parts that run at the same time need hosts of their own.
        base.common.target.hosts = Default::default();
        let spec = BatchSpec {
            version: env!("CARGO_PKG_VERSION").into(),
            test: serde_json::from_value(serde_json::to_value(base)?)?,
            target_file: jobs.first().and_then(|job| job.target_file.clone()),
            seed: flags.seed,
            cases: jobs.iter().map(|job| job.entry.case.clone()).collect(),
            breadth: cases.len(),
            bugs: bugs.clone(),
            must_reach_all,
        };

        let part = flags.part.unwrap_or(Part::WHOLE);
        let own = part.places(&spec.cases);
        if own.is_empty() {
            terminal::tell(format_args!(
                "part {part} has nothing to run, since there are only {} runs in all",
                jobs.len()
            ));
        }
        let batch = Batch {
            breadth: own.range(..spec.breadth).count(),
            planted: !bugs.is_empty(),
            // Other parts may reach what this one does not.
            must_reach_all: must_reach_all && part == Part::WHOLE,
            ..Batch::default()
        };
        let jobs: Vec<Job> = (0..).zip(jobs).filter(|(place, _)| own.contains(place)).map(|(_, job)| job).collect();
        bugs.retain(|bug| jobs.iter().any(|job| bug.has(&job.entry.case)));
        let name = if batch.planted { "bugs" } else { "matrix" };
        let folder = &run::empty_folder(flags.output.out.as_deref(), name).or_bad_input()?;
        let part_of = Some((spec, part));
        let queue = Queue { folder, budget: flags.budget, at_once, until_invalid: false, part_of };
        conclude(&queue.run(batch, jobs.into_iter().map(Ok))?, folder, &bugs, flags.output.json)
    }
}
