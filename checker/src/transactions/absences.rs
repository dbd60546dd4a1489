//! What it shows that a read did not find a row: a read of nil, or a predicate read that left the key out.
//!
//! The read chose a version that hides the row from it, which is the unborn one, a delete, or a value that does not
//! match. Where only one does, its edges are known. Where several do, the edges that they all share are known, and the
//! rest is left to the search for an order.

use super::accesses::{Access, Accesses};
use super::bad_read::{BadRead, Flaw, RowFlaw};
use super::dependencies::{Dependencies, Dependency, NO_KEY, OpenRead, Vertices, next_write};
use super::predicate::Predicate;
use super::queries::WrongRow;
use crate::history::Packed;
use crate::options::Timing;
use crate::report::Relation;
use foldhash::HashMap;
use itertools::Itertools;

/// A chain of updates is followed back this far. What lies beyond is left to the search.
const LONGEST_CHAIN: usize = 8;

/// A read that did not find the row.
#[derive(Clone, Copy)]
pub(super) struct Absence<'a, 'h> {
    pub reader: u32,
    /// `None` for a read of the key itself.
    pub predicate: Option<Predicate<'h>>,
    /// The reader's accesses to the key before it.
    earlier: &'a [Access<'h>],
}

impl Absence<'_, '_> {
    fn is_hidden_by(&self, value: Packed) -> bool {
        self.predicate.map_or(value.is_nil(), |predicate| !predicate.matches(value))
    }

    /// Whether the reader's own steps do not account for it.
    fn is_external(&self) -> bool {
        !self.earlier.iter().any(|access| self.is_hidden_by(access.value))
    }
}

/// The reads that did not find the key.
pub(super) fn of_key<'a, 'h>(all: &'a Accesses<'h>, key: u32) -> impl Iterator<Item = Absence<'a, 'h>> {
    let of_nil = all.on_key(key).chunk_by(|one, next| one.txn == next.txn).filter_map(|own| {
        let place = own.iter().position(|access| !access.is_write && access.value.is_nil())?;
        Some(Absence { reader: own[0].txn, predicate: None, earlier: &own[..place] })
    });
    let omitted = all.queries.omissions.get(&all.key(key)).into_iter().flatten().map(move |omission| {
        let reader = omission.query.txn;
        Absence { reader, predicate: Some(omission.query.predicate), earlier: &all.by(reader, key)[..omission.after] }
    });
    of_nil.chain(omitted)
}

/// The versions of one row.
pub(super) struct Versions<'a, 'h> {
    all: &'a Accesses<'h>,
    key: u32,
    /// The version that the trusted `init` made.
    pub first: Option<Access<'h>>,
    /// The last write of each other transaction that may have committed.
    later: Vec<Access<'h>>,
    /// For each writer that had read a version, the writer of that.
    parents: HashMap<u32, u32>,
}

impl<'a, 'h> Versions<'a, 'h> {
    pub fn of(all: &'a Accesses<'h>, key: u32) -> Self {
        let by_txn = || all.on_key(key).chunk_by(|one, next| one.txn == next.txn);
        let may_commit = by_txn().filter(|own| !all.history.entry(own[0].txn).failed());
        let mut later = may_commit.filter_map(|own| own.iter().copied().rfind(|access| access.is_write)).collect_vec();
        let writers: HashMap<Packed, u32> = later.iter().map(|write| (write.value, write.txn)).collect();
        let updates = by_txn().filter(|own| !own[0].is_write && own.iter().any(|access| access.is_write));
        let reads = updates.map(|own| own[0]).filter(|read| !read.value.is_nil());
        let parents = reads.filter_map(|read| Some((read.txn, *writers.get(&read.value)?))).collect();
        let first = later.first().is_some_and(|write| Some(write.txn) == all.queries.init).then(|| later.remove(0));
        Versions { all, key, first, later, parents }
    }

    /// What the read can have chosen, and what it cannot.
    pub fn choices(&self, absence: &Absence) -> OpenRead {
        let others = self.later.iter().filter(|write| write.txn != absence.reader);
        let (hiding, showing) = others.partition_map(|write| match absence.is_hidden_by(write.value) {
            true => itertools::Either::Left(write.txn),
            false => itertools::Either::Right(write.txn),
        });
        OpenRead {
            key: self.key,
            reader: absence.reader,
            is_by_predicate: absence.predicate.is_some(),
            starts_hidden: self.first.is_none_or(|first| absence.is_hidden_by(first.value)),
            hiding,
            showing,
        }
    }

    /// Whether every version that the read can have chosen is known to come before this writer's.
    pub fn must_miss(&self, read: &OpenRead, writer: u32) -> bool {
        let parent = |txn: &u32| self.parents.get(txn).copied();
        let ancestors = || std::iter::successors(parent(&writer), parent).take(LONGEST_CHAIN);
        read.hiding.iter().all(|hider| ancestors().contains(hider))
    }

