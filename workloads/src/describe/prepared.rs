//! A test with its parts found, its defaults filled in and its options checked against each other.

use super::aim;
use super::options::{SavedPlan, TestOptions};
use super::suite::Suite;
use crate::api::{Abilities, Reconfiguration, Setup, Target, Timing, Workload, knobs};
use crate::support::{flags, terminal};
use anyhow::{Context, Result, bail, ensure};
use checker::{Builtin, Consistency, Levels};
use itertools::Itertools;
use nemesis::{Ability, Fault, Planning, Schedule, ScheduledStep};
use reports::Settings;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(30);
/// After the last healing, everything must serve within this time, unless the target is slower.
const RECOVERY: Duration = Duration::from_secs(30);
/// A saved plan's load goes on for this long after its last healing.
const AFTER_PLAN: Duration = Duration::from_secs(1);

pub struct Prepared {
    /// What was asked for, with its seed fixed.
    pub options: TestOptions,
    pub settings: Settings,
    pub target: Arc<dyn Target>,
    pub abilities: Abilities,
    pub timing: Timing,
    pub workload: Arc<dyn Workload>,
    /// All that the schedule may name.
    pub faults: Vec<Arc<dyn Fault>>,
    /// The names of the suite's faults that the target cannot take.
    pub impossible_faults: Vec<String>,
    pub schedule: Schedule,
    pub knobs: BTreeMap<String, u64>,
    /// The flags that give the same test.
    pub flags: Vec<String>,
}

fn names(faults: &[Arc<dyn Fault>]) -> Vec<String> {
    faults.iter().map(|fault| fault.name().into()).collect()
}

impl Prepared {
    pub fn new(options: &TestOptions, suite: &Suite) -> Result<Prepared> {
        let common = &options.common;
        common.check_ranges()?;
        let target = suite.open(&common.target)?;
        let mut settings = Settings {
            target: target.name().into(),
            seed: options.seed.unwrap_or_else(|| rand::random::<u32>().into()),
            time_limit_seconds: time_limit(options).as_secs_f64(),
            nemesis_interval_seconds: common.fault_interval.as_secs_f64(),
            concurrency: common.concurrency,
            rate: common.rate,
            shape: common.target.checked_shape(&*target)?,
            plant: options.plant.clone(),
            ..Settings::default()
        };
        let fixed_knobs = common.knobs.iter().cloned().collect();
        let timing = target.timing(&fixed_knobs);
        let mut abilities = target.abilities(&settings);
        let workload = find_workload(options.workload.as_ref(), suite, &abilities, &settings.target)?;
        settings.workload = workload.name().into();
        check_plant(&settings, &abilities)?;
        check_consistency(common.consistency, workload.checker().as_builtin())?;
        check_exclusive(common.exclusive, workload.checker().as_builtin())?;
        abilities.locks.exclusive |= common.exclusive;
        if !common.reconfigure || workload.reconfigures() {
            abilities.reconfiguration = Reconfiguration::default();
        }

        let possible = suite.faults_offered(&abilities);
        aim::apply(common, &mut abilities.roles, &possible)?;
        let offered = suite.faults_offered(&abilities);
        let Reconfiguration { background, between_faults, with_faults } = &abilities.reconfiguration;
        let changes = [&background[..], between_faults, with_faults].concat();
        let faults = [&offered[..], &changes].concat();
        let schedule = match &options.plan {
            Some(SavedPlan { path, schedule }) => checked_plan(schedule, &faults, &abilities)
                .with_context(|| format!("cannot use the plan {}", path.display()))?,
            None => {
                let chosen = choose_faults(&options.fault_names(), suite, &abilities, &settings.target)?;
                draw_plan(options, &settings, &abilities, timing, chosen, workload.takes_leases())
            }
        };
        let is_planned = |name: &str| schedule.steps.iter().any(|step| step.fault == name);
        for name in options.fault_names() {
            ensure!(
                ["all", "none"].contains(&name) || is_planned(name),
                "the plan has no step of the {name} fault: a saved plan lacks it, or none of its variants suits this test"
            );
        }
        settings.nemesis = names(&offered).into_iter().filter(|name| is_planned(name)).collect();
        settings.reconfig = changes.iter().any(|change| is_planned(change.name()));
        let mut impossible_faults = names(&suite.faults);
        impossible_faults.retain(|name| offered.iter().all(|fault| fault.name() != name));
        let options = TestOptions { seed: Some(settings.seed), ..options.clone() };
        Ok(Prepared {
            knobs: knobs::draw(&abilities.knobs, &fixed_knobs, &settings, options.swarm)?,
            flags: flags::print(&for_repeating(options.clone(), &settings, suite, &abilities))?,
            options,
            settings,
            target,
            abilities,
            timing,
            workload,
            faults,
            impossible_faults,
            schedule,
        })
    }

