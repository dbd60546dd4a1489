//! openraft's types as the store fills them in, and Raft's messages.

use super::{Applied, Command};
use crate::Member;
use crate::storage::{SnapshotFile, SnapshotTag};
use bytes::Bytes;
use openraft::BasicNode;
use openraft::raft::{
    AppendEntriesRequest, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse, VoteResponse,
};
use openraft::type_config::alias;
use serde::{Deserialize, Serialize};
use std::net::SocketAddr;

openraft::declare_raft_types!(
    pub(crate) Types: D = Command, R = Applied
);

pub(crate) type Entry = alias::EntryOf<Types>;
pub(crate) type LogId = alias::LogIdOf<Types>;
pub(crate) type Vote = alias::VoteOf<Types>;
pub(crate) type Membership = alias::StoredMembershipOf<Types>;
pub(crate) type SnapshotMeta = alias::SnapshotMetaOf<Types>;
pub(crate) type Snapshot = alias::SnapshotOf<Types, SnapshotFile>;

pub(crate) fn address(node: &BasicNode) -> SocketAddr {
    node.addr.parse().expect("only socket addresses are stored")
}

pub(crate) fn founding(members: &[Member]) -> openraft::Membership<u64, BasicNode> {
    let voters = members.iter().filter(|member| member.voter).map(|member| member.id.number).collect();
    let nodes = members.iter().map(|member| (member.id.number, BasicNode::new(member.address)));
    openraft::Membership::new(vec![voters], std::collections::BTreeMap::from_iter(nodes))
        .expect("every voter is a node")
}

#[derive(Serialize, Deserialize)]
pub(crate) enum RaftMessage {
    Append(AppendEntriesRequest<Types>),
    Vote(Candidacy),
    PreVote(Candidacy),
    Transfer(TransferLeaderRequest<Types>),
    Snapshot(SnapshotChunk),
    /// Asks for the node's vote, and changes nothing.
    #[serde(rename = "Witness")]
    HighestVote,
}

/// A request for a vote. openraft's own type has changed its encoding from one release to the next.
#[derive(Serialize, Deserialize)]
pub(crate) struct Candidacy {
    pub vote: Vote,
    pub last_log_id: Option<LogId>,
    /// The leader is handing over to this candidate, so voters do not wait for its lease to end.
    pub is_transfer: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Appended {
    Success,
    /// The follower lacks the entry before the first one that was sent.
    Conflict,
    HigherVote(Vote),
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
    Appended(Appended),
    Voted(VoteResponse<Types>),
    Transferred(TransferLeaderResponse<Types>),
    /// How much of the snapshot the follower has.
    Holding(u64),
    Installed(SnapshotResponse<Types>),
    #[serde(rename = "Witnessed")]
    HighestVote(Vote),
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These are the bytes of protocol 2, which nodes of earlier builds send and expect.
    #[test]
    fn votes_and_answers_to_entries_keep_their_encoding() {
        let candidacy = Candidacy { vote: Vote::new(2, 1), last_log_id: None, is_transfer: true };
        let request = rmp_serde::to_vec(&RaftMessage::Vote(candidacy)).unwrap();
        assert_eq!(request, b"\x81\xa4Vote\x93\x92\x92\x02\x01\xc2\xc0\xc3");
        let answer = rmp_serde::to_vec(&RaftAnswer::Appended(Appended::Conflict)).unwrap();
        assert_eq!(answer, b"\x81\xa8Appended\xa8Conflict");
    }
}
