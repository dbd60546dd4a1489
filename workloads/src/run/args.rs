//! A run's flags, and the test that they add up to.

use crate::target::{self, Target};
use crate::{exit, workload};
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use nemesis::Plan;
use reports::Settings;
use std::path::PathBuf;
use std::time::Duration;
pub use system::harness::duration;
use system::harness::{Bug, Shape};

#[derive(Clone, clap::Args)]
pub struct Args {
    /// Faults, comma-separated or repeated: partition, packet, kill, pause, power, snapshot, member, all, none [default: partition]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub nemesis: Vec<String>,
    /// What the clients do [default: append, or the target's own default]
    #[arg(long, value_name = "NAME", value_parser = workload::ALL.map(|kind| kind.name))]
    pub workload: Option<String>,
    /// Fixes the fault plan and each client's operations, but not the timing [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Follow a saved, perhaps edited, plan.json
    #[arg(long, value_name = "FILE", conflicts_with = "nemesis")]
    pub plan: Option<PathBuf>,
    /// Run the store with one deliberate bug
    #[arg(long, value_name = "BUG", hide_possible_values = true)]
    pub plant: Option<Bug>,
    /// Run this many times, and give the failure rate
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub repeat: Option<u32>,
    /// Run again and again until a run is invalid, or until --repeat runs are done
    #[arg(long)]
    pub until_invalid: bool,
    /// The run folder [default: runs/TIME-NAME, linked as runs/latest]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub options: Options,
}

/// The flags that `matrix` and `bugs` pass on to each run.
#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct Options {
    /// The system to test: shardkv, etcd, etcd-serializable, redis-sentinel, zookeeper, zookeeper-local-reads, or a TOML file
    #[arg(long, value_name = "NAME|FILE", default_value = "shardkv")]
    pub target: String,
    /// How long the load lasts, such as 30, 30s or 5m [default: 30s; 60s in `bugs`; with --plan, enough for every step]
    #[arg(long, value_name = "T", value_parser = duration)]
    pub time_limit: Option<Duration>,
    /// The usual time from one fault to the next
    #[arg(long, value_name = "T", default_value = "2s", value_parser = duration)]
    nemesis_interval: Duration,
    /// Leave out the shard moves, joins and leaves that otherwise run beside the faults
    #[arg(long)]
    no_reconfig: bool,
    /// Clients
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..=1000))]
    concurrency: u16,
    /// Operations a second, from all clients together; 0 for no limit
    #[arg(long, value_name = "R", default_value_t = 2000.0, value_parser = rate)]
    rate: f64,
    /// Check during the run too, and wind it up at the first anomaly
    #[arg(long)]
    pub stop_on_anomaly: bool,
    #[command(flatten)]
    shape: Shape,
}

pub fn rate(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|rate| *rate == 0.0 || (0.01..1e9).contains(rate))
        .ok_or("expected 0, or a number from 0.01 up".into())
}

/// A run's settings, checked against each other.
pub struct Test {
    pub settings: Settings,
    pub target: Box<dyn Target>,
    pub workload: &'static workload::Kind,
    pub plan: Plan,
    pub stop_on_anomaly: bool,
    /// What repeats it.
    pub flags: Vec<String>,
}

impl Test {
    pub fn repeat_command(&self) -> String {
        exit::shell_line(["shardquake"].into_iter().chain(self.flags.iter().map(String::as_str)))
    }
}

impl Args {
    /// A run with every default but these options.
    pub fn with(options: &Options) -> Args {
        let (workload, seed, plan, plant, repeat, out) = Default::default();
        Args {
            nemesis: Vec::new(),
            workload,
            seed,
            plan,
            plant,
            repeat,
            until_invalid: false,
            out,
            json: false,
            options: options.clone(),
        }
    }

    fn faults(&self, supported: &[&str]) -> Result<Vec<String>> {
        let asked = |name: &str| self.nemesis.iter().any(|given| given.trim() == name);
        for name in self.nemesis.iter().map(|name| name.trim()).filter(|name| !["all", "none"].contains(name)) {
            ensure!(
                supported.contains(&name) || nemesis::fault_names().any(|ours| ours == name),
                "there is no fault {name:?}; the faults are {}, all and none",
                supported.join(", ")
            );
            ensure!(
                supported.contains(&name),
                "{} cannot take the {name} fault, only {}",
                self.options.target,
                supported.join(", ")
            );
        }
        ensure!(!asked("none") || self.nemesis.len() == 1, "--nemesis none cannot go with other faults");
        let wanted = |name: &&&str| asked(name) || asked("all") || (self.nemesis.is_empty() && **name == "partition");
        Ok(supported.iter().filter(wanted).map(|name| name.to_string()).collect())
    }

