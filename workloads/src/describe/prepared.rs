//! A recipe with its parts found, its defaults filled in and its settings checked against each other.

use super::options::{SavedPlan, Shape, TestOptions};
use super::suite::Suite;
use crate::api::{Abilities, Setup, Target, Workload, knobs};
use crate::api::{ISOLATION, ISOLATIONS};
use crate::support::{terminal, units};
use anyhow::{Context, Result, bail, ensure};
use checker::{Builtin, Consistency};
use nemesis::{Ability, Fault, Planning, Schedule};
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
    /// With its seed fixed.
    pub recipe: TestOptions,
    pub settings: Settings,
    pub target: Arc<dyn Target>,
    pub abilities: Abilities,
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
    pub fn new(recipe: &TestOptions, suite: &Suite) -> Result<Prepared> {
        check_ranges(recipe)?;
        let mut settings = Settings {
            target: recipe.target.clone().unwrap_or(suite.default_target().into()),
            seed: recipe.seed.unwrap_or_else(|| rand::random::<u32>().into()),
            time_limit_seconds: time_limit(recipe).as_secs_f64(),
            nemesis_interval_seconds: recipe.fault_interval.as_secs_f64(),
            concurrency: recipe.concurrency,
            rate: recipe.rate,
            plant: recipe.plant.clone(),
            ..recipe.shape.settings()
        };
        let target = suite.target_on(&settings.target, &recipe.variables, &recipe.hosts)?;
        let mut abilities = target.abilities(&settings);
        if let Some(stretch_with) = abilities.stretch_with {
            abilities.stretch = stretch_with(&recipe.knobs);
        }
        ensure!(
            abilities.takes_shape || recipe.shape == Shape::default(),
            "--groups, --replicas, --observers and --shards are for shardkv; a target's file lists its own nodes"
        );
        let workload = find_workload(recipe, suite, &abilities, &settings.target)?;
        settings.workload = workload.name().into();
        check_plant(&settings, &abilities)?;
        check_consistency(recipe.consistency, workload.checker().as_builtin())?;
        if !recipe.reconfigure || workload.reconfigures() {
            abilities.background.clear();
            abilities.reconfiguration.clear();
            abilities.aimed_reconfiguration.clear();
        }

        let offered = suite.faults_offered(&abilities);
        let beside = [&abilities.background[..], &abilities.reconfiguration, &abilities.aimed_reconfiguration].concat();
        let faults = [&offered[..], &beside].concat();
        let schedule = match &recipe.plan {
            Some(plan) => checked_plan(plan, &faults, &abilities)?,
            None => draw_plan(recipe, &settings, &abilities, choose_faults(recipe, suite, &offered, &settings.target)?),
        };
        let is_planned = |name: &String| schedule.steps.iter().any(|step| step.fault == *name);
        settings.nemesis = names(&offered).into_iter().filter(is_planned).collect();
        let is_wanted = |name: &&String| !["all", "none"].contains(&name.trim());
        if let Some(name) = recipe.faults.iter().filter(is_wanted).find(|name| !is_planned(&name.trim().into())) {
            bail!(
                "the plan has no step of the {name} fault: a saved plan lacks it, or none of its variants suits this test"
            );
        }
        settings.reconfig = names(&beside).iter().any(is_planned);
        let recipe = TestOptions { seed: Some(settings.seed), ..recipe.clone() };
        let drawing =
            knobs::Drawing { seed: settings.seed, swarm: recipe.swarm, has_faults: !settings.nemesis.is_empty() };
        let knobs = knobs::draw(&abilities.knobs, &recipe.knobs, drawing)?;
        let own_flags = abilities.own_flags.and_then(|own| own(&recipe, &settings));
        let flags = own_flags.unwrap_or_else(|| flags(&recipe, &settings, suite, &abilities));
        let mut impossible_faults = names(&suite.faults);
        impossible_faults.retain(|name| offered.iter().all(|fault| fault.name() != name));
        Ok(Prepared {
            recipe,
            settings,
            target,
            abilities,
            workload,
            faults,
            impossible_faults,
            schedule,
            knobs,
            flags,
        })
    }

    pub fn setup(&self) -> Setup {
        Setup {
            settings: self.settings.clone(),
            operations: self.abilities.operations.clone(),
            shard_of: self.abilities.shard_of,
            knobs: self.knobs.clone(),
        }
    }

    /// What a target promises of its transactions says nothing of its sets.
    pub fn consistency(&self) -> Option<Consistency> {
        let model = self.workload.checker().as_builtin();
        let has_transactions = matches!(model, None | Some(Builtin::ListAppend | Builtin::RwRegister));
        self.recipe.consistency.or(self.abilities.consistency.filter(|_| has_transactions))
    }

    /// The faults that nobody asked for by name, and that the target may turn out not to take.
    pub fn tentative_faults(&self) -> Vec<String> {
        let asked: Vec<&str> = self.recipe.faults.iter().map(|name| name.trim()).collect();
        let is_tentative = |fault: &&Arc<dyn Fault>| fault.may_prove_impossible() && !asked.contains(&fault.name());
        let tentative = self.faults.iter().filter(is_tentative).filter(|_| asked.contains(&"all"));
        tentative.map(|fault| fault.name().into()).collect()
    }

    pub fn time_limit(&self) -> Duration {
        Duration::from_secs_f64(self.settings.time_limit_seconds)
    }

    /// How long the system gets to serve again after the last healing.
    pub fn recovery(&self) -> Duration {
        RECOVERY.mul_f64(self.abilities.stretch.max(1.0)).max(self.abilities.start_timeout)
    }

    pub fn repeat_command(&self, program: &str) -> String {
        terminal::shell_line([program].into_iter().chain(self.flags.iter().map(String::as_str)))
    }
}

