//! Virtual time, and what each machine's clocks make of it. All times are in nanoseconds.

use crate::machine::clock::line::{BILLION, Kind, Line};

pub(super) const MICROSECOND: i64 = 1_000;
pub(super) const MILLISECOND: i64 = 1_000_000;
/// What the monotonic clocks show at the start. Programs subtract from them, so it is not 0.
const UPTIME: i64 = 86_400 * BILLION;

/// A time as one of a machine's clocks shows it.
#[derive(Clone, Copy)]
pub(super) struct Deadline {
    pub clock: Kind,
    pub at: i64,
}

/// The clocks of one machine, as functions of the time since the simulation started.
#[derive(Clone, Copy)]
pub(super) struct Clocks {
    /// The true time of day at the start.
    start: i64,
    pub wall: Line,
    pub monotonic: Line,
    /// Whether a clock has been read while a fault was acting on it.
    pub was_read: bool,
}

impl Clocks {
    pub fn new(start: i64) -> Clocks {
        Clocks { start, wall: Line::default(), monotonic: Line::default(), was_read: false }
    }

    fn parts(&self, clock: Kind) -> (i64, Line) {
        match clock {
            Kind::Wall => (self.start, self.wall),
            Kind::Monotonic => (UPTIME, self.monotonic),
        }
    }

    pub fn show(&self, clock: Kind, now: i64) -> i64 {
        let (base, line) = self.parts(clock);
        base + line.at(now)
    }

    /// How far it goes on in `duration`, rounded down.
    pub fn advance(&self, clock: Kind, duration: i64) -> i64 {
        duration + ((duration * self.parts(clock).1.gain) >> 32)
    }

    pub fn when(&self, deadline: Deadline) -> i64 {
        let (base, line) = self.parts(deadline.clock);
        let shown = deadline.at.saturating_sub(base);
        if line.is_right() { shown } else { line.when(shown) }
    }

    pub fn note_reading(&mut self, clock: Kind) {
        let line = self.parts(clock).1;
        self.was_read |= line.gain != 0 || (line.offset != 0 && clock == Kind::Wall);
    }
}
