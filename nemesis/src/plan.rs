//! The short way to use the built-in faults: by name, with events as JSON. [`Schedule`] does more.

use crate::faults::{OwnFault, RECONFIGURATION, builtin_faults, reconfiguration_faults};
use crate::{Fault, Links, Planning, Processes, Progress, Scene, Schedule, ScheduledStep, Stop, System};
use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;

/// The faults of one run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    /// Steps may overlap.
    pub steps: Vec<Step>,
}

/// One fault.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// Seconds from the start of the load.
    pub at: f64,
    /// Seconds until it is healed.
    pub lasts: f64,
    /// Such as `partition`.
    pub fault: String,
    /// Such as `leader`.
    pub variant: String,
    /// Seeds the step's own choices.
    #[serde(default)]
    pub pick: u32,
}

fn named(name: &str) -> Arc<dyn Fault> {
    let builtin = builtin_faults().into_iter().chain(reconfiguration_faults()).find(|fault| fault.name() == name);
    builtin.unwrap_or_else(|| Arc::new(OwnFault::new(name)))
}

impl From<&Plan> for Schedule {
    fn from(plan: &Plan) -> Schedule {
        let step =
            |Step { at, lasts, fault, variant, pick }| ScheduledStep { at, lasts, fault, variant, pick, node: None };
        Schedule { steps: plan.steps.iter().cloned().map(step).collect() }
    }
}

impl Plan {
    /// A step begins about every `interval`, and every fault gets its first one early.
    /// `sharded` says whether the system has a controller and groups to cut apart.
    pub fn new(seed: u64, requested: &[&str], sharded: bool, limit: Duration, interval: Duration) -> Plan {
        let (background, faults) =
            requested.iter().map(|name| named(name)).partition(|fault| fault.name() == RECONFIGURATION[0]);
        Plan::of(Schedule::draw(&Planning {
            seed,
            faults,
            background,
            sharded,
            limit,
            interval,
            ..Planning::default()
        }))
    }

    fn of(schedule: Schedule) -> Plan {
        let step = |ScheduledStep { at, lasts, fault, variant, pick, .. }| Step { at, lasts, fault, variant, pick };
        Plan { steps: schedule.steps.into_iter().map(step).collect() }
    }

    /// Multiplies every time, for a system that takes longer to notice a fault.
    pub fn stretched(self, factor: f64) -> Plan {
        Plan::of(Schedule::from(&self).stretched(factor))
    }

    /// Checks a plan that was written or edited by hand against the faults that the target can take.
    pub fn check(&self, possible: &[&str]) -> Result<()> {
        let faults: Vec<_> = possible.iter().map(|name| named(name)).collect();
        Schedule::from(self).check(&faults).map_err(|error| anyhow!("{error:#}"))
    }
}

/// Everything that a plan's faults act on.
pub struct Stage<'a> {
    /// The system under test.
    pub system: &'a dyn System,
    /// Its processes.
    pub processes: &'a Processes,
    /// Its network.
    pub links: &'a Links,
    /// The clients' hosts that faults may cut off.
    pub clients: &'a [String],
    /// Notes an event in the history, as its `f` and its `value`.
    pub record: &'a dyn Fn(&str, Value),
    /// Ends the plan early.
    pub stop: &'a Stop,
}

impl Stage<'_> {
    /// Returns when every step that began has been healed.
    pub async fn perform(&self, plan: &Plan) {
        let faults: Vec<_> = plan.steps.iter().map(|step| named(&step.fault)).collect();
        let scene = Scene::new(self.system, self.processes, self.links, self.clients, self.stop);
        Schedule::from(plan)
            .perform(&faults, &scene, &|number, step, progress| self.tell(number, step, progress))
            .await;
    }

    fn tell(&self, number: usize, step: &ScheduledStep, progress: Progress) {
        let hit = |summary, nodes| json!({"step": number, "variant": step.variant, "summary": summary, "nodes": nodes});
        let (verb, value) = match progress {
            Progress::Started { summary, nodes } => ("start", hit(summary, nodes)),
            Progress::Continued { summary, nodes } => ("continue", hit(summary, nodes)),
            Progress::Stopped { error } => ("stop", json!({"step": number, "error": error})),
            Progress::Skipped { error } => ("skip", json!({"step": number, "variant": step.variant, "error": error})),
        };
        (self.record)(&format!("{verb}-{}", step.fault), value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn everything() -> Vec<&'static str> {
        crate::fault_names().chain(crate::RECONFIGURATION).collect()
    }

    fn plan(seed: u64, faults: &[&str], seconds: u64) -> Plan {
        Plan::new(seed, faults, true, Duration::from_secs(seconds), Duration::from_secs(2))
    }

    #[test]
    fn the_seed_alone_decides_and_every_fault_gets_a_turn() {
        for (seed, seconds) in (0..60).zip([3, 10, 30].into_iter().cycle()) {
            let mut faults = everything();
            let first = plan(seed, &faults, seconds);
            first.check(&faults).unwrap();
            assert!(
                faults
                    .iter()
                    .all(|fault| first.steps.iter().any(|step| step.fault == *fault && step.at < seconds as f64))
            );
            faults.reverse();
            assert_eq!(first, plan(seed, &faults, seconds));
            assert_ne!(first, plan(seed + 1, &faults, seconds));
        }
    }

    #[test]
    fn a_swarm_leaves_out_optional_faults_but_never_what_is_always_planned() {
        let mut mixes = std::collections::BTreeSet::new();
        for seed in 0..40 {
            let schedule = Schedule::draw(&Planning {
                seed,
                faults: builtin_faults(),
                limit: Duration::from_secs(200),
                interval: Duration::from_secs(2),
                swarm: true,
                optional: ["kill", "partition"].map(String::from).into(),
                ..Planning::default()
            });
            let has = |fault| schedule.steps.iter().any(|step| step.fault == fault);
            assert!(has("partition") && has("pause"));
            mixes.insert((has("kill"), schedule.steps.iter().any(|step| step.variant == "ring")));
        }
        assert_eq!(mixes.len(), 4);
    }

    #[test]
    fn a_long_run_has_every_variant_and_overlaps() {
        let steps = plan(1, &everything(), 900).steps;
        for fault in everything() {
            for variant in named(fault).variants() {
                assert!(
                    steps.iter().any(|step| step.fault == fault && step.variant == variant.name),
                    "{fault} {}",
                    variant.name
                );
            }
        }
        let during = |outer: &Step, fault| {
            steps.iter().any(|step| step.fault == fault && (outer.at..outer.at + outer.lasts).contains(&step.at))
        };
        assert!(steps.iter().any(|step| step.fault == "partition" && during(step, "kill")));
    }

    #[test]
    fn groups_are_cut_apart_wherever_there_are_any_even_if_no_shard_moves() {
        for sharded in [true, false] {
            let plan = Plan::new(1, &["partition"], sharded, Duration::from_secs(900), Duration::from_secs(2));
            assert_eq!(plan.steps.iter().any(|step| step.variant == "groups"), sharded);
        }
    }

    #[test]
    fn moves_are_aimed_only_with_the_faults_that_were_asked_for() {
        let steps = plan(1, &["partition", "reconfig", "migration"], 900).steps;
        assert!(
            steps.iter().any(|step| step.variant == "stall")
                && !steps.iter().any(|step| step.variant.starts_with("kill"))
        );
    }
}
