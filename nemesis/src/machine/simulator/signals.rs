//! Signals. The kernel delivers them when a thread is let go, so we have only to end the waits that they interrupt.
//! SIGSTOP and SIGCONT never reach the kernel: a paused process just gets no turns.

use super::sleeps::read_timeout;
use super::state::{Action, Cause, Outcome, Simulator, State, Wait};
use super::tracee::Call;
use crate::machine::clock::process::read;
use crate::machine::procfs;
use anyhow::Result;
use nix::errno::Errno;
use nix::libc;
use nix::unistd::{Pid, getpgid};

const fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

const IGNORED_BY_DEFAULT: u64 = bit(libc::SIGCHLD) | bit(libc::SIGURG) | bit(libc::SIGWINCH) | bit(libc::SIGCONT);

/// A signal mask that a call has been given by address. `None` for a null pointer.
pub(super) fn read_mask(id: Pid, address: u64) -> Outcome<Option<u64>> {
    Ok((address != 0).then(|| read::<i64>(id, address)).transpose()?.map(|mask| mask as u64))
}

/// A thread's sets of signals.
struct Signals {
    pending: u64,
    blocked: u64,
    ignored: u64,
}

impl Signals {
    fn of(thread: Pid) -> Signals {
        let status = procfs::read(thread, "status").unwrap_or_default();
        let set = |name| procfs::field(&status, name).and_then(|set| u64::from_str_radix(set, 16).ok()).unwrap_or(0);
        let ignored = set("SigIgn:") | (IGNORED_BY_DEFAULT & !set("SigCgt:"));
        Signals { pending: set("SigPnd:") | set("ShdPnd:"), blocked: set("SigBlk:"), ignored }
    }

    fn interrupt(&self, wait: &Wait) -> bool {
        let can_be_interrupted = !matches!(wait.cause, Cause::Vfork(_) | Cause::Question(_));
        can_be_interrupted && self.pending & !wait.mask.unwrap_or(self.blocked) & !self.ignored != 0
    }
}

impl Simulator {
    /// Whether a signal is there that interrupts this wait.
    pub fn has_signal(&mut self, id: Pid, wait: &Wait) -> bool {
        let thread = self.thread(id);
        if !thread.may_have_signals {
            return false;
        }
        let signals = Signals::of(id);
        thread.may_have_signals = signals.pending != 0;
        signals.interrupt(wait)
    }

    /// Call it when the process may have been sent a signal.
    pub fn look_for_signals(&mut self, process: Pid) {
        for (&id, thread) in self.threads_of(process) {
            thread.may_have_signals = true;
            if let State::Waiting(wait) = &thread.state {
                let signals = Signals::of(id);
                thread.may_have_signals = signals.pending != 0;
                if signals.interrupt(wait) || signals.pending & wait.awaited != 0 {
                    thread.state = State::AtCall;
                }
            }
        }
    }

    pub fn set_paused(&mut self, process: Pid, is_paused: bool) {
        self.threads_of(process).for_each(|(_, thread)| thread.is_paused = is_paused);
    }

    pub fn send_signal(&mut self, process: Pid, signal: i32) -> Result<()> {
        match signal {
            _ if !self.processes.contains_key(&process) => {}
            libc::SIGSTOP | libc::SIGCONT => self.set_paused(process, signal == libc::SIGSTOP),
            _ => {
                // SAFETY: it takes only numbers.
                Errno::result(unsafe { libc::kill(process.as_raw(), signal) })?;
                if signal == libc::SIGKILL {
                    return self.await_end(process);
                }
                self.look_for_signals(process);
            }
        }
        Ok(())
    }

    pub fn kill(&mut self, id: Pid, Call { number, args, .. }: Call) -> Outcome {
        let (target, signal) = match number {
            libc::SYS_tgkill | libc::SYS_rt_tgsigqueueinfo => (args[1] as i32, args[2] as i32),
            libc::SYS_pidfd_send_signal => {
                let about = procfs::read(id, &format!("fdinfo/{}", args[0] as i32)).unwrap_or_default();
                let target = procfs::field(&about, "Pid:").and_then(|id| id.parse().ok()).filter(|&id| id > 0);
                (target.ok_or(Errno::ESRCH)?, args[1] as i32)
            }
            _ => (args[0] as i32, args[1] as i32),
        };
        // Go interrupts its own threads like this when they have run for long, which ours have not.
        if number == libc::SYS_tgkill && signal == libc::SIGURG {
            return Ok(Action::Answer(0));
        }
        let targets: Vec<Pid> = match target {
            1.. => self.threads.get(&Pid::from_raw(target)).map(|thread| thread.process).into_iter().collect(),
            // That would reach the simulator.
            -1 => return Err(Errno::EPERM.into()),
            _ => {
                let group = if target == 0 { getpgid(Some(id))? } else { Pid::from_raw(target.wrapping_neg()) };
                self.processes.keys().copied().filter(|&process| getpgid(Some(process)) == Ok(group)).collect()
            }
        };
        if targets.is_empty() {
            // The first two processes are the sandbox's and the simulator.
            return if (1..self.harness.as_raw()).contains(&target) {
                Err(Errno::EPERM.into())
            } else {
                Ok(Action::Pass)
            };
        }
        if matches!(signal, libc::SIGKILL | libc::SIGSTOP | libc::SIGCONT) {
            targets.into_iter().try_for_each(|process| self.send_signal(process, signal))?;
            return Ok(Action::Answer(0));
        }
        self.carry_out(id)?;
        targets.into_iter().filter(|_| signal != 0).for_each(|process| self.look_for_signals(process));
        Ok(Action::Done)
    }

    pub fn await_signal(&mut self, id: Pid, Call { number, args, .. }: Call) -> Outcome {
        match number {
            libc::SYS_pause => Ok(Action::Wait(Wait::default())),
            libc::SYS_rt_sigsuspend => Ok(Action::Wait(Wait { mask: read_mask(id, args[0])?, ..Wait::default() })),
            _ => {
                let awaited = read_mask(id, args[0])?.ok_or(Errno::EFAULT)?;
                if Signals::of(id).pending & awaited != 0 {
                    return Ok(Action::Pass);
                }
                self.set_timeout(id, read_timeout(id, args[2])?, None);
                Ok(self.unless_timed_out(id, Wait { awaited, ..Wait::default() }).ok_or(Errno::EAGAIN)?)
            }
        }
    }
}
