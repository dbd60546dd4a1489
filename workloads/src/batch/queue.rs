//! Works through a batch's runs, within its budget.

use super::job::{Job, OVERHEAD};
use super::manifest::{BatchSpec, Manifest};
use super::part::Part;
use super::summary::{Finished, write_reports};
use crate::describe::TestOptions;
use crate::run;
use crate::support::error::OrBadInput;
use crate::support::{exit, terminal, units};
use anyhow::Result;
use checker::Verdict;
use futures_util::StreamExt;
use reports::{Batch, Entry};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

const UNSTARTED_LISTED: usize = 200;

/// The flags that `matrix` and `bugs` share.
#[derive(clap::Args)]
#[group(skip)]
pub struct BatchFlags {
    /// The first seed; the others follow it [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Run only the Kth of N even parts of the runs; `merge` joins the parts' folders
    #[arg(long, value_name = "K/N")]
    part: Option<Part>,
    /// Start no run that would not end within this time
    #[arg(long, value_name = "T", value_parser = units::duration)]
    budget: Option<Duration>,
    /// Give every run every feature, and not a swarm's choice of them
    #[arg(long)]
    no_swarm: bool,
    /// Runs at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=64))]
    jobs: u16,
    /// The folder for the index and the runs [default: runs/TIME-NAME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

impl BatchFlags {
    pub fn swarm(&self) -> bool {
        !self.no_swarm
    }

    pub fn seeds(&self, count: u32) -> Vec<u64> {
        let first = self.seed.unwrap_or_else(|| rand::random::<u32>().into());
        (0..count.into()).map(|offset| first.wrapping_add(offset)).collect()
    }

    pub(super) fn spec(&self, base: &TestOptions, jobs: &[Job], breadth: usize) -> Result<BatchSpec> {
        base.common.check_runs_at_once(self.jobs.into()).or_bad_input()?;
        // Parts that run at the same time need hosts of their own.
        let mut base = base.clone();
        base.common.target.hosts = Default::default();
        Ok(BatchSpec {
            version: env!("CARGO_PKG_VERSION").into(),
            test: serde_json::from_value(serde_json::to_value(base)?)?,
            target_file: jobs.first().and_then(|job| job.target_file.clone()),
            seed: self.seed,
            cases: jobs.iter().map(|job| job.case.clone()).collect(),
            breadth,
            bugs: Vec::new(),
            must_reach_all: false,
        })
    }

    /// The places in the whole list of this part's runs.
    pub(super) fn own(&self, spec: &BatchSpec) -> BTreeSet<usize> {
        self.part.unwrap_or(Part::WHOLE).places(&spec.cases)
    }

    pub(super) fn run(&self, name: &'static str, spec: BatchSpec, jobs: Vec<Job>) -> Result<Finished> {
        let part = self.part.unwrap_or(Part::WHOLE);
        let own = self.own(&spec);
        if own.is_empty() {
            terminal::tell(format_args!(
                "part {part} has nothing to run, since there are only {} runs in all",
                jobs.len()
            ));
        }
        let batch = Batch {
            breadth: own.range(..spec.breadth).count(),
            planted: !spec.bugs.is_empty(),
            // Other parts may reach what this one does not.
            must_reach_all: spec.must_reach_all && part == Part::WHOLE,
            ..Batch::default()
        };
        let jobs: Vec<Job> = (0..).zip(jobs).filter(|(place, _)| own.contains(place)).map(|(_, job)| job).collect();
        let Self { out, budget, jobs: at_once, .. } = self;
        let part_of = Some((spec, part));
        let queue = Queue {
            name,
            out: out.clone(),
            budget: *budget,
            at_once: usize::from(*at_once),
            until_invalid: false,
            part_of,
        };
        queue.run(batch, jobs.into_iter().map(Ok))
    }
}

pub(super) struct Queue {
    /// The name for a fresh folder, if `out` gives none.
    pub name: &'static str,
    pub out: Option<PathBuf>,
    pub budget: Option<Duration>,
    pub at_once: usize,
    pub until_invalid: bool,
    /// The batch that these runs are a part of, and which part, if they can be merged.
    pub part_of: Option<(BatchSpec, Part)>,
}

impl Queue {
    /// Adds each run to `batch`, and rewrites the index after it.
    pub fn run(&self, batch: Batch, jobs: impl Iterator<Item = Result<Job>>) -> Result<Finished> {
        let folder = run::empty_folder(self.out.as_deref(), self.name).or_bad_input()?;
        let planned = jobs.size_hint().1;
        let mut waiting = jobs.peekable();
        let batch = Batch {
            started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            command: terminal::command_line(),
            target: waiting.peek().and_then(|job| job.as_ref().ok()).map(|job| job.target.clone()).unwrap_or_default(),
            ..batch
        };
        self.write(&batch, &folder, false)?;
        let stop = exit::stop_on_interrupt("Stopping after the current run is healed and checked.")?;
        let started = Instant::now();
        let batch = RefCell::new(batch);
        let begun = Cell::new(0);
        let is_worth_starting = |job: &Result<Job>| {
            let lasts = job.as_ref().map_or(Duration::ZERO, |job| job.lasts);
            let is_in_budget =
                begun.get() == 0 || self.budget.is_none_or(|budget| started.elapsed() + lasts + OVERHEAD <= budget);
            is_in_budget && !stop.is_set() && !self.has_found_failure(&batch.borrow())
        };
        let jobs =
            std::iter::from_fn(|| waiting.next_if(is_worth_starting)).fuse().inspect(|_| begun.set(begun.get() + 1));
        let work = async {
            let run = async |job: Result<Job>| anyhow::Ok(job?.run(&folder, &stop).await);
            let mut runs = futures_util::stream::iter(jobs).map(run).buffer_unordered(self.at_once);
            while let Some(run) = runs.next().await.transpose()? {
                let mut batch = batch.borrow_mut();
                announce(&run, batch.runs.len() + 1, planned);
                batch.runs.push(run);
                self.write(&batch, &folder, false)?;
            }
            anyhow::Ok(())
        };
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)?;
        let skipped = planned.filter(|_| !self.until_invalid).map_or(0, |planned| planned - begun.get());
        let unstarted = waiting.take(skipped.min(UNSTARTED_LISTED)).flatten().map(Job::into_entry).collect();
        let batch = Batch { skipped, unstarted, ..batch.take() };
        self.write(&batch, &folder, !stop.is_set())?;
        Ok(Finished { batch, folder })
    }

    fn write(&self, batch: &Batch, folder: &Path, is_finished: bool) -> Result<()> {
        if let Some((spec, part)) = self.part_of.clone() {
            Manifest::new(spec, part, is_finished, batch.clone()).write(folder)?;
        }
        write_reports(batch, folder)
    }

    fn has_found_failure(&self, batch: &Batch) -> bool {
        // A test that cannot run would never turn out invalid.
        self.until_invalid
            && batch.runs.iter().any(|run| run.verdict().is_none_or(|verdict| verdict == Verdict::Invalid))
    }
}

fn announce(run: &Entry, number: usize, planned: Option<usize>) {
    let of = planned.map_or(String::new(), |planned| format!("/{planned}"));
    terminal::tell(format_args!("[{number}{of}] {:<7} {} ({:.0} s)", run.outcome(), run.name, run.seconds));
    run.findings().iter().for_each(|finding| terminal::tell(format_args!("    {finding}")));
}
