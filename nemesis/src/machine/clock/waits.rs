//! Calls that block until an absolute deadline: futexes, `clock_nanosleep` and message queues.
//!
//! While the clock is right such a call goes to the kernel as it is, and is only remembered. While it is wrong, the
//! thread is traced and waits in short turns, each with a deadline in true time that is kept on its stack. So the
//! wait follows the clock wherever that goes, and the program's own `timespec` is never written.

use super::line::{self, BILLION, Kind, from_timespec, to_timespec};
use super::posix_timers::PosixTimers;
use super::process;
use super::timekeeper::{Timekeeper, lock};
use super::tracee::{Restart, Tracee, UNMARKED, in_background};
use crate::machine::procfs;
use crate::machine::seccomp::Condition::{Has, Is, Masked, NotNull};
use crate::machine::seccomp::{Question, Rule};
use nix::libc::{self, CLOCK_MONOTONIC, CLOCK_REALTIME, FUTEX_CLOCK_REALTIME, c_long, clockid_t, seccomp_data};
use nix::unistd::Pid;
use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const SYS_FUTEX_WAIT: c_long = 455;
/// The longest turn on a wall clock, and so the longest that a wait can take to notice a jump past its deadline.
const TURN: i64 = BILLION / 50;
/// The longest on a monotonic clock, which never jumps.
const MONOTONIC_TURN: i64 = BILLION / 4;
/// How often the waits that have ended are forgotten.
const SWEEP: Duration = Duration::from_secs(1);

pub(super) fn rules(time: &Timekeeper) -> Vec<Rule> {
    let futex = |operation| {
        Rule::new(libc::SYS_futex, &[NotNull(3), Masked(1, !libc::FUTEX_PRIVATE_FLAG, operation), UNMARKED])
    };
    let mut rules = vec![futex(libc::FUTEX_LOCK_PI)];
    for (clock, flag) in [(CLOCK_REALTIME, FUTEX_CLOCK_REALTIME), (CLOCK_MONOTONIC, 0)] {
        if time.moves(clock) {
            let operations = [libc::FUTEX_WAIT_BITSET, libc::FUTEX_WAIT_REQUEUE_PI, libc::FUTEX_LOCK_PI2];
            rules.extend(operations.map(|operation| futex(operation | flag)));
            rules.push(Rule::new(libc::SYS_futex_waitv, &[NotNull(3), Is(4, clock), UNMARKED]));
            rules.push(Rule::new(SYS_FUTEX_WAIT, &[NotNull(4), Is(5, clock), UNMARKED]));
        }
    }
    let sleep = |clock| Rule::new(libc::SYS_clock_nanosleep, &[Has(1, libc::TIMER_ABSTIME), Is(0, clock), UNMARKED]);
    rules.extend(time.moving_clocks().map(sleep));
    let queues = [libc::SYS_mq_timedsend, libc::SYS_mq_timedreceive];
    rules.extend(queues.map(|call| Rule::new(call, &[NotNull(4), UNMARKED])));
    rules
}

#[derive(Clone, Copy)]
pub(super) struct Wait {
    call: seccomp_data,
    clock: clockid_t,
    /// Which argument points to the deadline.
    argument: usize,
    /// What the call returns when its deadline has come.
    timeout: i64,
    restart: Restart,
}

impl Wait {
    /// `None` if the call is not one that [`rules`] names.
    pub fn of(call: seccomp_data) -> Option<Wait> {
        let timeout = (-libc::ETIMEDOUT).into();
        let wait = |clock, argument, restart| Wait { call, clock, argument, timeout, restart };
        let [first, operation, _, _, fifth, sixth] = call.args.map(|argument| argument as i32);
        Some(match call.nr.into() {
            libc::SYS_futex => {
                let clock = if operation & FUTEX_CLOCK_REALTIME != 0 { CLOCK_REALTIME } else { CLOCK_MONOTONIC };
                match operation & libc::FUTEX_CMD_MASK {
                    libc::FUTEX_WAIT_BITSET => wait(clock, 3, Restart::IfUnhandled),
                    libc::FUTEX_LOCK_PI => wait(CLOCK_REALTIME, 3, Restart::Always),
                    _ => wait(clock, 3, Restart::Always),
                }
            }
            libc::SYS_futex_waitv => wait(fifth, 3, Restart::IfAsked),
            SYS_FUTEX_WAIT => wait(sixth, 4, Restart::IfAsked),
            libc::SYS_clock_nanosleep => Wait { timeout: 0, ..wait(first, 2, Restart::IfUnhandled) },
            libc::SYS_mq_timedsend | libc::SYS_mq_timedreceive => wait(CLOCK_REALTIME, 4, Restart::IfAsked),
            _ => return None,
        })
    }

