//! What a target's TOML file holds.

use nemesis::Ability;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const RECONFIGURE: &str = "reconfigure";

/// The faults that `lacks` may name, each with the ability that the target then does not have.
pub const LACKABLE: [(&str, Ability); 4] = [
    ("power", Ability::Power),
    ("disk", Ability::DiskErrors),
    ("corrupt", Ability::DataFiles),
    ("clock", Ability::Clocks),
];

/// A program and its arguments, each a template. No shell sees them.
pub type Line = Vec<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    pub nodes: Vec<String>,
    #[serde(default)]
    pub observers: Vec<String>,
    #[serde(default)]
    pub workloads: Vec<String>,
    /// The operations that the client knows, if it lacks some of a built-in workload's.
    pub operations: Option<Vec<String>>,
    /// Defaults, which `--set` replaces.
    #[serde(default)]
    pub variables: BTreeMap<String, toml::Value>,
    /// How each variable that is a float was typed, since 3.10 is not 3.1 to a program that takes it as a version.
    #[serde(skip)]
    pub typed_floats: BTreeMap<String, String>,
    /// Programs or files, each with the package that has it.
    #[serde(default)]
    pub requires: BTreeMap<String, String>,
    /// A template for the level that its transactions promise.
    pub consistency: Option<String>,
    pub stretch: Option<f64>,
    /// Each node listens on its own address only, so a benchmark can run them all on loopback.
    #[serde(default)]
    pub loopback: bool,
    /// Prints the system's version, for benchmarks.
    pub version: Option<Line>,
    /// A template that says how it syncs and reads, for benchmarks.
    pub conditions: Option<String>,
    pub commands: Vec<Line>,
    #[serde(default)]
    pub files: BTreeMap<PathBuf, String>,
    /// Files and folders beside the target file that real hosts need, and that no command names.
    #[serde(default)]
    pub uploads: Vec<PathBuf>,
    pub ready: Line,
    #[serde(default, with = "humantime_serde")]
    pub start_timeout: Option<Duration>,
    pub leader: Option<Line>,
    /// False for a system that never replaces its leader.
    pub failover: Option<bool>,
    pub reconfigure: Option<Line>,
    pub member: Option<Member>,
    /// A template for whose rules a power cut follows.
    pub filesystem: Option<String>,
    /// How far it allows the rate of a monotonic clock to be off, as a fraction. `clock` drifts it by that much.
    #[serde(default)]
    pub max_clock_drift: f64,
    /// The built-in faults that it cannot take, or makes no promise under.
    #[serde(default)]
    pub lacks: Vec<String>,
    pub client: Client,
    #[serde(default)]
    pub faults: BTreeMap<String, OwnFault>,
    #[serde(default, rename = "workload")]
    pub own_workloads: BTreeMap<String, OwnWorkload>,
    /// The folder of the TOML file.
    #[serde(skip)]
    pub here: PathBuf,
    /// The file and its bases as one table, without comments.
    #[serde(skip)]
    pub contents: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Client {
    pub command: Line,
    #[serde(default, with = "humantime_serde")]
    pub timeout: Option<Duration>,
}

/// Each is tried through every other node in turn, until it succeeds.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Member {
    pub remove: Line,
    pub add: Line,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OwnFault {
    pub start: Line,
    /// Without it the fault is over as soon as it has happened.
    pub heal: Option<Line>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OwnWorkload {
    pub generate: Line,
    pub model: Option<String>,
    pub check: Option<Line>,
    /// For the checker command.
    #[serde(default, with = "humantime_serde")]
    pub timeout: Option<Duration>,
}

/// What templates know of a node.
#[derive(Clone, Serialize)]
pub struct Peer {
    pub name: String,
    pub number: usize,
    pub address: Ipv4Addr,
    pub folder: PathBuf,
    pub observer: bool,
    /// It has been wiped, and starts as a new member of a cluster that exists.
    pub rejoining: bool,
}

impl Spec {
    /// A sole node has no cluster to leave.
    pub fn can_rejoin(&self) -> bool {
        self.member.is_some() && self.nodes.len() > 1
    }

    /// The network gives its first hosts these addresses.
    pub fn peers(&self, data: &Path, on_loopback: bool) -> Vec<Peer> {
        let peer = |(number, name): (usize, &String)| Peer {
            name: name.clone(),
            number,
            address: Ipv4Addr::new(if on_loopback { 127 } else { 10 }, 77, 0, number as u8),
            folder: data.join(name),
            observer: number > self.nodes.len(),
            rejoining: false,
        };
        (1..).zip(self.nodes.iter().chain(&self.observers)).map(peer).collect()
    }
}
