//! What faults ask of the system under test, beyond what its nodes' machines can do.

use crate::machine::disk::Loss;
use crate::plan::stop::Stop;
use anyhow::{Result, bail};
use async_trait::async_trait;
use std::time::Duration;

/// A process with a machine of the same name.
#[derive(Clone, Debug)]
pub struct Node {
    /// Its name.
    pub name: String,
    /// The nodes that replicate together. In a sharded system, group 0 is the controller.
    pub group: u32,
    /// Whether it counts towards a majority.
    pub voter: bool,
}

impl Node {
    /// The group of processes that use the system and replicate nothing, such as MapReduce workers.
    pub const GUESTS: u32 = u32::MAX;

    /// A voter in a system that has one group.
    pub fn voter(name: impl Into<String>) -> Node {
        Node { name: name.into(), group: 1, voter: true }
    }
}

/// A running system. Only `nodes` is required. A method that names an [`Ability`](crate::Ability) is called only if the
/// target lists that ability.
#[async_trait(?Send)]
pub trait System {
    /// The current nodes.
    fn nodes(&self) -> Vec<Node>;

    /// The node that leads a group, if that can be found out.
    async fn leader(&self, _group: u32) -> Option<String> {
        None
    }

    /// Whether a node serves. A fault that may have stopped it for good asks this.
    async fn is_ready(&self, _node: &str) -> bool {
        true
    }

    /// Starts, or heals, an [`OwnFault`](crate::OwnFault).
    async fn own_fault(&self, name: &str, _node: &str, _heal: bool) -> Result<()> {
        bail!("there is no fault {name:?}")
    }

    /// For `Power`, on a node whose machine has no drive to do this: takes from its files, while it is down, what a
    /// power cut could.
    fn lose_unsynced(&self, node: &str, _seed: u64) -> Result<Loss> {
        bail!("nothing keeps a record of what {node} has synced")
    }

    /// For `Snapshots`: has a node take a snapshot and drop its log.
    async fn compact(&self, _node: &str) -> Result<()> {
        bail!("the target cannot be told to take a snapshot")
    }

    /// Adds load of its own where a step is aimed, until the signal. The clients spread theirs over the whole system,
    /// so little of it meets a moment that lasts milliseconds.
    async fn add_load(&self, _load: Load, _until: &Stop) {}

    /// For `Shards`.
    fn shards(&self) -> Result<&dyn Shards> {
        bail!("the target has no shards")
    }

    /// For `Members` and `Rejoin`.
    fn members(&self) -> Result<&dyn Members> {
        bail!("the target's members cannot be changed")
    }

    /// For `Failpoints`.
    fn failpoints(&self) -> Result<&dyn Failpoints> {
        bail!("the target has no failpoints")
    }

    /// For `Versions`.
    fn versions(&self) -> Result<&dyn Versions> {
        bail!("the target has only one version")
    }
}

/// What a step wants more of while it lasts.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Load {
    /// Reads at every node of this group, whichever leads.
    Reads(u32),
    /// Writes to this shard, faster than a move can catch up with them, until its present owner has given it up.
    Writes(u32),
}

/// Which group owns each shard.
pub struct ShardMap {
    /// Every group that could own a shard.
    pub groups: Vec<u32>,
    /// Those that have joined.
    pub joined: Vec<u32>,
    /// By shard number.
    pub owners: Vec<Option<u32>>,
    /// Whether every shard has reached its owner.
    pub settled: bool,
}

impl ShardMap {
    /// The groups that have not joined.
    pub fn absent(&self) -> Vec<u32> {
        self.groups.iter().copied().filter(|group| !self.joined.contains(group)).collect()
    }
}

/// A change to the shard map.
#[derive(Debug)]
pub enum Reconfiguration {
    /// These groups join.
    Join(Vec<u32>),
    /// These groups leave.
    Leave(Vec<u32>),
    /// Each shard goes to a group, all at once.
    Move(Vec<(u32, u32)>),
}

/// Moves shards between groups.
#[async_trait(?Send)]
pub trait Shards {
    /// The groups that served a shard when last seen. It answers at once, even during faults.
    fn owning(&self) -> Vec<u32>;
    /// The newest map.
    async fn map(&self) -> Result<ShardMap>;
    /// Returns when the change is decided, which is before the shards have moved.
    async fn change(&self, change: Reconfiguration) -> Result<()>;
}

/// Changes who is in a group. `Ability::Rejoin` takes `remove` and `rejoin`, and `Ability::Members` all but `rejoin`.
/// It can do without `dismiss`.
#[async_trait(?Send)]
pub trait Members {
    /// Has the others forget a node.
    async fn remove(&self, node: &str) -> Result<()>;

    /// Has the others forget a node, which goes on running until `remove` is called for it.
    async fn dismiss(&self, _node: &str) -> Result<()> {
        bail!("a node cannot outlive its membership")
    }

    /// Empties the folder of a node that has been removed and is down, and has the others expect it as a new member.
    async fn rejoin(&self, _node: &str) -> Result<()> {
        bail!("a node cannot come back under its old name")
    }

    /// Starts a new node as an observer, and gives its name.
    async fn add(&self, _group: u32) -> Result<String> {
        bail!("no node can be added")
    }

    /// Makes an observer a voter.
    async fn promote(&self, _node: &str) -> Result<()> {
        bail!("no node can be promoted")
    }

    /// Makes a voter the leader.
    async fn transfer(&self, _node: &str) -> Result<()> {
        bail!("leadership cannot be handed over")
    }
}

/// Changes which version of the system a node runs.
#[async_trait(?Send)]
pub trait Versions {
    /// `None` for a node that has only one.
    fn of(&self, node: &str) -> Option<NodeVersion>;
    /// Has a node that is down run another of its versions from its next start on, with the data that it has.
    async fn switch(&self, node: &str, version: usize) -> Result<()>;
}

/// The versions that a node can run.
#[derive(Clone, Debug)]
pub struct NodeVersion {
    /// The oldest comes first.
    pub names: Vec<String>,
    /// The position of the one that it runs.
    pub current: usize,
    /// When it may go back.
    pub downgrade: Downgrade,
    /// The groups that are upgraded before its own.
    pub after: Vec<u32>,
}

/// When a node may go back to the version before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Downgrade {
    /// An upgrade is for good.
    #[default]
    Never,
    /// As long as some node of its group still runs that version.
    WhileMixed,
    /// Even when the whole group has been upgraded.
    Always,
}

/// Named points in a node's code at which it can be held.
pub trait Failpoints {
    /// The points in an area: `vote`, `log`, `truncation`, `snapshot`, `install` or `move`.
    fn points(&self, area: &str) -> Vec<String>;
    /// Has a running node stop once at each of the points, and forgets where it was held before.
    fn arm(&self, node: &str, points: &[String], arming: Arming) -> Result<()>;
    /// Takes back what `arm` has asked of a node.
    fn disarm(&self, _node: &str, _points: &[String]) {}
    /// One of these points at which the node has been held, if there is one that has not been given yet.
    fn take_hold(&self, node: &str, points: &[String]) -> Option<String>;
}

/// How a node is to be held at a point.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Arming {
    /// The point is disarmed after this long.
    pub within: Duration,
    /// The node goes on by itself after this long.
    pub hold: Duration,
    /// Whether nothing in the node may become durable meanwhile. If not, only the work that passed the point waits.
    pub freezes: bool,
}
