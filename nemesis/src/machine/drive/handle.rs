//! The handle through which faults reach a node's disk, and through which its calls are answered.

use super::call::Call;
use super::record::Record;
use super::state::State;
use super::syscalls;
use crate::machine::disk::{DiskError, Filesystem, Loss};
use crate::machine::process::tree::check_own_proc;
use crate::machine::requirement::Unmet;
use crate::machine::root::container::mount_points;
use crate::machine::seccomp::{self, Answer, Handler, Question, Rule};
use anyhow::{Context, Result};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

/// A node that has had this many syncs fail is not waiting to try one of them again.
const FAILURES_OF_A_BUSY_NODE: u64 = 100;

/// A folder as a disk that can fail and lose power, for the commands that are [supervised](crate::supervise) with it.
#[derive(Clone)]
pub struct Drive(Arc<Shared>);

/// What the faults and the supervisor's thread both use.
struct Shared {
    folder: PathBuf,
    /// The places in the folder at which its processes see files of other filesystems.
    mount_points: OnceLock<Vec<PathBuf>>,
    state: Mutex<State>,
    /// The calls that have not been answered yet. It is locked before `state`.
    held: Mutex<Vec<(Question, Call)>>,
}

impl Drive {
    /// Whether this kernel and this processor allow one.
    pub fn check_support() -> Result<(), Unmet> {
        seccomp::check_support()
    }

    /// What is in `folder` now is durable. `keep` is a new folder on the same filesystem, for the drive's own use.
    pub fn new(folder: &Path, keep: &Path, filesystem: Filesystem) -> Result<Drive> {
        let record = Record::new(&folder.canonicalize()?, keep, filesystem);
        Drive::start(folder, Some(record.context("cannot make a folder for links to the node's files")?))
    }

    /// One that can fail, but has no power to cut.
    pub fn without_power_loss(folder: &Path) -> Result<Drive> {
        Drive::start(folder, None)
    }

    fn start(folder: &Path, record: Option<Record>) -> Result<Drive> {
        seccomp::check_use()?;
        check_own_proc()?;
        let folder = folder.canonicalize()?;
        let state = Mutex::new(State { record, ..State::default() });
        Ok(Drive(Arc::new(Shared { folder, mount_points: OnceLock::new(), state, held: Mutex::default() })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state()
    }

    pub(crate) fn handler(&self) -> Arc<dyn Handler> {
        self.0.clone()
    }

    /// For a folder that is the root of a container, whose `/dev/shm`, for one, is not on the disk.
    pub(crate) fn leave_out_mount_points(&self) {
        self.0.mount_points.get_or_init(|| mount_points(&self.0.folder).map(|(_, place)| place).collect());
    }

    /// Makes all that is there now durable, as it would be some time after a node has been set up.
    pub fn sync(&self) {
        self.state().record.iter_mut().for_each(Record::end_set_up);
    }

    /// Has a power cut leave one of a stopped node's files as it is now, for a fault that has rewritten it.
    pub fn keep_as_it_is(&self, file: &Path) {
        if let (Some(record), Ok(metadata)) = (&mut self.state().record, file.metadata()) {
            record.keep_as_it_is(metadata.ino());
        }
    }

    /// Whether a sync has failed, and the node may be waiting to try it again.
    pub fn awaits_retry(&self) -> bool {
        let state = self.state();
        state.hits < FAILURES_OF_A_BUSY_NODE && state.record.as_ref().is_some_and(Record::awaits_retry)
    }

    /// Gives how many calls the error before this one has hit.
    pub fn set_error(&self, error: Option<DiskError>) -> u64 {
        let mut state = self.state();
        state.error = error;
        std::mem::take(&mut state.hits)
    }

    /// Lets no sync return until [`Drive::cut_power`].
    pub fn stop_syncing(&self) {
        self.state().is_dying = true;
    }

    /// Takes what a power cut could, as the seed decides. Its processes must have ended.
    pub fn cut_power(&self, seed: u64) -> Result<Loss> {
        let mut state = self.state();
        state.is_dying = false;
        state.record.as_mut().context("this drive keeps no record of its syncs")?.cut_power(seed)
    }

    /// What the node was kept from doing, each as a clause that can come after its name.
    pub fn remarks(&self) -> Vec<String> {
        let refused = &self.state().refused;
        refused.iter().map(|interface| format!("was refused {interface}, whose syncs cannot be followed")).collect()
    }

    /// Why its power cuts may have missed a loss, each as a clause that can come after the node's name. A run that
    /// has any of these cannot be valid.
    pub fn doubts(&self) -> Vec<String> {
        self.state().record.iter_mut().flat_map(Record::doubts).collect()
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }
}

impl Handler for Shared {
    fn rules(&self) -> Vec<Rule> {
        syscalls::rules()
    }

    fn takes_foreign_calls(&self) -> bool {
        true
    }

    fn take(&self, question: Question) {
        let mount_points = self.mount_points.get().map_or(&[][..], Vec::as_slice);
        let Some(call) = syscalls::interpret(&question.notification, &self.folder, mount_points) else {
            return question.answer(Answer::Proceed);
        };
        let mut held = self.held.lock().expect("no holder panics");
        let mut state = self.state();
        state.hits += u64::from(state.must_wait(&call) && !state.is_dying);
        held.push((question, call));
    }

    /// The call of a process that has been killed must count for nothing, so that is asked under the lock.
    fn recheck(&self) -> bool {
        let mut held = self.held.lock().expect("no holder panics");
        if held.is_empty() {
            return false;
        }
        let mut state = self.state();
        held.retain(|(question, call)| {
            if state.must_wait(call) {
                return true;
            }
            if question.is_waiting() {
                question.answer(state.answer(question.notification.pid, call));
            }
            false
        });
        !held.is_empty()
    }
}