/// Flags are checked as they are read, but Rust code can give anything.
fn check_ranges(recipe: &TestOptions) -> Result<()> {
    ensure!((1..=1000).contains(&recipe.concurrency), "the concurrency must be from 1 to 1000");
    ensure!(units::is_rate(recipe.rate), "the rate must be 0, or a number from 0.01 up");
    let mut times = recipe.time_limit.iter().chain([&recipe.fault_interval]);
    ensure!(times.all(|time| units::TIMES.contains(time)), "a time must be from 1 ms to 7 days");
    let Shape { groups, replicas, .. } = recipe.shape;
    ensure!(
        (1..=64).contains(&groups) && (1..=9).contains(&replicas),
        "there can be 1 to 64 groups, of 1 to 9 replicas"
    );
    Ok(())
}

fn time_limit(recipe: &TestOptions) -> Duration {
    // A time out of range is refused when the plan is checked.
    let steps = recipe.plan.iter().flat_map(|plan| &plan.schedule.steps);
    let end = steps.map(|step| step.at + step.lasts).fold(0.0, f64::max).min(1e8);
    recipe.time_limit.unwrap_or(DEFAULT_TIME_LIMIT.max(Duration::from_secs(end.ceil() as u64) + AFTER_PLAN))
}

fn find_workload(
    recipe: &TestOptions,
    suite: &Suite,
    abilities: &Abilities,
    target: &str,
) -> Result<Arc<dyn Workload>> {
    let offered = suite.workloads_offered(abilities);
    let name = recipe.workload.as_ref().unwrap_or(&offered[0]);
    let known = suite.workloads(abilities);
    let Some(workload) = known.iter().find(|workload| workload.name() == name) else {
        let mut names: Vec<&str> = known.iter().map(|workload| workload.name()).collect();
        names.sort_unstable();
        names.dedup();
        bail!("there is no workload {name:?} for {target}; the workloads are {}", names.join(", "));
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
pub fn check_consistency(level: Option<Consistency>, model: Option<Builtin>) -> Result<()> {
    match model.filter(|model| level.is_some() && !model.takes_consistency()) {
        Some(model) => {
            bail!("--consistency is for list-append, rw-register and set-full, and not for the {model} model")
        }
        None => Ok(()),
    }
}

fn check_plant(settings: &Settings, abilities: &Abilities) -> Result<()> {
    let Some(name) = &settings.plant else { return Ok(()) };
    ensure!(!abilities.bugs.is_empty(), "bugs can be planted only in shardkv");
    let bug = abilities.bugs.iter().find(|bug| bug.name == *name);
    let bug = bug.with_context(|| format!("there is no bug {name:?}; `bugs --list` names them"))?;
    if let Some(workload) = bug.workload.as_ref().filter(|_| bug.needs_its_workload) {
        ensure!(*workload == settings.workload, "the bug {name} needs --workload {workload}");
    }
    Ok(())
}

fn choose_faults(
    recipe: &TestOptions,
    suite: &Suite,
    offered: &[Arc<dyn Fault>],
    target: &str,
) -> Result<Vec<Arc<dyn Fault>>> {
    let asked: Vec<&str> = recipe.faults.iter().map(|name| name.trim()).collect();
    let list = names(offered).join(", ");
    for &name in asked.iter().filter(|name| !["all", "none"].contains(name)) {
        if !offered.iter().any(|fault| fault.name() == name) {
            let exists = suite.faults.iter().any(|fault| fault.name() == name);
            ensure!(exists, "there is no fault {name:?}; the faults are {list}, all and none");
            bail!("{target} cannot take the {name} fault, only {list}");
        }
    }
    ensure!(!asked.contains(&"none") || asked.len() == 1, "--nemesis none cannot go with other faults");
    if asked.is_empty() {
        return Ok(offered.iter().take(1).cloned().collect());
    }
    let is_asked =
        |fault: &&Arc<dyn Fault>| asked.contains(&fault.name()) || (asked.contains(&"all") && fault.is_part_of_all());
    Ok(offered.iter().filter(is_asked).cloned().collect())
}

fn draw_plan(
    recipe: &TestOptions,
    settings: &Settings,
    abilities: &Abilities,
    chosen: Vec<Arc<dyn Fault>>,
) -> Schedule {
    let aimed = if chosen.is_empty() { &[] } else { &abilities.aimed_reconfiguration[..] };
    let mut planning = Planning::default();
    planning.seed = settings.seed;
    planning.faults = [&chosen[..], &abilities.reconfiguration, aimed].concat();
    planning.swarm = recipe.swarm;
    planning.awaits_failover = abilities.awaits_failover;
    planning.optional = names(&chosen).into_iter().filter(|name| !recipe.faults.contains(name)).collect();
    planning.background = abilities.background.clone();
    planning.sharded = abilities.allows.contains(&Ability::Shards);
    planning.limit = Duration::from_secs_f64(settings.time_limit_seconds / abilities.stretch);
    planning.interval = Duration::from_secs_f64(settings.nemesis_interval_seconds);
    Schedule::draw(&planning).stretched(abilities.stretch)
}

fn checked_plan(plan: &SavedPlan, faults: &[Arc<dyn Fault>], abilities: &Abilities) -> Result<Schedule> {
    let check = || {
        plan.schedule.check(faults)?;
        for (number, step) in (1..).zip(&plan.schedule.steps) {
            if let Some(node) = step.node.as_ref().filter(|_| !abilities.nodes.is_empty()) {
                ensure!(
                    abilities.nodes.contains(node),
                    "step {number}: the node {node:?} is not one of {}",
                    abilities.nodes.join(", ")
                );
            }
        }
        Ok(plan.schedule.clone())
    };
    check().with_context(|| format!("cannot use the plan {}", plan.path.display()))
}

/// Leaves out the flags that are at their defaults.
fn flags(recipe: &TestOptions, settings: &Settings, suite: &Suite, abilities: &Abilities) -> Vec<String> {
    let usual = TestOptions::default();
    let mut flags = Vec::new();
    let mut add = |flag: &str, value: &dyn ToString, is_needed: bool| {
        if is_needed {
            flags.extend([format!("--{flag}"), value.to_string()]);
        }
    };
    let mut all = suite.faults_offered(abilities);
    all.retain(|fault| fault.is_part_of_all());
    let all = names(&all);
    let is_default_target = settings.target == suite.default_target();
    add("target", &settings.target, !is_default_target);
    for (name, value) in &recipe.variables {
        let has_own_flag = name == ISOLATION && ISOLATIONS.contains(&&**value);
        add(ISOLATION, value, has_own_flag);
        add("set", &format!("{name}={value}"), !has_own_flag);
    }
    add("nodes", &recipe.hosts.names.join(","), !recipe.hosts.is_empty());
    recipe.hosts.username.iter().for_each(|name| add("username", name, true));
    recipe.hosts.private_key.iter().for_each(|key| add("ssh-private-key", &key.display(), true));
    recipe.consistency.iter().for_each(|level| add("consistency", level, true));
    add(
        "workload",
        &settings.workload,
        !is_default_target || settings.workload != suite.workloads_offered(abilities)[0],
    );
    match (&recipe.plan, settings.nemesis.len()) {
        (Some(plan), _) => add("plan", &plan.path.display(), true),
        (None, _) if recipe.swarm && !recipe.faults.is_empty() => add("nemesis", &recipe.faults.join(","), true),
        (None, 0) => add("nemesis", &"none", true),
        (None, _) if settings.nemesis == all => add("nemesis", &"all", true),
        (None, _) => add("nemesis", &settings.nemesis.join(","), true),
    }
    add("nemesis-interval", &settings.nemesis_interval_seconds, recipe.fault_interval != usual.fault_interval);
    let is_usual_limit = |limit| limit == DEFAULT_TIME_LIMIT && recipe.plan.is_none();
    add("time-limit", &settings.time_limit_seconds, recipe.time_limit.is_some_and(|limit| !is_usual_limit(limit)));
    add("concurrency", &settings.concurrency, recipe.concurrency != usual.concurrency);
    add("rate", &settings.rate, recipe.rate != usual.rate);
    add("groups", &settings.groups, settings.groups != usual.shape.groups);
    add("replicas", &settings.replicas, settings.replicas != usual.shape.replicas);
    add("observers", &settings.observers, settings.observers != usual.shape.observers);
    add("shards", &settings.shards, settings.shards != usual.shape.shards);
    settings.plant.iter().for_each(|bug| add("plant", bug, true));
    recipe.knobs.iter().for_each(|(name, value)| add("knob", &format!("{name}={value}"), true));
    add("seed", &settings.seed, true);
    flags.extend((!recipe.reconfigure).then(|| "--no-reconfig".into()));
    flags.extend(recipe.swarm.then(|| "--swarm".into()));
    flags.extend(recipe.stop_on_anomaly.then(|| "--stop-on-anomaly".into()));
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_links_get_a_slower_plan_and_more_time_to_recover() {
        let prepared = |round_trip| {
            let knobs = BTreeMap::from([("round_trip_ms".into(), round_trip)]);
            Prepared::new(&TestOptions { knobs, ..TestOptions::default() }, &Suite::builtin())
        };
        assert_eq!(prepared(40).unwrap().abilities.stretch, 1.0);
        let slow = prepared(290).unwrap();
        assert_eq!((slow.abilities.stretch, slow.recovery()), (6.0, 6 * RECOVERY));
        assert!(prepared(u64::MAX).is_err());
    }
}
