//! Tells which lines of a log are alike.

use checker::events::masked;

/// The same number for all lines with one template. It is FNV-1a, since `story.json` keeps it from release to release.
pub fn of(line: &str) -> u64 {
    masked(line)
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}
