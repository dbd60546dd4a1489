//! What a power cut would take from one disk.

use super::call::{Call, Subject, SyncCall, SyncKind, Synced, WHOLE_FILE, Write};
use super::caller::Caller;
use super::contents::{Share, Unsynced, Written};
use super::failures::Failures;
use super::files::Files;
use super::journal::Transaction;
use super::keep::Keep;
use super::outside::Outside;
use crate::machine::disk::{Filesystem, Keeps, Loss};
use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A read-only mapping could be made writable unseen. It is followed in case, if the file is no larger than this.
const LARGEST_READ_ONLY_MAPPING: u64 = 64 << 20;

/// Unsynced changes that a power cut cannot undo.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    /// It closes at the file's next sync.
    File(u64),
    /// It lasts as long as the node's processes do.
    Mapping(u64),
    /// It closes at the next sync of all names.
    Names,
    HiddenProcess,
}

#[derive(Default)]
pub(super) struct Record {
    folder: PathBuf,
    device: u64,
    filesystem: Filesystem,
    keep: Keep,
    pub files: Files,
    transaction: Transaction,
    pub failures: Failures,
    outside: Outside,
    /// The inodes that `fallocate` has been called on.
    preallocated: HashSet<u64>,
    /// The inodes that are followed as mapped only in case.
    mapped_read_only: HashSet<u64>,
    /// The inode of each thread's last synchronous write, whose end is not seen.
    synchronous_writers: HashMap<Pid, u64>,
    /// The inode and the range of the latest write.
    last_write: Option<(u64, Range<u64>)>,
    /// Each with its cause.
    gaps: BTreeMap<Gap, String>,
    /// The cause of a gap that was open at some power cut.
    spared: Option<String>,
    has_foreign_program: bool,
    has_lost_power: bool,
}

impl Record {
    pub fn new(folder: &Path, keep: &Path, filesystem: Filesystem) -> io::Result<Record> {
        let device = folder.metadata()?.dev();
        Ok(Record { folder: folder.into(), device, filesystem, keep: Keep::new(keep)?, ..Record::default() })
    }

    /// For a call that is about to succeed.
    pub fn take(&mut self, thread: Pid, call: &Call) {
        self.synchronous_writers.remove(&thread);
        match call {
            Call::Write(write) => self.write(thread, write),
            Call::Truncate { file, length } => self.truncate(file, *length),
            Call::Allocate { file, rewritten, .. } => self.allocate(file, rewritten),
            Call::Map { file, is_writable } => self.map(file, *is_writable),
            Call::ChangeNames { entries, moved_in, .. } => {
                self.change_names(entries);
                moved_in.iter().for_each(|file| self.move_in(file));
            }
            Call::Sync(sync) => self.sync(&sync.synced),
            Call::SyncOutside(folder, _) if folder.is_folder => self.sync(&Synced::Folder(folder.clone())),
            Call::SyncOutside(file, kind) => {
                self.outside.sync(file);
                self.sync_file(file, WHOLE_FILE, *kind);
            }
            Call::UseOutside(file, what) => self.outside.note(file, *what),
            Call::Log(_) | Call::Unfollowable(_) => {}
            Call::Hidden => {
                // It may be a sync, and a sync that is missed would make a correct system look broken.
                self.sync_everything();
                self.gaps.insert(Gap::HiddenProcess, "one of its processes cannot be looked into".into());
            }
            Call::Foreign => self.has_foreign_program = true,
        }
    }

    /// Gives `None` for a file that is not followed.
    fn update<T>(&mut self, inode: u64, change: impl FnOnce(&mut Unsynced, &File) -> io::Result<T>) -> Option<T> {
        let gap = if self.files.is_mapped(inode) { Gap::Mapping(inode) } else { Gap::File(inode) };
        let may_be_growing = self.has_synchronous_writer(inode);
        let reconciled = |unsynced: &mut Unsynced, file: &File| {
            if !may_be_growing {
                unsynced.reconcile(file)?;
            }
            change(unsynced, file)
        };
        self.files.update(inode, reconciled).unwrap_or_else(|error| {
            self.gaps.insert(gap, error.to_string());
            None
        })
    }

