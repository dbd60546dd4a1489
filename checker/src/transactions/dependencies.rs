//! What is known of the order of the transactions.

use super::accesses::Access;
use super::bad_read::{BadRead, Flaw};
use crate::history::{Compact, Packed};
use crate::options::Timing;
use crate::report::Relation;
use foldhash::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};

/// The key of an edge that rests on none.
pub(super) const NO_KEY: u32 = u32::MAX;

/// An edge of the graph, in the few bytes that millions of them can afford. Its ends are transactions or relays.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Dependency {
    pub from: u32,
    pub to: u32,
    pub relation: Relation,
    pub key: u32,
    /// The edge holds only at levels that keep this order.
    pub needs: Timing,
}

/// Numbers the relays, after the transactions. Many edges into a relay and many out of it stand for an
/// edge from each to each, which keeps their number linear.
pub(super) struct Vertices(AtomicU32);

impl Vertices {
    pub fn after(transactions: u32) -> Vertices {
        Vertices(AtomicU32::new(transactions))
    }

    pub fn new_relay(&self) -> u32 {
        self.0.fetch_add(1, Ordering::Relaxed)
    }
}

/// The last value that one transaction wrote to a key.
pub(super) struct Version {
    pub writer: u32,
    pub readers: Vec<u32>,
}

/// Versions of a key that the reads do not put in order.
pub(super) struct Unordered {
    pub key: u32,
    pub versions: Vec<Version>,
}

impl Unordered {
    /// The key, and the versions whose writers count.
    pub fn among(&self, counts: impl Fn(u32) -> bool) -> (u32, Vec<&Version>) {
        (self.key, self.versions.iter().filter(|version| counts(version.writer)).collect())
    }
}

/// A read that did not find a row, and whose place among the row's versions the edges do not settle.
pub(super) struct OpenRead {
    pub key: u32,
    pub reader: u32,
    pub is_by_predicate: bool,
    /// It would not have found the row as that was at the start.
    pub starts_hidden: bool,
    /// The writers of the later versions that it would not have found, and of those that it would have.
    pub hiding: Vec<u32>,
    pub showing: Vec<u32>,
}

impl OpenRead {
    /// The relation from a writer that comes before it.
    pub fn sees(&self) -> Relation {
        if self.is_by_predicate { Relation::Wrp } else { Relation::Wr }
    }

    /// The relation to a writer that comes after it.
    pub fn misses(&self) -> Relation {
        if self.is_by_predicate { Relation::Rwp } else { Relation::Rw }
    }
}

/// The edges and the bad reads that some keys show.
#[derive(Default)]
pub(super) struct Dependencies<'h> {
    pub edges: Vec<Dependency>,
    /// The number of transactions, and of those with the relays. Both are known only once the parts are joined.
    pub transactions: u32,
    pub vertices: u32,
    pub bad_reads: Vec<BadRead<'h>>,
    pub unordered: Vec<Unordered>,
    pub open_reads: Vec<OpenRead>,
    /// For each transaction of unknown outcome that has turned out to have committed, one that read from it.
    pub seen_by: HashMap<u32, u32>,
    /// The keys on which it is unclear whom a read has read from, each with a write that repeats a value.
    pub repeated: Vec<(u32, Access<'h>)>,
}

impl<'h> Dependencies<'h> {
    pub fn add(&mut self, from: u32, relation: Relation, to: u32, key: u32) {
        self.add_needing(Dependency { from, to, relation, key, needs: Timing::Any });
    }

    pub fn add_needing(&mut self, edge: Dependency) {
        if edge.from != edge.to {
            self.edges.push(edge);
        }
    }

