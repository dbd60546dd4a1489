//! A system that can be tested. The runner knows it only through this.

use super::cluster::Cluster;
use super::knobs::Knob;
use super::site::Site;
use super::workload::Workload;
use crate::describe::TestOptions;
use anyhow::Result;
use async_trait::async_trait;
use nemesis::{Ability, Fault};
use reports::Settings;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// The variable of a target file that `--isolation` sets.
pub const ISOLATION: &str = "isolation";
pub const ISOLATIONS: [&str; 4] = ["read-uncommitted", "read-committed", "repeatable-read", "serializable"];

/// A system that can be tested.
#[async_trait(?Send)]
pub trait Target: Send + Sync {
    /// What `--target` calls it.
    fn name(&self) -> &str;

    /// Starts its nodes, and returns once it serves.
    async fn start(&self, site: &Site) -> Result<Box<dyn Cluster>>;

    /// What it can take and do with the shape in these settings. By default its nodes can be killed and paused.
    fn abilities(&self, _settings: &Settings) -> Abilities {
        Abilities::new([Ability::Processes])
    }

    /// What a reader of its benchmark figures must know.
    fn bench_note(&self) -> Option<String> {
        None
    }
}

/// What a target can take and do. Start from [`Abilities::new`], and set what differs.
#[derive(Clone)]
#[non_exhaustive]
pub struct Abilities {
    /// What faults may do to it.
    pub allows: Vec<Ability>,
    /// The names of faults that it cannot take, although it has what they need.
    pub lacks: Vec<String>,
    /// Faults that only it has.
    pub own_faults: Vec<Arc<dyn Fault>>,
    /// Ordinary use that goes on beside the faults, at a pace of its own.
    pub background: Vec<Arc<dyn Fault>>,
    /// Reconfiguration that takes turns with the faults.
    pub reconfiguration: Vec<Arc<dyn Fault>>,
    /// The same with a fault aimed at it, so it is left out when no fault is asked for.
    pub aimed_reconfiguration: Vec<Arc<dyn Fault>>,
    /// The names of the workloads that it runs, of which the first is the default. With none it runs any.
    pub workloads: Vec<String>,
    /// Workloads that only it has.
    pub own_workloads: Vec<Arc<dyn Workload>>,
    /// The operations that its client knows, if a built-in workload is to leave the others out.
    pub operations: Option<Vec<String>>,
    /// Its nodes' names, if they are known before it starts and never change.
    pub nodes: Vec<String>,
    /// Whether it follows `--groups`, `--replicas`, `--observers` and `--shards`.
    pub takes_shape: bool,
    /// A key's shard, given the number of shards.
    pub shard_of: Option<fn(&str, u32) -> u32>,
    /// What `--plant` can switch on.
    pub bugs: Vec<PlantedBug>,
    /// What the seed draws for it, or `--knob` fixes. It finds the values in [`Site::knobs`].
    pub knobs: Vec<Knob>,
    /// The rare paths that it counts, through [`Observation::Reached`](reports::events::Observation::Reached).
    pub marks: Vec<String>,
    /// What it checks of itself beside the history, in words that can follow "also checked:".
    pub invariants: Vec<String>,
    /// The level that its transactions promise, if that is not strict serializability.
    pub consistency: Option<checker::Consistency>,
    /// How many times longer than usual faults must last for it to notice them, and to recover.
    pub stretch: f64,
    /// Whether a fault that takes its leader away is held until it has failed over. Clear this if it never
    /// does, or is known to do so within a second.
    pub awaits_failover: bool,
    /// How long its nodes may take to start, if that is longer than the usual time to recover.
    pub start_timeout: Duration,
    /// Whether it can say which node leads.
    pub names_leader: bool,
    /// Whether it runs on [`nemesis::Namespaces`].
    pub uses_namespaces: bool,
    /// The files and sockets that each session keeps open.
    pub files_per_client: usize,
    pub(crate) own_flags: Option<OwnFlags>,
    /// For a target that knobs can make slow: its `stretch` with the knobs that were asked for.
    pub(crate) stretch_with: Option<StretchWith>,
    /// What its file says, if it has one.
    pub(crate) file: Option<String>,
}

/// For a target with a subcommand of its own: the arguments that give a test, if that can say them all.
type OwnFlags = fn(&TestOptions, &Settings) -> Option<Vec<String>>;

type StretchWith = fn(&BTreeMap<String, u64>) -> f64;

impl Abilities {
    /// A target that faults may do these things to.
    pub fn new(allows: impl IntoIterator<Item = Ability>) -> Abilities {
        Abilities {
            allows: allows.into_iter().collect(),
            lacks: Vec::new(),
            own_faults: Vec::new(),
            background: Vec::new(),
            reconfiguration: Vec::new(),
            aimed_reconfiguration: Vec::new(),
            workloads: Vec::new(),
            own_workloads: Vec::new(),
            operations: None,
            nodes: Vec::new(),
            takes_shape: false,
            shard_of: None,
            bugs: Vec::new(),
            knobs: Vec::new(),
            marks: Vec::new(),
            invariants: Vec::new(),
            consistency: None,
            stretch: 1.0,
            awaits_failover: true,
            start_timeout: Duration::ZERO,
            names_leader: false,
            uses_namespaces: false,
            files_per_client: 1,
            own_flags: None,
            stretch_with: None,
            file: None,
        }
    }
}

/// A deliberate bug that a target switches on when [`Settings::plant`] names it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlantedBug {
    /// What `--plant` calls it.
    pub name: String,
    /// The workload that `bugs` looks for it with, if not the default.
    pub workload: Option<String>,
    /// Whether no other workload runs the code that it is in.
    pub needs_its_workload: bool,
    /// Whether `no-progress` counts as catching it.
    pub stalls: bool,
}

impl PlantedBug {
    /// A bug that the default workload should show.
    pub fn new(name: &str) -> PlantedBug {
        PlantedBug { name: name.into(), workload: None, needs_its_workload: false, stalls: false }
    }
}
