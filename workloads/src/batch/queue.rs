//! Works through a batch's runs, within its budget.

use super::job::{Job, OVERHEAD};
use super::manifest::{BatchSpec, Manifest};
use super::part::Part;
use super::summary::write_reports;
use crate::run;
use crate::support::{exit, terminal};
use anyhow::Result;
use checker::Verdict;
use futures_util::StreamExt;
use reports::{Batch, Entry};
use std::cell::{Cell, RefCell};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

const UNSTARTED_LISTED: usize = 200;

pub(super) struct Queue<'a> {
    pub folder: &'a Path,
    pub budget: Option<Duration>,
    pub at_once: usize,
    pub until_invalid: bool,
    /// The batch that these runs are a part of, and which part, if they can be merged.
    pub part_of: Option<(BatchSpec, Part)>,
}

impl Queue<'_> {
    /// Adds each run to `batch`, and rewrites the index after it.
    pub fn run(&self, batch: Batch, jobs: impl Iterator<Item = Result<Job>>) -> Result<Batch> {
        let planned = jobs.size_hint().1;
        let mut waiting = jobs.peekable();
        let batch = Batch {
            started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            command: terminal::command_line(),
            target: waiting.peek().and_then(|job| job.as_ref().ok()).map(|job| job.target.clone()).unwrap_or_default(),
            ..batch
        };
        self.write(&batch, false)?;
        let stop = exit::stop_on_interrupt("Stopping after the current run is healed and checked.")?;
        let abandon = stop.child();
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
            let run = async |job: Result<Job>| {
                let job = job?.after(&batch.borrow().runs);
                anyhow::Ok(job.run(self.folder, &abandon).await)
            };
            let mut runs = futures_util::stream::iter(jobs).map(run).buffer_unordered(self.at_once);
            while let Some(run) = runs.next().await.transpose()? {
                let mut batch = batch.borrow_mut();
                if self.has_found_failure(&batch) && run.verdict() != Some(Verdict::Invalid) {
                    run::remove_folder(&self.folder.join(&run.name))?;
                    continue;
                }
                announce(&run, batch.runs.len() + 1, planned);
                batch.runs.push(run);
                self.write(&batch, false)?;
                if self.has_found_failure(&batch) {
                    abandon.now();
                }
            }
            anyhow::Ok(())
        };
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)?;
        let skipped = planned.filter(|_| !self.until_invalid).map_or(0, |planned| planned - begun.get());
        let unstarted = waiting.take(skipped.min(UNSTARTED_LISTED)).flatten().map(|job| job.entry).collect();
        let batch = Batch { skipped, unstarted, ..batch.take() };
        self.write(&batch, !stop.is_set())?;
        Ok(batch)
    }

    fn write(&self, batch: &Batch, is_finished: bool) -> Result<()> {
        if let Some((spec, part)) = self.part_of.clone() {
            Manifest::new(spec, part, is_finished, batch.clone()).write(self.folder)?;
        }
        write_reports(batch, self.folder)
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
