//! What a power cut would take from one disk.

use super::calls::{Call, Subject, Synced};
use super::contents::{Share, Unsynced};
use super::names::Names;
use crate::system::Loss;
use anyhow::{Context, Result, ensure};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;

/// Past these a file counts as written back, as a kernel would have done by then.
const MOST_SAVED_BYTES: u64 = 128 << 20;
const MOST_FILES: usize = 256;
/// A mapped file is copied at each of its syncs.
const MOST_MAPPED_BYTES: u64 = 16 << 20;

pub(super) struct Record {
    /// Some data has counted as synced only because it could not be followed.
    pub has_spared: bool,
    names: Names,
    /// A sync of the names could not be followed, so none is undone until one can.
    names_in_doubt: bool,
    has_foreign_program: bool,
    has_lost_power: bool,
    /// By inode.
    unsynced: BTreeMap<u64, Unsynced>,
    /// Those that have been written with O_SYNC or its kin. Such a write ends unseen, so they lose nothing.
    /// Each is held open, so that no other file gets its number.
    synchronous: HashMap<u64, Option<File>>,
}

impl Record {
    pub fn new(names: Names) -> Record {
        Record {
            has_spared: false,
            names,
            names_in_doubt: false,
            has_foreign_program: false,
            has_lost_power: false,
            unsynced: BTreeMap::new(),
            synchronous: HashMap::new(),
        }
    }

    /// For a call that is about to succeed.
    pub fn take(&mut self, call: &Call) {
        match call {
            Call::Write { file, is_synchronous: true, .. } => {
                self.note_synchronous(file);
                self.unsynced.remove(&file.inode);
                self.sync(&Synced::One(file.clone()));
            }
            Call::Write { file, range, .. } => self.change(file, |unsynced| save(unsynced, range.clone())),
            Call::Truncate { file, length } if *length < file.length => self.change(file, |unsynced| {
                unsynced.note_cut();
                save(unsynced, *length..file.length)
            }),
            Call::Allocate { file, rewrites: true } => self.write_back(file.inode),
            Call::Truncate { .. } | Call::Allocate { .. } => {}
            Call::MapForWriting(file) => self.change(file, follow_mapping),
            Call::Sync(synced) => self.sync(synced),
            Call::SyncElsewhere(file) => self.sync(&Synced::One(file.clone())),
            Call::Unfollowable(_) => {}
            Call::Foreign => self.has_foreign_program = true,
        }
    }

    fn note_synchronous(&mut self, file: &Subject) {
        if !self.synchronous.contains_key(&file.inode) {
            let is_deleted = |held: &File| held.metadata().is_ok_and(|metadata| metadata.nlink() == 0);
            self.synchronous.retain(|_, held| !held.as_ref().is_some_and(is_deleted));
            self.synchronous.insert(file.inode, File::open(&file.link).ok());
        }
    }

    fn change(&mut self, file: &Subject, prepare: impl FnOnce(&mut Unsynced) -> io::Result<()>) {
        if self.synchronous.contains_key(&file.inode) {
            return;
        }
        if self.unsynced.len() >= MOST_FILES && !self.unsynced.contains_key(&file.inode) {
            self.unsynced.retain(|_, unsynced| unsynced.has_name());
        }
        let has_room = self.unsynced.len() < MOST_FILES;
        let known = self.unsynced.remove(&file.inode);
        let unsynced = known.or_else(|| has_room.then(|| Unsynced::open(&file.link, file.inode))?);
        match unsynced.and_then(|mut unsynced| prepare(&mut unsynced).ok().map(|()| unsynced)) {
            Some(unsynced) => drop(self.unsynced.insert(file.inode, unsynced)),
            None => self.write_back(file.inode),
        }
    }

    /// The change that is about to be made will survive, and so must the journal before it.
    fn write_back(&mut self, inode: u64) {
        self.has_spared = true;
        self.unsynced.remove(&inode);
        self.names_in_doubt |= self.names.sync(Some(inode)).is_err();
    }

    pub fn start_afresh(&mut self) {
        self.sync(&Synced::Everything);
        self.has_spared = false;
    }

    fn sync(&mut self, synced: &Synced) {
        let inode = if let Synced::One(subject) = synced { Some(subject.inode) } else { None };
        let files: Vec<u64> = inode.map_or_else(|| self.unsynced.keys().copied().collect(), |inode| vec![inode]);
        for file in files {
            let Some(mut mapped) = self.unsynced.remove(&file).and_then(Unsynced::after_sync) else { continue };
            match follow_mapping(&mut mapped) {
                Ok(()) => drop(self.unsynced.insert(file, mapped)),
                Err(_) => self.has_spared = true,
            }
        }
        self.names_in_doubt = self.names.sync(inode.filter(|_| !self.names_in_doubt)).is_err();
    }

    /// The first cut takes everything, since a system that survives no cut should show that by what it has lost.
    pub fn cut_power(&mut self, seed: u64) -> Result<Loss> {
        ensure!(
            !self.has_foreign_program,
            "it runs a program for another kind of processor, whose syncs cannot be followed"
        );
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let is_first = !std::mem::replace(&mut self.has_lost_power, true);
        let share = if is_first || rng.random_bool(0.5) { Share::All } else { Share::Some };
        let loses_names = !self.names_in_doubt && (share == Share::All || rng.random_bool(0.5));
        self.has_spared |= self.names_in_doubt;
        let mut loss = Loss::default();
        for unsynced in std::mem::take(&mut self.unsynced).into_values() {
            loss.bytes += unsynced.lose(share, loses_names, rng).context("cannot put a file's bytes back")?;
        }
        if loses_names {
            loss.names = self.names.undo().context("cannot put the names back")?;
        }
        self.synchronous.clear();
        self.sync(&Synced::Everything);
        Ok(loss)
    }
}

fn save(unsynced: &mut Unsynced, range: Range<u64>) -> io::Result<()> {
    if unsynced.weight_with(&range) > MOST_SAVED_BYTES {
        Err(io::ErrorKind::FileTooLarge.into())
    } else {
        unsynced.save(range)
    }
}

fn follow_mapping(unsynced: &mut Unsynced) -> io::Result<()> {
    if unsynced.stored_bytes() > MOST_MAPPED_BYTES {
        Err(io::ErrorKind::FileTooLarge.into())
    } else {
        unsynced.note_mapping()
    }
}