    pub fn setup(&self) -> Setup {
        Setup {
            settings: self.settings.clone(),
            operations: self.abilities.operations.clone(),
            sharding: self.abilities.sharding,
            knobs: self.knobs.clone(),
            locks: self.abilities.locks,
        }
    }

    /// Of a target's promises, registers get the levels that are defined for them, and transactions the others if there
    /// are any. Neither says anything of its sets.
    pub fn consistency(&self) -> Option<Levels> {
        let all = self.abilities.consistency;
        let [of_registers, others] = all.map_or([None; 2], Levels::split_by_registers);
        let promised = match self.workload.checker().as_builtin() {
            None => all,
            Some(model) if model.is_register() => of_registers,
            Some(Builtin::ListAppend | Builtin::RwRegister | Builtin::Predicate) => others.or(all),
            Some(_) => None,
        };
        self.options.common.consistency.or(promised)
    }

    /// The faults that nobody asked for by name, and that the target may turn out not to take.
    pub fn tentative_faults(&self) -> Vec<String> {
        let asked = self.options.fault_names();
        let is_tentative = |fault: &&Arc<dyn Fault>| fault.may_prove_impossible() && !asked.contains(&fault.name());
        let tentative = self.faults.iter().filter(is_tentative).filter(|_| asked.contains(&"all"));
        tentative.map(|fault| fault.name().into()).collect()
    }

    /// Whether the nodes' sites are counted, and can be struck.
    pub fn watches_sites(&self) -> bool {
        self.schedule.steps.iter().any(|step| step.when.is_some())
            || self.options.common.sites && self.schedule.has_crashes(&self.faults)
    }

    pub fn time_limit(&self) -> Duration {
        Duration::from_secs_f64(self.settings.time_limit_seconds)
    }

    /// How long the system gets to serve again after the last healing.
    pub fn recovery(&self) -> Duration {
        let lease = if self.workload.takes_leases() { self.abilities.locks.lease } else { Duration::ZERO };
        RECOVERY.mul_f64(self.timing.stretch.max(1.0)).max(self.timing.start_timeout) + lease
    }

    pub fn repeat_command(&self, program: &str) -> String {
        terminal::shell_line([program].into_iter().chain(self.flags.iter().map(String::as_str)))
    }
}

fn time_limit(options: &TestOptions) -> Duration {
    // A time out of range is refused when the plan is checked.
    let steps = options.plan.iter().flat_map(|plan| &plan.schedule.steps);
    let end = steps.map(|step| step.at + step.lasts).fold(0.0, f64::max).min(1e8);
    options.common.time_limit.unwrap_or(DEFAULT_TIME_LIMIT.max(Duration::from_secs(end.ceil() as u64) + AFTER_PLAN))
}

