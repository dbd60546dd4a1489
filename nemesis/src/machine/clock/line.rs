//! The arithmetic between the machine's time and a node's. All times are in nanoseconds.

use nix::libc::{self, clockid_t, itimerspec, timespec};

pub(crate) const BILLION: i64 = 1_000_000_000;
/// The kernel's clocks that are not tied to a process or a device have ids below this.
pub(crate) const CLOCKS: usize = 12;
/// A rate of 1, as a fixed-point number.
const ONE: i128 = 1 << 32;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Wall,
    Monotonic,
}

/// `None` for those that no fault moves, such as a process's CPU time.
pub(crate) fn kind(clock: clockid_t) -> Option<Kind> {
    match base(clock) {
        libc::CLOCK_REALTIME | libc::CLOCK_TAI => Some(Kind::Wall),
        libc::CLOCK_MONOTONIC | libc::CLOCK_MONOTONIC_RAW | libc::CLOCK_BOOTTIME => Some(Kind::Monotonic),
        _ => None,
    }
}

/// The clock of which this one is a coarse or a waking form, or else itself.
pub(crate) fn base(clock: clockid_t) -> clockid_t {
    match clock {
        libc::CLOCK_REALTIME_COARSE | libc::CLOCK_REALTIME_ALARM => libc::CLOCK_REALTIME,
        libc::CLOCK_MONOTONIC_COARSE => libc::CLOCK_MONOTONIC,
        libc::CLOCK_BOOTTIME_ALARM => libc::CLOCK_BOOTTIME,
        other => other,
    }
}

/// The machine's time on a clock that has a [`kind`].
pub(crate) fn true_time(clock: clockid_t) -> i64 {
    let mut time = to_timespec(0);
    // SAFETY: it fills in just this structure.
    unsafe { libc::clock_gettime(base(clock), &raw mut time) };
    time.tv_sec * BILLION + time.tv_nsec
}

pub(crate) fn to_timespec(time: i64) -> timespec {
    timespec { tv_sec: time.div_euclid(BILLION), tv_nsec: time.rem_euclid(BILLION) }
}

/// `None` for one that the kernel would refuse. Like the kernel, it takes all times past 2262 as the same.
pub(crate) fn from_timespec(time: timespec) -> Option<i64> {
    let is_valid = time.tv_sec >= 0 && (0..BILLION).contains(&time.tv_nsec);
    is_valid.then(|| time.tv_sec.saturating_mul(BILLION).saturating_add(time.tv_nsec))
}

fn saturated(time: i128) -> i64 {
    time.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// A node's clock as a function of the machine's. The default is one that is right.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Line {
    /// The true time at which it was `offset` ahead.
    pub since: i64,
    pub offset: i64,
    /// Its rate less 1, with 32 bits after the point.
    pub gain: i64,
}

impl Line {
    pub fn is_right(&self) -> bool {
        self.offset == 0 && self.gain == 0
    }

    /// What it shows at a true time. The code in `page` rounds in the same way.
    pub fn at(&self, time: i64) -> i64 {
        let gained = ((i128::from(time) - i128::from(self.since)) * i128::from(self.gain)) >> 32;
        saturated(i128::from(time) + i128::from(self.offset) + gained)
    }

    /// The true time that passes while it counts `duration`, rounded up.
    fn true_duration(&self, duration: i128) -> i128 {
        -(-duration * ONE).div_euclid(ONE + i128::from(self.gain))
    }

    /// The first true time at which it shows `time` or more. It is never 0, which would disarm a timer.
    pub fn when(&self, time: i64) -> i64 {
        let since = i128::from(self.since);
        saturated(since + self.true_duration(i128::from(time) - since - i128::from(self.offset))).max(1)
    }

    /// Goes on at another rate from where this one is at `now`.
    pub fn with_rate(&self, rate: f64, now: i64) -> Line {
        Line { since: now, offset: self.at(now) - now, gain: ((rate - 1.0) * ONE as f64) as i64 }
    }
}

/// A timer that is armed for an absolute time, on the node's clock.
#[derive(Clone, Copy)]
pub(crate) struct Timer {
    pub deadline: i64,
    /// 0 if it fires only once.
    pub interval: i64,
}

impl Timer {
    /// `None` if the setting disarms the timer, or is one that the kernel would refuse.
    pub fn from_setting(setting: itimerspec) -> Option<Timer> {
        let deadline = from_timespec(setting.it_value).filter(|&deadline| deadline != 0)?;
        Some(Timer { deadline, interval: from_timespec(setting.it_interval)? })
    }

    /// From the time that the kernel has just said is left of one that was armed under `line`. `None` if it is not armed.
    pub fn from_remainder(remainder: itimerspec, clock: clockid_t, line: Line) -> Option<Timer> {
        let Timer { deadline: left, interval } = Timer::from_setting(remainder)?;
        let deadline = line.at(true_time(clock).saturating_add(left));
        Some(Timer { deadline, interval: saturated((i128::from(interval) * (ONE + i128::from(line.gain))) >> 32) })
    }

    /// The absolute setting that makes the kernel fire it at the right times.
    pub fn setting(&self, line: Line) -> itimerspec {
        let interval = saturated(line.true_duration(self.interval.into()));
        itimerspec { it_value: to_timespec(line.when(self.deadline)), it_interval: to_timespec(interval) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn a_deadline_is_reached_at_its_true_time_and_no_sooner() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let mut line = Line { offset: -60 * BILLION, ..Line::default() };
        let mut now = 1_700_000_000 * BILLION;
        for _ in 0..10_000 {
            now += random.random_range(0..BILLION);
            let next = line.with_rate(random.random_range(0.05..5.0), now);
            assert_eq!(next.at(now), line.at(now));
            line = next;
            let deadline = line.at(now) + random.random_range(-BILLION..1000 * BILLION);
            let time = line.when(deadline);
            assert!(line.at(time - 1) < deadline && deadline <= line.at(time));
            assert!(line.when(i64::MAX) > now + 365 * 86_400 * BILLION);
        }
    }
}
