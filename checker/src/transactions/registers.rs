//! One register's edges and bad reads. A read does not show what came before its value, so only a part of the
//! order of the writes is known. `durability` adds what the final reads show of it.

use super::absences;
use super::accesses::{Access, Accesses, Datatype};
use super::bad_read::{BadRead, Flaw};
use super::dependencies::{
    Dependencies, Unordered, Version, Vertices, Writes, lost_updates, next_write, writes_by_value_but,
};
use crate::history::{Compact, NEVER, Packed};
use crate::options::Timing;
use crate::report::Relation;
use foldhash::HashMap;
use itertools::Itertools;

struct Register<'a, 'h> {
    history: Compact<'h>,
    key: u32,
    initial: Packed<'h>,
    accesses: &'a [Access<'h>],
    writes: Writes<'h>,
    /// These are in the order of their writers.
    versions: Vec<Version>,
    initial_readers: Vec<u32>,
    vertices: &'a Vertices,
    found: &'a mut Dependencies<'h>,
}

pub(super) fn infer<'h>(all: &Accesses<'h>, key: u32, vertices: &Vertices, found: &mut Dependencies<'h>) {
    let history = all.history;
    let accesses = all.on_key(key);
    let may_commit = |access: &&Access| access.is_write && !history.entry(access.txn).failed();
    let rewrites_initial = accesses.iter().filter(may_commit).find(|write| write.value == all.initial);
    let has_deletes = rewrites_initial.is_some_and(|write| all.is_delete(write.value));
    let by_value = || writes_by_value_but(history, accesses, |value| all.is_delete(value));
    let writes = match rewrites_initial.filter(|_| !has_deletes).map_or_else(by_value, |&write| Err(write)) {
        Ok(writes) => writes,
        Err(write) => return found.repeated.push((key, write)),
    };
    let earlier = found.bad_reads.len();
    lost_updates(accesses, key, false, &mut found.bad_reads);
    if has_deletes {
        // Two reads of nil need not have found the same version.
        found.bad_reads.extract_if(earlier.., |bad_read| bad_read.read.value.is_nil()).for_each(drop);
    }
    let writers: Vec<u32> = accesses.iter().filter(may_commit).map(|write| write.txn).dedup().collect();
    let versions = writers.iter().map(|&writer| Version { writer, readers: Vec::new() }).collect();
    let initial = all.initial;
    let mut register =
        Register { history, key, initial, accesses, writes, versions, initial_readers: Vec::new(), vertices, found };
    (0..accesses.len()).filter(|&place| !accesses[place].is_write).for_each(|place| register.add_read(place));
    match all.datatype {
        Datatype::Rows => absences::infer(all, key, vertices, register.found),
        _ => register.found.add_overwriting(&register.initial_readers, &writers, key, Timing::Any, vertices),
    }
    register.add_updates();
    register.add_successors_in_process();
    register.add_successors_in_time();
    if writers.len() > 1 {
        register.found.unordered.push(Unordered { key, versions: register.versions });
    }
}

