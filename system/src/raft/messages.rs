//! Raft's messages on the wire.

use super::{SnapshotMeta, Types, Vote};
use crate::storage::SnapshotTag;
use bytes::Bytes;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse,
    VoteRequest, VoteResponse,
};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) enum RaftMessage {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    Transfer(TransferLeaderRequest<Types>),
    Snapshot(SnapshotChunk),
    /// Asks for the node's vote, and changes nothing.
    Witness,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SnapshotChunk {
    pub(super) vote: Vote,
    pub(super) meta: SnapshotMeta,
    pub(super) tag: SnapshotTag,
    pub(super) offset: u64,
    pub(super) bytes: Bytes,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum RaftAnswer {
    Appended(AppendEntriesResponse<Types>),
    Voted(VoteResponse<Types>),
    Transferred(TransferLeaderResponse<Types>),
    /// How much of the snapshot the follower has.
    Holding(u64),
    Installed(SnapshotResponse<Types>),
    Witnessed(Vote),
}
