//! Holds acknowledged writes against the final reads, which no level of isolation does by itself.
//!
//! A list shows each of its appends, and an untouched register shows that it has no write. Any other register
//! shows only its last version. That gives an edge from every acknowledged write to that version, and a write
//! is lost if the level's other edges put it after the version.

use super::accesses::{Access, Accesses, Datatype};
use super::dependencies::{Dependencies, Dependency, next_write};
use super::final_state::FinalStates;
use super::graph::{Direction, Graph};
use super::timing;
use crate::history::Packed;
use crate::options::{Consistency, Cycles};
use crate::report::Relation;
use foldhash::{HashMap, HashSet};
use std::collections::VecDeque;

/// The searches for lost writes together cross each edge at most so many times, after a first allowance.
/// Past that, the edges of the final reads still show as cycles.
const STEPS_PER_EDGE: usize = 20;
const FIRST_STEPS: usize = 10_000_000;

/// The writes to one key that are gone.
pub(super) struct Loss<'h> {
    pub key: u32,
    /// The number of writes that are lost, over all the nodes.
    pub count: usize,
    /// One of the writes, and a final read that lacks it.
    pub write: Committed<'h>,
    pub read: Access<'h>,
    pub proof: Proof<'h>,
}

/// A write that had committed before some final read began.
#[derive(Clone, Copy)]
pub(super) struct Committed<'h> {
    pub access: Access<'h>,
    /// If it was never acknowledged, a transaction that read it.
    pub seen_by: Option<u32>,
}

pub(super) enum Proof<'h> {
    /// The read cannot have returned what it did if it had the write.
    Absent,
    /// These edges lead from the writer of what was read to that of the lost write.
    Follows(Vec<Dependency>),
    /// This other final read has the write, and lacks the write that the first read has.
    Diverged { other: Access<'h>, its_loss: Committed<'h> },
}

impl Loss<'_> {
    /// Read uncommitted lets a write be read and then rolled back, so only an acknowledgement counts there.
    pub fn is_forbidden_at(&self, level: Consistency) -> bool {
        let rests_on_read = self.write.seen_by.is_some()
            || matches!(self.proof, Proof::Diverged { its_loss, .. } if its_loss.seen_by.is_some());
        !rests_on_read || level.implies(Consistency::ReadCommitted)
    }
}

/// A version that a register ends with on some node.
struct LastVersion<'h> {
    key: u32,
    read: Access<'h>,
    writer: u32,
    /// The other acknowledged writes, which it must have replaced.
    replaced: Vec<Committed<'h>>,
}

/// What the final reads show.
#[derive(Default)]
pub(super) struct Durability<'h> {
    /// The losses that need no edges. A key may have several, with different proofs.
    pub evident: Vec<Loss<'h>>,
    last_versions: Vec<LastVersion<'h>>,
    /// How many of the edges do not come from final reads. Those that do follow them.
    other_edges: usize,
    /// Whether any key has a final state.
    pub is_judged: bool,
    /// The rows that end up absent, and that several transactions may have deleted. It is unclear whose was the last.
    pub unclear: Vec<u32>,
}

