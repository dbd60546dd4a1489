//! Answers the system calls that read a clock, for programs that do not go through the vDSO.

use super::line::to_timespec;
use super::process::{self, write, write_if_wanted};
use super::timekeeper::Timekeeper;
use crate::machine::seccomp::{Condition, Rule};
use nix::errno::Errno;
use nix::libc::{self, CLOCK_REALTIME, seccomp_data};
use nix::unistd::Pid;

/// A `timex`, whose padding must be copied too.
type Timex = [i64; size_of::<libc::timex>() / 8];

pub(super) fn rules(time: &Timekeeper) -> Vec<Rule> {
    let on = |call, clock| Rule::new(call, &[Condition::Is(0, clock)]);
    let mut rules = vec![on(libc::SYS_clock_adjtime, CLOCK_REALTIME)];
    rules.extend(time.moving_clocks().map(|clock| on(libc::SYS_clock_gettime, clock)));
    rules.extend([libc::SYS_gettimeofday, libc::SYS_time, libc::SYS_adjtimex].map(|call| Rule::new(call, &[])));
    rules
}

/// What the call returns.
pub(super) fn answer(thread: Pid, call: &seccomp_data, time: &Timekeeper) -> nix::Result<i64> {
    let [first, second, ..] = call.args;
    let now = |clock| to_timespec(time.read(clock));
    match call.nr.into() {
        libc::SYS_clock_gettime => write(thread, second, &now(first as libc::clockid_t)).map(|()| 0),
        libc::SYS_gettimeofday => {
            let libc::timespec { tv_sec, tv_nsec } = now(CLOCK_REALTIME);
            write_if_wanted(thread, first, &libc::timeval { tv_sec, tv_usec: tv_nsec / 1000 })?;
            // The kernel's time zone is obsolete, and is given as UTC.
            write_if_wanted(thread, second, &0i64).map(|()| 0)
        }
        libc::SYS_time => {
            let seconds = now(CLOCK_REALTIME).tv_sec;
            write_if_wanted(thread, first, &seconds).map(|()| seconds)
        }
        libc::SYS_adjtimex => ntp_status(thread, first, time),
        _ => ntp_status(thread, second, time),
    }
}

/// The machine's NTP state, which comes with the time.
fn ntp_status(thread: Pid, address: u64, time: &Timekeeper) -> nix::Result<i64> {
    let mut words: Timex = process::read(thread, address)?;
    // SAFETY: it has the same size and alignment, and is made of integers.
    let status = unsafe { &mut *words.as_mut_ptr().cast::<libc::timex>() };
    // We make the call with our own rights, so it must never be one that sets the machine's clock.
    if ![0, libc::ADJ_OFFSET_SS_READ].contains(&status.modes) {
        return Err(Errno::EPERM);
    }
    // SAFETY: it fills in just this structure.
    let state = Errno::result(unsafe { libc::adjtimex(status) })?;
    let now = to_timespec(time.read(CLOCK_REALTIME));
    let fraction = if status.status & libc::STA_NANO != 0 { now.tv_nsec } else { now.tv_nsec / 1000 };
    status.time = libc::timeval { tv_sec: now.tv_sec, tv_usec: fraction };
    write(thread, address, &words).map(|()| state.into())
}
