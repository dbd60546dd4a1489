//! Which steps of the plan most likely caused a run's anomalies. `shrink` tries those first.

use super::incident::Incident;
use super::timeline::Timeline;
use checker::Anomaly;
use itertools::Itertools;
use std::collections::BTreeMap;

/// Only this many anomalies have a vote on the likeliest steps.
const VOTERS: usize = 50;

/// Where to look for the cause of some anomalies.
#[derive(Clone, Debug, Default)]
pub struct Clues {
    /// Places in the plan, from 0, the likeliest first.
    pub steps: Vec<usize>,
    /// When the first of the anomalies began, from the start of the load.
    pub from_seconds: f64,
    /// When the first of the anomalies ended, from the start of the load.
    pub to_seconds: f64,
}

impl Clues {
    /// Each anomaly of these kinds votes for the steps near it.
    pub fn of(timeline: &Timeline, anomalies: &[Anomaly], kinds: &[String]) -> Clues {
        let places = (0..anomalies.len()).filter(|&place| kinds.contains(&anomalies[place].kind));
        let incidents: Vec<_> = places.take(VOTERS).map(|place| Incident::of(timeline, anomalies, place)).collect();
        let mut votes = BTreeMap::<usize, f64>::new();
        for (distance, fault) in incidents.iter().flat_map(Incident::nearest_faults) {
            let Some(step) = fault.step.and_then(|number| number.checked_sub(1)) else { continue };
            *votes.entry(step).or_default() += (0.3 + distance).powi(-2);
        }
        let steps = votes.keys().copied().sorted_by(|one, other| votes[other].total_cmp(&votes[one])).collect();
        let seconds = |time: u64| time.saturating_sub(timeline.recording.load().start) as f64 / 1e9;
        let (from, to) = incidents.first().map_or((0, timeline.recording.end), |first| (first.from, first.to));
        Clues { steps, from_seconds: seconds(from), to_seconds: seconds(to) }
    }
}
