//! Times, rates and sizes as flags give them.

use std::ops::RangeInclusive;
use std::time::Duration;

pub const TIMES: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_secs(7 * 24 * 3600);

pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    parsed.filter(|time| TIMES.contains(time)).ok_or("expected a time from 1ms to 7 days, such as 30, 30s or 5m".into())
}

pub fn is_rate(rate: f64) -> bool {
    rate == 0.0 || (0.01..1e9).contains(&rate)
}

pub fn rate(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|&rate| is_rate(rate)).ok_or("expected 0, or a number from 0.01 up".into())
}

/// A bare number is megabytes.
pub fn size(text: &str) -> Result<usize, String> {
    let with_unit = if text.ends_with(|last: char| last.is_ascii_digit()) { format!("{text}MB") } else { text.into() };
    with_unit.parse::<bytesize::ByteSize>().map(|size| size.as_u64() as usize)
}
