//! What nodes and the controller report about themselves.

use crate::{Config, ConfigNum, GroupId, Member, NodeId, ShardId, ShardState};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// A node's part in its group, as it sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Role {
    /// Answers requests. A leader that is cut off keeps this role until it hears of a newer one.
    Leader,
    /// Votes and replicates.
    Follower,
    /// Is asking for votes.
    Candidate,
    /// Replicates, and never counts towards a quorum.
    Observer,
}

/// One node's own view.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NodeStatus {
    /// The node's name.
    pub id: NodeId,
    /// Its part in its group.
    pub role: Role,
    /// Its Raft term.
    pub term: u64,
    /// The index of the last log entry that it applied.
    pub applied: u64,
    /// The configuration that it has reached.
    pub config: ConfigNum,
    /// The shards that it holds. A controller node holds none.
    pub shards: Vec<ShardStatus>,
    /// Its group's members.
    pub members: Vec<Member>,
    /// How many snapshots it has taken from a leader since the process started.
    pub snapshots_installed: u64,
}

/// A shard at one node.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ShardStatus {
    /// Which shard.
    pub shard: ShardId,
    /// Whether it is served or moving.
    pub state: ShardState,
    /// How many keys the node holds of it.
    pub keys: usize,
}

/// How far the groups have got with the newest configuration, as the controller knows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Progress {
    /// The newest configuration.
    pub config: Config,
    /// The groups with a move still to finish. When there are none, every shard is where `config` says.
    pub moving: BTreeSet<GroupId>,
    /// The groups that may be shut down: they are not joined, hold nothing and are owed no answer.
    pub drained: BTreeSet<GroupId>,
}
