//! Decides which thread runs next, and moves the clock on when none can.

use super::state::{Action, Cause, Failure, Simulator, State, Wait};
use super::table;
use super::time::MICROSECOND;
use super::trace::Entry;
use super::tracee::{self, Call};
use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;
use rand::RngExt;
use rand::seq::IndexedRandom;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicI32, Ordering};

/// A signal that the simulator has been sent, and is to pass on to the harness.
pub(super) static SIGNAL_FOR_HARNESS: AtomicI32 = AtomicI32::new(0);

/// The virtual time that a node's call takes, with the work that has led up to it.
const CALL: i64 = 5 * MICROSECOND;
/// Calls that only look at files take no time, draw no lots and are not hashed, so that it does not matter how many a
/// program needs to read a file. After this many in a row they count, since the thread may be waiting for one to change.
const MOST_QUIET_CALLS: u32 = 20_000;
/// The seed picks one of these as the chance that a thread loses its turn at a call.
const PREEMPTIONS: [f64; 3] = [0.03, 0.1, 0.3];
/// The seed picks one of these as the chance that it is then held up, as on a busy machine.
const STALLS: [f64; 3] = [0.005, 0.02, 0.08];

impl Simulator {
    /// Gives the harness's wait status.
    pub fn run_to_end(&mut self) -> Result<i32> {
        let [preemption, stall] =
            [PREEMPTIONS, STALLS].map(|chances| chances[self.lots.random_range(0..chances.len())]);
        loop {
            if let Some(status) = self.harness_status {
                return Ok(status);
            }
            let id = self.pick()?;
            if self.is_at_breakpoint() {
                return self.hold_for_debugger();
            }
            while self.take_step(id)? && self.can_go_on(id) && !self.is_at_breakpoint() {
                if self.last_call_counts(id) && self.lots.random_bool(preemption) {
                    if self.lots.random_bool(stall) {
                        self.hold_up(id, 20 * MICROSECOND, 8);
                    }
                    break;
                }
            }
        }
    }

    /// Holds a thread up for `least`, doubled a random number of times, so that short delays are the usual ones.
    pub fn hold_up(&mut self, id: Pid, least: i64, most_doublings: u32) {
        let scale = least << self.lots.random_range(0..most_doublings);
        self.thread(id).not_before = self.now + self.lots.random_range(scale..2 * scale);
    }

    fn last_call_counts(&self, id: Pid) -> bool {
        self.threads
            .get(&id)
            .is_some_and(|thread| !thread.is_harness && !(1..MOST_QUIET_CALLS).contains(&thread.quiet_calls))
    }

    fn can_go_on(&self, id: Pid) -> bool {
        self.threads.get(&id).is_some_and(|thread| {
            let is_ready = matches!(thread.state, State::AtCall | State::Answered(_) | State::Runnable);
            is_ready && !thread.is_paused && thread.not_before <= self.now
        })
    }

    fn pick(&mut self) -> Result<Pid> {
        let mut ready = Vec::new();
        let mut has_run = true;
        loop {
            if let signal @ 1.. = SIGNAL_FOR_HARNESS.swap(0, Ordering::Relaxed) {
                self.send_signal(self.harness, signal)?;
            }
            let (has_fired, next_timer) = self.fire_timers()?;
            let (has_carried, next_packet) = self.wires.advance(self.now, has_run)?;
            let mut next = next_timer.into_iter().chain(next_packet).min();
            if has_run || has_fired || has_carried {
                self.wake_for_descriptors()?;
            }
            for (&id, thread) in self.threads.iter_mut().filter(|(_, thread)| !thread.is_paused) {
                let due = match &thread.state {
                    State::AtCall | State::Answered(_) | State::Runnable => thread.not_before,
                    State::Waiting(Wait { until: Some(until), .. }) => {
                        self.machines[&thread.machine].clocks.when(*until)
                    }
                    State::Waiting(_) | State::Frozen | State::Ended => continue,
                };
                if due > self.now {
                    next = Some(next.map_or(due, |next| next.min(due)));
                    continue;
                }
                if matches!(thread.state, State::Waiting(_)) {
                    thread.state = State::AtCall;
                }
                if thread.is_harness {
                    return Ok(id);
                }
                ready.push(id);
            }
            if let Some(&id) = ready.choose(&mut self.lots) {
                return Ok(id);
            }
            self.now = next.context("every simulated thread waits for another")?;
            has_run = false;
        }
    }

