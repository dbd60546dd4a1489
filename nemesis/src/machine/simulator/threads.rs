//! Runs one thread until it stops, and follows the threads and processes that come and go meanwhile.
//!
//! Whatever ends is waited for before anything else runs, so that no thread sees another half gone.

use super::page::Allowance;
use super::state::{Cause, Outcome, Process, Progress, Simulator, State, Thread, Wait};
use super::tracee::{self, Stop};
use super::{processor, table};
use crate::machine::clock::line::Kind;
use crate::machine::procfs;
use anyhow::{Context, Result, anyhow, bail};
use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;

const NODE_READINGS: Allowance = Allowance { readings: 500, step: 200 };
const HARNESS_READINGS: Allowance = Allowance { readings: 1_000_000, step: 0 };

/// A thread that takes this many seconds of processor time without a call is taken to wait for another.
const SPINNING_SECONDS: u64 = 5;
const TICKS_PER_SECOND: u64 = 100;
/// A thread that is found asleep in the kernel this many seconds in a row is blocked there.
const BLOCKED_SECONDS: u32 = 3;

/// What the kernel's calls give, unseen by programs, when a signal has kept them from blocking.
const RESTARTS: std::ops::RangeInclusive<i64> = -516..=-512;

/// The letter for a thread's state, and the clock ticks that it has run for.
fn activity(id: Pid) -> Option<(char, u64)> {
    let line = procfs::read(id, &format!("task/{id}/stat")).ok()?;
    let fields: Vec<&str> = line.rsplit(')').next()?.split_whitespace().collect();
    let ticks = |index: usize| fields.get(index)?.parse::<u64>().ok();
    Some((fields.first()?.chars().next()?, ticks(11)? + ticks(12)?))
}

impl Simulator {
    /// Runs it to its next call. `is_passed` says that the kernel is first to carry out the one that it is at.
    pub fn run_thread(&mut self, id: Pid, is_passed: bool) -> Result<()> {
        let thread = &self.threads[&id];
        let (process, machine, call) = (thread.process, thread.machine, thread.call);
        let is_exiting = is_passed && call.number == libc::SYS_exit;
        if is_exiting && id == process && self.threads_of(process).count() > 1 {
            return self.end_first_thread(id);
        }
        // The end of a first thread shows only when the others have been waited for.
        let mut others_may_end =
            is_passed && matches!(call.number, libc::SYS_exit_group | libc::SYS_execve | libc::SYS_execveat);
        let (mut id, mut signal) = (id, 0);
        loop {
            let allowance = if self.threads[&id].is_harness { HARNESS_READINGS } else { NODE_READINGS };
            self.page.publish(&self.machines[&machine].clocks, self.now, allowance);
            tracee::resume(id, std::mem::take(&mut signal))?;
            let stop = self.next_stop(id, others_may_end)?;
            let clocks = &mut self.machines.get_mut(&machine).expect("machines stay").clocks;
            let taken = self.page.collect(clocks, allowance);
            self.charge(id, taken);
            match stop {
                None => return Ok(()),
                Some(Stop::Call) => {
                    let thread = self.thread(id);
                    (thread.call, thread.progress, thread.state) =
                        (tracee::call(id)?, Progress::default(), State::AtCall);
                    return Ok(());
                }
                Some(Stop::Clone { is_vfork }) => {
                    let child = self.adopt(id)?;
                    if is_vfork {
                        self.thread(id).state = State::Waiting(Wait { cause: Cause::Vfork(child), ..Wait::default() });
                        return Ok(());
                    }
                }
                Some(Stop::Exec) => {
                    let thread = self.threads.remove(&id).context("an unknown thread has started a program")?;
                    id = process;
                    self.threads.retain(|_, other| other.process != process);
                    self.threads.insert(id, Thread { is_harness: id == self.harness, exit_futex: 0, ..thread });
                    self.release_vfork_parent(id);
                    if !self.set_up_program(id)? {
                        return self
                            .freeze(id, "started a program that is not for x86-64, or that cannot reach the clock");
                    }
                }
                Some(Stop::Signal(libc::SIGSEGV)) if self.emulate_instruction(id)? => {}
                Some(Stop::Signal(libc::SIGSTOP)) => {
                    self.set_paused(process, true);
                    self.thread(id).state = State::Runnable;
                    return Ok(());
                }
                Some(Stop::Signal(number)) => (signal, others_may_end) = (number, true),
                Some(Stop::Gone(status)) => {
                    self.bury(id, status);
                    let has_live_threads =
                        self.threads_of(process).any(|(_, other)| !matches!(other.state, State::Ended));
                    return if is_exiting && has_live_threads { Ok(()) } else { self.await_end(process) };
                }
                Some(Stop::Boundary | Stop::Interrupt) => {}
            }
        }
    }

