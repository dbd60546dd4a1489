//! Elle's consistency models, in terms of the levels that our checker decides.

use checker::Consistency::{self, *};
use std::str::FromStr;

/// A model lies between two of our levels, which are the same if it is one of them.
#[derive(Clone)]
pub(super) struct Level {
    pub name: String,
    /// A history that breaks this breaks the model.
    pub weaker: Consistency,
    /// A history that keeps this keeps the model.
    pub stronger: Consistency,
}

fn bounds(name: &str) -> Option<[Consistency; 2]> {
    Some(match name {
        "PL-1" => [ReadUncommitted; 2],
        "PL-2" => [ReadCommitted; 2],
        "PL-2.99" => [RepeatableRead; 2],
        "PL-SI" => [SnapshotIsolation; 2],
        "PL-3" | "conflict-serializable" | "view-serializable" | "1SR" => [Serializable; 2],
        "PL-SS" | "strict-1SR" => [StrictSerializable; 2],
        "monotonic-atomic-view"
        | "monotonic-view"
        | "monotonic-snapshot-read"
        | "cursor-stability"
        | "consistent-view"
        | "forward-consistent-view"
        | "read-atomic"
        | "causal-cerone"
        | "prefix"
        | "parallel-snapshot-isolation"
        | "PL-2L"
        | "PL-2+"
        | "PL-CS"
        | "PL-MSR"
        | "PL-FCV" => [ReadCommitted, SnapshotIsolation],
        "update-serializable" | "update-atomic" | "PL-3U" => [ReadCommitted, Serializable],
        "strong-session-read-uncommitted" | "strong-session-PL-1" => [ReadUncommitted, StrongSessionSnapshotIsolation],
        "strong-session-read-committed" | "strong-session-PL-2" => [ReadCommitted, StrongSessionSnapshotIsolation],
        "strong-read-uncommitted" | "strong-PL-1" => [ReadUncommitted, StrongSnapshotIsolation],
        "strong-read-committed" | "strong-PL-2" => [ReadCommitted, StrongSnapshotIsolation],
        _ => return None,
    })
}

impl FromStr for Level {
    type Err = String;

    fn from_str(text: &str) -> Result<Level, String> {
        let name = text.trim();
        let [weaker, stronger] = match bounds(name) {
            Some(bounds) => bounds,
            None => [name.parse()?; 2],
        };
        Ok(Level { name: name.into(), weaker, stronger })
    }
}