impl<'h> Durability<'h> {
    /// Adds the edges that the registers' last versions give to `found`.
    pub fn infer(all: &Accesses<'h>, states: &FinalStates<'h>, found: &mut Dependencies<'h>) -> Durability<'h> {
        let mut durability = Durability { other_edges: found.edges.len(), ..Durability::default() };
        let repeated: HashSet<u32> = found.repeated.iter().map(|&(key, _)| key).collect();
        for (key, reads) in states.distinct(all.datatype) {
            durability.is_judged = true;
            let key_writes = KeyWrites { all, states, key };
            match all.datatype {
                Datatype::Lists => durability.add_absent(key, &reads, |read| key_writes.missing_appends(read)),
                _ => durability.add_register(&key_writes, &reads, repeated.contains(&key)),
            }
        }
        for LastVersion { key, read, writer, replaced } in &durability.last_versions {
            // After an acknowledged write, a row can be absent only because it was deleted.
            if all.is_delete(read.value) && !replaced.is_empty() {
                found.add(*writer, Relation::Wr, read.txn, *key);
                found.note_read_from(all.history, *writer, read.txn);
            }
            replaced.iter().for_each(|write| found.add(write.access.txn, Relation::Ww, *writer, *key));
        }
        durability
    }

    /// Acknowledged writes are a loss of their own, since more levels forbid theirs.
    fn add_absent(&mut self, key: u32, reads: &[Access<'h>], missing: impl Fn(Access<'h>) -> Vec<Committed<'h>>) {
        let missing = reads.iter().flat_map(|&read| missing(read).into_iter().map(move |write| (write, read)));
        let (acknowledged, seen): (Vec<_>, Vec<_>) = missing.partition(|(write, _)| write.seen_by.is_none());
        let lost = if acknowledged.is_empty() { seen } else { acknowledged };
        let distinct: HashSet<_> = lost.iter().map(|(write, _)| (write.access.txn, write.access.value)).collect();
        if let Some(&(write, read)) = lost.first() {
            self.evident.push(Loss { key, count: distinct.len(), write, read, proof: Proof::Absent });
        }
    }

    fn add_register(&mut self, key_writes: &KeyWrites<'_, 'h>, reads: &[Access<'h>], has_repeats: bool) {
        let key = key_writes.key;
        self.add_absent(key, reads, |read| key_writes.missing_writes(read));
        if has_repeats {
            return;
        }
        let is_unclear = |read: &Access| {
            key_writes.all.is_delete(read.value) && key_writes.versions_with(read.value).nth(1).is_some()
        };
        let has_value_to_lose =
            |&read: &Access<'h>| key_writes.committed_versions(read).iter().any(|write| !write.access.value.is_nil());
        self.unclear.extend(reads.iter().any(|read| is_unclear(read) && has_value_to_lose(read)).then_some(key));
        let version = |&read: &Access<'h>| {
            Some((read, key_writes.versions_with(read.value).next()?)).filter(|_| !is_unclear(&read))
        };
        let versions: Vec<(Access, Access)> = reads.iter().filter_map(version).collect();
        let mut divergence = None;
        for (place, &(read, version)) in versions.iter().enumerate() {
            let mut replaced = key_writes.committed_versions(read);
            let committed =
                |writes: &[Committed<'h>], txn: u32| writes.iter().find(|write| write.access.txn == txn).copied();
            divergence = divergence.or_else(|| {
                versions[..place].iter().find_map(|&(other, its_version)| {
                    let write = committed(&replaced, its_version.txn)?;
                    let its_loss = committed(&key_writes.committed_versions(other), version.txn)?;
                    Some(Loss { key, count: 1, write, read, proof: Proof::Diverged { other, its_loss } })
                })
            });
            replaced.retain(|write| write.seen_by.is_none() && write.access.txn != version.txn);
            self.last_versions.push(LastVersion { key, read, writer: version.txn, replaced });
        }
        self.evident.extend(divergence);
    }

    /// The writes that the level puts after the version which their register ends with.
    ///
    /// Read-write edges are left out. A cycle through one is as well explained by a stale read, and is shown as a
    /// cycle.
    pub fn overtaken(&self, all: &Accesses, found: &Dependencies, level: Consistency) -> Vec<Loss<'h>> {
        if self.last_versions.is_empty() {
            return Vec::new();
        }

        let cycles = level.cycles().min(Cycles::OfWritesAndReads);
        let graph = Graph::new(found, cycles, level.timing(), Direction::Forwards);
        let mut component = vec![None; graph.nodes.count()];
        for (number, members) in (0u32..).zip(graph.cyclic_components()) {
            members.into_iter().for_each(|node| component[node as usize] = Some(number));
        }
        let steps_left = FIRST_STEPS + STEPS_PER_EDGE * found.edges.len();
        let mut search = Search { graph: &graph, component, other_edges: self.other_edges, steps_left };
        let of_key = |versions: &[LastVersion<'h>]| {
            let mut loss = None;
            let mut lost = HashSet::default();
            for version in versions {
                let (writes, path) = search.followers(version);
                lost.extend(writes.iter().map(|write| write.access.txn));
                loss = loss.or(writes.first().map(|&write| (write, version.read, path)));
            }
            let (write, read, path) = loss?;
            let path = timing::edge_between(all.history, path[0].from, write.access.txn, level.timing())
                .filter(|_| path.len() > 1)
                .map_or(path, |edge| vec![edge]);
            Some(Loss { key: versions[0].key, count: lost.len(), write, read, proof: Proof::Follows(path) })
        };
        self.last_versions.chunk_by(|one, next| one.key == next.key).filter_map(of_key).collect()
    }
}

/// The writes to one key, to be held against its final reads.
struct KeyWrites<'a, 'h> {
    all: &'a Accesses<'h>,
    states: &'a FinalStates<'h>,
    key: u32,
}

impl<'h> KeyWrites<'_, 'h> {
    /// The writes, with their places among the key's accesses, that the final read had to find in place or replaced.
    fn committed(&self, read: Access<'h>) -> Vec<(usize, Committed<'h>)> {
        let history = self.all.history;
        let accesses = self.all.on_key(self.key);
        let is_earlier = |txn: u32| self.all.is_acknowledged_before(txn, read.txn);
        let earlier_reads = || accesses.iter().filter(|access| !access.is_write && is_earlier(access.txn));
        let readers = || -> HashMap<Packed, u32> {
            match self.all.datatype {
                Datatype::Lists => {
                    let longest = earlier_reads().max_by_key(|read| read.list().len());
                    longest.into_iter().flat_map(|read| read.list().map(|element| (element, read.txn))).collect()
                }
                _ => earlier_reads()
                    .filter(|read| !self.all.is_delete(read.value))
                    .map(|read| (read.value, read.txn))
                    .collect(),
            }
        };
        let mut known_readers = None;
        let committed = |(place, &access): (usize, &Access<'h>)| {
            let entry = history.entry(access.txn);
            if !access.is_write || entry.failed() || !self.states.covers(self.all, self.key, access.txn) {
                return None;
            }
            let seen_by = match entry.is_ok() {
                true => is_earlier(access.txn).then_some(None)?,
                false => Some(*known_readers.get_or_insert_with(readers).get(&access.value)?),
            };
            Some((place, Committed { access, seen_by }))
        };
        accesses.iter().enumerate().filter_map(committed).collect()
    }

