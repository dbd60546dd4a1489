//! What a target's TOML file holds.

use super::http::spec::{Http, Steps};
use super::origin::{Origin, Place};
use super::variables::Variables;
use crate::api::LogPatterns;
use nemesis::{Ability, Container, Downgrade, Image};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

/// The role of the nodes that the top level of a file lists.
pub const MAIN_ROLE: &str = "main";

pub const RECONFIGURE: &str = "reconfigure";

/// The faults in `lacks` that take an ability from the role, which other faults then do without too.
pub const LACKABLE: [(&str, Ability); 4] = [
    ("power", Ability::Power),
    ("disk", Ability::DiskErrors),
    ("corrupt", Ability::DataFiles),
    ("clock", Ability::Clocks),
];

/// A program and its arguments, each a template. No shell sees them.
pub type Line = Vec<String>;

/// What holds for the system as a whole.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// In the order of the file. A file without `[role.NAME]` has one.
    #[serde(skip)]
    pub roles: Vec<Role>,
    #[serde(default)]
    pub workloads: Vec<String>,
    /// The operations that the client knows, if it lacks some of a built-in workload's.
    pub operations: Option<Vec<String>>,
    #[serde(default)]
    pub variables: Variables,
    /// A template for the level that its transactions promise.
    pub consistency: Option<String>,
    #[serde(default)]
    pub lock: crate::api::Locks,
    /// A template that says how it syncs and reads, for benchmarks.
    pub conditions: Option<String>,
    /// They run once, when every role is ready and set up.
    #[serde(default)]
    pub setup: Vec<Line>,
    #[serde(default, with = "humantime_serde")]
    pub setup_timeout: Option<Duration>,
    #[serde(default, rename = "workload")]
    pub own_workloads: BTreeMap<String, OwnWorkload>,
    /// The folder of the TOML file.
    #[serde(skip)]
    pub here: PathBuf,
    /// The file and its bases as one table, without comments.
    #[serde(skip)]
    pub contents: String,
    #[serde(skip)]
    pub origin: Origin,
}

/// One kind of node, with the top-level keys filled in as its defaults. Its nodes are one group for the nemesis.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Role {
    #[serde(skip)]
    pub name: String,
    pub nodes: Nodes,
    #[serde(default)]
    pub observers: Nodes,
    #[serde(default)]
    pub variables: Variables,
    /// Programs or files, each with the package that has it.
    #[serde(default)]
    pub requires: BTreeMap<String, String>,
    pub stretch: Option<f64>,
    /// Each node listens on its own address only, so a benchmark can run them all on loopback.
    #[serde(default)]
    pub loopback: bool,
    /// Prints the system's version, for benchmarks.
    pub version: Option<Line>,
    /// A template for the name or the path of a container image, in which the nodes run.
    pub image: Option<String>,
    /// These three replace the image's own.
    pub entrypoint: Option<Line>,
    pub user: Option<String>,
    pub working_dir: Option<String>,
    /// Folders in the image that hold data, beside those that the image declares.
    #[serde(default)]
    pub volumes: Vec<String>,
    /// Paths in the image, each with a template for the file or folder whose copy takes its place.
    #[serde(default)]
    pub copy: BTreeMap<PathBuf, String>,
    #[serde(skip)]
    pub fetched: Option<RoleImage>,
    /// Templates for other names by which a node can be reached.
    #[serde(default)]
    pub aliases: Vec<String>,
    /// An image has a default for these, and for `ready`.
    #[serde(default)]
    pub commands: Vec<Line>,
    /// Templates for the environment variables of `commands`.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(default)]
    pub files: BTreeMap<PathBuf, String>,
    /// Files and folders beside the target file that real hosts need, and that no command names.
    #[serde(default)]
    pub uploads: Vec<PathBuf>,
    /// The roles that must be ready and set up before this one first starts.
    #[serde(default)]
    pub after: Vec<String>,
    /// At the first start, each node is ready before the next is started.
    #[serde(default)]
    pub start_in_order: bool,
    #[serde(default)]
    pub ready: Question,
    #[serde(default, with = "humantime_serde")]
    pub start_timeout: Option<Duration>,
    /// They run once, when the role's nodes are ready.
    #[serde(default)]
    pub setup: Vec<Line>,
    #[serde(default, with = "humantime_serde")]
    pub setup_timeout: Option<Duration>,
    pub leader: Option<Question>,
    /// False for a role that never replaces its leader.
    pub failover: Option<bool>,
    pub reconfigure: Option<Line>,
    pub member: Option<Member>,
    /// A template for whose rules a power cut follows.
    pub filesystem: Option<String>,
    /// How far it allows the rate of a monotonic clock to be off, as a fraction. `clock` drifts it by that much.
    #[serde(default)]
    pub max_clock_drift: f64,
    /// The faults that it cannot take, or makes no promise under.
    #[serde(default)]
    pub lacks: Vec<String>,
    /// The only faults that may hit it.
    pub nemesis: Option<Vec<String>>,
    /// The exits that are on purpose.
    pub restart: Option<Restart>,
    /// How often in a row a node may exit soon after its start.
    pub max_restarts: Option<u32>,
    #[serde(default)]
    pub downgrade: Downgrade,
    /// The entry of `versions` that this describes, if there are any.
    #[serde(skip)]
    pub listed: Option<ListedVersion>,
    /// The same role in each version after the first. Only the first has these.
    #[serde(skip)]
    pub later_versions: Vec<Role>,
    /// Without one, no client and no final read goes to these nodes.
    pub client: Option<Client>,
    #[serde(default)]
    pub faults: BTreeMap<String, OwnFault>,
    #[serde(default)]
    pub logs: Logs,
    #[serde(skip)]
    pub origin: Origin,
}