    fn emulate_instruction(&mut self, id: Pid) -> Result<bool> {
        self.charge(id, NODE_READINGS.step);
        processor::emulate(id, self.clocks(id).show(Kind::Monotonic, self.now))
    }

    /// `None` if it had to be frozen. An alarm interrupts the wait each second.
    fn next_stop(&mut self, id: Pid, mut others_may_end: bool) -> Result<Option<Stop>> {
        let (mut first_ticks, mut seconds_asleep, mut deed) = (None, 0, None::<String>);
        let process = self.threads[&id].process;
        loop {
            match tracee::wait((!others_may_end).then_some(id), 0) {
                Ok((stopped, stop)) if stopped == id => {
                    return match deed {
                        Some(deed) if !matches!(stop, Stop::Gone(_)) => self.freeze(id, &deed).map(|()| None),
                        _ => Ok(Some(stop)),
                    };
                }
                // A thread that starts a program takes the id of its process.
                Ok((stopped, Stop::Exec)) if stopped == process => return Ok(Some(Stop::Exec)),
                Ok((other, Stop::Gone(status))) => self.bury(other, status),
                Ok((other, _)) => self.early_stops.push(other),
                Err(Errno::EINTR) => {
                    others_may_end = true;
                    // The harness may check for long, and may wait for whoever reads its output.
                    let Thread { is_harness, call, .. } = self.threads[&id];
                    let may_block = is_harness && call.number == libc::SYS_write;
                    let Some((state, ticks)) = activity(id).filter(|_| !may_block) else { continue };
                    seconds_asleep = if state == 'S' { seconds_asleep + 1 } else { 0 };
                    let call = table::name(call.number);
                    if !is_harness && ticks - *first_ticks.get_or_insert(ticks) >= SPINNING_SECONDS * TICKS_PER_SECOND {
                        deed = Some(format!(
                            "ran for {SPINNING_SECONDS} s without a system call, after its call of {call}"
                        ));
                    } else if seconds_asleep >= BLOCKED_SECONDS {
                        deed = Some(format!("blocked in the kernel, in or after its call of {call}"));
                    } else {
                        continue;
                    }
                    tracee::interrupt(id)?;
                }
                Err(errno) => bail!("cannot wait for thread {id}: {errno}"),
            }
        }
    }

    /// For a thread that has been let go only to finish a call.
    pub fn expect_stop(&mut self, id: Pid) -> Result<Stop> {
        match self.next_stop(id, false)? {
            None => Err(anyhow!("{}", self.obstacle.clone().unwrap_or_default())),
            Some(Stop::Gone(_)) => bail!("{} was killed from outside the simulation", self.describe(id)),
            Some(stop) => Ok(stop),
        }
    }

    /// Has the kernel carry out the thread's call, which must not block, and gives its result.
    pub fn carry_out(&mut self, id: Pid) -> Result<i64> {
        tracee::step(id)?;
        self.expect_stop(id)?;
        Ok(tracee::registers(id)?.rax as i64)
    }

    /// The same with another call in its place.
    pub fn carry_out_instead(&mut self, id: Pid, number: i64, args: [u64; 6]) -> Result<i64> {
        let call = self.threads[&id].call;
        tracee::set_call(id, number, args)?;
        let result = self.carry_out(id)?;
        tracee::set_call(id, call.number, call.args).map(|()| result)
    }

    /// Has the kernel carry out any call if it can do so without blocking. If not, the thread is at the call again.
    pub fn attempt(&mut self, id: Pid, mask: Option<u64>) -> Outcome<Option<i64>> {
        let has_signal = self.has_signal(id, &Wait { mask, ..Wait::default() });
        tracee::interrupt(id)?;
        tracee::resume(id, 0)?;
        self.expect_stop(id)?;
        let result = tracee::registers(id)?.rax as i64;
        if has_signal || !(RESTARTS.contains(&result) || result == -i64::from(libc::EINTR)) {
            return Ok(Some(result));
        }
        tracee::rewind(id, &self.threads[&id].call)?;
        loop {
            // Any signal on the way is one that the program ignores.
            tracee::resume(id, 0)?;
            if self.expect_stop(id)? == Stop::Call {
                return Ok(None);
            }
        }
    }