    /// Puts each of the readers before each of the writers but itself. Both are sorted.
    pub fn add_overwriting(&mut self, readers: &[u32], writers: &[u32], key: u32, needs: Timing, vertices: &Vertices) {
        let mut add = |from, to| self.add_needing(Dependency { from, to, relation: Relation::Rw, key, needs });
        if readers.len() <= 2 || writers.len() <= 2 {
            readers.iter().for_each(|&reader| writers.iter().for_each(|&writer| add(reader, writer)));
            return;
        }
        let relay = vertices.new_relay();
        writers.iter().for_each(|&writer| add(relay, writer));
        // Through the relay, one that is both would come before itself. Two such make a cycle anyway.
        let mut first_of_both = None;
        for &reader in readers {
            match (writers.binary_search(&reader).is_ok(), first_of_both) {
                (false, _) => add(reader, relay),
                (true, Some(first)) => add(reader, first),
                (true, None) => {
                    first_of_both = Some(reader);
                    writers.iter().for_each(|&writer| add(reader, writer));
                }
            }
        }
    }

    pub fn note_read_from(&mut self, history: Compact, writer: u32, reader: u32) {
        if !history.entry(writer).is_ok() {
            self.seen_by.entry(writer).or_insert(reader);
        }
    }

    pub fn has_committed(&self, history: Compact, txn: u32) -> bool {
        history.entry(txn).is_ok() || self.seen_by.contains_key(&txn)
    }

    pub fn join(parts: Vec<Dependencies<'h>>, transactions: u32, vertices: Vertices) -> Dependencies<'h> {
        let mut all = Dependencies { transactions, vertices: vertices.0.into_inner(), ..Dependencies::default() };
        all.edges.reserve(parts.iter().map(|part| part.edges.len()).sum());
        for part in parts {
            all.edges.extend(part.edges);
            all.bad_reads.extend(part.bad_reads);
            all.unordered.extend(part.unordered);
            all.open_reads.extend(part.open_reads);
            all.repeated.extend(part.repeated);
            part.seen_by.into_iter().for_each(|(writer, reader)| _ = all.seen_by.entry(writer).or_insert(reader));
        }
        all
    }
}

/// The place of each value's write among a key's accesses.
pub(super) type Writes<'h> = HashMap<Packed<'h>, usize>;

/// The error is a write of a value that is not unique.
/// A transaction that failed may have been tried again with the same values.
pub(super) fn writes_by_value<'h>(history: Compact, accesses: &[Access<'h>]) -> Result<Writes<'h>, Access<'h>> {
    writes_by_value_but(history, accesses, |_| false)
}

/// Like [`writes_by_value`], but some values are left out, and may be repeated.
pub(super) fn writes_by_value_but<'h>(
    history: Compact,
    accesses: &[Access<'h>],
    is_left_out: impl Fn(Packed) -> bool,
) -> Result<Writes<'h>, Access<'h>> {
    let mut places = HashMap::default();
    let failed = |place: usize| history.entry(accesses[place].txn).failed();
    for (place, write) in
        accesses.iter().enumerate().filter(|(_, access)| access.is_write && !is_left_out(access.value))
    {
        let known = places.entry(write.value).or_insert(place);
        if failed(*known) {
            *known = place;
        } else if *known != place && !failed(place) {
            return Err(*write);
        }
    }
    Ok(places)
}

/// The write of the same transaction that follows this access.
pub(super) fn next_write<'h>(accesses: &[Access<'h>], place: usize) -> Option<Access<'h>> {
    let own = accesses[place + 1..].iter().take_while(|access| access.txn == accesses[place].txn);
    own.copied().find(|access| access.is_write)
}

/// Two transactions that read one version and then wrote, whatever the order of their writes.
pub(super) fn lost_updates<'h>(accesses: &[Access<'h>], key: u32, is_list: bool, bad_reads: &mut Vec<BadRead<'h>>) {
    let mut first_readers = HashMap::<Packed, Access>::default();
    for own in accesses.chunk_by(|one, next| one.txn == next.txn) {
        let read = own[0];
        if read.is_write || !own.iter().any(|access| access.is_write) {
            continue;
        }
        let version = if is_list && read.list().is_empty() { Packed::NIL } else { read.value };
        let first = *first_readers.entry(version).or_insert(read);
        if first.txn != read.txn {
            bad_reads.push(BadRead { key, read, flaw: Flaw::LostUpdate { other: first.txn } });
        }
    }
}