pub struct RoleImage {
    /// As the file gives it.
    pub name: String,
    pub image: Image,
    /// Its root is still the image's folder in the cache.
    pub container: Container,
}

pub struct ListedVersion {
    pub name: String,
    /// The variables that the entry sets.
    pub variables: Vec<String>,
    pub place: Place,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected true, false, or a list of exit codes from 0 to 255")]
pub enum Restart {
    Any(bool),
    Codes(Vec<u8>),
}

impl Restart {
    pub fn codes(&self) -> Vec<i32> {
        match self {
            // A shell gives the codes in between when a signal has ended its command.
            Restart::Any(true) => (0..=128).chain([255]).collect(),
            Restart::Any(false) => Vec::new(),
            Restart::Codes(codes) => codes.iter().copied().map(i32::from).collect(),
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of names, or a number of nodes up to 64")]
pub enum Nodes {
    Names(Vec<String>),
    Count(u8),
}

impl Default for Nodes {
    fn default() -> Nodes {
        Nodes::Count(0)
    }
}

/// It has either a `command` or `http`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Client {
    pub command: Option<Line>,
    pub http: Option<Http>,
    /// Whether the command gives up in time by itself, and can go on after an `info`.
    #[serde(default)]
    pub reconnects: bool,
    #[serde(default, with = "humantime_serde")]
    pub timeout: Option<Duration>,
}

/// How to find out whether a node is ready, or leads.
pub enum Question {
    /// It runs each time, and exits with 0 for yes.
    Command(Line),
    /// A process that stays, and is asked over the client protocol.
    Standing(Answerer),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answerer {
    Client(Line),
    Http(Steps),
}

impl Default for Question {
    fn default() -> Question {
        Question::Command(Line::new())
    }
}

impl Question {
    pub fn is_missing(&self) -> bool {
        self.command().is_some_and(Vec::is_empty)
    }

    pub fn command(&self) -> Option<&Line> {
        if let Question::Command(line) = self { Some(line) } else { None }
    }
}

// Serde's `untagged` would do the same, but its errors name neither the key nor the line.
impl<'de> Deserialize<'de> for Question {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Question, D::Error> {
        struct ListOrTable;
        impl<'de> Visitor<'de> for ListOrTable {
            type Value = Question;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a command as a list of words, or a table with `client` or `http`")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Question, A::Error> {
                Line::deserialize(SeqAccessDeserializer::new(list)).map(Question::Command)
            }

            fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<Question, A::Error> {
                let answerer = Answerer::deserialize(MapAccessDeserializer::new(&mut table))?;
                match table.next_key::<String>()? {
                    Some(key) => Err(serde::de::Error::custom(format!("`{key}` cannot go with another key"))),
                    None => Ok(Question::Standing(answerer)),
                }
            }
        }
        deserializer.deserialize_any(ListOrTable)
    }
}

/// Regular expressions for the lines of a node's log.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Logs {
    pub anomaly: Option<Vec<String>>,
    pub event: Vec<String>,
    /// Whether the built-in patterns for anomalies apply. By default they do unless `anomaly` is given.
    pub defaults: Option<bool>,
    #[serde(skip)]
    pub compiled: OnceLock<LogPatterns>,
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
    pub role: String,
    /// From 1, among all nodes.
    pub number: usize,
    /// From 0, among the nodes of its role.
    pub index: usize,
    pub address: Ipv4Addr,
    pub folder: PathBuf,
    pub observer: bool,
    /// It has been wiped, and starts as a new member of a cluster that exists.
    pub rejoining: Cell<bool>,
    /// Whether the set-up is over, after which `ready` may ask for more.
    pub set_up: Cell<bool>,
    /// The number of its role, from 1.
    #[serde(skip)]
    pub group: u32,
    /// The place of the version that it runs among those of its role.
    #[serde(skip)]
    pub version: Cell<usize>,
}

impl Role {
    /// Where a key such as `client.command` was written, be that in the role, at the top level or in a base.
    pub fn at(&self, key: &str) -> Place {
        self.origin.at(key)
    }

