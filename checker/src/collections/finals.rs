//! Which reads of a key show the state that it ended in.

use super::ops::{Op, Ops};
use crate::history::{IndexMap, NEVER};
use foldhash::HashSet;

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

/// The latest reads of one replica.
struct Attempts<'h> {
    last: Op<'h>,
    /// The last read that succeeded, after those that overlap it.
    successes: Vec<Op<'h>>,
}

/// The operations here may lack their results.
#[derive(Default)]
pub(super) struct Finals<'h> {
    /// The last successful reads of each replica, in the order of their invocations. A replica has
    /// several if they overlap.
    pub states: Vec<Op<'h>>,
    /// The last successful read of each node that may have changed since.
    pub outdated: Vec<Op<'h>>,
    /// The last attempt on each node that was asked for its final state and never gave it.
    pub unanswered: Vec<Op<'h>>,
    /// Whether the history itself says which reads are final.
    pub is_marked: bool,
    /// The position of the last event at which a write began or was acknowledged.
    pub load_end: u32,
    /// How many reads succeeded, and the last of them.
    pub reads: usize,
    pub last_read: Option<Op<'h>>,
    pub names_nodes: bool,
    /// The nodes on which some operation succeeded.
    serving: HashSet<u32>,
}

impl<'h> Finals<'h> {
    pub fn of(ops: Ops<'h>, clients: Clients) -> Finals<'h> {
        let (mut finals, mut by_replica) = (Finals::default(), IndexMap::<Replica, Attempts>::default());
        for op in ops.iter() {
            finals.names_nodes |= op.node.is_some();
            finals.serving.extend(op.entry.node.filter(|_| op.entry.is_ok()));
            if op.f != "read" {
                let end = if op.entry.is_ok() { op.entry.ret } else { op.entry.call };
                finals.load_end = finals.load_end.max(if op.entry.failed() { 0 } else { end });
                continue;
            }
            // Only the reads from the first mark on count.
            if op.entry.is_final && !std::mem::replace(&mut finals.is_marked, true) {
                by_replica.clear();
            }
            let replica = match op.entry.node {
                Some(node) => Replica::Node(node),
                None if finals.is_marked || clients == Clients::BoundToNodes => Replica::Process(op.entry.process),
                None => Replica::Only,
            };
            let read = op.without_result();
            let attempts =
                by_replica.entry(replica).or_insert_with(|| Attempts { last: read.clone(), successes: Vec::new() });
            if read.entry.is_ok() {
                attempts.successes.retain(|earlier| earlier.entry.ret > read.entry.call);
                attempts.successes.push(read.clone());
                (finals.reads, finals.last_read) = (finals.reads + 1, Some(read.clone()));
            }
            attempts.last = read;
        }
        let last_start = finals.last_read.as_ref().map_or(NEVER, |read| read.entry.call);
        by_replica.into_iter().for_each(|(replica, attempts)| finals.take_in(replica, attempts, last_start));
        finals.states.sort_unstable_by_key(|read| read.entry.call);
        finals
    }

    /// `last_start` is when the last successful read of any replica began.
    fn take_in(&mut self, replica: Replica, attempts: Attempts<'h>, last_start: u32) {
        let is_node = matches!(replica, Replica::Node(_));
        let Some(last) = attempts.successes.last().cloned() else {
            self.unanswered.extend((is_node && self.is_marked).then_some(attempts.last));
            return;
        };
        // After a read that did not succeed, a client may have gone on as another process.
        let was_given_up = !attempts.last.entry.is_ok();
        let is_settled =
            if self.is_marked { is_node || !was_given_up } else { last.entry.call > self.load_end && !was_given_up };
        let before = self.states.len();
        self.states.extend(attempts.successes.into_iter().filter(|read| is_settled || read.entry.ret > last_start));
        if is_node && self.states.len() == before {
            self.outdated.push(last);
        }
    }

    /// When the first of the states began to be read.
    pub fn start(&self) -> u32 {
        self.states.first().map_or(NEVER, |read| read.entry.call)
    }

    pub fn is_state(&self, read: &Op) -> bool {
        self.states.binary_search_by_key(&read.entry.call, |state| state.entry.call).is_ok()
    }

    /// Whether it is a final read that was repeated, to let its replica catch up.
    pub fn is_superseded(&self, read: &Op) -> bool {
        read.entry.is_final && !self.is_state(read)
    }

    /// Why some replica's final state is not known, although the history asked for it. A node that plainly
    /// refuses, or that never served a request, may be one that serves no reads, unless `every_node_serves`.
    pub fn gap(&self, every_node_serves: bool) -> Option<String> {
        if self.is_marked && self.states.is_empty() {
            return Some("no final read succeeded, so what the system ended with is not known".into());
        }
        let has_served = |node: Option<u32>| node.is_some_and(|node| self.serving.contains(&node));
        let matters = |read: &&Op| every_node_serves || (!read.entry.failed() && has_served(read.entry.node));
        let node = self.unanswered.iter().find(matters)?.node?;
        Some(format!("{} answered no final read, so what it ended with is not known", node.escape_debug()))
    }
}