    fn wake_for_descriptors(&mut self) -> Result<()> {
        let (mut polled, mut owners) = (Vec::with_capacity(64), Vec::with_capacity(64));
        for (&id, thread) in &self.threads {
            if let State::Waiting(Wait { cause: Cause::Descriptors(descriptors), .. }) = &thread.state {
                for (descriptor, events) in descriptors {
                    polled.push(libc::pollfd { fd: descriptor.as_raw_fd(), events: *events, revents: 0 });
                    owners.push(id);
                }
            }
        }
        // SAFETY: the kernel stays within the list.
        while let Err(errno) = Errno::result(unsafe { libc::poll(polled.as_mut_ptr(), polled.len() as _, 0) }) {
            ensure!(errno == Errno::EINTR, "cannot poll the simulated programs' descriptors: {errno}");
        }
        for (_, id) in polled.iter().zip(owners).filter(|(polled, _)| polled.revents != 0) {
            let thread = self.thread(id);
            (thread.state, thread.fruitless) = (State::AtCall, 0);
        }
        Ok(())
    }

    /// Deals with the thread's call, and runs it to its next one. Says whether it has run.
    fn take_step(&mut self, id: Pid) -> Result<bool> {
        let action = match self.threads[&id].state {
            State::Answered(value) => Action::Answer(value),
            State::Runnable => Action::Done,
            _ => {
                let (call, outcome) = (self.threads[&id].call, self.decide(id));
                self.note_call(id, call)?;
                match outcome {
                    Ok(Action::Wait(wait)) if self.has_signal(id, &wait) => self.interrupt(id, &wait),
                    Ok(action) => action,
                    Err(Failure::Errno(errno)) => Action::Answer(-(errno as i64)),
                    Err(Failure::Unpinned(how)) => {
                        let call = table::name(call.number);
                        return self.freeze(id, format!("called {call} {how}").trim_end()).map(|()| false);
                    }
                    Err(Failure::Fatal(error)) => return Err(error),
                }
            }
        };
        // It may have killed itself, or been found to block for good.
        let Some(thread) = self.threads.get_mut(&id).filter(|thread| !matches!(thread.state, State::Frozen)) else {
            return Ok(false);
        };
        let is_passed = matches!(action, Action::Pass);
        match action {
            Action::Wait(wait) => {
                thread.state = State::Waiting(wait);
                return Ok(false);
            }
            Action::Later => return Ok(false),
            Action::Answer(value) => tracee::answer(id, value)?,
            Action::Pass | Action::Done => {}
        }
        if !is_passed && (thread.is_paused || thread.not_before > self.now) {
            thread.state = State::Runnable;
            return Ok(false);
        }
        self.run_thread(id, is_passed).map(|()| true)
    }

    fn note_call(&mut self, id: Pid, call: Call) -> Result<()> {
        if let Some(thread) = self.threads.get_mut(&id) {
            thread.quiet_calls = if thread.progress.is_quiet { thread.quiet_calls.saturating_add(1) } else { 0 };
        }
        if self.last_call_counts(id) {
            if self.trace.wants_line(self.now) {
                self.write_line()?;
            }
            let machine = self.threads[&id].machine;
            self.trace.add_call(Entry { time: self.now, thread: id, machine, call: call.number });
            self.charge(id, CALL);
        }
        let hash = self.trace.hash();
        if let Some(calls) = &mut self.trace.calls {
            writeln!(calls, "{} {hash:016x} {id} {} {:x?}", self.now, table::name(call.number), &call.args[..4])?;
        }
        Ok(())
    }

    /// Writes the hash as it was after the latest call, so that a line ends each burst of calls.
    pub fn write_line(&mut self) -> Result<()> {
        let Some(Entry { thread, machine, call, .. }) = self.trace.latest() else { return Ok(()) };
        let what = format!("thread {thread} of {} called {}", self.owner(machine), table::name(call));
        self.trace.write_line(self.now, &what)
    }

    /// Stops a thread for good, and has the harness end the run.
    pub fn freeze(&mut self, id: Pid, deed: &str) -> Result<()> {
        let obstacle = format!("{} {deed}", self.describe(id));
        ensure!(!self.threads[&id].is_harness, "the run cannot be simulated: {obstacle}");
        self.thread(id).state = State::Frozen;
        self.obstacle.get_or_insert(obstacle);
        Ok(())
    }
}
