//! Every message that a store node takes and answers.

use super::raft::{RaftAnswer, RaftMessage};
use crate::controller::{Change, ChangeResult, Directory, Registration};
use crate::duplicates::{Receipt, WriteId};
use crate::group::{Changes, Chunk, Handover, KeyWrite, NotServing, Watched, WriteResult};
use crate::ids::Key;
use crate::{Config, ConfigNum, GroupId, NodeId, NodeStatus, Progress};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

/// How long a node holds a request that waits for a change before it says "not yet".
pub(crate) const LONG_POLL: Duration = Duration::from_millis(250);

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    // To any node.
    Locate,
    Status,
    Compact,
    // To a group's leader.
    Get(Key),
    Write(KeyWrite),
    Gets(Vec<Key>),
    Writes(Vec<KeyWrite>),
    // To the controller's leader.
    Query(Option<ConfigNum>),
    Change(WriteId, Change),
    Progress,
    // To either kind of leader.
    Member(MemberChange),
    // Between nodes.
    Register(Registration),
    Follow {
        group: GroupId,
        incarnation: u64,
        next: ConfigNum,
    },
    Pull(Handover, Option<Key>),
    // The source freezes the shard if these are the last changes. With `is_stalled` it slows the shard's writers, where
    // an older version freezes the shard at once.
    CatchUp {
        handover: Handover,
        after: u64,
        is_stalled: bool,
    },
    Release(Handover),
    Raft(Box<RaftMessage>),
    Announce(Directory),
    // For watches. A node of an older version takes these for malformed frames.
    /// Any node that can read this answers it.
    KnowsWatches,
    /// With no revision, it asks for the shard's present one.
    Watch {
        key: Key,
        after: Option<u64>,
    },
    RevisionOf(Key, WriteId),
    /// As `CatchUp`, and with the events after `revision`.
    CatchUpWithEvents {
        handover: Handover,
        after: u64,
        is_stalled: bool,
        revision: u64,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum MemberChange {
    AddObserver(NodeId, SocketAddr),
    Promote(NodeId),
    Remove(NodeId),
    Transfer(NodeId),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Answer {
    Done,
    Located(Location),
    Status(NodeStatus),
    Value(Option<Bytes>),
    Wrote(Receipt<WriteResult>),
    /// A reply to each of some writes, or to as many gets as fit, in order.
    Each(Vec<Reply>),
    Config(Arc<Config>),
    Changed(Receipt<ChangeResult>),
    Progress(Progress),
    /// Whether the node was a member.
    Removed(bool),
    Chunk(Chunk),
    Changes(Changes),
    Raft(RaftAnswer),
    Watched(Watched),
    Revision(Option<u64>),
}

/// A node's hints for routing. They may be stale, and nothing but speed depends on them.
#[derive(Serialize, Deserialize)]
pub(crate) struct Location {
    pub leads: bool,
    pub term: u64,
    pub config: Arc<Config>,
    pub directory: Directory,
}

/// With any refusal but `Unknown`, this attempt changed nothing and never will.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("the node is not a leader with a quorum")]
    NotLeader,
    #[error("{}", match .0 { NotServing::NotOwner(_) => "the group does not own the shard", NotServing::Arriving(_) => "the shard is still arriving" })]
    NotServing(NotServing),
    #[error("the node has {} requests in flight, which is its limit", crate::limits::REQUESTS_IN_FLIGHT)]
    Busy,
    #[error("{0}")]
    NotYet(String),
    /// Trying again will not help.
    #[error("{0}")]
    Invalid(String),
    #[error("the node could not commit in time")]
    Unknown,
}

pub(crate) type Reply = Result<Answer, Refusal>;

impl Request {
    /// What it counts for among those in flight.
    pub fn operations(&self) -> usize {
        match self {
            Self::Gets(keys) => keys.len(),
            Self::Writes(writes) => writes.len(),
            _ => 1,
        }
    }

    /// Whether only a version with watches can read it.
    pub fn needs_watches(&self) -> bool {
        matches!(self, Self::KnowsWatches | Self::Watch { .. } | Self::RevisionOf(..) | Self::CatchUpWithEvents { .. })
    }

    /// How long an answer may take before the caller looks for a better node to ask.
    pub fn expected_time(&self) -> Duration {
        match self {
            Self::Follow { .. } | Self::Pull(..) | Self::CatchUp { .. } | Self::Release(_) => LONG_POLL * 2,
            Self::Watch { .. } | Self::CatchUpWithEvents { .. } => LONG_POLL * 2,
            Self::Member(_) => Duration::from_secs(1),
            _ => Duration::from_millis(100),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These are the bytes of protocol 2, in which a write and the progress were fields of their variants.
    #[test]
    fn writes_and_progress_keep_their_encoding() {
        let write = b"\x81\xa5Write\x93\x93\x01\x02\x03\xa1k\xa6Delete";
        assert_eq!(rmp_serde::to_vec(&rmp_serde::from_slice::<Request>(write).unwrap()).unwrap(), write);
        let progress = b"\x81\xa8Progress\x93\x94\x01\x90\x90\x90\x91\x02\x90";
        assert_eq!(rmp_serde::to_vec(&rmp_serde::from_slice::<Answer>(progress).unwrap()).unwrap(), progress);
    }
}
