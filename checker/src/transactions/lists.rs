//! One list's edges and bad reads. Its longest read gives the order of its appends, and every other read is a prefix.

use super::accesses::{Access, Accesses, longest_read};
use super::bad_read::{BadRead, Flaw};
use super::dependencies::{
    Dependencies, Unordered, Version, Vertices, Writes, lost_updates, next_write, writes_by_value,
};
use crate::history::{Compact, Packed};
use crate::options::Timing;
use crate::report::Relation;
use itertools::Itertools;

/// This stands in `LongestRead::offsets` for an access that is no element of the read.
const ABSENT: u32 = u32::MAX;

struct List<'a, 'h> {
    history: Compact<'h>,
    key: u32,
    accesses: &'a [Access<'h>],
    writes: Writes<'h>,
    found: &'a mut Dependencies<'h>,
}

/// The longest read, element by element.
#[derive(Default)]
struct LongestRead {
    /// The place of each element's append, if it may have committed.
    appends: Vec<Option<usize>>,
    /// For each access, the element that it appended.
    offsets: Vec<u32>,
}

pub(super) fn infer<'h>(all: &Accesses<'h>, key: u32, vertices: &Vertices, found: &mut Dependencies<'h>) {
    let accesses = all.on_key(key);
    let writes = match writes_by_value(all.history, accesses) {
        Ok(writes) => writes,
        Err(write) => return found.repeated.push((key, write)),
    };
    lost_updates(accesses, key, true, &mut found.bad_reads);
    let mut list = List { history: all.history, key, accesses, writes, found };
    accesses.chunk_by(|one, next| one.txn == next.txn).for_each(|own| list.check_against_itself(own));
    list.infer_order(vertices);
}