    /// Rules out a thread that is blocked in another call, which being stopped could end with `EINTR`.
    fn may_be_blocking(&self, thread: Pid) -> bool {
        match procfs::read(thread, "syscall") {
            // The line ends with the address that the call returns to.
            Ok(line) => ["running", &format!(" {:#x}", self.call.instruction_pointer)]
                .iter()
                .any(|end| line.trim_end().ends_with(end)),
            Err(error) => !process::has_ended(&error),
        }
    }

    /// The true time at which the next turn ends.
    fn end_of_turn(&self, deadline: i64, time: &Timekeeper) -> i64 {
        let line = time.line(self.clock);
        let now = line::true_time(self.clock);
        let turn = if line::kind(self.clock) == Some(Kind::Wall) {
            TURN
        } else {
            // However its rate changes, it cannot reach the deadline sooner than this.
            let soonest = deadline.saturating_sub(line.at(now)) as f64 / (1.0 + time.drift_bound);
            (soonest as i64).clamp(TURN, MONOTONIC_TURN)
        };
        line.when(deadline).min(now + turn)
    }

    fn follow(&self, tracee: &mut Tracee, timers: &PosixTimers) -> io::Result<()> {
        let time = &timers.time;
        tracee.restart(&self.call, self.restart);
        let mut arguments = self.call.args;
        let Some(deadline) = process::read(tracee.thread, arguments[self.argument]).ok().and_then(from_timespec) else {
            // The kernel has the right error for it.
            tracee.rerun(&self.call, arguments)?.into_iter().for_each(|result| tracee.finish(result));
            return Ok(());
        };
        while !time.line(self.clock).is_right() {
            // No other task can get at this thread, and the process may have no other.
            timers.rearm(tracee)?;
            arguments[self.argument] = tracee.push(&to_timespec(self.end_of_turn(deadline, time)))?;
            let Some(result) = tracee.rerun(&self.call, arguments)? else { break };
            if result != self.timeout || time.read(self.clock) >= deadline {
                tracee.finish(result);
                break;
            }
        }
        Ok(())
    }
}

/// The last wait of each thread that the kernel was given as it is.
struct Untraced {
    waits: HashMap<Pid, Wait>,
    swept: Instant,
}

pub(super) struct Waits {
    timers: Arc<PosixTimers>,
    untraced: Mutex<Untraced>,
}

impl Waits {
    pub fn new(timers: Arc<PosixTimers>) -> Waits {
        Waits { timers, untraced: Mutex::new(Untraced { waits: HashMap::new(), swept: Instant::now() }) }
    }

    pub fn take(&self, question: Question, wait: Wait) {
        let thread = question.thread;
        let mut untraced = lock(&self.untraced);
        if !self.timers.time.line(wait.clock).is_right() {
            untraced.waits.remove(&thread);
            return self.trace(thread, wait, Some(question));
        }
        untraced.waits.insert(thread, wait);
        drop(question);
        if untraced.swept.elapsed() > SWEEP {
            untraced.waits.retain(|&thread, wait| wait.may_be_blocking(thread));
            untraced.swept = Instant::now();
        }
    }

    /// Takes over the waits that began while their clock was right, if it no longer is.
    pub fn clock_has_changed(&self) {
        let mut untraced = lock(&self.untraced);
        for (thread, wait) in untraced.waits.extract_if(|_, wait| !self.timers.time.line(wait.clock).is_right()) {
            if wait.may_be_blocking(thread) && self.timers.time.is_clock_of(thread) {
                self.trace(thread, wait, None);
            }
        }
    }

    fn trace(&self, thread: Pid, wait: Wait, question: Option<Question>) {
        let timers = self.timers.clone();
        in_background(&self.timers.time, thread, "waited for a deadline", move || {
            let tracee = Tracee::seize(thread, question)?.filter(|tracee| tracee.is_in(&wait.call));
            tracee.map_or(Ok(()), |mut tracee| wait.follow(&mut tracee, &timers))
        });
    }
}
