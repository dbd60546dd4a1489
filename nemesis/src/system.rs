//! What the nemesis asks of the system under test.

use anyhow::Result;
use futures_util::future::LocalBoxFuture;
use std::path::PathBuf;

/// A process with a host of the same name.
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

/// A running system. Only `nodes` is required; a fault that needs more is offered only if it is there.
pub trait System {
    /// The current nodes.
    fn nodes(&self) -> Vec<Node>;

    /// The node that leads a group, if that can be found out.
    fn leader(&self, _group: u32) -> LocalBoxFuture<'_, Option<String>> {
        Box::pin(async { None })
    }

    /// Starts, or heals, a fault whose name the nemesis does not know.
    fn own_fault<'a>(&'a self, name: &'a str, _node: &'a str, _heal: bool) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async move { anyhow::bail!("there is no fault {name:?}") })
    }

    /// For reconfiguration.
    fn shards(&self) -> Option<&dyn Shards> {
        None
    }

    /// For the `member` fault.
    fn members(&self) -> Option<&dyn Members> {
        None
    }

    /// For the `power` and `snapshot` faults.
    fn disks(&self) -> Option<&dyn Disks> {
        None
    }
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
pub trait Shards {
    /// The groups that served a shard when last seen. It answers at once, even during faults.
    fn owning(&self) -> Vec<u32>;
    /// The newest map.
    fn map(&self) -> LocalBoxFuture<'_, Result<ShardMap>>;
    /// Returns when the change is decided, which is before the shards have moved.
    fn change(&self, change: Reconfiguration) -> LocalBoxFuture<'_, Result<()>>;
}

/// Changes who is in a group.
pub trait Members {
    /// Starts a new node as an observer, and gives its name.
    fn add(&self, group: u32) -> LocalBoxFuture<'_, Result<String>>;
    /// Makes an observer a voter.
    fn promote(&self, node: String) -> LocalBoxFuture<'_, Result<()>>;
    /// Removes a node, and stops it for good.
    fn remove(&self, node: String) -> LocalBoxFuture<'_, Result<()>>;
    /// Makes a voter the leader.
    fn transfer(&self, node: String) -> LocalBoxFuture<'_, Result<()>>;
}

/// What is on the nodes' disks.
pub trait Disks {
    /// Each file of a stopped node that is longer than its synced length, with that length.
    fn unsynced(&self, node: &str) -> Result<Vec<(PathBuf, u64)>>;
    /// Has a node take a snapshot and drop its log.
    fn compact(&self, node: String) -> LocalBoxFuture<'_, Result<()>>;
}
