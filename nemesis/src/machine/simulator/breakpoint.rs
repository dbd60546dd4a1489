//! Ends a simulation at a virtual time, and leaves its programs stopped where a debugger can attach to them.

use super::scheduler::SIGNAL_FOR_HARNESS;
use super::state::{Breakpoint, Simulator, State};
use super::tracee;
use crate::machine::procfs;
use crate::machine::simulated::FrozenProcess;
use anyhow::{Context, Result};
use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, pause};
use rustix::fs::{Mode, OFlags, openat};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering;

impl Simulator {
    pub fn is_at_breakpoint(&self) -> bool {
        self.breakpoint.as_ref().is_some_and(|breakpoint| self.now >= breakpoint.time)
    }

    /// Returns when a signal asks for the end, with the wait status of a process that has heeded it.
    pub fn hold_for_debugger(&mut self) -> Result<i32> {
        let Breakpoint { outer_proc, list, .. } = self.breakpoint.take().context("there is no breakpoint")?;
        let mut frozen = Vec::new();
        for &process in self.processes.keys().filter(|process| !self.threads[process].is_harness) {
            kill(process, Signal::SIGSTOP)?;
            frozen.push(FrozenProcess {
                node: self.machines[&self.threads[&process].machine].name.clone(),
                id: self.outer_id(process, &outer_proc)?,
                name: procfs::read(process, "comm")?.trim().into(),
            });
        }
        // A thread has only one tracer. Once it is let go it meets the signal, before it runs any of its own code.
        for (&id, thread) in self.threads.iter().filter(|(_, thread)| !thread.is_harness) {
            let skipped = match thread.state {
                State::AtCall | State::Waiting(_) => tracee::answer(id, -i64::from(libc::EINTR)),
                _ => Ok(()),
            };
            // One that has ended, or waits in the kernel for its child to exec, is not ours to let go.
            let _ = skipped.and_then(|()| tracee::detach(id));
        }
        self.trace.flush()?;
        let unfinished = list.with_extension("tmp");
        fs::write(&unfinished, serde_json::to_vec(&frozen)?)?;
        fs::rename(unfinished, list)?;
        // The alarm ends each pause within a second, so no signal is missed for long.
        while SIGNAL_FOR_HARNESS.load(Ordering::Relaxed) == 0 {
            pause();
        }
        Ok(libc::W_EXITCODE(128 + SIGNAL_FOR_HARNESS.load(Ordering::Relaxed), 0))
    }

    fn outer_id(&self, process: Pid, outer_proc: &File) -> Result<u32> {
        let path = format!("self/fdinfo/{}", self.processes[&process].handle.as_raw_fd());
        let about = std::io::read_to_string(File::from(openat(outer_proc, path, OFlags::RDONLY, Mode::empty())?))?;
        let id = about.lines().find_map(|line| line.strip_prefix("Pid:")?.trim().parse().ok());
        id.with_context(|| format!("cannot find the id of process {process}"))
    }
}
