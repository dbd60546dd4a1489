//! Which fault comes when. Whom a step hits, such as "the leader", is worked out when it runs.

use crate::machine::site::Moment;
use crate::plan::ability::Ability;
use crate::plan::act::Scene;
use crate::plan::aimed::Stage;
use crate::plan::fault::{Fault, crashes, find};
use crate::plan::planner::{self, Planning};
use crate::plan::step::{Progress, ScheduledStep};
use crate::plan::volley::Volley;
use crate::plan::when::When;
use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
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

    /// Whether it has a step of a fault that volleys use.
    pub fn has_crashes(&self, faults: &[Arc<dyn Fault>]) -> bool {
        faults.iter().any(|fault| crashes(&**fault) && self.steps.iter().any(|step| step.fault == fault.name()))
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
    ///
    /// It gives the schedule that was followed. There a volley's first strike has taken its place, and its other
    /// strikes have been added at the end, so that each can be repeated alone. A step that chose a failpoint names it.
    pub async fn perform(
        &self,
        faults: &[Arc<dyn Fault>],
        scene: &Scene<'_>,
        tell: &dyn Fn(usize, &ScheduledStep, Progress),
    ) -> Schedule {
        let stage = Stage { faults, scene, tell };
        let followed = RefCell::new(self.steps.clone());
        let is_planned = |fault: &&dyn Fault| self.steps.iter().any(|step| step.fault == fault.name());
        let planned_crashes = || faults.iter().map(|fault| &**fault).filter(|&fault| crashes(fault)).filter(is_planned);
        let perform = async |(number, step): (usize, &ScheduledStep)| {
            let at = Duration::from_secs_f64(step.at);
            if !scene.pace.until(at, scene.stop).await {
                if scene.pace.was_due(at) {
                    let error = "it was put off for an earlier step, and the load ended first".into();
                    tell(number, step, Progress::Skipped { error });
                }
                return;
            }
            let store = |strike| {
                let mut followed = followed.borrow_mut();
                if followed[number - 1] == *step {
                    followed[number - 1] = strike;
                    return number;
                }
                followed.push(strike);
                followed.len()
            };
            // Every step's future exists from the start, so the large ones are made only when they are due.
            match &step.when {
                Some(when @ When { site: Some(site), .. }) => Box::pin(stage.act_at(number, step, when, site)).await,
                Some(_) => Box::pin(Volley::new(stage, step, planned_crashes().collect(), &store).run(number)).await,
                None => {
                    let end = scene.pace.instant_of(Duration::from_secs_f64(step.at + step.lasts));
                    if let Some(point) = Box::pin(stage.act(number, step, end, None)).await {
                        followed.borrow_mut()[number - 1].point = Some(point);
                    }
                }
            }
        };
        join_all((1..).zip(&self.steps).map(perform)).await;
        Schedule { steps: followed.take() }
    }
}

fn check(step: &ScheduledStep, possible: &[Arc<dyn Fault>]) -> Result<()> {
    let fault = find(&step.fault, possible)?;
    let variants = fault.variants();
    let variant = variants.iter().find(|variant| variant.name == step.variant).with_context(|| {
        let known: Vec<&str> = variants.iter().map(|variant| variant.name).collect();
        format!("the variant {:?} is not one of {}", step.variant, known.join(", "))
    })?;
    let in_range = |seconds: &f64| (0.0..1e7).contains(seconds);
    ensure!([step.at, step.lasts].iter().all(in_range), "times must be from 0 to 10,000,000 seconds");
    let holds_call = step.when.as_ref().is_some_and(|when| when.site.is_some() && when.moment == Moment::Before);
    ensure!(holds_call || !variant.needs_held_call, "{} needs a `when` that holds a node before a site", variant.name);
    let Some(when) = &step.when else { return Ok(()) };
    ensure!(when.site.is_some() || crashes(fault), "`when` needs a `site`, unless the fault is kill or power");
    let cuts_power = crashes(fault) && fault.needs().contains(&Ability::Power);
    ensure!(when.keeps.is_none() || cuts_power, "`keeps` is only for the power fault");
    when.check()
}
