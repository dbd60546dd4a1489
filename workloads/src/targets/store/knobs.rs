//! What varies from one run of the store to the next.

use crate::Knob;
use crate::workloads::extras::load_knobs;
use clap::ValueEnum;
use std::collections::BTreeMap;
use system::Timing;
use system::instruments::Knob as NodeKnob;

/// A node snapshots once its log is longer than this, and than its last snapshot.
pub const SNAPSHOT_AFTER_BYTES: &str = "snapshot_after_bytes";
/// How long a client keeps trying. Each choice outlasts the cut of `migration/retry`.
pub const CLIENT_TIMEOUT_MS: &str = "client_timeout_ms";
/// The share of its writes after which a client goes, and one with a new id takes its place.
pub const CHURN_PERCENT: &str = "churn_percent";
/// The share of the acknowledged writes that arrive once more, at once or seconds later.
pub const LATE_RETRY_PERCENT: &str = "late_retry_percent";
/// The share of the writes that a client gives up within milliseconds, and so at any step.
pub const IMPATIENCE_PERMILLE: &str = "impatience_permille";
/// If not 0, the nodes are this far from each other, there and back, and their timeouts are set for that.
pub const ROUND_TRIP_MS: &str = "round_trip_ms";
const LONGEST_ROUND_TRIP_MS: u64 = 500;

/// The choices go as low as still lets a group keep up with the load on two busy cores. `--knob` goes lower.
fn of_node(knob: NodeKnob) -> Knob {
    let (name, usual) = (&knob.to_string(), knob.usual());
    let (choices, range): (&[u64], _) = match knob {
        NodeKnob::ChunkBytes => (&[256, 1024, 4096], 1..=usual),
        NodeKnob::SnapshotChunkBytes => (&[1024, 4096, 16_384], 16..=usual),
        NodeKnob::DuplicateEntries => (&[2, 4, 16, 64], 1..=usual),
        NodeKnob::SegmentBytes => (&[4096, 16_384, 65_536], 1..=usual),
        NodeKnob::WriteBatchBytes => (&[128, 512, usual], 1..=usual),
        NodeKnob::AppendBatchBytes => (&[1024, 8192, usual], 1..=usual),
        NodeKnob::ReadBatchBytes => (&[1, 256, usual], 1..=usual),
        NodeKnob::ElectionMs => (&[200, usual, 350], 100..=2000),
        NodeKnob::CommitTimeoutMs => (&[200, 600, usual], 1..=60_000),
        NodeKnob::SyncDelayMs => (&[0, 1, 3], 0..=100),
        NodeKnob::DoubtPermille => return Knob::fault(name, &[3, 10], 1000),
        NodeKnob::EchoPercent => return Knob::feature(name, &[20, 50], 100),
        NodeKnob::DiskKilobytesPerSecond => (&[0], 0..=10_000_000),
    };
    Knob::new(name, choices, range)
}

pub fn all() -> Vec<Knob> {
    // Knobs are drawn in this order, so a seed keeps its meaning only if newer ones come last.
    let (newer, older): (Vec<_>, Vec<_>) =
        NodeKnob::value_variants().iter().partition(|&&knob| knob == NodeKnob::DiskKilobytesPerSecond);
    let mut knobs: Vec<Knob> = older.into_iter().map(of_node).collect();
    knobs.extend([
        Knob::new(SNAPSHOT_AFTER_BYTES, &[1, 32 << 10, 256 << 10], 1..=1 << 30),
        Knob::new(CLIENT_TIMEOUT_MS, &[3500, 5000], 100..=30_000),
        Knob::feature(CHURN_PERCENT, &[2, 10, 30], 100),
        Knob::feature(LATE_RETRY_PERCENT, &[1, 3], 100),
        Knob::fault(IMPATIENCE_PERMILLE, &[1, 3], 1000),
    ]);
    knobs.extend(load_knobs());
    knobs.push(Knob::new(ROUND_TRIP_MS, &[0], 0..=LONGEST_ROUND_TRIP_MS));
    knobs.extend(newer.into_iter().map(of_node));
    knobs
}

/// How many times longer an election takes over slow links. Moves slow down too, so at the usual pace
/// configurations would queue up for longer than the time to recover.
pub fn stretch(knobs: &BTreeMap<String, u64>) -> f64 {
    let round_trip = knobs.get(ROUND_TRIP_MS).copied().unwrap_or(0).clamp(Timing::USUAL_MS, LONGEST_ROUND_TRIP_MS);
    1.0 + (round_trip - Timing::USUAL_MS) as f64 / 50.0
}
