//! What the timeline shows above the clients: anomalies, faults, charts, leaders, owners and workers.

use super::context::group_name;
use super::layout::Subject;
use crate::Recording;
use crate::events::Observation;
use crate::recording::plain;
use serde::Serialize;
use std::collections::BTreeMap;

const MARKED_ANOMALIES: usize = 5000;

/// Times are in microseconds.
struct Span {
    start: u64,
    end: u64,
    label: String,
    detail: String,
    colour: usize,
}

/// As an array, which keeps the page small.
impl Serialize for Span {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.start, self.end, &self.label, &self.detail, self.colour).serialize(serializer)
    }
}

#[derive(Serialize)]
pub(super) struct Lane {
    name: String,
    kind: &'static str,
    spans: Vec<Span>,
}

/// Each bucket's successes and other outcomes a second, and its median and 99th percentile in ms.
#[derive(Serialize)]
pub(super) struct Series {
    bucket: u64,
    ok: Vec<f32>,
    other: Vec<f32>,
    p50: Vec<f32>,
    p99: Vec<f32>,
}

pub(super) fn series(recording: &Recording) -> Series {
    let bucket = (recording.end / 1000).max(100_000_000);
    let mut buckets = vec![(Vec::new(), 0); (recording.end / bucket) as usize + 1];
    for (op, end) in recording.ops.iter().filter_map(|op| Some((op, op.end?))) {
        let (latencies, others) = &mut buckets[(end / bucket) as usize];
        if op.is_ok() { latencies.push(end - op.start) } else { *others += 1 }
    }
    buckets.iter_mut().for_each(|(latencies, _)| latencies.sort_unstable());
    let rate = |count: usize| (count as f64 * 1e9 / bucket as f64) as f32;
    let percentile = |rank: usize| {
        buckets
            .iter()
            .map(|(sorted, _)| sorted.get(sorted.len() * rank / 100).map_or(0.0, |&ns| (ns / 1000) as f32 / 1e3))
            .collect()
    };
    let (ok, other) = buckets.iter().map(|(latencies, others)| (rate(latencies.len()), rate(*others))).unzip();
    Series { bucket: bucket / 1000, ok, other, p50: percentile(50), p99: percentile(99) }
}

/// The operations that went wrong, which are too short to find among the clients' rows.
fn anomalies(subject: &Subject) -> Option<Lane> {
    let recording = subject.recording;
    let span = |anomaly: &checker::Anomaly| {
        let op = &recording.ops[recording.position(anomaly.culprit?)?];
        let detail = format!("{} at #{}", anomaly.kind, op.index);
        Some(Span {
            start: op.start / 1000,
            end: op.end.unwrap_or(op.start) / 1000,
            label: anomaly.kind.clone(),
            detail,
            colour: 0,
        })
    };
    let spans: Vec<Span> = subject.report.anomalies.iter().filter_map(span).take(MARKED_ANOMALIES).collect();
    (!spans.is_empty()).then(|| Lane { name: "anomalies".into(), kind: "anomaly", spans })
}

/// Faults of one name that overlap get a lane each.
fn faults(recording: &Recording) -> Vec<Lane> {
    let mut lanes: Vec<Lane> = Vec::new();
    for fault in &recording.faults {
        let span = Span {
            start: fault.start / 1000,
            end: fault.end(recording) / 1000,
            label: fault.summary.clone(),
            detail: format!("{}: {}", fault.name, fault.summary),
            colour: 0,
        };
        let is_free =
            |lane: &&mut Lane| lane.name == fault.name && lane.spans.last().is_none_or(|last| last.end <= span.start);
        let kind = if fault.is_harmful() { "fault" } else { "event" };
        match lanes.iter_mut().find(is_free) {
            Some(lane) => lane.spans.push(span),
            None => lanes.push(Lane { name: fault.name.clone(), kind, spans: vec![span] }),
        }
    }
    lanes.sort_by(|one, other| one.name.cmp(&other.name));
    lanes
}

/// A lane of states, each of which holds until the next. Lanes are shown in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum StateLane<'a> {
    Leader(u32),
    Owner(u32),
    Worker(&'a str),
}

impl StateLane<'_> {
    fn name(&self) -> String {
        match self {
            StateLane::Leader(0) => "controller leader".into(),
            StateLane::Leader(group) => format!("group {group} leader"),
            StateLane::Owner(shard) => format!("shard {shard} owner"),
            StateLane::Worker(worker) => format!("worker {worker}"),
        }
    }
}

fn states(recording: &Recording) -> Vec<Lane> {
    let mut lanes = BTreeMap::<StateLane, Vec<Span>>::new();
    for seen in &recording.observations {
        let start = seen.time / 1000;
        let span = |label, detail, colour| Span { start, end: recording.end / 1000, label, detail, colour };
        let (lane, span) = match &seen.what {
            Observation::Leader { group, node, .. } => {
                let colour = node.bytes().last().map_or(0, usize::from);
                (StateLane::Leader(*group), span(node.clone(), format!("{node} leads {}", group_name(*group)), colour))
            }
            Observation::Owner { shard, group, .. } => (
                StateLane::Owner(*shard),
                span(format!("g{group}"), format!("group {group} owns shard {shard}"), *group as usize),
            ),
            Observation::Attempt { worker, job, task, attempt } => {
                let detail = format!("{task} of {job}, attempt {attempt}");
                (StateLane::Worker(worker), span(task.clone(), detail, usize::from(*attempt != 1)))
            }
            Observation::AttemptEnd { worker, outcome } => {
                if let Some(last) = lanes.get_mut(&StateLane::Worker(worker)).and_then(|spans| spans.last_mut()) {
                    last.end = last.end.min(start);
                    last.detail += &format!(": {}", plain(outcome));
                }
                continue;
            }
            _ => continue,
        };
        let spans = lanes.entry(lane).or_default();
        if let Some(last) = spans.last_mut() {
            last.end = last.end.min(start);
        }
        spans.push(span);
    }
    lanes.into_iter().map(|(lane, spans)| Lane { name: lane.name(), kind: "state", spans }).collect()
}

pub(super) fn lanes(subject: &Subject) -> Vec<Lane> {
    anomalies(subject).into_iter().chain(faults(subject.recording)).chain(states(subject.recording)).collect()
}
