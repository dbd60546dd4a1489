//! The failing run that is to be shrunk.

use super::candidate::Candidate;
use crate::describe::{Prepared, SavedPlan, Suite, TestOptions};
use anyhow::{Result, ensure};
use checker::{Anomaly, Verdict};
use nemesis::Schedule;
use reports::{Evidence, Results, RunFolder};
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

/// The kinds of anomaly of which one must return. One cause often shows as several, and the commonest
/// in one run need not be the one that comes back most readily.
pub(super) fn goals(results: &Results, asked: Option<String>, dir: &Path) -> Result<Vec<String>> {
    let dir = dir.display();
    let verdict = results.verdict;
    ensure!(verdict == Verdict::Invalid, "the run in {dir} is {verdict}, so there is no failure to shrink");
    let firsts: Vec<&Anomaly> = reports::plainest_first(&results.anomalies).iter().map(|group| group[0]).collect();
    ensure!(!firsts.is_empty(), "the run in {dir} names no anomaly to look for");
    let Some(kind) = asked else {
        let plainest = firsts.iter().filter(|first| Evidence::of(first) == Evidence::of(firsts[0]));
        return Ok(plainest.map(|first| first.kind.clone()).collect());
    };
    let kinds: Vec<&str> = firsts.iter().map(|first| &*first.kind).collect();
    ensure!(kinds.contains(&&*kind), "the run in {dir} has no {kind}, only {}", kinds.join(", "));
    Ok(vec![kind])
}

/// The test that a run was of, with the plan that it followed.
pub(super) fn options_of(folder: &RunFolder) -> Result<TestOptions> {
    let mut options = TestOptions::of_run(folder)?;
    options.plan = Some(SavedPlan::read(&folder.path.join("plan.json"))?);
    options.faults.clear();
    options.earlier_strikes.clear();
    options.common.stop_on_anomaly = false;
    Ok(options)
}

pub(super) struct Original {
    options: TestOptions,
    knobs: BTreeMap<String, u64>,
    pub candidate: Candidate,
}

impl Original {
    pub fn new(folder: &RunFolder, options: TestOptions, suite: &Suite) -> Result<Original> {
        let test = Prepared::new(&options, suite)?;
        let mut knobs = test.knobs.clone();
        knobs.iter_mut().for_each(|(name, value)| *value = folder.info.knobs.get(name).copied().unwrap_or(*value));
        let fault_knobs = test.abilities.knobs.iter().filter(|knob| knob.is_fault);
        // A run that was stopped early may have been lucky, so this is the whole of its plan.
        let candidate = Candidate {
            steps: test.schedule.steps.clone(),
            time_limit: test.settings.time_limit_seconds,
            clients: options.common.concurrency,
            fault_knobs: fault_knobs.map(|knob| (knob.name.clone(), knobs[&knob.name])).collect(),
            rest: test.timing.stretch,
            seed: test.settings.seed,
        };
        Ok(Original { options, knobs, candidate })
    }

    pub fn is_simulated(&self) -> bool {
        self.options.common.simulate
    }

    /// The test as the candidate has it, as though its plan were at `plan`.
    pub fn varied(&self, candidate: &Candidate, plan: &Path, suite: &Suite) -> Result<Prepared> {
        let mut schedule = Schedule::default();
        schedule.steps.clone_from(&candidate.steps);
        let mut options = TestOptions { plan: Some(SavedPlan { path: plan.into(), schedule }), ..self.options.clone() };
        options.common.time_limit = Some(Duration::from_secs_f64(candidate.time_limit));
        options.common.concurrency = candidate.clients;
        options.seed = Some(candidate.seed);
        // Only the knobs that the seed would now draw otherwise need a flag.
        let drawn = Prepared::new(&options, suite)?.knobs;
        let mut wanted = self.knobs.clone();
        wanted.extend(candidate.fault_knobs.clone());
        options.common.knobs.extend(wanted.into_iter().filter(|(name, value)| drawn[name] != *value));
        Prepared::new(&options, suite)
    }
}
