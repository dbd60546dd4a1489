//! A test as it was asked for, with its parts named. The same struct is the command line, a run's `test.json`,
//! and the input of a batch's child process.

use crate::support::{flags, terminal, units};
use crate::targets::TargetOptions;
use anyhow::{Context, Result, ensure};
use clap::builder::{PathBufValueParser, RangedU64ValueParser, TypedValueParser};
use nemesis::Schedule;
use reports::{RunFolder, Settings};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

const MOST_CLIENTS: usize = 1000;

/// `None` and an empty list stand for a default that depends on the target or on other options.
#[derive(Clone, Default, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[group(skip)]
pub struct TestOptions {
    /// What the clients do: {workloads}, or one of the target's own [default: append, or the target's first]
    #[arg(long, value_name = "NAME")]
    pub workload: Option<String>,
    /// Faults, comma-separated or repeated: {faults}, all, none [default: partition]
    #[arg(long = "nemesis", value_name = "LIST", value_delimiter = ',')]
    pub faults: Vec<String>,
    /// Follow a saved, perhaps edited, plan.json
    #[arg(long, value_name = "FILE", conflicts_with = "faults", value_parser = SavedPlan::parser())]
    pub plan: Option<SavedPlan>,
    /// Fixes the fault plan and each client's operations, and with --simulate the timing too [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Run the target with one deliberate bug; `bugs --list` names them
    #[arg(long, value_name = "BUG")]
    pub plant: Option<String>,
    /// Have the seed leave some features out and turn others up, as `matrix` and `bugs` do
    #[arg(long)]
    pub swarm: bool,
    /// How often the earlier runs of a batch have struck each site.
    #[arg(skip)]
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub earlier_strikes: BTreeMap<String, u64>,
    #[command(flatten)]
    #[serde(flatten)]
    pub common: CommonOptions,
}

/// The options that are the same for all the runs of a batch.
#[derive(Clone, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[group(skip)]
pub struct CommonOptions {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: TargetOptions,
    /// The levels that the history is held to, as in `check` [default: what the target promises, or strict-serializable]
    #[arg(long, value_name = "LEVELS")]
    pub consistency: Option<checker::Levels>,
    /// Make it an anomaly for two clients to hold a lock at once [default: what the target promises]
    #[arg(long)]
    pub exclusive: bool,
    /// Fix one of the limits and shares that the seed otherwise draws; may be repeated
    #[arg(long = "knob", value_name = "NAME=VALUE", value_parser = flags::number_assignment)]
    #[serde(with = "flags::as_map")]
    pub knobs: Vec<(String, u64)>,
    /// How long the load lasts, such as 30, 30s or 5m [default: 30s; 60s in `bugs`; with --plan, enough for every step]
    #[arg(long, value_name = "T", value_parser = units::duration)]
    #[serde(with = "humantime_serde")]
    pub time_limit: Option<Duration>,
    /// The usual time from one fault to the next
    #[arg(long = "nemesis-interval", value_name = "T", default_value = "2s", value_parser = units::duration)]
    #[serde(with = "humantime_serde")]
    pub fault_interval: Duration,
    /// Aim the faults, or one of them, at only these roles of a target file; comma-separated or repeated
    #[arg(long, value_name = "[FAULT:]ROLE", value_delimiter = ',')]
    pub aim: Vec<String>,
    /// Keep the faults, or one of them, off these roles; comma-separated or repeated
    #[arg(long, value_name = "[FAULT:]ROLE", value_delimiter = ',')]
    pub spare: Vec<String>,
    /// Leave out the shard moves, joins and leaves that otherwise run beside the faults
    #[arg(long = "no-reconfig", action = clap::ArgAction::SetFalse)]
    pub reconfigure: bool,
    /// Strike only at random times, and not also at the nodes' sites
    #[arg(long = "no-sites", action = clap::ArgAction::SetFalse)]
    pub sites: bool,
    /// Clients
    #[arg(long, value_name = "N", default_value_t = 32)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=MOST_CLIENTS as u64))]
    pub concurrency: usize,
    /// Operations a second, from all clients together; 0 for no limit
    #[arg(long, value_name = "R", default_value_t = 2000.0, value_parser = units::rate)]
    pub rate: f64,
    /// Check during the run too, and wind it up at the first anomaly
    #[arg(long)]
    pub stop_on_anomaly: bool,
    /// Run one thread at a time on a virtual clock, so that the seed fixes the whole run and waiting costs nothing
    #[arg(long)]
    pub simulate: bool,
}

impl Default for CommonOptions {
    fn default() -> CommonOptions {
        flags::defaults()
    }
}

impl CommonOptions {
    /// Flags are checked as they are read, but Rust code and `test.json` can give anything.
    pub(super) fn check_ranges(&self) -> Result<()> {
        ensure!((1..=MOST_CLIENTS).contains(&self.concurrency), "the concurrency must be from 1 to {MOST_CLIENTS}");
        ensure!(units::is_rate(self.rate), "the rate must be 0, or a number from 0.01 up");
        let mut times = self.time_limit.iter().chain([&self.fault_interval]);
        ensure!(times.all(|time| units::TIMES.contains(time)), "a time must be from 1 ms to 7 days");
        if self.simulate {
            nemesis::Simulation::check_support()?;
            ensure!(
                self.target.hosts.is_empty(),
                "--simulate runs every node on this machine, so it cannot go with real hosts"
            );
        }
        Ok(())
    }

