//! Timers from `timer_create` that are armed for an absolute time. Only their own process can arm them, so one of its
//! threads is made to: at the program's own call, and again whenever the clock changes.

use super::line::{Line, Timer, to_timespec};
use super::process;
use super::timekeeper::{Timekeeper, lock};
use super::tracee::{Tracee, in_background, marked};
use crate::machine::procfs::{self, field, process_of};
use crate::machine::seccomp::Question;
use nix::libc::{self, TIMER_ABSTIME, clockid_t, itimerspec, seccomp_data};
use nix::unistd::Pid;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// How long to wait before trying again to get hold of one of a process's threads.
const RETRY: Duration = Duration::from_millis(2);

/// A process, and the id of one of its timers.
type Key = (Pid, i32);

#[derive(Clone, Copy)]
struct Armed {
    clock: clockid_t,
    timer: Timer,
    /// What the clock was when the kernel was last told of it.
    line: Line,
}

impl Armed {
    /// The next time at which it fires. `estimate` is a little late, by the time that it took to ask the kernel.
    fn next(&self, estimate: Timer) -> Timer {
        let Timer { deadline, interval } = self.timer;
        let elapsed = estimate.deadline.saturating_sub(deadline).saturating_add(interval / 2).max(0);
        Timer { deadline: deadline.saturating_add(elapsed.checked_div(interval).unwrap_or(0) * interval), interval }
    }
}

pub(super) struct PosixTimers {
    pub time: Arc<Timekeeper>,
    /// Whether the node has ever armed one for an absolute time. Most never do.
    are_used: AtomicBool,
    /// A task that has a tracee must never wait for this lock: the end of a process is not
    /// reported to the tracer of its main thread, who may hold the lock, until all its other threads have been let go.
    armed: Mutex<BTreeMap<Key, Armed>>,
    /// The processes for which a task is looking for a thread.
    sought: Mutex<BTreeSet<Pid>>,
}

/// `None` if the process has no such timer.
fn clock_of(process: Pid, id: i32) -> io::Result<Option<clockid_t>> {
    let timers = procfs::read(process, "timers").map_err(|error| match process::vdso(process) {
        Ok(_) => io::Error::other(format!("its timers are not listed in /proc: {error}")),
        Err(ended) => ended,
    })?;
    let entry = format!("\n{timers}").split_once(&format!("\nID: {id}\n")).map(|(_, rest)| rest.to_owned());
    Ok(entry.and_then(|entry| field(&entry, "ClockID:")?.parse().ok()))
}

impl PosixTimers {
    pub fn new(time: Arc<Timekeeper>) -> PosixTimers {
        PosixTimers { time, are_used: false.into(), armed: Mutex::default(), sought: Mutex::default() }
    }

    /// Takes a `timer_settime`.
    pub fn take(self: &Arc<Self>, question: Question) {
        let (thread, call) = (question.thread, question.call);
        let is_absolute = call.args[1] as i32 & TIMER_ABSTIME != 0;
        // Once absolute timers are in use, a relative setting may replace one that must then be forgotten.
        if !self.are_used.fetch_or(is_absolute, SeqCst) && !is_absolute {
            return;
        }
        let timers = self.clone();
        in_background(&self.time, thread, "armed a timer", move || {
            let key = (process_of(thread)?, call.args[0] as i32);
            let clock = clock_of(key.0, key.1)?.filter(|&clock| is_absolute && timers.time.moves(clock));
            let tracee = Tracee::seize(thread, Some(question))?.filter(|tracee| tracee.is_in(&call));
            tracee.map_or(Ok(()), |mut tracee| timers.set(&mut tracee, &call, key, clock))
        });
    }