impl<'h> List<'_, 'h> {
    fn blame(&mut self, read: Access<'h>, flaw: Flaw<'h>) {
        self.found.bad_reads.push(BadRead { key: self.key, read, flaw });
    }

    fn failed(&self, place: usize) -> bool {
        self.history.entry(self.accesses[place].txn).failed()
    }

    /// A read is the transaction's last read, if there was one, with what it has appended since.
    fn check_against_itself(&mut self, own: &[Access<'h>]) {
        let mut last_read = None::<usize>;
        for (place, &read) in own.iter().enumerate().filter(|(_, access)| !access.is_write) {
            let appended = &own[last_read.map_or(0, |last| last + 1)..place];
            let list = read.list();
            let before = list.len().saturating_sub(appended.len());
            let ends_well = || list.after(before).eq(appended.iter().map(|append| append.value));
            let starts_well = |earlier: Access| earlier.list().len() == before && list.starts_with(&earlier.list());
            if !appended.is_empty() && !ends_well() {
                self.blame(read, Flaw::Internal { earlier: own[place - 1] });
            } else if let Some(earlier) = last_read.map(|last| own[last]).filter(|&earlier| !starts_well(earlier)) {
                self.blame(read, Flaw::Internal { earlier });
            }
            last_read = Some(place);
        }
    }

    fn infer_order(&mut self, vertices: &Vertices) {
        let accesses = self.accesses;
        let reads = || accesses.iter().enumerate().filter(|(_, access)| !access.is_write);
        let longest = longest_read(accesses);
        let reading = self.read_through(longest);
        let successors = self.successors(&reading);
        let own_later = self.own_later_appends(&reading);
        let mut whole_readers = Vec::new();
        let mut is_linear = true;
        for (place, &read) in reads() {
            let longest = longest.unwrap_or(read);
            if !longest.list().starts_with(&read.list()) {
                self.add_incompatible(read, longest, &reading);
                is_linear = false;
                continue;
            }
            let length = read.list().len();
            if let Some(later) = own_later[place].filter(|&later| (reading.offsets[later] as usize) < length) {
                self.blame(read, Flaw::Future { value: accesses[later].value });
            }
            let last = length.checked_sub(1).and_then(|last| reading.appends[last]);
            self.add_read_from(read, last);
            if last.is_none_or(|last| accesses[last].txn != read.txn) {
                match successors[length] {
                    Some(next) => self.found.add(read.txn, Relation::Rw, next, self.key),
                    None => whole_readers.push(read.txn),
                }
            }
        }
        whole_readers.dedup();
        let last_writer = self.add_write_order(&reading);
        if is_linear {
            self.add_unread(&reading, last_writer, &whole_readers, vertices);
        } else {
            reads().for_each(|(place, _)| self.add_append_after_read(place));
        }
    }

    /// An append follows what its transaction read. Where the reads agree on one order, that says so already.
    fn add_append_after_read(&mut self, place: usize) {
        let read = self.accesses[place];
        let Some(append) = next_write(self.accesses, place) else { return };
        let last = read.list().last().and_then(|element| self.writes.get(&element).copied());
        let is_future = || read.list().any(|element| element == append.value);
        if let Some(last) = last.filter(|&last| !self.failed(last) && !is_future()) {
            self.found.add(self.accesses[last].txn, Relation::Ww, read.txn, self.key);
        }
    }

    /// Finds the append of each element of the longest read, and what is wrong with single elements.
    fn read_through(&mut self, longest: Option<Access<'h>>) -> LongestRead {
        let mut reading = LongestRead { appends: Vec::new(), offsets: vec![ABSENT; self.accesses.len()] };
        let Some(read) = longest else { return reading };
        let mut aborted = None;
        for (offset, value) in (0..).zip(read.list()) {
            let place = self.writes.get(&value).copied();
            let flaw = self.flaw_of_element(value, place, &reading.offsets);
            if let Some(place) = place.filter(|&place| reading.offsets[place] == ABSENT) {
                reading.offsets[place] = offset;
            }
            let counts = matches!(flaw, None | Some(Flaw::OutOfOrder { .. }));
            reading.appends.push(place.filter(|_| counts));
            match (flaw, place) {
                (Some(Flaw::Aborted { write }), _) => aborted = Some(write),
                (_, Some(place)) if counts => self.add_committed(read, self.accesses[place], &mut aborted),
                _ => {}
            }
            flaw.into_iter().for_each(|flaw| self.blame(read, flaw));
        }
        reading
    }

    fn add_committed(&mut self, read: Access<'h>, update: Access<'h>, aborted: &mut Option<Access<'h>>) {
        self.found.note_read_from(self.history, update.txn, read.txn);
        if let Some(aborted) = aborted.take_if(|_| self.history.entry(update.txn).is_ok()) {
            self.blame(read, Flaw::DirtyUpdate { aborted, update });
        }
    }

    fn flaw_of_element(&self, value: Packed<'h>, place: Option<usize>, offsets: &[u32]) -> Option<Flaw<'h>> {
        let Some(place) = place else { return Some(Flaw::Unwritten { value }) };
        let write = self.accesses[place];
        if offsets[place] != ABSENT {
            return Some(Flaw::Duplicate { write });
        }
        if self.failed(place) {
            return Some(Flaw::Aborted { write });
        }
        let mut own = (0..place).rev().take_while(|&earlier| self.accesses[earlier].txn == write.txn);
        let earlier = own.find(|&earlier| self.accesses[earlier].is_write)?;
        (offsets[earlier] == ABSENT).then(|| Flaw::OutOfOrder { write, earlier: self.accesses[earlier].value })
    }

    /// For each length of a read, the writer of the next element.
    fn successors(&self, reading: &LongestRead) -> Vec<Option<u32>> {
        let mut successors = vec![None; reading.appends.len() + 1];
        for (offset, append) in reading.appends.iter().enumerate().rev() {
            successors[offset] = append.map(|place| self.accesses[place].txn).or(successors[offset + 1]);
        }
        successors
    }

    /// For each access, the later one of the same transaction whose element is the earliest in the list.
    fn own_later_appends(&self, reading: &LongestRead) -> Vec<Option<usize>> {
        let mut earliest = vec![None; self.accesses.len()];
        let is_own = |&next: &usize| self.accesses[next].txn == self.accesses[next - 1].txn;
        for next in (1..self.accesses.len()).rev().filter(is_own) {
            earliest[next - 1] = earliest[next].into_iter().chain([next]).min_by_key(|&later| reading.offsets[later]);
        }
        earliest
    }

    /// `last` is the append of the read's last element.
    fn add_read_from(&mut self, read: Access<'h>, last: Option<usize>) {
        let Some(last) = last.filter(|&last| self.accesses[last].txn != read.txn) else { return };
        let write = self.accesses[last];
        self.found.add(write.txn, Relation::Wr, read.txn, self.key);
        if let Some(next) = next_write(self.accesses, last) {
            self.blame(read, Flaw::Intermediate { write, next: next.value });
        }
    }

    /// A read that is no prefix of the longest gives no edge, but may hold flaws that the longest lacks.
    fn add_incompatible(&mut self, read: Access<'h>, longest: Access<'h>, reading: &LongestRead) {
        self.blame(read, Flaw::Incompatible { other: longest });
        let mut places = Vec::with_capacity(read.list().len());
        for value in read.list() {
            let Some(&place) = self.writes.get(&value) else { return self.blame(read, Flaw::Unwritten { value }) };
            if reading.offsets[place] == ABSENT && self.failed(place) {
                self.blame(read, Flaw::Aborted { write: self.accesses[place] });
            }
            places.push(place);
        }
        places.sort_unstable();
        if let Some(&[place, _]) = places.array_windows().find(|[one, next]| one == next) {
            self.blame(read, Flaw::Duplicate { write: self.accesses[place] });
        }
    }

    /// Gives the writer of the last element.
    fn add_write_order(&mut self, reading: &LongestRead) -> Option<u32> {
        let writers = reading.appends.iter().flatten().map(|&place| self.accesses[place].txn);
        writers.reduce(|earlier, later| {
            self.found.add(earlier, Relation::Ww, later, self.key);
            later
        })
    }

    /// What nobody read comes after all that was read. A writer that did not commit has no edge out of it,
    /// so it is on no cycle.
    fn add_unread(&mut self, reading: &LongestRead, last_writer: Option<u32>, readers: &[u32], vertices: &Vertices) {
        let is_unread =
            |&place: &usize| self.accesses[place].is_write && reading.offsets[place] == ABSENT && !self.failed(place);
        let writers = (0..self.accesses.len()).filter(is_unread).map(|place| self.accesses[place].txn);
        let writers: Vec<u32> = writers.dedup().collect();
        if let Some(last) = last_writer {
            writers.iter().for_each(|&writer| self.found.add(last, Relation::Ww, writer, self.key));
        }
        self.found.add_overwriting(readers, &writers, self.key, Timing::Any, vertices);
        if writers.len() > 1 {
            let versions = writers.into_iter().map(|writer| Version { writer, readers: Vec::new() }).collect();
            self.found.unordered.push(Unordered { key: self.key, versions });
        }
    }
}