impl<'h> Register<'_, 'h> {
    fn blame(&mut self, read: Access<'h>, flaw: Flaw<'h>) {
        self.found.bad_reads.push(BadRead { key: self.key, read, flaw });
    }

    fn version_by(&self, writer: u32) -> Option<usize> {
        self.versions.binary_search_by_key(&writer, |version| version.writer).ok()
    }

    fn add_read(&mut self, place: usize) {
        let read = self.accesses[place];
        let earlier = self.accesses[..place].last().filter(|earlier| earlier.txn == read.txn);
        match earlier {
            Some(earlier) if earlier.value == read.value => return,
            Some(&earlier) => self.blame(read, Flaw::Internal { earlier }),
            None => {}
        }
        if read.value == self.initial {
            return push_new(&mut self.initial_readers, read.txn);
        }
        match self.writes.get(&read.value) {
            None => self.blame(read, Flaw::Unwritten { value: read.value }),
            Some(&written) if self.accesses[written].txn != read.txn => self.add_read_from(place, written),
            Some(&written) if written > place => self.blame(read, Flaw::Future { value: read.value }),
            Some(_) => {}
        }
    }

    fn add_read_from(&mut self, place: usize, written: usize) {
        let read = self.accesses[place];
        let write = self.accesses[written];
        if self.history.entry(write.txn).failed() {
            return self.blame(read, Flaw::Aborted { write });
        }
        self.found.add(write.txn, Relation::Wr, read.txn, self.key);
        self.found.note_read_from(self.history, write.txn, read.txn);
        if let Some(next) = next_write(self.accesses, written) {
            return self.blame(read, Flaw::Intermediate { write, next: next.value });
        }
        // A write follows what its transaction read, even at a level that counts no edge for the read itself.
        if next_write(self.accesses, place).is_some() {
            self.found.add(write.txn, Relation::Ww, read.txn, self.key);
        }
        let version = self.version_by(write.txn).expect("its writer did not fail");
        push_new(&mut self.versions[version].readers, read.txn);
    }

    fn add_successors(&mut self, version: usize, writers: &[u32], needs: Timing) {
        self.found.add_overwriting(&self.versions[version].readers, writers, self.key, needs, self.vertices);
    }

    /// A transaction writes after what it has read.
    fn add_updates(&mut self) {
        for version in 0..self.versions.len() {
            let readers = self.versions[version].readers.iter().copied();
            let updaters: Vec<u32> = readers.filter(|&reader| self.version_by(reader).is_some()).collect();
            self.add_successors(version, &updaters, Timing::Any);
        }
    }

    /// A client writes after what it last wrote or read. The first such write is enough to show a stale read.
    fn add_successors_in_process(&mut self) {
        let mut last_seen = HashMap::<i64, usize>::default();
        let mut has_successor = vec![false; self.versions.len()];
        for own in self.accesses.chunk_by(|one, next| one.txn == next.txn) {
            let txn = own[0].txn;
            let entry = self.history.entry(txn);
            if !entry.is_ok() {
                continue;
            }
            let written = self.version_by(txn);
            if let Some(&earlier) =
                last_seen.get(&entry.process).filter(|&&earlier| written.is_some_and(|own| own != earlier))
                && !std::mem::replace(&mut has_successor[earlier], true)
            {
                self.add_successors(earlier, &[txn], Timing::Process);
            }
            last_seen.extend(written.or_else(|| self.version_read(own[0])).map(|version| (entry.process, version)));
        }
    }

    fn version_read(&self, read: Access) -> Option<usize> {
        let version = self.version_by(self.accesses[*self.writes.get(&read.value)?].txn)?;
        self.versions[version].readers.binary_search(&read.txn).is_ok().then_some(version)
    }

    /// When the version was first known to be in place.
    fn settled_at(&self, version: &Version) -> u32 {
        let entries = version.readers.iter().chain([&version.writer]).map(|&txn| self.history.entry(txn));
        entries.filter(|entry| entry.is_ok()).map(|entry| entry.ret).min().unwrap_or(NEVER)
    }

    /// Of the writes that began after a version had settled, the first to settle is enough to show a stale read.
    fn add_successors_in_time(&mut self) {
        let settled: Vec<u32> = self.versions.iter().map(|version| self.settled_at(version)).collect();
        let mut first_to_settle: Vec<usize> = (0..settled.len()).collect();
        for version in (1..settled.len()).rev() {
            if settled[first_to_settle[version]] < settled[version - 1] {
                first_to_settle[version - 1] = first_to_settle[version];
            }
        }
        for (version, &time) in settled.iter().enumerate() {
            let began_later = self.versions.partition_point(|other| self.history.entry(other.writer).call <= time);
            let successor = first_to_settle.get(began_later).filter(|&&successor| successor != version);
            let writer = successor.map(|&successor| self.versions[successor].writer);
            if let Some(writer) = writer.filter(|&writer| self.history.entry(writer).has_invocation()) {
                self.add_successors(version, &[writer], Timing::RealTime);
            }
        }
    }
}

fn push_new(sorted: &mut Vec<u32>, txn: u32) {
    if sorted.last() != Some(&txn) {
        sorted.push(txn);
    }
}