    /// Takes in the thread or the process that `parent` has just made.
    fn adopt(&mut self, parent: Pid) -> Result<Pid> {
        let id = tracee::other_thread(parent)?;
        if self.early_stops.extract_if(.., |early| *early == id).count() == 0 {
            while let Err(errno) = tracee::wait(Some(id), 0) {
                anyhow::ensure!(errno == Errno::EINTR, "cannot wait for the new thread {id}: {errno}");
            }
        }
        let Thread { call, process, machine, is_harness, .. } = self.threads[&parent];
        let has = |flag: i32| call.number == libc::SYS_clone && call.args[0] & flag as u64 != 0;
        let mut thread =
            Thread::new(self.seed, id, if has(libc::CLONE_THREAD) { process } else { id }, machine, is_harness);
        if has(libc::CLONE_CHILD_CLEARTID) {
            thread.exit_futex = call.args[3];
        }
        if !has(libc::CLONE_THREAD) {
            self.process(parent).has_children = true;
            let Process { has_signal_descriptors, has_second_filter, ref listener, .. } = self.processes[&process];
            self.processes.insert(
                id,
                Process { has_signal_descriptors, has_second_filter, listener: listener.clone(), ..Process::new(id)? },
            );
        }
        self.threads.insert(id, thread);
        Ok(id)
    }

    fn release_vfork_parent(&mut self, child: Pid) {
        for thread in self.threads.values_mut() {
            if matches!(thread.state, State::Waiting(Wait { cause: Cause::Vfork(awaited), .. }) if awaited == child) {
                thread.state = State::Runnable;
            }
        }
    }

    /// The kernel reports nothing until the whole process has ended.
    fn end_first_thread(&mut self, id: Pid) -> Result<()> {
        tracee::resume(id, 0)?;
        while activity(id).is_some_and(|(state, _)| state != 'Z') {
            std::thread::yield_now();
        }
        let thread = self.thread(id);
        thread.state = State::Ended;
        let futex = thread.exit_futex;
        self.wake_futex(id, futex, u32::MAX, usize::MAX, false);
        Ok(())
    }

    fn bury(&mut self, id: Pid, status: i32) {
        let Some(thread) = self.threads.remove(&id) else { return };
        self.wake_futex(thread.process, thread.exit_futex, u32::MAX, usize::MAX, false);
        if id == self.harness {
            self.harness_status = Some(status);
        }
    }

    /// Waits for the rest of a process that is ending, and then tells those whom that concerns.
    pub fn await_end(&mut self, process: Pid) -> Result<()> {
        while self.threads_of(process).next().is_some() {
            match tracee::wait(None, 0) {
                Ok((id, Stop::Gone(status))) => self.bury(id, status),
                Ok(_) | Err(Errno::EINTR) => {}
                Err(errno) => bail!("cannot wait for process {process}: {errno}"),
            }
        }
        // Those of its children that had ended are now ours to reap.
        while let Ok((id, stop)) = tracee::wait(None, libc::WNOHANG) {
            anyhow::ensure!(!self.threads.contains_key(&id), "thread {id} was disturbed from outside: {stop:?}");
        }
        self.processes.remove(&process);
        self.timers.retain(|_, timer| timer.process != process);
        self.release_vfork_parent(process);
        for thread in self.threads.values_mut() {
            if matches!(thread.state, State::Waiting(Wait { cause: Cause::Exit, .. })) {
                thread.state = State::AtCall;
            }
        }
        // Its parent has been sent SIGCHLD, and so has whoever adopts its children.
        for parent in
            self.processes.iter().filter(|(_, other)| other.has_children).map(|(&id, _)| id).collect::<Vec<_>>()
        {
            self.look_for_signals(parent);
        }
        let bereaved = self.processes.iter().filter_map(|(&id, other)| Some((id, other.dies_with?)));
        for (id, (_, signal)) in bereaved.filter(|(_, (parent, _))| *parent == process).collect::<Vec<_>>() {
            self.send_signal(id, signal)?;
        }
        Ok(())
    }
}
