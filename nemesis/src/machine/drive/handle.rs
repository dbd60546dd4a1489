//! One disk: what faults do to it, and so how each of its node's calls is answered.

use super::call::{Call, Write};
use super::caught::Caught;
use super::record::Record;
use super::sites::Sites;
use super::syscalls;
use crate::machine::calls::{DriveCall, SiteCall};
use crate::machine::disk::{DiskError, DriveReport, Filesystem, Keeps, Loss};
use crate::machine::procfs;
use crate::machine::requirement::Unmet;
use crate::machine::root::container::mount_points;
use crate::machine::seccomp::{self, Handler, Question, Rule};
use crate::machine::site::Catch;
use anyhow::{Context, Result};
use nix::errno::Errno;
use serde_json::{Value, to_value};
use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

/// A node that has had this many syncs fail is not waiting to try one of them again.
const FAILURES_OF_A_BUSY_NODE: u64 = 100;

/// A folder as a disk that can fail and lose power, for the commands that are [supervised](crate::supervise) with it.
#[derive(Clone)]
pub struct Drive {
    folder: PathBuf,
    /// The places in the folder at which its processes see files of other filesystems.
    mount_points: Arc<OnceLock<Vec<PathBuf>>>,
    state: Arc<Mutex<State>>,
}

/// What the faults and the supervisor's thread both use.
#[derive(Default)]
struct State {
    error: Option<DiskError>,
    /// The power is about to go, so no sync gets done.
    is_dying: bool,
    /// The calls that an error has hit.
    hits: u64,
    /// The interfaces that the program has asked for in vain.
    refused: BTreeSet<&'static str>,
    /// `None` if it never loses power.
    record: Option<Record>,
    /// The calls that have not been answered yet.
    held: Vec<(Question, Call)>,
    /// No fault will harm it, so it has no need to see every sync.
    is_harmless: bool,
    /// `None` unless its sites are watched.
    sites: Option<Sites>,
    caught: Option<Caught>,
    /// The traps that have sent the node SIGSTOP since it started.
    signalled: BTreeSet<u64>,
}

impl Drive {
    /// Whether this kernel and this processor allow one.
    pub fn check_support() -> Result<(), Unmet> {
        seccomp::check_support()
    }

    /// What is in `folder` now is durable. A drive that loses power follows the rules of a `filesystem`, and makes a
    /// folder for its own use beside this one. Without, it can fail but has no power to cut.
    pub fn new(folder: &Path, filesystem: Option<Filesystem>) -> Result<Drive> {
        seccomp::check_use()?;
        procfs::check_is_ours()?;
        let (keep, folder) = (folder.with_added_extension("durable"), folder.canonicalize()?);
        let record = filesystem.map(|filesystem| Record::new(&folder, &keep, filesystem)).transpose();
        let record = record.context("cannot make a folder for links to the node's files")?;
        let state = Arc::new(Mutex::new(State { record, ..State::default() }));
        Ok(Drive { folder, mount_points: Arc::default(), state })
    }

    /// One that is there only to watch sites.
    pub(crate) fn harmless(folder: &Path) -> Result<Drive> {
        Drive::new(folder, None).inspect(|drive| drive.state().is_harmless = true)
    }

    pub(crate) fn watch_sites(&self) {
        self.state().sites = Some(Sites::new(&self.folder));
    }

    /// For a node that is about to start. Its traps stay.
    pub(crate) fn note_start(&self) {
        let mut state = self.state();
        state.caught = None;
        state.signalled.clear();
        state.sites.iter_mut().for_each(Sites::forget_threads);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }

    pub(crate) fn handler(&self) -> Box<dyn Handler> {
        Box::new(self.clone())
    }

    /// For a folder that is the root of a container, whose `/dev/shm`, for one, is not on the disk.
    pub(crate) fn leave_out_mount_points(&self) {
        self.mount_points.get_or_init(|| mount_points(&self.folder).map(|(_, place)| place).collect());
    }

    /// Gives how many calls the error before this one has hit.
    pub fn set_error(&self, error: Option<DiskError>) -> u64 {
        let mut state = self.state();
        state.error = error;
        std::mem::take(&mut state.hits)
    }

    /// Takes what a power cut could, as the seed decides. Its processes must have ended.
    pub fn cut_power(&self, seed: u64) -> Result<Loss> {
        self.keep_only(None, seed)
    }

    fn keep_only(&self, keeps: Option<Keeps>, seed: u64) -> Result<Loss> {
        let mut state = self.state();
        state.is_dying = false;
        state.record.as_mut().context("this drive keeps no record of its syncs")?.cut_power(keeps, seed)
    }

    /// What it has noticed so far.
    pub fn report(&self) -> DriveReport {
        let State { refused, record, .. } = &mut *self.state();
        let remarks =
            refused.iter().map(|interface| format!("was refused {interface}, whose syncs cannot be followed"));
        DriveReport { remarks: remarks.collect(), doubts: record.iter_mut().flat_map(Record::doubts).collect() }
    }

    pub(crate) fn answer(&self, call: DriveCall) -> Result<Value> {
        match call {
            DriveCall::Sync => self.state().record.iter_mut().for_each(Record::end_set_up),
            DriveCall::SetError(error) => return Ok(self.set_error(error).into()),
            DriveCall::AwaitsRetry => {
                let State { hits, record, .. } = &*self.state();
                let has_failure = record.as_ref().is_some_and(|record| record.failures.awaits_retry());
                return Ok((has_failure && *hits < FAILURES_OF_A_BUSY_NODE).into());
            }
            DriveCall::StopSyncing => self.state().is_dying = true,
            DriveCall::LoseUnsynced { seed, keeps } => return Ok(to_value(self.keep_only(keeps, seed)?)?),
            DriveCall::KeepAsItIs(file) => {
                if let (Some(record), Ok(metadata)) = (&mut self.state().record, file.metadata()) {
                    record.files.remove(metadata.ino());
                }
            }
            DriveCall::Report => return Ok(to_value(self.report())?),
        }
        Ok(Value::Null)
    }