    /// As [`Record::update`], and begins to follow the file.
    fn change<T>(&mut self, file: &Subject, change: impl FnOnce(&mut Unsynced, &File) -> io::Result<T>) -> Option<T> {
        if self.gaps.contains_key(&Gap::File(file.inode)) || self.gaps.contains_key(&Gap::Mapping(file.inode)) {
            return None;
        }
        match self.files.add(file, &mut self.keep) {
            // The caller has been killed, or the file has gone.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => drop(self.gaps.insert(Gap::File(file.inode), format!("{}: {error}", file.path.display()))),
            Ok(()) => {}
        }
        self.update(file.inode, change)
    }

    /// Whether some thread may still be in a synchronous write to this file.
    fn has_synchronous_writer(&mut self, inode: u64) -> bool {
        self.synchronous_writers.retain(|&thread, file| *file != inode || Caller::new(thread).may_be_writing());
        self.synchronous_writers.values().any(|&file| file == inode)
    }

    fn write(&mut self, thread: Pid, Write { file, range, appends, sync }: &Write) {
        let inode = file.inode;
        self.last_write = Some((inode, range.clone()));
        self.failures.note_write(inode, thread);
        self.transaction.join(inode, SyncKind::Full);
        let is_preallocated = self.preallocated.contains(&inode);
        let is_only_read = self.mapped_read_only.remove(&inode);
        // Saving a page that a synchronous write has yet to reach would undo that write at the next cut.
        let is_racing = self.has_synchronous_writer(inode);
        let is_length_stale = is_racing && !self.files.has(inode);
        let written = self.change(file, |unsynced, file| {
            if is_length_stale {
                unsynced.leave_length_open();
            }
            if is_only_read {
                unsynced.unmap(file)?;
            }
            unsynced.write(file, range.clone(), is_preallocated)?;
            if sync.is_none() && !is_racing {
                return Ok(None);
            }
            let written = unsynced.write_through(file, range.clone())?;
            if *appends {
                unsynced.leave_length_open();
            }
            Ok(Some(written))
        });
        if let Some(kind) = sync {
            self.synchronous_writers.insert(thread, inode);
            self.commit_if_needed(file, *kind, written.flatten());
        }
    }

    fn truncate(&mut self, file: &Subject, length: u64) {
        let kind = if length == file.length { SyncKind::Full } else { SyncKind::Data };
        self.transaction.join(file.inode, kind);
        if length < file.length {
            self.transaction.truncated.insert(file.inode);
            self.change(file, |unsynced, open| unsynced.truncate(open, length..file.length));
        }
    }

    fn allocate(&mut self, file: &Subject, rewritten: &Range<u64>) {
        self.transaction.join(file.inode, SyncKind::Data);
        self.preallocated.insert(file.inode);
        if !rewritten.is_empty() {
            self.change(file, |unsynced, file| unsynced.write(file, rewritten.clone(), true));
        }
    }

    fn map(&mut self, file: &Subject, is_writable: bool) {
        let inode = file.inode;
        if is_writable {
            self.mapped_read_only.remove(&inode);
        } else if self.files.is_mapped(inode) || file.length > LARGEST_READ_ONLY_MAPPING {
            return;
        } else {
            self.mapped_read_only.insert(inode);
        }
        self.change(file, Unsynced::map);
        if is_writable && let Some(cause) = self.gaps.remove(&Gap::File(inode)) {
            self.gaps.insert(Gap::Mapping(inode), cause);
        }
    }

    fn change_names(&mut self, entries: &[PathBuf]) {
        for path in entries {
            if let Err(error) = self.transaction.names.save(path, &mut self.keep) {
                // Half of a rename must not be undone.
                self.transaction.names.sync_all();
                self.gaps.insert(Gap::Names, format!("{}: {error}", path.display()));
                return;
            }
        }
    }