    /// The first version precedes the others, so whoever read it missed them.
    fn add_first(&self, first: Access, vertices: &Vertices, found: &mut Dependencies) {
        let writers = self.later.iter().map(|write| write.txn).collect_vec();
        writers.iter().for_each(|&writer| found.add(first.txn, Relation::Ww, writer, self.key));
        let reads = self.all.on_key(self.key).iter().filter(|access| !access.is_write && access.value == first.value);
        let readers = reads.map(|read| read.txn).dedup().collect_vec();
        found.add_overwriting(&readers, &writers, self.key, Timing::Any, vertices);
    }

    fn add_absence(&self, absence: &Absence<'_, 'h>, found: &mut Dependencies<'h>) {
        let (key, reader) = (self.key, absence.reader);
        let mut read = self.choices(absence);
        match (self.first.filter(|_| !read.starts_hidden), &read.hiding[..]) {
            (Some(first), []) => return self.add_unexplained(absence, first, found),
            (Some(_), &[writer]) => {
                found.add(writer, read.sees(), reader, key);
                found.note_read_from(self.all.history, writer, reader);
            }
            _ => {}
        }
        let (missed, open): (Vec<u32>, _) = read.showing.iter().partition(|&&writer| self.must_miss(&read, writer));
        missed.into_iter().for_each(|writer| found.add(reader, read.misses(), writer, key));
        read.showing = open;
        if !read.showing.is_empty() || (!read.starts_hidden && read.hiding.len() > 1) {
            found.open_reads.push(read);
        }
    }

    /// The row has been there from the start, and no version hides it.
    fn add_unexplained(&self, absence: &Absence<'_, 'h>, first: Access<'h>, found: &mut Dependencies<'h>) {
        let (key, reader, accesses) = (self.key, absence.reader, self.all.on_key(self.key));
        let hides = |access: &Access| access.is_write && access.txn != reader && absence.is_hidden_by(access.value);
        let dirty_write = accesses.iter().position(hides).map(|place| (accesses[place], next_write(accesses, place)));
        let flaw = match dirty_write {
            Some((write, Some(_))) if !self.all.history.entry(write.txn).failed() => RowFlaw::Intermediate { write },
            Some((write, _)) => RowFlaw::Aborted { write },
            None if absence.predicate.is_some() => RowFlaw::Missed { first },
            None => {
                found.add(reader, Relation::Rw, first.txn, key);
                return found.add(first.txn, Relation::Realtime, reader, NO_KEY);
            }
        };
        blame(absence, key, flaw, found);
    }
}

fn blame<'h>(absence: &Absence<'_, 'h>, key: u32, flaw: RowFlaw<'h>, found: &mut Dependencies<'h>) {
    let read = Access { txn: absence.reader, is_write: false, value: Packed::NIL };
    found.bad_reads.push(BadRead { key, read, flaw: Flaw::OfRow(flaw, absence.predicate) });
}

/// Adds what `registers` leaves out of one row's edges and bad reads.
pub(super) fn infer<'h>(all: &Accesses<'h>, key: u32, vertices: &Vertices, found: &mut Dependencies<'h>) {
    for &WrongRow { query, value, is_repeat } in all.queries.wrong_rows.get(&all.key(key)).into_iter().flatten() {
        let flaw = Flaw::OfRow(if is_repeat { RowFlaw::Repeated } else { RowFlaw::Unmatched }, Some(query.predicate));
        found.bad_reads.push(BadRead { key, read: Access { txn: query.txn, is_write: false, value }, flaw });
    }
    let versions = Versions::of(all, key);
    versions.first.into_iter().for_each(|first| versions.add_first(first, vertices, found));
    for absence in of_key(all, key) {
        let last = absence.earlier.last().filter(|last| !absence.is_hidden_by(last.value));
        if let Some(&earlier) = last.filter(|_| absence.predicate.is_some()) {
            blame(&absence, key, RowFlaw::Internal { earlier }, found);
        }
        if absence.is_external() {
            versions.add_absence(&absence, found);
        }
    }
}

/// The reads by one end of an edge that can have given rise to it.
pub(super) fn behind<'a, 'h>(all: &'a Accesses<'h>, edge: Dependency) -> impl Iterator<Item = Absence<'a, 'h>> {
    let reader = if edge.relation.is_anti_dependency() { edge.from } else { edge.to };
    let is_by_predicate = matches!(edge.relation, Relation::Wrp | Relation::Rwp);
    of_key(all, edge.key).filter(move |absence| {
        absence.reader == reader && absence.predicate.is_some() == is_by_predicate && absence.is_external()
    })
}
