//! The handle through which faults reach a node's disk, and through which its calls are answered.

use super::calls::{self, Call};
use super::names::{Filesystem, Names};
use super::record::Record;
use super::state::State;
use crate::offspring::proc_is_ours;
use crate::seccomp::Condition::{Has, Lacks};
use crate::seccomp::{self, Answer, Handler, Question, Rule};
use crate::system::{Ailment, Loss};
use anyhow::{Context, Result, ensure};
use nix::libc::{self, c_long};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

/// The calls that are stopped whatever their arguments.
const ALWAYS: &[c_long] = &[
    libc::SYS_write,
    libc::SYS_pwrite64,
    libc::SYS_writev,
    libc::SYS_pwritev,
    libc::SYS_pwritev2,
    libc::SYS_fsync,
    libc::SYS_fdatasync,
    libc::SYS_msync,
    libc::SYS_sync,
    libc::SYS_syncfs,
    libc::SYS_ftruncate,
    libc::SYS_truncate,
    libc::SYS_fallocate,
    libc::SYS_sendfile,
    libc::SYS_splice,
    libc::SYS_copy_file_range,
    libc::SYS_openat2,
    libc::SYS_io_setup,
    libc::SYS_io_uring_setup,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_creat,
];

/// A folder as a disk that can fail and lose power, for the commands that are [attached](Drive::attach).
#[derive(Clone)]
pub struct Drive(Arc<Shared>);

/// What the faults and the supervisor's thread both use.
struct Shared {
    folder: PathBuf,
    state: Mutex<State>,
    /// The calls that have not been answered yet. It is locked before `state`.
    held: Mutex<Vec<(Question, Call)>>,
}

impl Drive {
    /// Whether this kernel and this processor allow one.
    pub fn is_supported() -> bool {
        seccomp::is_supported()
    }

    /// What is in `folder` now is durable. `keep` is a new folder on the same filesystem, for the drive's own use.
    pub fn new(folder: &Path, keep: &Path, filesystem: Filesystem) -> Result<Drive> {
        let names = Names::new(folder, keep, filesystem).context("cannot keep links to the node's files")?;
        Drive::start(folder, Some(Record::new(names)))
    }

    /// One that can fail, but has no power to cut.
    pub fn without_power_loss(folder: &Path) -> Result<Drive> {
        Drive::start(folder, None)
    }

    fn start(folder: &Path, record: Option<Record>) -> Result<Drive> {
        ensure!(proc_is_ours(), "power and disk need a /proc of the test's own, which this container does not allow");
        let folder = folder.canonicalize()?;
        let state = Mutex::new(State { record, ..State::default() });
        Ok(Drive(Arc::new(Shared { folder, state, held: Mutex::default() })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state()
    }

    pub(crate) fn handler(&self) -> Arc<dyn Handler> {
        self.0.clone()
    }

    /// Follows the command and all that it starts. Call it after anything else that acts between fork and exec.
    pub fn attach(&self, command: &mut Command) {
        seccomp::attach(command, vec![self.handler()]);
    }

    /// Makes all that is there now durable.
    pub fn sync(&self) {
        self.state().record.iter_mut().for_each(Record::start_afresh);
    }

    /// Gives how many calls the ailment before this one has hit.
    pub fn set_ailment(&self, ailment: Option<Ailment>) -> u64 {
        let mut state = self.state();
        state.ailment = ailment;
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

    /// What could not be followed, each as a clause that can come after the node's name.
    pub fn remarks(&self) -> Vec<String> {
        let state = self.state();
        let refused =
            state.refused.iter().map(|interface| format!("was refused {interface}, whose syncs cannot be followed"));
        let spared = state.record.iter().filter(|record| record.has_spared);
        refused
            .chain(
                spared.map(|_| "made unsynced changes that could not be followed, and these counted as synced".into()),
            )
            .collect()
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }
}

impl Handler for Shared {
    fn rules(&self) -> Vec<Rule> {
        let flagged = [
            Rule::new(libc::SYS_openat, &[Has(2, libc::O_TRUNC)]),
            Rule::new(libc::SYS_mmap, &[Has(3, libc::MAP_SHARED), Lacks(3, libc::MAP_ANONYMOUS)]),
            #[cfg(target_arch = "x86_64")]
            Rule::new(libc::SYS_open, &[Has(1, libc::O_TRUNC)]),
        ];
        ALWAYS.iter().map(|&call| Rule::new(call, &[])).chain(flagged).collect()
    }

    fn takes_foreign_calls(&self) -> bool {
        true
    }

    fn take(&self, question: Question) {
        let Some(call) = calls::interpret(&question.notification, &self.folder) else {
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
                question.answer(state.answer(call));
            }
            false
        });
        !held.is_empty()
    }
}
