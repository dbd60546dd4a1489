//! Readings of the clock, sleeps, and the timeouts of all other calls.

use super::state::{Action, Outcome, Simulator, Wait};
use super::time::{Deadline, MICROSECOND, MILLISECOND};
use super::tracee::Call;
use crate::machine::clock::line::{self, BILLION, Kind, from_timespec, to_timespec};
use crate::machine::clock::process::{read, write, write_if_wanted};
use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;

/// Linux lets every timeout run this much over.
const SLACK: i64 = 50 * MICROSECOND;
/// After this many waits in a row that come to nothing, a thread is taken to poll, and its shortest wait keeps doubling.
const NODE_PATIENCE: u32 = 12;
const HARNESS_PATIENCE: u32 = 1000;
const LONGEST_POLL: i64 = 8 * MILLISECOND;

/// A timeout that a call has been given by address. `None` for a null pointer.
pub(super) fn read_timeout(id: Pid, address: u64) -> Outcome<Option<i64>> {
    if address == 0 {
        return Ok(None);
    }
    Ok(Some(from_timespec(read(id, address)?).ok_or(Errno::EINVAL)?))
}

pub(super) fn to_timeval(time: i64) -> libc::timeval {
    libc::timeval { tv_sec: time / BILLION, tv_usec: time % BILLION / MICROSECOND }
}

pub(super) fn from_timeval(time: libc::timeval) -> Outcome<i64> {
    if time.tv_sec < 0 || time.tv_usec < 0 {
        return Err(Errno::EINVAL.into());
    }
    Ok(time.tv_sec.saturating_mul(BILLION).saturating_add(time.tv_usec.saturating_mul(MICROSECOND)))
}

impl Simulator {
    pub fn after(&self, id: Pid, duration: i64) -> Deadline {
        Deadline {
            clock: Kind::Monotonic,
            at: self.clocks(id).show(Kind::Monotonic, self.now).saturating_add(duration),
        }
    }

    /// How long it is until then, on its own clock.
    pub fn left_until(&self, id: Pid, deadline: Deadline) -> i64 {
        deadline.at.saturating_sub(self.clocks(id).show(deadline.clock, self.now)).max(0)
    }

    /// A thread that polls in a loop would otherwise take more real time than virtual time.
    fn shortest_wait(&self, id: Pid) -> i64 {
        let thread = &self.threads[&id];
        let patience = if thread.is_harness { HARNESS_PATIENCE } else { NODE_PATIENCE };
        thread.fruitless.checked_sub(patience).map_or(0, |excess| LONGEST_POLL.min(MICROSECOND << excess.min(20)))
    }

    /// Sets when the call times out, unless that was done at an earlier look. `clock` is that of an absolute time.
    pub fn set_timeout(&mut self, id: Pid, time: Option<i64>, clock: Option<Kind>) {
        let thread = &self.threads[&id];
        let Some(time) = time.filter(|_| thread.progress.deadline.is_none()) else { return };
        let asked = clock.map_or_else(|| self.after(id, time), |clock| Deadline { clock, at: time });
        let left = self.left_until(id, asked);
        let slack = if left > 0 && !thread.is_harness { SLACK } else { 0 };
        let at = self
            .clocks(id)
            .show(asked.clock, self.now)
            .saturating_add(left.saturating_add(slack).max(self.shortest_wait(id)));
        let thread = self.thread(id);
        thread.progress.deadline = Some(Deadline { at, ..asked });
        if left >= LONGEST_POLL {
            thread.fruitless = 0;
        }
    }

    /// Gives the wait with the call's deadline, or `None` if that has passed.
    pub fn unless_timed_out(&mut self, id: Pid, wait: Wait) -> Option<Action> {
        let until = self.threads[&id].progress.deadline;
        if until.is_some_and(|until| self.clocks(id).when(until) <= self.now) {
            let thread = self.thread(id);
            thread.fruitless = thread.fruitless.saturating_add(1);
            return None;
        }
        Some(Action::Wait(Wait { until, ..wait }))
    }

    pub fn sleep(&mut self, id: Pid, clock: i32, flags: i32, time: u64) -> Outcome {
        let clock = line::kind(clock).ok_or(Errno::EINVAL)?;
        let time = read_timeout(id, time)?.ok_or(Errno::EFAULT)?;
        self.set_timeout(id, Some(time), (flags & libc::TIMER_ABSTIME != 0).then_some(clock));
        Ok(self
            .unless_timed_out(id, Wait { is_ours_to_interrupt: true, ..Wait::default() })
            .unwrap_or(Action::Answer(0)))
    }

    /// What becomes of a call that would wait, when a signal is there.
    pub fn interrupt(&mut self, id: Pid, wait: &Wait) -> Action {
        if !wait.is_ours_to_interrupt {
            return Action::Pass;
        }
        let Call { number, args, .. } = self.threads[&id].call;
        let remainder = match number {
            libc::SYS_nanosleep => args[1],
            libc::SYS_clock_nanosleep if args[1] as i32 & libc::TIMER_ABSTIME == 0 => args[3],
            _ => 0,
        };
        let left = wait.until.map_or(0, |until| self.left_until(id, until));
        let errno = write_if_wanted(id, remainder, &to_timespec(left)).err().unwrap_or(Errno::EINTR);
        Action::Answer(-(errno as i64))
    }

    fn lose_turn(&mut self, id: Pid) {
        let until = self.now + self.shortest_wait(id).max(MICROSECOND);
        let thread = self.thread(id);
        (thread.not_before, thread.fruitless) = (until, thread.fruitless.saturating_add(1));
    }

    pub fn give_way(&mut self, id: Pid) -> Action {
        self.lose_turn(id);
        Action::Answer(0)
    }

    pub fn tell_time(&mut self, id: Pid, Call { number, args, .. }: Call) -> Outcome {
        let clock = if number == libc::SYS_clock_gettime { args[0] as i32 } else { libc::CLOCK_REALTIME };
        let time = match line::kind(clock) {
            Some(clock) => {
                let (machine, now) = (self.threads[&id].machine, self.now);
                let clocks = &mut self.machine(machine).clocks;
                clocks.note_reading(clock);
                clocks.show(clock, now)
            }
            None if clock < line::CLOCKS as i32 => self.process(id).processor_time,
            None => return Err(Errno::EINVAL.into()),
        };
        // It has done nothing but read the clock for a long while.
        if self.page.is_used_up() {
            self.lose_turn(id);
        }
        match number {
            libc::SYS_clock_gettime => write(id, args[1], &to_timespec(time))?,
            libc::SYS_gettimeofday => {
                write_if_wanted(id, args[0], &to_timeval(time))?;
                write_if_wanted(id, args[1], &0i64)?;
            }
            _ => return Ok(write_if_wanted(id, args[0], &(time / BILLION)).map(|()| Action::Answer(time / BILLION))?),
        }
        Ok(Action::Answer(0))
    }
}
