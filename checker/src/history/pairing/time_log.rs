//! The time of every event, in four bytes each. A history may turn out to need its times only at its very end.

use crate::history::Time;
use serde::{Deserialize, Serialize};

/// The steps that stand for an event with no time, and for one whose time is in `far`.
const UNTIMED: i32 = i32::MIN;
const FAR: i32 = i32::MIN + 1;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct TimeLog {
    /// For each event, how many whole units it comes after the last one that had a time.
    steps: Vec<i32>,
    far: Vec<Time>,
    last: Time,
}

impl TimeLog {
    #[inline]
    pub(super) fn push(&mut self, time: Option<Time>) {
        let Some(time) = time else { return self.steps.push(UNTIMED) };
        let step = time.whole_units_since(self.last).and_then(|step| i32::try_from(step).ok());
        self.steps.push(step.filter(|&step| step > FAR).unwrap_or_else(|| {
            self.far.push(time);
            FAR
        }));
        self.last = time;
    }

    /// Takes what has been logged, and goes on from its last time.
    pub fn take(&mut self) -> TimeLog {
        std::mem::replace(self, TimeLog { last: self.last, ..TimeLog::default() })
    }

    /// Adds the part that was logged next.
    pub fn append(&mut self, later: TimeLog) {
        self.steps.extend(later.steps);
        self.far.extend(later.far);
        self.last = later.last;
    }

    /// The time of each event, by its position from 0.
    pub(super) fn times(&self) -> Vec<Option<Time>> {
        let mut far = self.far.iter().copied();
        let mut last = Time::default();
        let next = |&step: &i32| {
            last = match step {
                UNTIMED => None,
                FAR => far.next(),
                step => Some(last.plus(step.into())),
            }?;
            Some(last)
        };
        self.steps.iter().map(next).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_come_back_as_they_were_from_any_parts() {
        let texts =
            ["", "5", "3", "", "3.5", "4.5", "-2147483643.5", "1700000000000000000", "-9000000000000000000", "0"];
        let times = texts.map(Time::parse);
        for cut in 0..times.len() {
            let mut log = TimeLog::default();
            times[..cut].iter().for_each(|&time| log.push(time));
            let mut whole = log.take();
            times[cut..].iter().for_each(|&time| log.push(time));
            whole.append(log);
            assert_eq!(whole.times(), times);
        }
    }
}
