//! What each node ends with: for each key, the node's last final reads that succeeded.

use super::accesses::{Access, Accesses, Datatype};
use crate::history::Packed;
use crate::options::Options;
use foldhash::HashMap;
use itertools::Itertools;
use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct FinalStates<'h> {
    /// The final reads of each key that has any, the latest first.
    reads: BTreeMap<u32, Vec<Access<'h>>>,
    replicas_may_differ: bool,
    /// The keys whose final reads all failed or timed out.
    pub unanswered: Vec<u32>,
}

impl<'h> FinalStates<'h> {
    /// A history that is still growing has none, since any final read may yet be repeated.
    pub fn of(all: &Accesses<'h>, options: &Options) -> FinalStates<'h> {
        let finals = || all.history.entries.iter().filter(|entry| entry.is_final);
        if options.is_unfinished || finals().next().is_none() {
            return FinalStates::default();
        }
        let by_key = (0..all.keys()).map(|key| (key, last_reads(all, key)));
        let reads: BTreeMap<_, _> = by_key.filter(|(_, reads)| !reads.is_empty()).collect();
        let asked = finals().filter(|entry| !entry.is_ok()).flat_map(|entry| all.keys_read_by(entry));
        let unanswered = asked.filter(|key| !reads.contains_key(key)).sorted().dedup().collect();
        FinalStates { reads, replicas_may_differ: options.replicas_may_differ, unanswered }
    }

    /// Each key that is to be judged, with the latest of its final states for each value that they have.
    pub fn distinct(&self, datatype: Datatype) -> impl Iterator<Item = (u32, Vec<Access<'h>>)> {
        let has_lists = datatype == Datatype::Lists;
        let value = move |read: &Access<'h>| if has_lists && read.list().is_empty() { Packed::NIL } else { read.value };
        self.reads.iter().filter_map(move |(&key, reads)| {
            let distinct: Vec<Access> = reads.iter().copied().unique_by(value).collect();
            if !self.replicas_may_differ || distinct.len() == 1 {
                return Some((key, distinct));
            }
            // A list that has all that the others have lacks only what every node lacks.
            let longest = *distinct.iter().filter(|_| has_lists).max_by_key(|read| read.list().len())?;
            distinct.iter().all(|read| longest.list().starts_with(&read.list())).then(|| (key, vec![longest]))
        })
    }

    /// Whether the key's final states must account for this transaction's writes. Where replicas may differ,
    /// a write may live on only at the node that took it.
    pub fn covers(&self, all: &Accesses, key: u32, writer: u32) -> bool {
        let node = |txn: u32| all.history.entry(txn).node;
        !self.replicas_may_differ || self.reads[&key].iter().any(|read| node(read.txn) == node(writer))
    }
}

/// The key's final reads that their node did not repeat, the latest first. Two that overlap both count.
pub(super) fn last_reads<'h>(all: &Accesses<'h>, key: u32) -> Vec<Access<'h>> {
    // A read that follows its own transaction's write shows nothing of the state.
    let firsts = all.on_key(key).chunk_by(|one, next| one.txn == next.txn).map(|own| own[0]);
    let mut last_calls = HashMap::default();
    let is_last = |access: &Access| {
        let entry = all.history.entry(access.txn);
        entry.is_final && !access.is_write && *last_calls.entry(entry.node).or_insert(entry.call) <= entry.ret
    };
    firsts.rev().filter(is_last).collect()
}