fn find_workload(
    name: Option<&String>,
    suite: &Suite,
    abilities: &Abilities,
    target: &str,
) -> Result<Arc<dyn Workload>> {
    let offered = suite.workloads_offered(abilities);
    let name = name.unwrap_or(&offered[0]);
    let known = suite.workloads(abilities);
    // A model's other name, such as `kafka` for `log`, stands for its workload too.
    let model = name.parse::<Builtin>().ok().filter(|_| known.iter().all(|workload| workload.name() != name));
    let name = &model.map_or(name.clone(), |model| model.to_string());
    let Some(workload) = known.iter().find(|workload| workload.name() == name) else {
        let names = known.iter().map(|workload| workload.name()).sorted().dedup().join(", ");
        let place = abilities.workloads_place.as_ref().filter(|_| abilities.workloads.contains(name));
        let place = place.map(|place| format!("{place}: ")).unwrap_or_default();
        bail!("{place}there is no workload {name:?} for {target}; the workloads are {names}");
    };
    let is_added = suite.added_workloads.iter().any(|added| added.name() == name);
    ensure!(
        is_added || abilities.workloads.is_empty() || offered.contains(name),
        "{target} cannot run the {name} workload, only {}",
        offered.join(", ")
    );
    Ok(workload.clone())
}

/// A level that the model would ignore must not seem to have been checked.
pub fn check_consistency(level: Option<Levels>, model: Option<Builtin>) -> Result<()> {
    let (Some(levels), Some(model)) = (level, model) else { return Ok(()) };
    ensure!(
        model.takes_consistency(),
        "--consistency is for transactions, kv, register, cas-register, set-full and log, and not for the {model} model"
    );
    match levels.split_by_registers() {
        [_, Some(others)] if model.is_register() => {
            bail!("{others} is not for the {model} model, whose levels are {}", Consistency::of_registers().join(", "))
        }
        _ => Ok(()),
    }
}

pub fn check_exclusive(is_asked: bool, model: Option<Builtin>) -> Result<()> {
    let Some(model) = model.filter(|&model| is_asked && model != Builtin::Lock) else { return Ok(()) };
    bail!("--exclusive is for the lock model, and not for the {model} model")
}

fn check_plant(settings: &Settings, abilities: &Abilities) -> Result<()> {
    let Some(name) = &settings.plant else { return Ok(()) };
    ensure!(!abilities.instruments.bugs.is_empty(), "{} has no bugs to plant", settings.target);
    let bug = abilities.instruments.bugs.iter().find(|bug| bug.name == *name);
    let bug = bug.with_context(|| format!("there is no bug {name:?}; `bugs --list` names them"))?;
    if let Some(workload) = bug.workload.as_ref().filter(|_| bug.needs_its_workload) {
        ensure!(*workload == settings.workload, "the bug {name} needs --workload {workload}");
    }
    Ok(())
}

fn choose_faults(asked: &[&str], suite: &Suite, abilities: &Abilities, target: &str) -> Result<Vec<Arc<dyn Fault>>> {
    let offered = suite.faults_offered(abilities);
    let list = names(&offered).join(", ");
    for &name in asked.iter().filter(|name| !["all", "none"].contains(name)) {
        if !offered.iter().any(|fault| fault.name() == name) {
            let known = abilities.own_faults.iter().chain(&suite.faults).find(|fault| fault.name() == name);
            let reason = known.map(|fault| {
                Ability::refusal(fault.needs(), &abilities.allows).unwrap_or("it is kept off every role".into())
            });
            let reason =
                reason.with_context(|| format!("there is no fault {name:?}; the faults are {list}, all and none"))?;
            bail!("{target} cannot take the {name} fault, since {reason}; it takes {list}");
        }
    }
    ensure!(!asked.contains(&"none") || asked.len() == 1, "--nemesis none cannot go with other faults");
    ensure!(
        !offered.is_empty() || abilities.roles.is_empty() || asked == ["none"],
        "every fault is kept off every role"
    );
    if asked.is_empty() {
        return Ok(offered.iter().take(1).cloned().collect());
    }
    let is_asked =
        |fault: &&Arc<dyn Fault>| asked.contains(&fault.name()) || (asked.contains(&"all") && fault.is_part_of_all());
    Ok(offered.iter().filter(is_asked).cloned().collect())
}

