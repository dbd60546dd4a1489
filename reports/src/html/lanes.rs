//! What the timeline shows above the clients: anomalies, faults, charts, leaders, owners and workers.

use super::anomaly::LISTED;
use super::layout::{Subject, anchor};
use crate::Recording;
use crate::events::Observation;
use crate::recording::plain;
use crate::topology::group_name;
use serde::Serialize;
use std::collections::BTreeMap;

/// Of each kind.
const MARKED_ANOMALIES: usize = 2000;

/// Times are in microseconds.
struct Span {
    start: u64,
    end: u64,
    label: String,
    detail: String,
    colour: usize,
    /// The `id` that a click leads to.
    link: Option<String>,
}

/// As an array, which keeps the page small.
impl Serialize for Span {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.start, self.end, &self.label, &self.detail, self.colour, &self.link).serialize(serializer)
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
    /// `None` where nothing succeeded.
    p50: Vec<Option<f32>>,
    p99: Vec<Option<f32>>,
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
            .map(|(sorted, _)| sorted.get(sorted.len() * rank / 100).map(|&ns| (ns / 1000) as f32 / 1e3))
            .collect()
    };
    let (ok, other) = buckets.iter().map(|(latencies, others)| (rate(latencies.len()), rate(*others))).unzip();
    Series { bucket: bucket / 1000, ok, other, p50: percentile(50), p99: percentile(99) }
}

/// The moments that went wrong, which are too short to find among the clients' rows.
fn anomalies(subject: &Subject) -> Option<Lane> {
    let recording = subject.recording;
    let mut spans = Vec::new();
    for places in subject.kinds() {
        for (rank, &place) in places.iter().take(MARKED_ANOMALIES).enumerate() {
            let anomaly = &subject.anomalies[place];
            let Some(showed) = recording.incident(subject.anomalies, place).showed else { continue };
            let at = anomaly.culprit.map(|index| format!(" at #{index}")).unwrap_or_default();
            let card = if rank < LISTED { "its card" } else { "the first of its kind, since it has no card" };
            spans.push(Span {
                start: showed.start() / 1000,
                end: showed.end() / 1000,
                label: anomaly.kind.clone(),
                detail: format!("{}{at}; click for {card}", anomaly.kind),
                colour: 0,
                link: Some(anchor(if rank < LISTED { place } else { places[0] })),
            });
        }
    }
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
            link: None,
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
    fn name(&self, is_alone: bool) -> String {
        match self {
            StateLane::Leader(_) if is_alone => "leader".into(),
            StateLane::Leader(0) => "controller leader".into(),
            StateLane::Leader(group) => format!("group {group} leader"),
            StateLane::Owner(shard) => format!("shard {shard} owner"),
            StateLane::Worker(worker) => format!("worker {worker}"),
        }
    }
}

fn states(recording: &Recording) -> Vec<Lane> {
    let is_alone = recording.topology.members.len() == 1;
    let mut lanes = BTreeMap::<StateLane, Vec<Span>>::new();
    for seen in &recording.observations {
        let start = seen.time / 1000;
        let span = |label, detail, colour| Span { start, end: recording.end / 1000, label, detail, colour, link: None };
        let (lane, span) = match &seen.what {
            Observation::Leader { group, node, .. } => {
                let colour = node.bytes().last().map_or(0, usize::from);
                (
                    StateLane::Leader(*group),
                    span(
                        node.clone(),
                        if is_alone { format!("{node} leads") } else { format!("{node} leads {}", group_name(*group)) },
                        colour,
                    ),
                )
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
    lanes.into_iter().map(|(lane, spans)| Lane { name: lane.name(is_alone), kind: "state", spans }).collect()
}

pub(super) fn lanes(subject: &Subject) -> Vec<Lane> {
    anomalies(subject).into_iter().chain(faults(subject.recording)).chain(states(subject.recording)).collect()
}