    /// `clock` is `None` if the call needs no translation. If the call is not made now, the thread makes it again.
    fn set(&self, tracee: &mut Tracee, call: &seccomp_data, key: Key, clock: Option<clockid_t>) -> io::Result<()> {
        let Ok(mut all) = self.armed.try_lock() else { return Ok(()) };
        let mut arguments = call.args;
        let timer = process::read(tracee.thread, arguments[2]).ok().and_then(Timer::from_setting);
        let armed = clock.zip(timer).map(|(clock, timer)| Armed { clock, timer, line: self.time.line(clock) });
        if let Some(armed) = armed {
            arguments[2] = tracee.push(&armed.timer.setting(armed.line))?;
        }
        let Some(result) = tracee.rerun(call, arguments)? else { return Ok(()) };
        tracee.finish(result);
        if result == 0 {
            all.remove(&key);
            all.extend(armed.map(|armed| (key, armed)));
        }
        Ok(())
    }

    fn is_stale(&self, armed: &Armed) -> bool {
        armed.line != self.time.line(armed.clock)
    }

    /// Arms again those timers of the thread's process whose clock has changed, unless another task is busy with timers.
    pub fn rearm(&self, tracee: &mut Tracee) -> io::Result<()> {
        let is_deleted = |outcome: io::Result<u64>| match outcome {
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Ok(true),
            other => other.map(|_| false),
        };
        let Ok(mut all) = self.armed.try_lock() else { return Ok(()) };
        if !all.values().any(|armed| self.is_stale(armed)) {
            return Ok(());
        }
        let process = process_of(tracee.thread)?;
        let syscall = self.time.vdso.syscall_in(process)?;
        let stale = all.extract_if(.., |key, armed| key.0 == process && self.is_stale(armed));
        for (key @ (_, id), armed) in stale.collect::<Vec<_>>() {
            let place = tracee.push(&itimerspec { it_value: to_timespec(0), it_interval: to_timespec(0) })?;
            if is_deleted(tracee.inject(syscall, libc::SYS_timer_gettime, [id as u64, place, 0, 0, 0, 0]))? {
                continue;
            }
            let remainder = process::read(tracee.thread, place)?;
            let Some(estimate) = Timer::from_remainder(remainder, armed.clock, armed.line) else { continue };
            let armed = Armed { timer: armed.next(estimate), line: self.time.line(armed.clock), ..armed };
            let arguments = [id as u64, TIMER_ABSTIME as u64, tracee.push(&armed.timer.setting(armed.line))?, 0, 0, 0];
            if !is_deleted(tracee.inject(syscall, libc::SYS_timer_settime, marked(arguments)))? {
                all.insert(key, armed);
            }
        }
        Ok(())
    }

    pub fn clock_has_changed(self: &Arc<Self>) {
        if !self.are_used.load(SeqCst) {
            return;
        }
        let timers = self.clone();
        // The lock may be held for as long as a thread takes to stop, which the caller must not wait for.
        in_background(&self.time, Pid::this(), "looked for timers", move || {
            let mut all = lock(&timers.armed);
            let processes: BTreeSet<Pid> = all.keys().map(|key| key.0).collect();
            for process in processes {
                if !timers.time.is_clock_of(process) {
                    all.retain(|key, _| key.0 != process);
                } else if lock(&timers.sought).insert(process) {
                    let shared = timers.clone();
                    in_background(&timers.time, process, "had a timer moved", move || {
                        shared.keep_up(process).inspect_err(|_| _ = lock(&shared.sought).remove(&process))
                    });
                }
            }
            Ok(())
        });
    }

    /// Returns once none of the process's timers is stale.
    fn keep_up(&self, process: Pid) -> io::Result<()> {
        loop {
            let all = lock(&self.armed);
            if !all.iter().any(|(key, armed)| key.0 == process && self.is_stale(armed)) {
                lock(&self.sought).remove(&process);
                return Ok(());
            }
            drop(all);
            if let Some(mut tracee) = any_thread(process)? {
                self.rearm(&mut tracee)?;
            }
            std::thread::sleep(RETRY);
        }
    }
}

/// `None` if each is being traced by another task.
fn any_thread(process: Pid) -> io::Result<Option<Tracee>> {
    for thread in procfs::numbers_in(&format!("/proc/{process}/task"))? {
        match Tracee::seize(Pid::from_raw(thread), None) {
            Ok(None) => {}
            outcome => return outcome,
        }
    }
    Ok(None)
}
