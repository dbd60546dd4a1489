//! The handle through which faults move a node's clock, and through which its calls are answered.

use super::change::Change;
use super::posix_timers::PosixTimers;
use super::timekeeper::{Timekeeper, lock};
use super::timerfds::{self, Timerfds};
use super::tracee::{Tracee, UNMARKED, in_background};
use super::waits::{self, Wait, Waits};
use super::{exec, readings};
use crate::machine::calls::ClockCall;
use crate::machine::procfs;
use crate::machine::requirement::Unmet;
use crate::machine::seccomp::{self, Handler, Question, Rule};
use anyhow::{Context, Result, ensure};
use nix::libc;
use serde_json::Value;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

/// A node's own clocks, for the commands that are [supervised](crate::supervise) with it and all that they start.
/// The machine's are never touched.
#[derive(Clone)]
pub struct Clock(Arc<Parts>);

struct Parts {
    time: Arc<Timekeeper>,
    waits: Waits,
    posix_timers: Arc<PosixTimers>,
    /// It is also locked throughout a change of the clock, so that no timer is armed for the old time after the search.
    timerfds: Mutex<Timerfds>,
    /// Whether any program has been given the clock.
    has_programs: AtomicBool,
}

impl Clock {
    /// Whether this kernel and this processor allow one.
    pub fn check_support() -> Result<(), Unmet> {
        seccomp::check_support()
    }

    /// One that is right. The rate of its monotonic clocks may be set to within `drift_bound` of 1, which is
    /// 0 for none and 0.01 for 1%.
    pub fn new(drift_bound: f64) -> Result<Clock> {
        ensure!((0.0..1.0).contains(&drift_bound), "the bound on drift must be at least 0 and less than 1");
        seccomp::check_use()?;
        procfs::check_is_ours()?;
        let time = Arc::new(Timekeeper::new(drift_bound)?);
        let posix_timers = Arc::new(PosixTimers::new(time.clone()));
        let waits = Waits::new(posix_timers.clone());
        let (timerfds, has_programs) = Default::default();
        Ok(Clock(Arc::new(Parts { time, waits, posix_timers, timerfds, has_programs })))
    }

    pub(crate) fn handler(&self) -> Box<dyn Handler> {
        Box::new(self.clone())
    }

    pub(crate) fn answer(&self, call: ClockCall) -> Result<Value> {
        match call {
            ClockCall::Shift { milliseconds } => self.shift(milliseconds)?,
            ClockCall::SetRate(rate) => self.set_rate(rate)?,
            ClockCall::SetMonotonicRate(rate) => self.set_monotonic_rate(rate)?,
            ClockCall::TakeWasRead => return Ok(self.take_was_read().into()),
            ClockCall::CheckReach => self.check_reach()?,
        }
        Ok(Value::Null)
    }

    /// Sets how far ahead the time of day is, and has it run at its true rate. 0 makes it right again.
    pub fn shift(&self, milliseconds: i64) -> Result<()> {
        self.change(Change::Shift { milliseconds })
    }

    /// Has the time of day go on from where it is at this multiple of its true rate.
    pub fn set_rate(&self, rate: f64) -> Result<()> {
        self.change(Change::Rate(rate))
    }

    /// The same for the monotonic clocks. They never jump, so what they gain or lose meanwhile they keep.
    pub fn set_monotonic_rate(&self, rate: f64) -> Result<()> {
        self.change(Change::MonotonicRate(rate))
    }

    fn change(&self, change: Change) -> Result<()> {
        let kind = change.check(self.0.time.drift_bound)?;
        let Parts { time, waits, posix_timers, timerfds, .. } = &*self.0;
        let mut timerfds = lock(timerfds);
        // The change is made even if the search fails, since it may be the one that heals the clock.
        let found = timerfds.find(time);
        time.change(
            kind,
            |line, now| change.apply(line, now),
            |old, new| timerfds::rearm(found.as_deref().unwrap_or_default(), old, new),
        );
        drop(timerfds);
        let searched = found.map(drop);
        waits.clock_has_changed();
        posix_timers.clock_has_changed();
        searched.context("the node's timer descriptors could not be moved with its clock")
    }

    /// Whether the node has read a clock that was shifted or drifting, since the last call.
    pub fn take_was_read(&self) -> bool {
        self.0.time.page.take_was_read()
    }

    /// Fails, with the reason, unless every program that the node has run was given this clock. Moving it would
    /// otherwise test nothing, or show the node two different times at once.
    pub fn check_reach(&self) -> Result<()> {
        self.0.time.check_misses()?;
        ensure!(self.0.has_programs.load(SeqCst), "no program has been started with it");
        Ok(())
    }

    fn take_exec(&self, question: Question) {
        let (thread, call, parts) = (question.thread, question.call, self.0.clone());
        in_background(&self.0.time, thread, "started", move || {
            let Some(mut tracee) = Tracee::seize(thread, Some(question))?.filter(|tracee| tracee.is_in(&call)) else {
                return Ok(());
            };
            if exec::follow(&mut tracee, &call, &parts.time.vdso)? {
                parts.has_programs.store(true, SeqCst);
                lock(&parts.timerfds).program_has_started();
            }
            Ok(())
        });
    }

    fn take_timerfd(&self, question: Question) {
        let outcome = lock(&self.0.timerfds).set(question.thread, &question.call, &self.0.time);
        match outcome {
            Ok(Some(outcome)) => question.answer(outcome),
            Ok(None) => {}
            Err(error) => self.0.time.note_miss(question.thread, "armed a timer", &error),
        }
    }
}

impl Handler for Clock {
    fn rules(&self) -> Vec<Rule> {
        let timers = [Rule::new(libc::SYS_timerfd_settime, &[]), Rule::new(libc::SYS_timer_settime, &[UNMARKED])];
        let time = &self.0.time;
        waits::rules(time).into_iter().chain(readings::rules(time)).chain(exec::rules()).chain(timers).collect()
    }

    fn take(&self, question: Question) {
        let (thread, call, time) = (question.thread, question.call, &self.0.time);
        if let Some(wait) = Wait::of(call) {
            return self.0.waits.take(question, wait);
        }
        match call.nr.into() {
            libc::SYS_execve | libc::SYS_execveat => self.take_exec(question),
            libc::SYS_timer_settime => self.0.posix_timers.take(question),
            libc::SYS_timerfd_settime => self.take_timerfd(question),
            _ if exec::asks_for_page(&call) => exec::give_page(question, &time.page),
            // The page's code, which has called the vDSO, expects the true time.
            _ if time.vdso.has_called(thread, call.instruction_pointer) => drop(question),
            _ => question.answer(readings::answer(thread, &call, time)),
        }
    }
}
