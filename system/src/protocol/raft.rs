//! openraft's types as the store fills them in, and Raft's messages.

use super::{Applied, Command};
use crate::storage::{SnapshotFile, SnapshotTag};
use bytes::Bytes;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse,
    VoteRequest, VoteResponse,
};
use openraft::type_config::alias;
use serde::{Deserialize, Serialize};

openraft::declare_raft_types!(
    pub(crate) Types: D = Command, R = Applied
);

pub(crate) type Entry = alias::EntryOf<Types>;
pub(crate) type LogId = alias::LogIdOf<Types>;
pub(crate) type Vote = alias::VoteOf<Types>;
pub(crate) type Membership = alias::StoredMembershipOf<Types>;
pub(crate) type SnapshotMeta = alias::SnapshotMetaOf<Types>;
pub(crate) type Snapshot = alias::SnapshotOf<Types, SnapshotFile>;

#[derive(Serialize, Deserialize)]
pub(crate) enum RaftMessage {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    Transfer(TransferLeaderRequest<Types>),
    Snapshot(SnapshotChunk),
    /// Asks for the node's vote, and changes nothing.
    #[serde(rename = "Witness")]
    HighestVote,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SnapshotChunk {
    pub vote: Vote,
    pub meta: SnapshotMeta,
    pub tag: SnapshotTag,
    pub offset: u64,
    pub bytes: Bytes,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum RaftAnswer {
    Appended(AppendEntriesResponse<Types>),
    Voted(VoteResponse<Types>),
    Transferred(TransferLeaderResponse<Types>),
    /// How much of the snapshot the follower has.
    Holding(u64),
    Installed(SnapshotResponse<Types>),
    #[serde(rename = "Witnessed")]
    HighestVote(Vote),
}