    pub fn resolve(&self) -> Result<Test> {
        let Options { shape, concurrency, rate, nemesis_interval, .. } = self.options;
        let target = target::named(&self.options.target, shape, self.plant)?;
        let abilities = target.abilities();
        let workload = workload::named(self.workload.as_deref().unwrap_or(&abilities.workloads[0]))?;
        ensure!(
            abilities.workloads.iter().any(|name| name == workload.name),
            "{} cannot run the {} workload, only {}",
            self.options.target,
            workload.name,
            abilities.workloads.join(", ")
        );
        let supported: Vec<&str> = abilities.faults.iter().map(String::as_str).collect();
        let reconfiguration =
            if self.options.no_reconfig || workload.reconfigures { &[] } else { &abilities.reconfiguration[..] };
        let default_shape = (shape.groups, shape.replicas, shape.observers, shape.shards) == (3, 3, 0, 10);
        ensure!(
            default_shape || self.options.target == "shardkv",
            "--groups, --replicas, --observers and --shards are for shardkv; a target's file lists its own nodes"
        );
        ensure!(
            workload.name == "mapreduce"
                || !matches!(self.plant, Some(Bug::TimeoutOverwritesDone | Bug::PartialOutput)),
            "that bug is in MapReduce, so it needs --workload mapreduce"
        );
        let seed = self.seed.unwrap_or_else(|| rand::random::<u32>().into());
        let mut time_limit = self.options.time_limit.unwrap_or(Duration::from_secs(30));

        let (plan, nemesis) = match &self.plan {
            Some(path) => {
                let read = || {
                    let plan: Plan =
                        serde_json::from_str(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?;
                    plan.check(&[&supported, reconfiguration].concat()).map(|()| plan)
                };
                let plan = read().with_context(|| format!("cannot use the plan {}", path.display()))?;
                if self.options.time_limit.is_none() {
                    let last = plan.steps.iter().map(|step| step.at).fold(0.0, f64::max);
                    time_limit = time_limit.max(Duration::from_secs(last as u64 + 1));
                }
                let planned = supported.iter().filter(|name| plan.steps.iter().any(|step| step.fault == **name));
                let planned = planned.map(|name| name.to_string()).collect();
                (plan, planned)
            }
            None => {
                let faults = self.faults(&supported)?;
                // With no fault asked for, shards still move, but nothing is aimed at the moves.
                let beside = reconfiguration.iter().take(if faults.is_empty() { 1 } else { 2 });
                let all: Vec<&str> = faults.iter().map(String::as_str).chain(beside.copied()).collect();
                let (limit, interval) = (time_limit.div_f64(abilities.stretch), nemesis_interval);
                let sharded = self.options.target == "shardkv";
                (Plan::new(seed, &all, sharded, limit, interval).stretched(abilities.stretch), faults)
            }
        };
        let settings = Settings {
            target: self.options.target.clone(),
            workload: workload.name.into(),
            reconfig: plan.steps.iter().any(|step| reconfiguration.contains(&&*step.fault)),
            nemesis,
            seed,
            time_limit_seconds: time_limit.as_secs_f64(),
            nemesis_interval_seconds: nemesis_interval.as_secs_f64(),
            concurrency: concurrency.into(),
            rate,
            groups: shape.groups,
            replicas: shape.replicas,
            observers: shape.observers,
            shards: shape.shards,
            plant: self.plant.and_then(|bug| bug.to_possible_value()).map(|bug| bug.get_name().into()),
        };
        Ok(Test {
            flags: self.flags(&settings, supported.len()),
            settings,
            target,
            workload,
            plan,
            stop_on_anomaly: self.options.stop_on_anomaly,
        })
    }

    /// The flags that give the same test, without those that are at their defaults.
    fn flags(&self, settings: &Settings, supported: usize) -> Vec<String> {
        let nemesis = match settings.nemesis.len() {
            _ if self.plan.is_some() => String::new(),
            0 => "none".into(),
            count if count == supported => "all".into(),
            _ => settings.nemesis.join(","),
        };
        let default_workload = if settings.target == "shardkv" { "append" } else { "" };
        let valued = [
            ("target", settings.target.clone(), "shardkv"),
            ("workload", settings.workload.clone(), default_workload),
            ("nemesis", nemesis, ""),
            ("plan", self.plan.as_ref().map(|path| path.to_string_lossy().into()).unwrap_or_default(), ""),
            ("nemesis-interval", settings.nemesis_interval_seconds.to_string(), "2"),
            ("time-limit", settings.time_limit_seconds.to_string(), if self.plan.is_some() { "" } else { "30" }),
            ("concurrency", settings.concurrency.to_string(), "32"),
            ("rate", settings.rate.to_string(), "2000"),
            ("groups", settings.groups.to_string(), "3"),
            ("replicas", settings.replicas.to_string(), "3"),
            ("observers", settings.observers.to_string(), "0"),
            ("shards", settings.shards.to_string(), "10"),
            ("plant", settings.plant.clone().unwrap_or_default(), ""),
            ("seed", settings.seed.to_string(), ""),
        ];
        let valued = valued
            .into_iter()
            .filter(|(_, value, default)| value != default)
            .flat_map(|(flag, value, _)| [format!("--{flag}"), value]);
        let switches =
            [("--no-reconfig", self.options.no_reconfig), ("--stop-on-anomaly", self.options.stop_on_anomaly)];
        valued.chain(switches.into_iter().filter(|&(_, on)| on).map(|(flag, _)| flag.into())).collect()
    }
}