    /// For a file that the node has written elsewhere, as it may a temporary one.
    fn move_in(&mut self, file: &Subject) {
        if let Some(length) = self.outside.forget(file) {
            self.change(file, |unsynced, _| {
                unsynced.note_append(length);
                Ok(())
            });
        }
    }

    fn sync(&mut self, synced: &Synced) {
        match synced {
            Synced::Files(files, kind) => {
                files.iter().for_each(|(file, range)| self.sync_file(file, range.clone(), *kind))
            }
            Synced::Folder(_) if self.filesystem == Filesystem::Ext4 => self.commit(),
            Synced::Folder(folder) => self.transaction.names.sync_folder(folder.inode),
            Synced::Everything { .. } => self.sync_everything(),
        }
    }

    fn sync_file(&mut self, file: &Subject, range: Range<u64>, kind: SyncKind) {
        let written = self.write_back(file.inode, range);
        self.commit_if_needed(file, kind, written);
    }

    fn write_back(&mut self, inode: u64, range: Range<u64>) -> Option<Written> {
        self.failures.note_success(inode);
        let is_preallocated = self.preallocated.contains(&inode);
        let may_be_growing = self.has_synchronous_writer(inode);
        // It is not known what a file that was not followed needs, so it is taken to need the journal.
        let was_lost = range == WHOLE_FILE && self.gaps.remove(&Gap::File(inode)).is_some();
        if was_lost || self.gaps.contains_key(&Gap::Mapping(inode)) {
            return Some(Written { has_stores: true, needs_journal: true });
        }
        self.update(inode, |unsynced, file| {
            let written = unsynced.sync(file, range, is_preallocated)?;
            if may_be_growing {
                unsynced.leave_length_open();
            }
            Ok(written)
        })
    }

    fn commit_if_needed(&mut self, file: &Subject, kind: SyncKind, written: Option<Written>) {
        let is_needed = |written: Written| written.needs_journal || written.has_stores && kind == SyncKind::Full;
        if self.filesystem == Filesystem::Ext4
            && (written.is_some_and(is_needed) || self.transaction.is_committed_by(file, kind))
        {
            self.commit();
        }
    }

    fn commit(&mut self) {
        self.gaps.remove(&Gap::Names);
        for inode in std::mem::take(&mut self.transaction).truncated {
            self.update(inode, |unsynced, _| {
                unsynced.sync_truncation();
                Ok(())
            });
        }
    }

    pub fn end_set_up(&mut self) {
        self.outside.end_set_up();
        self.sync_everything();
    }

    fn sync_everything(&mut self) {
        self.gaps.retain(|gap, _| !matches!(gap, Gap::File(_)));
        self.outside.sync_all();
        for inode in self.files.inodes() {
            self.write_back(inode, WHOLE_FILE);
        }
        self.commit();
    }

    /// Whether a sync returns an error. If the device `is_failing`, the dirty pages are given up.
    pub fn sync_fails(&mut self, sync: &SyncCall, is_failing: bool) -> bool {
        let inodes = match &sync.synced {
            Synced::Files(files, _) => files.iter().map(|(file, _)| file.inode).collect(),
            // ext4 stops altogether when its journal cannot be written, which is what failing writes are for.
            Synced::Folder(_) => Vec::new(),
            Synced::Everything { reports_errors: true } => self.files.inodes(),
            // Nobody hears of the error, so the pages stay dirty for a sync that can report it.
            Synced::Everything { reports_errors: false } => return is_failing,
        };
        inodes.into_iter().filter(|&inode| self.sync_of_file_fails(inode, sync, is_failing)).count() > 0
    }

    fn sync_of_file_fails(&mut self, inode: u64, sync: &SyncCall, is_failing: bool) -> bool {
        let is_forgiven = self.failures.forgive(inode);
        let fail = |unsynced: &mut Unsynced, file: &File| {
            if is_forgiven {
                unsynced.forget_failure();
            }
            let fails = is_failing && unsynced.has_dirty_pages(file)?;
            if fails {
                unsynced.fail(file)?;
            }
            Ok(fails)
        };
        let fails = (is_failing || is_forgiven) && self.update(inode, fail) == Some(true);
        if fails {
            self.failures.note_failure(self.device, inode, sync);
        }
        fails || self.failures.tell(inode, sync)
    }

