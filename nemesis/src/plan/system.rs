//! What the nemesis asks of the system under test.

use anyhow::Result;
use futures_util::future::LocalBoxFuture;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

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

    /// For the `failpoint` fault.
    fn failpoints(&self) -> Option<&dyn Failpoints> {
        None
    }

    /// For the `power` and `snapshot` faults.
    fn disks(&self) -> Option<&dyn Disks> {
        None
    }

    /// For the `disk` and `corrupt` faults.
    fn faulty_disks(&self) -> Option<&dyn FaultyDisks> {
        None
    }

    /// For the `clock` fault.
    fn clocks(&self) -> Option<&dyn Clocks> {
        None
    }

    /// For [`member_by_roster`](crate::member_by_roster), and for a node whose disk is beyond repair.
    fn roster(&self) -> Option<&dyn Roster> {
        None
    }

    /// Whether a node serves. A fault that may have stopped it for good asks this.
    fn is_ready<'a>(&'a self, _node: &'a str) -> LocalBoxFuture<'a, bool> {
        Box::pin(async { true })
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
    fn unsynced(&self, _node: &str) -> Result<Vec<(PathBuf, u64)>> {
        Ok(Vec::new())
    }
    /// Takes from a stopped node's disk what a power cut could, as the seed decides. By default that is
    /// the ends of its [`Disks::unsynced`] files.
    fn cut_power(&self, node: &str, seed: u64) -> Result<Loss> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut loss = Loss::default();
        for (path, synced) in self.unsynced(node)? {
            let file = File::options().write(true).open(&path)?;
            let length = file.metadata()?.len();
            // Mostly all of it goes. Sometimes the cut falls inside a record.
            let kept = if rng.random_bool(0.6) { synced } else { rng.random_range(synced..length) };
            file.set_len(kept)?;
            loss.bytes += length - kept;
        }
        Ok(loss)
    }
    /// Lets none of a running node's syncs return before its power is cut, and says whether it can.
    /// What the node acknowledges meanwhile is sure not to be durable.
    fn stop_syncing(&self, _node: &str) -> bool {
        false
    }
    /// Whether a cut must wait until the nodes are back from the last, since otherwise they might never serve.
    fn recovers_slowly(&self) -> bool {
        false
    }
    /// Whose rules say what a power cut may take, if there is a choice.
    fn model(&self) -> Option<String> {
        None
    }
    /// Has a node take a snapshot and drop its log.
    fn compact(&self, node: String) -> LocalBoxFuture<'_, Result<()>>;
}

/// What a power cut took.
#[derive(Clone, Copy, Debug, Default)]
pub struct Loss {
    /// Bytes that were written and not synced.
    pub bytes: u64,
    /// Creates, renames and deletes that were undone.
    pub names: u64,
}

impl std::iter::Sum for Loss {
    fn sum<I: Iterator<Item = Loss>>(losses: I) -> Loss {
        losses.fold(Loss::default(), |all, loss| Loss { bytes: all.bytes + loss.bytes, names: all.names + loss.names })
    }
}

impl std::fmt::Display for Loss {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} unsynced bytes", self.bytes)?;
        if self.names > 0 { write!(f, " and {} unsynced changes of name", self.names) } else { Ok(()) }
    }
}

/// Named points in a node's code at which it can be held.
pub trait Failpoints {
    /// The points in an area: `vote`, `log`, `truncation`, `snapshot`, `install` or `move`.
    fn points(&self, area: &str) -> Vec<String>;
    /// Has a running node stop once at each of the points, and forgets where it was held before.
    fn arm(&self, node: &str, points: &[String], arming: Arming) -> Result<()>;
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

/// What is wrong with a disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ailment {
    /// Syncs do not return.
    Stalled,
    /// A sync that has pages to write fails with EIO. As on Linux those are then marked clean, so the next sync
    /// succeeds without them.
    FailingSyncs,
    /// Writes fail with EIO.
    FailingWrites,
    /// What would make a file longer fails with ENOSPC.
    Full,
}

/// Disks that can fail, and be damaged.
pub trait FaultyDisks {
    /// Gives how many calls the ailment before this one has hit.
    fn set_ailment(&self, node: &str, ailment: Option<Ailment>) -> Result<u64>;
    /// Whether a sync has failed, and the node may be waiting to try it again.
    fn awaits_retry(&self, _node: &str) -> bool {
        false
    }
    /// Whether the system promises to survive it when all replicas lose their unsynced data together.
    fn may_all_fail(&self) -> bool {
        true
    }
    /// The files that the node itself has written.
    fn data_files(&self, node: &str) -> Result<Vec<PathBuf>>;
    /// Hears that one of a stopped node's files has been changed behind its back.
    fn note_damage(&self, node: &str, file: &Path);
}

/// Each node's wall clock.
pub trait Clocks {
    /// `None` for a node that has none of its own.
    fn clock(&self, node: &str) -> Option<&crate::Clock>;
}

/// Takes a node out of the cluster, and brings it back as a new one. Each call may be repeated.
pub trait Roster {
    /// Has the others forget a node that is down.
    fn remove<'a>(&'a self, node: &'a str) -> LocalBoxFuture<'a, Result<()>>;
    /// Empties its folder.
    fn wipe(&self, node: &str) -> Result<()>;
    /// Has the others expect it.
    fn add<'a>(&'a self, node: &'a str) -> LocalBoxFuture<'a, Result<()>>;
    /// Hears that a change could be neither finished nor undone, so that the cluster is not to blame for what follows.
    fn give_up(&self, reason: String);
}
