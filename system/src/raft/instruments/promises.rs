//! Raft's votes and log ids, as the harness is told of them.

use crate::instruments::trace::{Ballot, EntryId, Promises};
use crate::protocol::raft::{LogId, Vote};

pub(crate) fn entry_id(id: LogId) -> EntryId {
    EntryId { leader: Ballot { term: id.leader_id.term, node: id.leader_id.node_id }, index: id.index }
}

/// That the vote is saved, and the log up to `last`.
pub(crate) fn promise_of(vote: Option<Vote>, last: Option<LogId>) -> Promises {
    let vote = vote.map(|vote| Ballot { term: vote.leader_id.term, node: vote.leader_id.node_id });
    Promises { vote: vote.unwrap_or_default(), log: last.map(entry_id), snapshot: None }
}
