//! A test as plain data, with its parts named. Flags and Rust code both make one, batches derive
//! one from another, and a run keeps its own as `test.json`.

use crate::api::Hosts;
use anyhow::{Context, Result, ensure};
use nemesis::Schedule;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct TestOptions {
    /// `None` stands for the default, here and below.
    pub target: Option<String>,
    pub variables: BTreeMap<String, String>,
    pub workload: Option<String>,
    /// Names, `all` or `none`. Empty for the default.
    pub faults: Vec<String>,
    pub plan: Option<SavedPlan>,
    pub seed: Option<u64>,
    #[serde(with = "humantime_serde")]
    pub time_limit: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub fault_interval: Duration,
    pub reconfigure: bool,
    pub concurrency: usize,
    pub rate: f64,
    pub shape: Shape,
    pub plant: Option<String>,
    pub stop_on_anomaly: bool,
    pub knobs: BTreeMap<String, u64>,
    pub swarm: bool,
    pub consistency: Option<checker::Consistency>,
    pub hosts: Hosts,
}

impl Default for TestOptions {
    fn default() -> TestOptions {
        TestOptions {
            target: None,
            variables: BTreeMap::new(),
            workload: None,
            faults: Vec::new(),
            plan: None,
            seed: None,
            time_limit: None,
            fault_interval: Duration::from_secs(2),
            reconfigure: true,
            concurrency: 32,
            rate: 2000.0,
            shape: Shape::default(),
            plant: None,
            stop_on_anomaly: false,
            knobs: BTreeMap::new(),
            swarm: false,
            consistency: None,
            hosts: Hosts::default(),
        }
    }
}

impl TestOptions {
    pub const FILE: &str = "test.json";

    pub fn check_runs_at_once(&self, runs: usize) -> Result<()> {
        ensure!(
            runs == 1 || self.hosts.is_empty(),
            "runs on real hosts would share their ports and links, so --jobs must be 1"
        );
        Ok(())
    }

    /// For a run of the first release, which kept only its settings.
    pub fn of(settings: &reports::Settings) -> Result<TestOptions> {
        let reports::Settings { groups, replicas, observers, shards, .. } = *settings;
        Ok(TestOptions {
            target: Some(settings.target.clone()),
            workload: Some(settings.workload.clone()),
            seed: Some(settings.seed),
            time_limit: Some(Duration::try_from_secs_f64(settings.time_limit_seconds)?),
            concurrency: settings.concurrency,
            rate: settings.rate,
            shape: Shape { groups, replicas, observers, shards },
            plant: settings.plant.clone(),
            ..TestOptions::default()
        })
    }
}

/// How many nodes of each kind a cluster has.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct Shape {
    /// Replica groups
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=64))]
    pub groups: u32,
    /// Voters in each group, and in the controller
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..=9))]
    pub replicas: u64,
    /// Observers in each group, which replicate but never vote
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u64).range(0..=9))]
    pub observers: u64,
    /// Shards, fixed for the cluster's life
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=SHARDS))]
    pub shards: u32,
}

const SHARDS: i64 = 1024;

impl Default for Shape {
    fn default() -> Shape {
        Shape { groups: 3, replicas: 3, observers: 0, shards: 10 }
    }
}

impl Shape {
    pub fn settings(self) -> reports::Settings {
        let Shape { groups, replicas, observers, shards } = self;
        reports::Settings { groups, replicas, observers, shards, ..Default::default() }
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
}
