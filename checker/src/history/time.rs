//! The `time` field of an event.

use serde::{Deserialize, Serialize};
use std::time::UNIX_EPOCH;

/// A time in the file's own unit, so that both nanoseconds and fractions of seconds are exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Time {
    units: i64,
    billionths: u32,
}

impl Time {
    pub fn whole(units: i64) -> Time {
        Time { units, billionths: 0 }
    }

    fn in_billionths(billionths: i128) -> Option<Time> {
        let units = billionths.div_euclid(1_000_000_000).try_into().ok()?;
        Some(Time { units, billionths: billionths.rem_euclid(1_000_000_000) as u32 })
    }

    /// Returns `None` unless the two times differ by whole units.
    #[inline]
    pub(super) fn whole_units_since(self, earlier: Time) -> Option<i64> {
        self.units.checked_sub(earlier.units).filter(|_| self.billionths == earlier.billionths)
    }

    pub(super) fn plus(self, units: i64) -> Time {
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
        let moment = match humantime::parse_rfc3339_weak(local) {
            Ok(moment) => moment,
            Err(_) => humantime::parse_rfc3339_weak(&format!("{date}{}", local.trim().replace(',', "."))).ok()?,
        };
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
