//! Which fault comes when. Whom a step hits, such as "the leader", is worked out when it runs.

use crate::plan::act::{Act, Scene};
use crate::plan::fault::Fault;
use crate::plan::planner::{self, Planning};
use crate::plan::step::{Progress, ScheduledStep};
use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;

/// The faults of one run: `plan.json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Schedule {
    /// Steps may overlap.
    pub steps: Vec<ScheduledStep>,
}

impl Schedule {
    /// The same planning always gives the same schedule.
    pub fn draw(planning: &Planning) -> Schedule {
        Schedule { steps: planner::draw(planning) }
    }

    /// Multiplies every time, for a system that takes longer to notice a fault.
    pub fn stretched(mut self, factor: f64) -> Schedule {
        for step in &mut self.steps {
            step.at *= factor;
            step.lasts *= factor;
        }
        self
    }

    /// Whether one of its faults has had no effect so far.
    pub fn has_untested_fault(&self, scene: &Scene) -> bool {
        let effective = scene.effective_faults.borrow();
        self.steps.iter().any(|step| !effective.contains_key(&step.fault))
            || !scene.cuts_between_silent_nodes().is_empty()
    }

    /// Checks a schedule that was written or edited by hand against the faults that the target can take.
    pub fn check(&self, possible: &[Arc<dyn Fault>]) -> Result<()> {
        (1..)
            .zip(&self.steps)
            .try_for_each(|(number, step)| check(step, possible).with_context(|| format!("step {number}")))
    }

    /// Returns when every step that began has been healed. `tell` is given each step's number, from 1.
    pub async fn perform(
        &self,
        faults: &[Arc<dyn Fault>],
        scene: &Scene<'_>,
        tell: &dyn Fn(usize, &ScheduledStep, Progress),
    ) {
        let perform = async |(number, step): (usize, &ScheduledStep)| {
            let tell = |progress| tell(number, step, progress);
            let at = Duration::from_secs_f64(step.at);
            if scene.pace.until(at, scene.stop).await {
                let end = scene.pace.instant_of(Duration::from_secs_f64(step.at + step.lasts));
                let mut act = Act::new(scene, step, end, &tell);
                let outcome = run(faults, &mut act).await;
                act.finish(outcome);
            } else if scene.pace.was_due(at) {
                tell(Progress::Skipped {
                    error: "it was put off for an earlier step, and the load ended first".into(),
                });
            }
        };
        join_all((1..).zip(&self.steps).map(perform)).await;
    }
}

fn find<'a>(name: &str, faults: &'a [Arc<dyn Fault>]) -> Result<&'a dyn Fault> {
    faults.iter().map(|fault| &**fault).find(|fault| fault.name() == name).with_context(|| {
        let names: Vec<&str> = faults.iter().map(|fault| fault.name()).collect();
        format!("the fault {name:?} is not one of {}", names.join(", "))
    })
}

fn check(step: &ScheduledStep, possible: &[Arc<dyn Fault>]) -> Result<()> {
    let known: Vec<&str> = find(&step.fault, possible)?.variants().iter().map(|variant| variant.name).collect();
    ensure!(known.contains(&&*step.variant), "the variant {:?} is not one of {}", step.variant, known.join(", "));
    let in_range = |seconds: &f64| (0.0..1e7).contains(seconds);
    ensure!([step.at, step.lasts].iter().all(in_range), "times must be from 0 to 10,000,000 seconds");
    Ok(())
}

async fn run(faults: &[Arc<dyn Fault>], act: &mut Act<'_>) -> Result<()> {
    ensure!(!act.nodes(|_| true).is_empty(), "the target has no nodes");
    ensure!(!act.nodes(|node| act.may_hit(node)).is_empty(), "the fault is kept off every node");
    if let Some(named) = &act.step.node {
        ensure!(!act.nodes(|node| node.name == *named).is_empty(), "there is no node {named}");
    }
    find(&act.step.fault, faults)?.run(act).await
}