fn draw_plan(
    options: &TestOptions,
    settings: &Settings,
    abilities: &Abilities,
    timing: Timing,
    chosen: Vec<Arc<dyn Fault>>,
    takes_leases: bool,
) -> Schedule {
    let changes = &abilities.reconfiguration;
    let with_faults = if chosen.is_empty() { &[] } else { &changes.with_faults[..] };
    let mut planning = Planning::default();
    planning.seed = settings.seed;
    planning.faults = [&chosen[..], &changes.between_faults, with_faults].concat();
    planning.has_volleys = options.common.sites;
    planning.swarm = options.swarm;
    planning.awaits_failover = timing.awaits_failover;
    planning.optional = names(&chosen).into_iter().filter(|name| !options.faults.contains(name)).collect();
    planning.background = changes.background.clone();
    planning.sharded = abilities.allows.contains(&Ability::Shards);
    planning.roles = abilities.roles.clone();
    // A plan that is squeezed must still outlast a lease.
    planning.lease = takes_leases.then(|| abilities.locks.lease.div_f64(timing.stretch.min(1.0)));
    planning.limit = Duration::from_secs_f64(settings.time_limit_seconds / timing.stretch);
    planning.interval = Duration::from_secs_f64(settings.nemesis_interval_seconds);
    Schedule::draw(&planning).stretched(timing.stretch)
}

fn checked_plan(
    plan: &Schedule,
    faults: &[Arc<dyn Fault>],
    Abilities { nodes, roles, instruments, .. }: &Abilities,
) -> Result<Schedule> {
    plan.check(faults)?;
    for (number, step) in (1..).zip(&plan.steps) {
        aim::check_step(step, roles).with_context(|| format!("step {number}"))?;
        if let Some(node) = step.node.as_ref().filter(|node| !nodes.is_empty() && !nodes.contains(node)) {
            bail!("step {number}: the node {node:?} is not one of {}", nodes.join(", "));
        }
        check_point(step, &instruments.marks).with_context(|| format!("step {number}"))?;
    }
    Ok(plan.clone())
}

/// A failpoint's name begins with its area, which is the step's variant.
fn check_point(step: &ScheduledStep, marks: &[String]) -> Result<()> {
    let Some(point) = &step.point else { return Ok(()) };
    ensure!(step.fault == "failpoint", "`point` is only for the failpoint fault");
    let points = marks.iter().filter_map(|mark| mark.strip_prefix(nemesis::FAILPOINT_PREFIX));
    let points: Vec<&str> = points.filter(|point| point.starts_with(&step.variant)).collect();
    ensure!(points.is_empty() || points.contains(&&**point), "the point {point:?} is not one of {}", points.join(", "));
    Ok(())
}

/// The options for the command that repeats a run. They name the faults, and leave out what is the default anyway.
fn for_repeating(mut options: TestOptions, settings: &Settings, suite: &Suite, abilities: &Abilities) -> TestOptions {
    let is_default_target = settings.target == suite.default_target();
    let is_default_workload = is_default_target && settings.workload == suite.workloads_offered(abilities)[0];
    options.common.target.name = (!is_default_target).then(|| settings.target.clone());
    options.workload = (!is_default_workload).then(|| settings.workload.clone());
    if options.plan.is_none() {
        options.common.time_limit.take_if(|limit| *limit == DEFAULT_TIME_LIMIT);
    }
    let mut all = suite.faults_offered(abilities);
    all.retain(|fault| fault.is_part_of_all());
    options.faults = match &settings.nemesis[..] {
        _ if options.plan.is_some() => Vec::new(),
        // A swarm draws from the faults that were asked for, so naming only those that it drew would change the plan.
        _ if options.swarm && !options.faults.is_empty() => options.faults,
        [] => vec!["none".into()],
        planned if planned == names(&all) => vec!["all".into()],
        planned => planned.into(),
    };
    options
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_links_get_a_slower_plan_and_more_time_to_recover() {
        let prepared = |round_trip| {
            let mut options = TestOptions::default();
            options.common.knobs.push(("round_trip_ms".into(), round_trip));
            Prepared::new(&options, &Suite::builtin())
        };
        assert_eq!(prepared(40).unwrap().timing.stretch, 1.0);
        let slow = prepared(290).unwrap();
        assert_eq!((slow.timing.stretch, slow.recovery()), (6.0, 6 * RECOVERY));
        assert!(prepared(u64::MAX).is_err());
    }
}
