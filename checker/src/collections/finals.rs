//! Which reads of a key show the state that it ended in.

use super::ops::Op;
use crate::history::{IndexMap, NEVER};

/// What tells one replica's reads from another's where the history names no nodes and marks no final reads.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Clients {
    /// Nothing does, so a later read by any process supersedes an earlier one.
    Interchangeable,
    /// Each process talks to one node and ends with a read of it, as in Maelstrom.
    BoundToNodes,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Replica {
    Node(u32),
    Process(i64),
    Only,
}

#[derive(Default)]
pub(super) struct Finals<'a, 'h> {
    /// The last successful reads of each replica, in the order of their invocations. A replica has
    /// several if they overlap.
    pub states: Vec<&'a Op<'h>>,
    /// The last successful read of each node that may have changed since.
    pub outdated: Vec<&'a Op<'h>>,
    /// The last attempt on each node that was asked for its final state and never gave it.
    pub unanswered: Vec<&'a Op<'h>>,
    /// Whether the history itself says which reads are final.
    pub is_marked: bool,
    /// The position of the last event at which a write began or was acknowledged.
    pub load_end: u32,
}

impl<'a, 'h> Finals<'a, 'h> {
    pub fn of(ops: &'a [Op<'h>], clients: Clients) -> Finals<'a, 'h> {
        let writes = ops.iter().filter(|op| op.f != "read" && !op.entry.failed());
        let load_end = writes.map(|op| if op.entry.is_ok() { op.entry.ret } else { op.entry.call }).max().unwrap_or(0);
        let first_mark = ops.iter().position(|op| op.f == "read" && op.entry.is_final);
        let is_marked = first_mark.is_some();
        let reads = || ops[first_mark.unwrap_or(0)..].iter().filter(|op| op.f == "read");

        let mut by_replica = IndexMap::<Replica, Vec<&Op>>::default();
        for read in reads() {
            let replica = match read.entry.node {
                Some(node) => Replica::Node(node),
                None if is_marked || clients == Clients::BoundToNodes => Replica::Process(read.entry.process),
                None => Replica::Only,
            };
            by_replica.entry(replica).or_default().push(read);
        }

        let last_start = reads().rfind(|read| read.entry.is_ok()).map_or(NEVER, |read| read.entry.call);
        let mut finals = Finals { is_marked, load_end, ..Finals::default() };
        for (replica, attempts) in by_replica {
            finals.take_in(replica, &attempts, last_start);
        }
        finals.states.sort_unstable_by_key(|read| read.position);
        finals
    }

    /// `last_start` is when the last successful read of any replica began.
    fn take_in(&mut self, replica: Replica, attempts: &[&'a Op<'h>], last_start: u32) {
        let is_node = matches!(replica, Replica::Node(_));
        let last_attempt = attempts[attempts.len() - 1];
        let Some(&last) = attempts.iter().rfind(|read| read.entry.is_ok()) else {
            self.unanswered.extend((is_node && self.is_marked).then_some(last_attempt));
            return;
        };
        // After a read that did not succeed, a client may have gone on as another process.
        let was_given_up = last.position != last_attempt.position;
        let is_settled =
            if self.is_marked { is_node || !was_given_up } else { last.entry.call > self.load_end && !was_given_up };
        let is_state = |read: &&Op| {
            let is_among_very_last = read.entry.ret > last_start;
            read.entry.is_ok() && read.entry.ret > last.entry.call && (is_settled || is_among_very_last)
        };
        let before = self.states.len();
        self.states.extend(attempts.iter().copied().filter(is_state));
        if is_node && self.states.len() == before {
            self.outdated.push(last);
        }
    }

    pub fn is_state(&self, read: &Op) -> bool {
        self.states.binary_search_by_key(&read.position, |state| state.position).is_ok()
    }

    /// Whether it is a final read that was repeated, to let its replica catch up.
    pub fn is_superseded(&self, read: &Op) -> bool {
        read.entry.is_final && !self.is_state(read)
    }

    /// Why some replica's final state is not known, although the history asked for it. A node that plainly
    /// refuses, or that never served a request, may be one that serves no reads, unless `every_node_serves`.
    pub fn gap(&self, ops: &[Op], every_node_serves: bool) -> Option<String> {
        if self.is_marked && self.states.is_empty() {
            return Some("no final read succeeded, so what the system ended with is not known".into());
        }
        let has_served = |node: Option<u32>| ops.iter().any(|op| op.entry.is_ok() && op.entry.node == node);
        let matters = |read: &&&Op| every_node_serves || (!read.entry.failed() && has_served(read.entry.node));
        let node = self.unanswered.iter().find(matters)?.node?;
        Some(format!("{} answered no final read, so what it ended with is not known", node.escape_debug()))
    }
}
