//! What changed around an incident between two moments: faults, moves of its shard, and leaders.

use crate::analysis::fault::Fault;
use crate::analysis::incident::{Incident, Relevance};
use crate::analysis::words::counted;
use itertools::Itertools;
use std::fmt;

/// A sentence names the first few of each sort, so that many faults do not crowd out a move.
const MOST_OF_A_SORT: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Sort {
    /// A fault that began then, and hit nodes.
    Strike,
    /// A fault that ended then, or that names no nodes.
    OtherFault,
    Move,
    Failover,
}

/// In the order of time. As text, it can follow "there came".
pub struct Changes(Vec<(u64, Sort, String)>);

impl Changes {
    pub fn between(incident: &Incident, from: u64, to: u64) -> Changes {
        let recording = incident.recording;
        let topology = &recording.topology;
        let is_between =
            |fault: &&Fault| [fault.start, recording.end_of(fault)].iter().any(|time| (from..=to).contains(time));
        let is_near = |fault: &&Fault| !fault.is_routine && incident.relevance(fault) != Relevance::None;
        let faults = recording.faults.iter().filter(is_between).filter(is_near).map(|fault| {
            let (words, is_aimed) = (recording.brief(fault), !fault.nodes.is_empty());
            match fault.start < from {
                true => (recording.end_of(fault), Sort::OtherFault, format!("the end of {words}")),
                false => (fault.start, if is_aimed { Sort::Strike } else { Sort::OtherFault }, words),
            }
        });
        let moves = incident.moves(from, to).into_iter().map(|(shard, was, now)| {
            let (old, new, at) = (topology.name(was), topology.name(now.value), recording.clock(now.time));
            (now.time, Sort::Move, format!("the move of shard {shard} from {old} to {new} (seen at {at})"))
        });
        let failovers = incident.failovers(from, to).into_iter().map(|(was, now)| {
            (
                now.time,
                Sort::Failover,
                format!("{} taking over from {was} (seen at {})", now.value, recording.clock(now.time)),
            )
        });
        Changes(faults.chain(moves).chain(failovers).sorted_by_key(|&(time, ..)| time).collect())
    }

    pub fn sorts(&self) -> impl Iterator<Item = Sort> {
        self.0.iter().map(|&(_, sort, _)| sort)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let is_named = |&(place, (_, sort, _)): &(usize, &(u64, Sort, String))| {
            let most = if matches!(sort, Sort::Strike | Sort::Move) { MOST_OF_A_SORT } else { 1 };
            self.sorts().take(place).filter(|other| other == sort).count() < most
        };
        let named = self.0.iter().enumerate().filter(is_named).map(|(_, (.., words))| words).collect_vec();
        match self.0.len() - named.len() {
            _ if named.is_empty() => write!(f, "no new fault on these nodes, no move and no new leader"),
            0 => write!(f, "{}", named.iter().join("; then ")),
            more => write!(f, "{}; and {}", named.iter().join("; then "), counted(more, "more event")),
        }
    }
}