    pub(crate) fn answer_on_sites(&self, call: SiteCall) -> Result<Value> {
        let State { sites, caught, signalled, record, held, .. } = &mut *self.state();
        let sites = sites.as_mut().context("the node's sites are not watched")?;
        caught.take_if(|caught| caught.has_escaped());
        let mut disarm = |trap| {
            sites.disarm(trap);
            caught.take_if(|caught| caught.sprung.trap == trap)
        };
        Ok(match call {
            SiteCall::Disarm(trap) => {
                held.splice(..0, disarm(trap).and_then(|caught| caught.stopped));
                signalled.remove(&trap).into()
            }
            SiteCall::FailHeldCall(trap) => {
                let (question, call) = disarm(trap).and_then(|caught| caught.stopped).context("no call is held")?;
                if let (Call::Sync(sync), Some(record)) = (&call, record) {
                    record.sync_fails(sync, true);
                }
                question.answer(Err(Errno::EIO)).into()
            }
            SiteCall::TakeVisits => to_value(sites.take_visits())?,
            SiteCall::Arm(trap, triggers) => sites.arm(trap, triggers).into(),
            SiteCall::Catch(trap) => {
                let caught = caught.as_ref().filter(|caught| caught.sprung.trap == trap && caught.is_in_place());
                to_value(caught.map(|Caught { sprung, .. }| Catch {
                    site: sprung.site.clone(),
                    trigger: sprung.trigger.clone(),
                    outcomes: record.iter().flat_map(Record::outcomes).collect(),
                }))?
            }
        })
    }
}

impl State {
    fn are_syncs_held(&self) -> bool {
        self.is_dying || self.error == Some(DiskError::Stalled)
    }

    /// While one thread is held at a site the others change nothing, so that the disk stays as it was at that moment.
    fn must_wait(&self, call: &Call) -> bool {
        self.caught.is_some() || call.syncs() && self.are_syncs_held()
    }

    fn error_for(&mut self, call: &Call) -> Option<Errno> {
        if let (Call::Sync(sync), Some(record)) = (call, &mut self.record) {
            return record.sync_fails(sync, self.error == Some(DiskError::FailingSyncs)).then_some(Errno::EIO);
        }
        match (self.error?, call) {
            // Without a record no page can be given up, so a retry must fail as well.
            (DiskError::FailingSyncs, _) if call.syncs() => Some(Errno::EIO),
            (DiskError::FailingWrites, Call::Write(_)) => Some(Errno::EIO),
            (DiskError::Full, Call::Write(Write { file, range, .. })) if range.end > file.length => Some(Errno::ENOSPC),
            (DiskError::Full, Call::Allocate { rewritten, .. }) if rewritten.is_empty() => Some(Errno::ENOSPC),
            _ => None,
        }
    }

    fn answer(&mut self, question: Question, call: &Call) {
        if let Some(errno) = self.error_for(call) {
            self.hits += 1;
            return question.answer(Err(errno));
        }
        self.record.iter_mut().for_each(|record| record.take(question.thread, call));
        match call {
            // The record stands in for the real disk, whose syncs would only cost time.
            Call::Sync(_) if self.record.is_some() => question.answer(Ok(0)),
            Call::Unfollowable(interface) if !self.is_harmless => {
                self.refused.insert(interface);
                question.answer(Err(Errno::ENOSYS));
            }
            _ => drop(question),
        }
    }
}

impl Handler for Drive {
    fn rules(&self) -> Vec<Rule> {
        syscalls::rules()
    }

    fn take(&self, question: Question) {
        let mount_points = self.mount_points.get().map_or(&[][..], Vec::as_slice);
        let call = syscalls::interpret(question.thread, &question.call, &self.folder, mount_points);
        let state = &mut *self.state();
        let logged = || state.sites.as_ref().and_then(|_| syscalls::logged(question.thread, &question.call));
        let Some(call) = call.or_else(logged) else { return };
        state.hits += u64::from(call.syncs() && state.are_syncs_held() && !state.is_dying);
        let can_tear = || state.record.as_ref().is_none_or(Record::can_tear);
        match state.sites.as_mut().and_then(|sites| sites.visit(question.thread, &call, can_tear)) {
            Some(sprung) if state.caught.is_none() => {
                let caught = state.caught.insert(Caught::new(sprung, question, call));
                state.signalled.extend(caught.is_signalled().then_some(caught.sprung.trap));
            }
            // Nothing is kept of a harmless drive's calls, so there is no need to ask whether they still wait.
            _ if state.is_harmless && state.caught.is_none() => drop(question),
            _ => state.held.push((question, call)),
        }
    }

    /// The call of a process that has been killed must count for nothing, so that is asked under the lock.
    fn recheck(&self) -> bool {
        let mut state = self.state();
        let are_syncs_held = state.are_syncs_held();
        let due =
            state.caught.as_mut().and_then(|caught| caught.take_due_call(|call| !(call.syncs() && are_syncs_held)));
        if let Some((question, call)) = due.filter(|(question, _)| question.is_waiting()) {
            state.answer(question, &call);
        }
        for (question, call) in std::mem::take(&mut state.held) {
            if state.must_wait(&call) {
                state.held.push((question, call));
            } else if question.is_waiting() {
                state.answer(question, &call);
            }
        }
        !state.held.is_empty() || state.caught.is_some()
    }
}
