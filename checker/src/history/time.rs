//! The `time` field of an event, and a log of them all.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::num::NonZeroU64;
use std::time::UNIX_EPOCH;

/// A time in the file's own unit, so that both nanoseconds and fractions of seconds are exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Time {
    units: i64,
    /// This is one more than the billionths, so that an `Option` of a time takes no more room.
    fraction: NonZeroU64,
}

impl Default for Time {
    fn default() -> Time {
        Time::whole(0)
    }
}

impl Time {
    pub fn whole(units: i64) -> Time {
        Time { units, fraction: NonZeroU64::MIN }
    }

    fn in_billionths(billionths: i128) -> Option<Time> {
        let units = billionths.div_euclid(1_000_000_000).try_into().ok()?;
        Some(Time { units, fraction: NonZeroU64::MIN.saturating_add(billionths.rem_euclid(1_000_000_000) as u64) })
    }

    fn plus(self, units: i64) -> Time {
        Time { units: self.units.saturating_add(units), ..self }
    }

    /// A number, a time in RFC 3339 or as loggers vary it, or a time of day.
    pub fn parse(text: &str) -> Option<Time> {
        if let Ok(whole) = text.parse::<i64>() {
            return Some(Time::whole(whole));
        }
        if let Ok(float) = text.parse::<f64>() {
            return Time::in_billionths((float * 1e9) as i128).filter(|_| float.is_finite());
        }
        let (local, offset) = without_offset(text).unwrap_or((text, 0));
        let date = if local.as_bytes().get(2) == Some(&b':') { "1970-01-01T" } else { "" };
        let varied = |_| humantime::parse_rfc3339_weak(&format!("{date}{}", local.trim().replace(',', ".")));
        let moment = humantime::parse_rfc3339_weak(local).or_else(varied).ok()?;
        Some(Time::in_billionths(moment.duration_since(UNIX_EPOCH).ok()?.as_nanos() as i128)?.plus(-offset))
    }
}

/// What stands before an ending such as `+02:00` or `+0200`, and how many seconds that is ahead of UTC.
fn without_offset(text: &str) -> Option<(&str, i64)> {
    let (local, offset) = text.split_at(text.rfind(['+', '-'])?);
    let (hours, minutes) = offset[1..].split_once(':').or_else(|| offset[1..].split_at_checked(2))?;
    let seconds = 3600 * i64::from(hours.parse::<u8>().ok()?) + 60 * i64::from(minutes.parse::<u8>().ok()?);
    Some((local, if offset.starts_with('-') { -seconds } else { seconds }))
}

/// The steps that stand for an event with no time, and for one whose time is in `far`.
const UNTIMED: i32 = i32::MIN;
const FAR: i32 = i32::MIN + 1;

/// The time of every event, in four bytes each. A history may turn out to need its times only at its very end.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct TimeLog {
    /// For each event, how many whole units it comes after the last one that had a time.
    #[serde(serialize_with = "as_bytes", deserialize_with = "from_bytes")]
    steps: Vec<i32>,
    far: Vec<Time>,
    last: Time,
}

/// Serde would take the steps one by one.
fn as_bytes<S: Serializer>(steps: &[i32], to: S) -> Result<S::Ok, S::Error> {
    to.serialize_bytes(bytemuck::cast_slice(steps))
}

fn from_bytes<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<i32>, D::Error> {
    <&[u8]>::deserialize(from)
        .map(|bytes| bytes.chunks_exact(size_of::<i32>()).map(bytemuck::pod_read_unaligned).collect())
}

impl TimeLog {
    #[inline]
    pub(super) fn push(&mut self, time: Option<Time>) {
        let Some(time) = time else { return self.steps.push(UNTIMED) };
        let step = time.units.checked_sub(self.last.units).filter(|_| time.fraction == self.last.fraction);
        let step = step.and_then(|step| i32::try_from(step).ok());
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
