//! What a fault can do to a clock.

use super::line::{Kind, Line};
use anyhow::{Result, ensure};

/// Thirty years, which keeps every time after 1970 and within 64 bits of nanoseconds.
const MOST_MILLISECONDS: u64 = 30 * 365 * 86_400_000;

#[derive(Clone, Copy)]
pub(crate) enum Change {
    Shift { milliseconds: i64 },
    Rate(f64),
    MonotonicRate(f64),
}

impl Change {
    /// Gives the kind of clock that it moves, if it is within bounds.
    pub fn check(self, drift_bound: f64) -> Result<Kind> {
        match self {
            Change::Shift { milliseconds } => {
                ensure!(milliseconds.unsigned_abs() <= MOST_MILLISECONDS, "a clock can be shifted by at most 30 years");
            }
            Change::Rate(rate) => {
                ensure!((0.001..=1000.0).contains(&rate), "a clock's rate must be from 0.001 to 1000")
            }
            Change::MonotonicRate(rate) => {
                let is_within = (1.0 - drift_bound..=1.0 + drift_bound).contains(&rate);
                ensure!(is_within, "a monotonic clock's rate must be within {drift_bound} of 1");
                return Ok(Kind::Monotonic);
            }
        }
        Ok(Kind::Wall)
    }

    /// The line that follows this one from `now` on.
    pub fn apply(self, line: Line, now: i64) -> Line {
        match self {
            Change::Shift { milliseconds } => Line { offset: milliseconds * 1_000_000, ..Line::default() },
            Change::Rate(rate) | Change::MonotonicRate(rate) => line.with_rate(rate, now),
        }
    }
}
