//! The failing run that is to be shrunk.

use super::candidate::Candidate;
use crate::prepared::Prepared;
use crate::recipe::{self, Recipe, SavedPlan};
use crate::run::Conclusion;
use crate::suite::Suite;
use anyhow::{Result, ensure};
use checker::Verdict;
use nemesis::Schedule;
use reports::{Results, RunFolder};
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

/// The kind of anomaly that must return.
pub(super) fn goal(results: &Results, asked: Option<String>, dir: &Path) -> Result<String> {
    let dir = dir.display();
    ensure!(
        results.verdict == Verdict::Invalid,
        "the run in {dir} is {}, so there is no failure to shrink",
        results.verdict
    );
    let kinds: Vec<&str> = reports::plainest_first(&results.anomalies).iter().map(|group| &*group[0].kind).collect();
    ensure!(!kinds.is_empty(), "the run in {dir} names no anomaly to look for");
    let kind = asked.unwrap_or_else(|| kinds[0].into());
    ensure!(kinds.contains(&&*kind), "the run in {dir} has no {kind}, only {}", kinds.join(", "));
    Ok(kind)
}

/// The test that a run was of, with the plan that it followed.
pub(super) fn recipe_of(folder: &RunFolder) -> Result<Recipe> {
    let has_recipe = folder.path.join(recipe::FILE).exists();
    let recipe = if has_recipe { folder.read_json(recipe::FILE)? } else { Recipe::of(&folder.info.settings)? };
    let plan = SavedPlan::read(&folder.path.join("plan.json"))?;
    Ok(Recipe { plan: Some(plan), faults: Vec::new(), stop_on_anomaly: false, ..recipe })
}

pub(super) struct Original {
    recipe: Recipe,
    knobs: BTreeMap<String, u64>,
    pub candidate: Candidate,
}

impl Original {
    pub fn new(Conclusion { folder, results, .. }: &Conclusion, recipe: Recipe, suite: &Suite) -> Result<Original> {
        let test = Prepared::new(&recipe, suite)?;
        let mut knobs = test.knobs.clone();
        knobs.iter_mut().for_each(|(name, value)| *value = folder.info.knobs.get(name).copied().unwrap_or(*value));
        let fault_knobs = test.abilities.knobs.iter().filter(|knob| knob.is_fault);
        let whole = Candidate {
            steps: test.schedule.steps.clone(),
            time_limit: test.settings.time_limit_seconds,
            clients: recipe.concurrency,
            fault_knobs: fault_knobs.map(|knob| (knob.name.clone(), knobs[&knob.name])).collect(),
            rest: test.abilities.stretch,
        };
        let was_cut_short = results.ran_seconds > 0.0 && results.ran_seconds < whole.time_limit - 1.0;
        let candidate = if was_cut_short { whole.cut_after(results.ran_seconds) } else { whole };
        Ok(Original { recipe, knobs, candidate })
    }

    /// The test as the candidate has it, as though its plan were at `plan`.
    pub fn varied(&self, candidate: &Candidate, plan: &Path, suite: &Suite) -> Result<Prepared> {
        let mut schedule = Schedule::default();
        schedule.steps.clone_from(&candidate.steps);
        let mut recipe = Recipe {
            plan: Some(SavedPlan { path: plan.into(), schedule }),
            time_limit: Some(Duration::from_secs_f64(candidate.time_limit)),
            concurrency: candidate.clients,
            ..self.recipe.clone()
        };
        // Only the knobs that the seed would now draw otherwise need a flag.
        let drawn = Prepared::new(&recipe, suite)?.knobs;
        let mut wanted = self.knobs.clone();
        wanted.extend(candidate.fault_knobs.clone());
        recipe.knobs.extend(wanted.into_iter().filter(|(name, value)| drawn[name] != *value));
        Prepared::new(&recipe, suite)
    }
}
