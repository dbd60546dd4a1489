//! Runs the search's candidates as real tests, and keeps one failing run of each.

use super::candidate::Candidate;
use super::original::Original;
use super::search::{Phase, Runner, Trial};
use crate::batch::job::{Job, OVERHEAD};
use crate::describe::{Prepared, Suite};
use crate::run;
use crate::support::error::OrBadInput;
use crate::support::terminal;
use anyhow::{Result, anyhow};
use futures_util::future::join_all;
use itertools::Itertools;
use nemesis::Stop;
use reports::{Entry, Results};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

/// A candidate that has failed.
struct Failing {
    candidate: Candidate,
    /// The folder of its first failing run.
    folder: PathBuf,
    /// For each failure, the plainest of the kinds of anomaly that returned.
    kinds: Vec<String>,
}

pub(super) struct Trials<'a> {
    pub original: &'a Original,
    pub suite: &'a Suite,
    /// A run fails if any of these returns. Holding to one of them would make a reliable test seem a rare one.
    pub kinds: Vec<String>,
    pub folder: &'a Path,
    pub at_once: usize,
    pub deadline: Instant,
    pub stop: Stop,
    pub progress: Progress,
}

#[derive(Default)]
pub(super) struct Progress {
    pub runs: usize,
    pub longest_seconds: f64,
    /// Why each run that gave no verdict broke down.
    pub breakdowns: Vec<String>,
    overhead_seconds: f64,
    failing: Vec<Failing>,
}

impl Trials<'_> {
    fn scratch(&self) -> PathBuf {
        self.folder.join("trials")
    }

    /// The kinds that a candidate has failed with, the commonest first.
    pub fn kinds_of(&self, candidate: &Candidate) -> Vec<&str> {
        let failures = self.progress.failing.iter().filter(|one| one.candidate == *candidate);
        let counts = failures.flat_map(|one| &one.kinds).counts();
        let kinds = self.kinds.iter().filter(|kind| counts.contains_key(kind));
        kinds.sorted_by_key(|kind| std::cmp::Reverse(counts[kind])).map(String::as_str).collect()
    }

    pub fn plan(&self) -> PathBuf {
        self.folder.join("plan.json")
    }

    pub fn test(&self, candidate: &Candidate) -> Result<Prepared> {
        self.original.varied(candidate, &self.plan(), self.suite).or_bad_input()
    }

    /// Makes the folder that of a failing run of `chosen`, or else of the shortest plan, and removes the
    /// other runs. Returns whether there was one.
    pub fn finish(&self, chosen: Option<&Candidate>) -> Result<bool> {
        let rank = |one: &&Failing| (Some(&one.candidate) != chosen, one.candidate.steps.len());
        let best = self.progress.failing.iter().min_by_key(rank);
        if let Some(kept) = best {
            for file in fs::read_dir(&kept.folder)? {
                let file = file?;
                fs::rename(file.path(), self.folder.join(file.file_name()))?;
            }
        }
        run::remove_folder(&self.scratch()).map(|()| best.is_some())
    }

    fn judge(&mut self, phase: Phase, candidate: &Candidate, entry: &Entry) -> Result<Trial> {
        if entry.refused {
            return Err(anyhow!("the test cannot run again: {}", entry.findings().join(" "))).or_bad_input();
        }
        let folder = self.scratch().join(&entry.name);
        let found = entry.results.iter().flat_map(|results| reports::plainest_first(&results.anomalies));
        let returned = found.map(|group| &group[0].kind).find(|kind| self.kinds.contains(kind));
        if returned.is_none() && self.stop.is_set() {
            return Ok(Trial::Interrupted);
        }
        self.progress.runs += 1;
        self.progress.longest_seconds = self.progress.longest_seconds.max(candidate.time_limit);
        self.progress.breakdowns.extend(entry.error.clone());
        self.progress.overhead_seconds += entry.seconds - candidate.time_limit;
        self.announce(phase, candidate, entry, returned);
        let Some(kind) = returned else { return run::remove_folder(&folder).map(|()| Trial::Passed) };
        let clues = run::reopen(&folder, self.suite, false)?.clues(&self.kinds)?;
        if let Some(known) = self.progress.failing.iter_mut().find(|one| one.candidate == *candidate) {
            known.kinds.push(kind.clone());
            run::remove_folder(&folder)?;
        } else {
            self.progress.failing.push(Failing { candidate: candidate.clone(), folder, kinds: vec![kind.clone()] });
        }
        Ok(Trial::Failed(clues))
    }

    fn announce(&self, phase: Phase, candidate: &Candidate, entry: &Entry, returned: Option<&String>) {
        let phase = format!("{phase:?}").to_lowercase();
        let others: Vec<&str> = entry.results.iter().flat_map(Results::by_kind).map(|group| &*group[0].kind).collect();
        let outcome = match (returned, &entry.error) {
            (Some(kind), _) => kind.clone(),
            (None, Some(error)) => format!("the run broke down: {error}"),
            (None, None) if others.is_empty() => "no anomaly".into(),
            (None, None) => format!("only {}", others.join(" and ")),
        };
        let left = self.seconds_left();
        terminal::tell(format_args!("[{}, {left:.0} s left] {phase}: {candidate}: {outcome}", self.progress.runs));
    }
}

impl Runner for Trials<'_> {
    fn at_once(&self) -> usize {
        self.at_once
    }

    fn is_exact(&self) -> bool {
        self.original.is_simulated()
    }

    fn seconds_left(&self) -> f64 {
        if self.stop.is_set() { 0.0 } else { self.deadline.saturating_duration_since(Instant::now()).as_secs_f64() }
    }

    fn seconds_for(&self, candidate: &Candidate) -> f64 {
        let overhead = (OVERHEAD.as_secs_f64() + self.progress.overhead_seconds) / (self.progress.runs + 1) as f64;
        candidate.time_limit + overhead.max(0.0)
    }

    fn run(&mut self, phase: Phase, candidates: &[Candidate]) -> Result<Vec<Trial>> {
        let mut jobs = Vec::new();
        for (number, candidate) in (self.progress.runs + 1..).zip(candidates) {
            jobs.push(Job::new(&number.to_string(), String::new(), &self.test(candidate)?.options, self.suite)?);
        }
        let scratch = self.scratch();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let entries = runtime.block_on(join_all(jobs.into_iter().map(|job| job.run(&scratch, &self.stop))));
        candidates.iter().zip(&entries).map(|(candidate, entry)| self.judge(phase, candidate, entry)).collect()
    }
}
