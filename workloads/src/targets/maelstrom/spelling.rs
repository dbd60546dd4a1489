//! A test of this target as the arguments of `maelstrom test`.

use super::options::ARGS;
use crate::describe::TestOptions;
use reports::Settings;
use std::time::Duration;

/// Maelstrom's `--nemesis-interval` is the time from a fault's start to its end, and again to the next start.
const STARTS_PER_INTERVAL: f64 = 0.5;

pub fn interval_between_starts(interval: Duration) -> Duration {
    interval.div_f64(STARTS_PER_INTERVAL)
}

/// `None` if it has something that only the general command line can say.
pub(super) fn flags(recipe: &TestOptions, settings: &Settings) -> Option<Vec<String>> {
    let args = recipe.variables.get(ARGS).and_then(|line| shlex::split(line)).unwrap_or_default();
    if recipe.consistency.is_some() || recipe.stop_on_anomaly || args.iter().any(|arg| arg.starts_with('-')) {
        return None;
    }
    let mut flags = vec!["maelstrom".into(), "test".into(), "-w".into(), settings.workload.clone()];
    let mut add = |name: &str, value: &dyn ToString| match value.to_string() {
        value if value == "true" || value.starts_with('-') => flags.push(format!("--{name}={value}")),
        value => flags.extend([format!("--{name}"), value]),
    };
    recipe.variables.iter().filter(|(name, _)| *name != ARGS).for_each(|(name, value)| add(name, value));
    add("time-limit", &settings.time_limit_seconds);
    add("rate", &settings.rate);
    add("concurrency", &settings.concurrency);
    if let Some(plan) = &recipe.plan {
        add("plan", &plan.path.display());
    } else if !settings.nemesis.is_empty() {
        let is_drawn = recipe.swarm && !recipe.faults.is_empty();
        add("nemesis", &if is_drawn { &recipe.faults } else { &settings.nemesis }.join(","));
        add("nemesis-interval", &(settings.nemesis_interval_seconds * STARTS_PER_INTERVAL));
    }
    add("seed", &settings.seed);
    flags.extend(recipe.swarm.then(|| "--swarm".into()));
    flags.extend(args);
    Some(flags)
}