    /// The role in each of its versions, the oldest first.
    pub fn versions(&self) -> impl Iterator<Item = &Role> {
        [self].into_iter().chain(&self.later_versions)
    }

    /// The names of its nodes, each with whether it is an observer.
    pub fn members(&self) -> Vec<(String, bool)> {
        let stem = match &*self.name {
            MAIN_ROLE => "n".into(),
            name if name.ends_with(|letter: char| letter.is_ascii_digit()) => format!("{name}-"),
            name => name.into(),
        };
        let mut members = Vec::new();
        for (nodes, is_observer) in [(&self.nodes, false), (&self.observers, true)] {
            let names = match nodes {
                Nodes::Names(names) => names.clone(),
                Nodes::Count(count) => {
                    (members.len() + 1..).take((*count).into()).map(|n| format!("{stem}{n}")).collect()
                }
            };
            members.extend(names.into_iter().map(|name| (name, is_observer)));
        }
        members
    }

    /// A sole node has no cluster to leave.
    pub fn can_rejoin(&self) -> bool {
        self.member.is_some() && self.members().iter().filter(|(_, is_observer)| !is_observer).count() > 1
    }
}

impl Spec {
    /// Where a top-level key was written.
    pub fn at(&self, key: &str) -> Place {
        self.origin.at(key)
    }

    /// What describes a node in the version that it runs now.
    pub fn role(&self, node: &Peer) -> &Role {
        let first = &self.roles[node.group as usize - 1];
        node.version.get().checked_sub(1).map_or(first, |later| &first.later_versions[later])
    }

    pub fn role_mut(&mut self, node: &Peer) -> &mut Role {
        let first = &mut self.roles[node.group as usize - 1];
        match node.version.get().checked_sub(1) {
            Some(later) => &mut first.later_versions[later],
            None => first,
        }
    }

    /// Every role in every version.
    pub fn descriptions(&self) -> impl Iterator<Item = &Role> {
        self.roles.iter().flat_map(Role::versions)
    }

    /// The node as it would be in each of its versions.
    pub fn in_each_version(&self, node: &Peer) -> Vec<Peer> {
        let count = self.roles[node.group as usize - 1].versions().count();
        (0..count).map(|version| Peer { version: Cell::new(version), ..node.clone() }).collect()
    }

    /// The names of the roles that a role comes after, be that directly or through others.
    pub fn awaited<'a>(&'a self, role: &'a Role) -> BTreeSet<&'a String> {
        let named = |name: &String| self.roles.iter().find(|role| role.name == *name);
        let (mut awaited, mut unvisited) = (BTreeSet::new(), vec![role]);
        while let Some(next) = unvisited.pop() {
            unvisited.extend(next.after.iter().filter(|&name| awaited.insert(name)).filter_map(named));
        }
        awaited
    }

    pub fn node_names(&self) -> Vec<String> {
        self.roles.iter().flat_map(Role::members).map(|(name, _)| name).collect()
    }

    /// The nodes that clients talk to. There is at least one.
    pub fn with_client<'a>(&'a self, peers: &'a [Peer]) -> impl Iterator<Item = (&'a Peer, &'a Client)> {
        peers.iter().filter_map(|node| Some((node, self.role(node).client.as_ref()?)))
    }

    /// The first node that clients talk to, which stands for the system where no node is named.
    pub fn front<'a>(&'a self, peers: &'a [Peer]) -> &'a Peer {
        self.with_client(peers).next().map_or(&peers[0], |(node, _)| node)
    }

    /// The operations that every client knows, if the file says.
    pub fn known_operations(&self) -> Option<Vec<String>> {
        let over_http = self.roles.iter().filter_map(|role| role.client.as_ref()?.http.as_ref());
        let each = over_http.map(|http| Vec::from_iter(http.operations.keys().cloned()));
        let shared = each.reduce(|all, own| all.into_iter().filter(|f| own.contains(f)).collect());
        self.operations.clone().or(shared)
    }

    pub fn stretch(&self) -> f64 {
        self.roles.iter().filter_map(|role| role.stretch).reduce(f64::max).unwrap_or(1.0)
    }

    pub fn loopback(&self) -> bool {
        self.roles.iter().all(|role| role.loopback)
    }

    /// The network gives its first hosts these addresses.
    pub fn peers(&self, data: &Path, on_loopback: bool) -> Vec<Peer> {
        let mut peers = Vec::new();
        for (group, role) in (1..).zip(&self.roles) {
            for (index, (name, observer)) in role.members().into_iter().enumerate() {
                let number = peers.len() + 1;
                peers.push(Peer {
                    address: Ipv4Addr::new(if on_loopback { 127 } else { 10 }, 77, 0, number as u8),
                    folder: data.join(&name),
                    role: role.name.clone(),
                    rejoining: Cell::new(false),
                    version: Cell::new(0),
                    set_up: Cell::new(false),
                    name,
                    number,
                    index,
                    observer,
                    group,
                });
            }
        }
        peers
    }
}
