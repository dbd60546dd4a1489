//! Which of a run's anomalies a reader should see first.

use crate::folder::results::by_kind;
use checker::Anomaly;

/// Groups anomalies by kind: lost data first, then in the order of their [`Evidence`], and then the commonest first.
pub fn plainest_first(anomalies: &[Anomaly]) -> Vec<Vec<&Anomaly>> {
    let mut groups = by_kind(anomalies);
    groups.sort_by_key(|group| (!group[0].is_loss, Evidence::of(group[0]), std::cmp::Reverse(group.len())));
    groups
}

/// What shows an anomaly, the plainest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// What clients saw.
    Operations,
    /// A broken invariant.
    Invariant,
    /// A crash or a standstill.
    Symptom,
}

impl Evidence {
    /// What shows this anomaly.
    pub fn of(anomaly: &Anomaly) -> Evidence {
        match &*anomaly.kind {
            _ if !anomaly.ops.is_empty() => Evidence::Operations,
            "crash" | "no-progress" => Evidence::Symptom,
            _ => Evidence::Invariant,
        }
    }
}
