//! A system that can be tested. The runner knows it only through this.

use super::cluster::Cluster;
use super::knobs::Knob;
use super::site::Site;
use super::workload::{Locks, Sharding, Workload};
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

    /// What it can take and do in a run with these settings. By default its nodes can be killed and paused.
    fn abilities(&self, _settings: &Settings) -> Abilities {
        Abilities::new([Ability::Processes])
    }

    /// How long it takes to notice faults and to recover, given the knobs that `--knob` has fixed.
    fn timing(&self, _knobs: &BTreeMap<String, u64>) -> Timing {
        Timing::default()
    }

    /// The text that defines it, if it comes from a file. `merge` joins only runs for which this is the same.
    fn source(&self) -> Option<&str> {
        None
    }

    /// What a reader of its benchmark figures must know.
    fn bench_note(&self) -> Option<String> {
        None
    }
}

/// What a target can take and do. Start from [`Abilities::new`], and set what differs.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Abilities {
    /// What faults may do to it.
    pub allows: Vec<Ability>,
    /// Faults that only it has.
    pub own_faults: Vec<Arc<dyn Fault>>,
    /// The changes of its configuration that run beside the faults.
    pub reconfiguration: Reconfiguration,
    /// The names of the workloads that it runs, of which the first is the default. With none it runs any.
    pub workloads: Vec<String>,
    /// Where a target file lists them.
    pub(crate) workloads_place: Option<String>,
    /// Workloads that only it has.
    pub own_workloads: Vec<Arc<dyn Workload>>,
    /// The operations that its client knows, if a built-in workload is to leave the others out.
    pub operations: Option<Vec<String>>,
    /// Its nodes' names, if they are known before it starts and never change.
    pub nodes: Vec<String>,
    /// Its kinds of node, if faults can be aimed at one or kept off one.
    pub roles: Vec<nemesis::Role>,
    /// How its keys are spread over shards, if it has any.
    pub sharding: Option<Sharding>,
    /// What the seed draws for it, or `--knob` fixes. It finds the values in [`Site::knobs`].
    pub knobs: Vec<Knob>,
    /// What it has built in for testing.
    pub instruments: Instruments,
    /// The level that its transactions promise, if that is not strict serializability.
    pub consistency: Option<checker::Levels>,
    /// What its locks are like, if it has any.
    pub locks: Locks,
    /// Whether it can say which node leads.
    pub names_leader: bool,
    /// Whether it runs on [`nemesis::Namespaces`].
    pub uses_namespaces: bool,
    /// The files and sockets that each session keeps open.
    pub files_per_client: usize,
}

impl Abilities {
    /// A target that faults may do these things to.
    pub fn new(allows: impl IntoIterator<Item = Ability>) -> Abilities {
        Abilities { allows: allows.into_iter().collect(), files_per_client: 1, ..Abilities::default() }
    }
}

/// Changes of a target's configuration, such as shard moves. `--no-reconfig` leaves them all out.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Reconfiguration {
    /// Changes that go on beside the faults, at a pace of their own.
    pub background: Vec<Arc<dyn Fault>>,
    /// Changes that take turns with the faults.
    pub between_faults: Vec<Arc<dyn Fault>>,
    /// Changes that come with a fault. They are skipped under `--nemesis none`.
    pub with_faults: Vec<Arc<dyn Fault>>,
}

/// What a target has built in for testing.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Instruments {
    /// What `--plant` can switch on.
    pub bugs: Vec<PlantedBug>,
    /// The rare paths that it counts, through [`Observation::Reached`](crate::events::Observation::Reached).
    pub marks: Vec<String>,
    /// What it checks of itself beside the history, in words that can follow "also checked:".
    pub invariants: Vec<String>,
}

/// How long a target takes to notice faults and to recover.
#[derive(Clone, Copy)]
pub struct Timing {
    /// How many times longer than usual faults must last for it to notice them, and to recover.
    pub stretch: f64,
    /// Whether a fault that takes its leader away is held until it has failed over. Clear this if it never
    /// does, or is known to do so within a second.
    pub awaits_failover: bool,
    /// How long its nodes may take to start, if that is longer than the usual time to recover.
    pub start_timeout: Duration,
}

impl Default for Timing {
    fn default() -> Timing {
        Timing { stretch: 1.0, awaits_failover: true, start_timeout: Duration::ZERO }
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