    /// The last write of each transaction that the final read had to find in place or replaced.
    fn committed_versions(&self, read: Access<'h>) -> Vec<Committed<'h>> {
        let is_last = |&(place, _): &(usize, Committed)| next_write(self.all.on_key(self.key), place).is_none();
        self.committed(read).into_iter().filter(is_last).map(|(_, write)| write).collect()
    }

    fn missing_appends(&self, read: Access<'h>) -> Vec<Committed<'h>> {
        let present: HashSet<Packed> = read.list().collect();
        let committed = self.committed(read).into_iter().map(|(_, write)| write);
        committed.filter(|write| !present.contains(&write.access.value)).collect()
    }

    /// The writes that gave the register this value as the last step on it of a transaction that may have committed.
    fn versions_with(&self, value: Packed) -> impl Iterator<Item = Access<'h>> {
        let accesses = self.all.on_key(self.key);
        let is_it = move |&(place, access): &(usize, &Access)| {
            access.is_write
                && access.value == value
                && !self.all.history.entry(access.txn).failed()
                && next_write(accesses, place).is_none()
        };
        accesses.iter().enumerate().filter(is_it).map(|(_, &access)| access)
    }

    /// A register that ends untouched, or with a value that was never committed, has none of its writes.
    /// A value that nobody wrote is an anomaly of its own, and may be only a start that the check was not told of.
    fn missing_writes(&self, read: Access<'h>) -> Vec<Committed<'h>> {
        let is_known = read.value == self.all.initial || self.all.writer(self.key, read.value, read.txn).is_some();
        if is_known && self.versions_with(read.value).next().is_none() {
            self.committed_versions(read)
        } else {
            Vec::new()
        }
    }
}

struct Search<'a> {
    graph: &'a Graph<'a>,
    /// For each node, its strongly connected component, if that holds a cycle.
    component: Vec<Option<u32>>,
    other_edges: usize,
    steps_left: usize,
}

impl Search<'_> {
    /// The replaced writes that come after the version, the nearest first, and the path to that one.
    /// Each has an edge back to the version, so the search stays within one component.
    fn followers<'h>(&mut self, version: &LastVersion<'h>) -> (Vec<Committed<'h>>, Vec<Dependency>) {
        let component = self.component[version.writer as usize];
        let is_inside = |node: u32| component.is_some() && self.component[node as usize] == component;
        let suspects = version.replaced.iter().filter(|write| is_inside(write.access.txn));
        let mut suspects: HashMap<u32, Committed> = suspects.map(|&write| (write.access.txn, write)).collect();
        let mut followers = Vec::new();
        let mut reached_by = HashMap::<u32, Dependency>::default();
        let mut queue = VecDeque::from([version.writer]);
        while let Some(node) = queue.pop_front().filter(|_| !suspects.is_empty() && self.steps_left > 0) {
            let arcs = self.graph.arcs(node);
            self.steps_left = self.steps_left.saturating_sub(arcs.len());
            for arc in arcs.iter().filter(|arc| (arc.edge as usize) < self.other_edges && is_inside(arc.node)) {
                if arc.node != version.writer && !reached_by.contains_key(&arc.node) {
                    reached_by.insert(arc.node, self.graph.edges[arc.edge as usize]);
                    followers.extend(suspects.remove(&arc.node));
                    queue.push_back(arc.node);
                }
            }
        }
        let last = followers.first().map(|write| reached_by[&write.access.txn]);
        let backwards: Vec<Dependency> =
            std::iter::successors(last, |edge| reached_by.get(&edge.from).copied()).collect();
        (followers, self.graph.without_relays(backwards.into_iter().rev()))
    }
}