    /// A simulation keeps to one core, whereas runs in real time would disturb each other.
    pub fn default_jobs(&self) -> usize {
        if self.simulate { std::thread::available_parallelism().map_or(1, usize::from) } else { 1 }
    }

    pub fn check_runs_at_once(&self, runs: usize) -> Result<()> {
        ensure!(
            runs == 1 || self.target.hosts.is_empty(),
            "runs on real hosts would share their ports and links, so --jobs must be 1"
        );
        Ok(())
    }
}

impl TestOptions {
    pub const FILE: &str = "test.json";

    /// The test that a run was asked for.
    pub fn of_run(folder: &RunFolder) -> Result<TestOptions> {
        if folder.path.join(Self::FILE).exists() {
            return folder.read_json(Self::FILE);
        }
        // The first release kept only the settings.
        let Settings { target, workload, seed, concurrency, rate, shape, plant, .. } = &folder.info.settings;
        let time_limit = Duration::try_from_secs_f64(folder.info.settings.time_limit_seconds)?;
        Ok(serde_json::from_value(json!({
            "target": target, "workload": workload, "seed": seed, "concurrency": concurrency, "rate": rate,
            "shape": shape, "plant": plant, "time_limit": humantime::format_duration(time_limit).to_string(),
        }))?)
    }

    /// The names that `--nemesis` gave, which may include `all` or `none`.
    pub(super) fn fault_names(&self) -> Vec<&str> {
        self.faults.iter().map(|name| name.trim()).collect()
    }
}

/// A plan, read once: a path such as `runs/latest/plan.json` leads elsewhere as soon as a run starts.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedPlan {
    /// For the command that repeats the run.
    pub path: PathBuf,
    pub schedule: Schedule,
}

impl SavedPlan {
    pub fn read(path: &Path) -> Result<SavedPlan> {
        let read = || {
            let schedule = serde_json::from_str(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?;
            let real = path.canonicalize().unwrap_or(path.into());
            let path = real.strip_prefix(std::env::current_dir()?).unwrap_or(&real).into();
            anyhow::Ok(SavedPlan { path, schedule })
        };
        read().with_context(|| format!("cannot use the plan {}", path.display()))
    }

    /// Reads the file that `--plan` names. The error may quote the file, and clap prints it as it is.
    pub fn parser() -> impl TypedValueParser<Value = SavedPlan> {
        PathBufValueParser::new()
            .try_map(|path| SavedPlan::read(&path).map_err(|error| terminal::escaped(format_args!("{error:#}"))))
    }
}

#[cfg(all(test, feature = "store"))]
mod tests {
    use super::*;

    fn parse(line: &str) -> TestOptions {
        flags::parse(line.split_whitespace().map(String::from)).unwrap()
    }

    #[test]
    fn every_option_survives_test_json_and_is_printed_as_its_flag() {
        let line = "--workload bank --nemesis kill,pause --seed 18446744073709551615 --plant bug --swarm \
            --target my.toml --set path=a=b --set rate=1.0 --isolation serializable --groups 2 --replicas 5 \
            --observers 1 --shards 7 --nodes a,b=10.0.0.2 --username me --ssh-private-key id \
            --consistency snapshot-isolation --knob size=3 --time-limit 90.5 --nemesis-interval 0.25 --no-reconfig \
            --concurrency 4 --rate 100 --stop-on-anomaly --simulate";
        let stored: TestOptions = serde_json::from_str(&serde_json::to_string(&parse(line)).unwrap()).unwrap();
        assert_eq!(flags::print(&stored).unwrap().join(" "), line);
        assert!(flags::print(&parse("--rate 2000")).unwrap().is_empty());
    }

    #[test]
    fn the_test_json_of_the_last_release_opens() {
        let stored = r#"{"target": "postgres", "variables": {"isolation": "serializable"}, "workload": null,
            "faults": [], "plan": {"path": "plan.json", "schedule": {"steps": []}}, "seed": 7, "time_limit": "1m 30s",
            "fault_interval": "2s", "reconfigure": false, "concurrency": 32, "rate": 2000.0,
            "shape": {"groups": 3, "replicas": 3, "observers": 0, "shards": 10}, "plant": null,
            "stop_on_anomaly": false, "knobs": {"size": 3}, "swarm": false, "consistency": null,
            "hosts": {"names": ["a"], "username": null, "private_key": null}}"#;
        assert_eq!(
            flags::print(&serde_json::from_str::<TestOptions>(stored).unwrap()).unwrap().join(" "),
            "--plan plan.json --seed 7 --target postgres --set isolation=serializable --nodes a --knob size=3 \
            --time-limit 90 --no-reconfig"
        );
    }
}
