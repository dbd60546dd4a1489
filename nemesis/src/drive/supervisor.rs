//! The thread that answers one node's calls, and the handle through which faults reach its disk.

use super::calls::{self, Call};
use super::filter::{self, Answer, Listener};
use super::names::{Filesystem, Names};
use super::record::Record;
use super::state::State;
use crate::offspring::proc_is_ours;
use crate::system::{Ailment, Loss};
use anyhow::{Context, Result, ensure};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use std::io::IoSliceMut;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard};

/// How often a sync that is being held asks whether it may go on, in milliseconds.
const RECHECK: u8 = 5;

/// A folder as a disk that can fail and lose power, for the commands that are [attached](Drive::attach).
#[derive(Clone)]
pub struct Drive {
    state: Arc<Mutex<State>>,
    /// Each new process sends its listener through this. The thread ends when it closes.
    socket: Arc<UnixStream>,
}

impl Drive {
    /// Whether this kernel and this processor allow one.
    pub fn is_supported() -> bool {
        filter::is_supported()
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
        let state = Arc::new(Mutex::new(State { record, ..State::default() }));
        let (socket, arrivals) = UnixStream::pair()?;
        let shared = state.clone();
        let supervise =
            move || Supervisor { state: shared, folder, arrivals, listeners: Vec::new(), held: Vec::new() }.run();
        std::thread::Builder::new().name("drive".into()).spawn(supervise)?;
        Ok(Drive { state, socket: Arc::new(socket) })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("the drive's thread does not panic")
    }

    /// Follows the command and all that it starts. Call it after anything else that acts between fork and exec.
    pub fn attach(&self, command: &mut Command) {
        let program = filter::program();
        let socket = self.socket.clone();
        // SAFETY: `install` makes only system calls.
        unsafe {
            command.pre_exec(move || filter::install(&program, socket.as_raw_fd()));
        }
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

struct Held {
    listener: Rc<Listener>,
    id: u64,
    call: Call,
}

struct Supervisor {
    state: Arc<Mutex<State>>,
    folder: PathBuf,
    arrivals: UnixStream,
    listeners: Vec<Rc<Listener>>,
    held: Vec<Held>,
}

impl Supervisor {
    fn run(mut self) {
        loop {
            let descriptors = self.listeners.iter().map(|listener| listener.0.as_fd()).chain([self.arrivals.as_fd()]);
            let mut polled: Vec<PollFd> =
                descriptors.map(|descriptor| PollFd::new(descriptor, PollFlags::POLLIN)).collect();
            let timeout = if self.held.is_empty() { PollTimeout::NONE } else { RECHECK.into() };
            // After a signal nothing is marked as ready.
            let _ = poll(&mut polled, timeout);
            let mut events: Vec<PollFlags> =
                polled.iter().map(|polled| polled.revents().unwrap_or(PollFlags::empty())).collect();
            let has_arrival = events.pop().is_some_and(|events| !events.is_empty());
            for (listener, events) in std::mem::take(&mut self.listeners).into_iter().zip(events) {
                if events.contains(PollFlags::POLLIN) {
                    self.take_call(&listener);
                }
                self.listeners.extend((!events.contains(PollFlags::POLLHUP)).then_some(listener));
            }
            self.release();
            if has_arrival {
                let Some(listener) = receive_descriptor(&self.arrivals) else { return };
                self.listeners.push(Rc::new(Listener(listener)));
            }
        }
    }

    fn take_call(&mut self, listener: &Rc<Listener>) {
        let Some(question) = listener.receive() else { return };
        let Some(call) = calls::interpret(&question, &self.folder) else {
            return listener.answer(question.id, Answer::Proceed);
        };
        let mut state = self.state.lock().expect("no holder panics");
        state.hits += u64::from(state.must_wait(&call) && !state.is_dying);
        self.held.push(Held { listener: listener.clone(), id: question.id, call });
    }

    /// The call of a process that has been killed must count for nothing, so that is asked under the lock.
    fn release(&mut self) {
        if self.held.is_empty() {
            return;
        }
        let mut state = self.state.lock().expect("no holder panics");
        self.held.retain(|Held { listener, id, call }| {
            if state.must_wait(call) {
                return true;
            }
            if listener.is_waiting(*id) {
                listener.answer(*id, state.answer(call));
            }
            false
        });
    }
}

/// `None` once the other end has closed.
fn receive_descriptor(socket: &UnixStream) -> Option<OwnedFd> {
    let mut byte = [0];
    let mut data = [IoSliceMut::new(&mut byte)];
    let mut control = nix::cmsg_space!(RawFd);
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut data, Some(&mut control), MsgFlags::MSG_CMSG_CLOEXEC).ok()?;
    let Some(ControlMessageOwned::ScmRights(descriptors)) = message.cmsgs().ok()?.next() else { return None };
    // SAFETY: the kernel has just made it for us.
    descriptors.first().map(|&descriptor| unsafe { OwnedFd::from_raw_fd(descriptor) })
}
