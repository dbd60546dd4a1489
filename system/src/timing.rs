//! The one setting that every timeout follows, and times in flags.

use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The longest round trip that is usual between two of a cluster's machines, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "u64")]
pub struct Timing(u64);

impl Timing {
    /// The timeouts that suit it also suit anything faster.
    pub const USUAL_MS: u64 = 40;
    const LONGEST_MS: u64 = 2000;

    pub(crate) fn is_usual(&self) -> bool {
        *self == Timing::default()
    }

    /// A time that is `usual` on a fast network, and must cover this many round trips on a slow one.
    pub(crate) fn allow(self, usual: Duration, round_trips: u64) -> Duration {
        usual + Duration::from_millis(round_trips * self.0.saturating_sub(Timing::USUAL_MS))
    }
}

impl Default for Timing {
    fn default() -> Timing {
        Timing(Timing::USUAL_MS)
    }
}

impl TryFrom<u64> for Timing {
    type Error = String;

    fn try_from(milliseconds: u64) -> Result<Timing, String> {
        match milliseconds {
            1..=Timing::LONGEST_MS => Ok(Timing(milliseconds)),
            _ => Err(format!("a round trip must be from 1 to {} ms", Timing::LONGEST_MS)),
        }
    }
}

/// Parses a flag's time, in which a bare number is seconds.
pub(crate) fn parse_duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    let allowed = Duration::from_millis(1)..=Duration::from_secs(7 * 24 * 3600);
    let expected = "expected a time from 1ms to 7 days, such as 30, 30s or 5m";
    parsed.filter(|time| allowed.contains(time)).ok_or(expected.into())
}