    pub fn can_tear(&self) -> bool {
        self.files.dirty().any(|(unsynced, length)| unsynced.can_tear(length))
    }

    /// The outcomes of a power cut that would differ now, with the likeliest to show a bug first.
    pub fn outcomes(&self) -> Vec<Keeps> {
        let has_names = self.transaction.names.has_changes() || !self.transaction.truncated.is_empty();
        let (dirty_files, can_tear) = (self.files.dirty().take(2).count(), self.can_tear());
        let has_bytes = dirty_files > 0;
        let outcomes = [
            (Keeps::Names, has_names && has_bytes),
            (Keeps::Everything, !has_bytes),
            (Keeps::Nothing, has_names || has_bytes),
            (Keeps::LastWrite, self.last_write.is_some() && (dirty_files > 1 || can_tear)),
            (Keeps::Everything, has_bytes),
            (Keeps::Torn, can_tear),
        ];
        outcomes.into_iter().filter_map(|(keeps, differs)| differs.then_some(keeps)).collect()
    }

    /// The first cut takes everything, since a system that survives no cut should show that by what it has lost. So do
    /// half of the later ones. The others have an outcome that differs both from that and from a kill, if there is one.
    fn draw_outcome(&mut self, rng: &mut ChaCha8Rng) -> Keeps {
        let is_first = !std::mem::replace(&mut self.has_lost_power, true);
        let mut others = self.outcomes();
        others.retain(|keeps| ![Keeps::Nothing, Keeps::Everything].contains(keeps));
        if is_first || rng.random_bool(0.5) {
            return Keeps::Nothing;
        }
        others.choose(rng).copied().unwrap_or(Keeps::Everything)
    }

    pub fn cut_power(&mut self, keeps: Option<Keeps>, seed: u64) -> Result<Loss> {
        ensure!(
            !self.has_foreign_program,
            "it runs a program for another kind of processor, whose syncs cannot be followed"
        );
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let is_drawn = keeps.is_none();
        let keeps = keeps.unwrap_or_else(|| self.draw_outcome(rng));
        // Pages can also reach the disk before the journal does.
        let keeps_journal = keeps != Keeps::Nothing && !(is_drawn && keeps == Keeps::Torn && rng.random_bool(0.5));
        let last_write = self.last_write.take();
        self.spared = self.spared.take().or(std::mem::take(&mut self.gaps).into_values().next());
        self.failures = Failures::default();
        self.synchronous_writers.clear();
        self.mapped_read_only.clear();
        self.outside.cut_power();

        let mut transaction = std::mem::take(&mut self.transaction);
        let mut loss = Loss::default();
        let lose = |inode, mut unsynced: Unsynced, file: &File| {
            let share = match (keeps, &last_write) {
                (Keeps::LastWrite, Some((written, range))) if *written == inode => Share::AllBut(range.clone()),
                (Keeps::Nothing | Keeps::Names | Keeps::LastWrite, _) => Share::All,
                (Keeps::Torn, _) => Share::Some,
                (Keeps::Everything, _) => Share::None,
            };
            unsynced.reconcile(file)?;
            loss.bytes += unsynced.lose(file, share, keeps_journal, rng)?;
            Ok(())
        };
        self.files.drain(lose).context("cannot put a file's bytes back")?;
        if !keeps_journal {
            loss.names = transaction.names.undo(&self.folder, &mut self.keep).context("cannot put the names back")?;
        }
        Ok(loss)
    }

    /// Why the power cuts so far may have missed a loss, each as a clause that can come after the node's name.
    pub fn doubts(&mut self) -> Vec<String> {
        let spared =
            self.spared.iter().map(|cause| format!("had unsynced changes that no power cut could take: {cause}"));
        let outside = self.outside.data().map(|path| {
            format!("keeps data in {}, outside its folder, where no power cut can take it", path.display())
        });
        spared.chain(outside).collect()
    }
}
