//! Holds a thread just before or just after a call.
//!
//! seccomp can stop a thread only on its way into a call. To hold it on its way out, it is sent SIGSTOP while it is
//! stopped, and then let go. The call is made, and the signal is taken before the program sees the result.

use super::call::Call;
use super::sites::Sprung;
use crate::machine::procfs;
use crate::machine::seccomp::Question;
use crate::machine::site::Moment;
use nix::libc;
use nix::unistd::Pid;
use std::time::{Duration, Instant};

/// Some kernels restart a call that is answered while its thread is still waking from the signal.
const SIGNAL_TIME: Duration = Duration::from_millis(3);
/// A thread that is neither stopped nor due to stop after this long has been resumed.
const STOPPING_TIME: Duration = Duration::from_secs(1);

pub(super) struct Caught {
    pub sprung: Sprung,
    /// The call, until it has been made.
    pub stopped: Option<(Question, Call)>,
    thread: Pid,
    since: Instant,
}

impl Caught {
    pub fn new(sprung: Sprung, question: Question, call: Call) -> Caught {
        let thread = question.thread;
        let caught = Caught { sprung, stopped: Some((question, call)), thread, since: Instant::now() };
        if caught.is_signalled() {
            // SAFETY: it takes only numbers. The thread is stopped in a call, so its id is still its own.
            unsafe { libc::syscall(libc::SYS_tkill, thread.as_raw(), libc::SIGSTOP) };
        }
        caught
    }

    /// Whether its process needs SIGCONT to go on.
    pub fn is_signalled(&self) -> bool {
        self.sprung.trigger.moment == Moment::After
    }

    /// The call, if it is now to be made.
    pub fn take_due_call(&mut self, may_go: impl Fn(&Call) -> bool) -> Option<(Question, Call)> {
        let is_due = self.is_signalled() && self.since.elapsed() >= SIGNAL_TIME;
        self.stopped.take_if(|(_, call)| is_due && may_go(call))
    }

    fn status(&self, field: &str) -> Option<String> {
        procfs::field(&procfs::read(self.thread, "status").ok()?, field).map(String::from)
    }

    /// Whether the thread has got to where it is to be held.
    pub fn is_in_place(&self) -> bool {
        match &self.stopped {
            Some((question, _)) => !self.is_signalled() && question.is_waiting(),
            None => self.status("State:").is_some_and(|state| state.starts_with(['T', 't'])),
        }
    }

    /// Whether the thread has been killed, or has been let go by another fault's SIGCONT.
    pub fn has_escaped(&self) -> bool {
        let pending = || u64::from_str_radix(&self.status("SigPnd:")?, 16).ok();
        let is_due_to_stop = || pending().is_some_and(|signals| signals & (1 << (libc::SIGSTOP - 1)) != 0);
        match &self.stopped {
            Some((question, _)) => !question.is_waiting(),
            None => self.since.elapsed() > STOPPING_TIME && !is_due_to_stop() && !self.is_in_place(),
        }
    }
}
