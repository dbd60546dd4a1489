//! What the timeline shows above the clients: anomalies, faults, charts, leaders, owners and workers.

use super::{Subject, context::group_name};
use crate::Recording;
use crate::recording::Note;
use serde::Serialize;
use std::collections::BTreeMap;

const MARKED_ANOMALIES: usize = 5000;

/// Start and end in microseconds, a short label, a full one, and a colour.
type Span = (u64, u64, String, String, usize);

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
        Some((op.start / 1000, op.end.unwrap_or(op.start) / 1000, anomaly.kind.clone(), detail, 0))
    };
    let spans: Vec<Span> = subject.report.anomalies.iter().filter_map(span).take(MARKED_ANOMALIES).collect();
    (!spans.is_empty()).then(|| Lane { name: "anomalies".into(), kind: "anomaly", spans })
}

pub(super) fn lanes(subject: &Subject) -> Vec<Lane> {
    let recording = subject.recording;
    let mut lanes: Vec<Lane> = Vec::new();
    for fault in &recording.faults {
        let span = (
            fault.start / 1000,
            fault.end / 1000,
            fault.summary.clone(),
            format!("{}: {}", fault.name, fault.summary),
            0,
        );
        let is_free =
            |lane: &&mut Lane| lane.name == fault.name && lane.spans.last().is_none_or(|last| last.1 <= span.0);
        match lanes.iter_mut().find(is_free) {
            Some(lane) => lane.spans.push(span),
            None => lanes.push(Lane {
                name: fault.name.clone(),
                kind: if fault.is_harmful() { "fault" } else { "event" },
                spans: vec![span],
            }),
        }
    }
    lanes.sort_by(|one, other| one.name.cmp(&other.name));
    lanes.splice(..0, anomalies(subject));

    // Each note holds until the next in its lane.
    let mut add = |f, lane_field, name: &dyn Fn(&str) -> String, span: &dyn Fn(&Note) -> (String, String, usize)| {
        let mut by_lane = BTreeMap::<(usize, String), Vec<Span>>::new();
        for note in recording.observed(f) {
            let (id, (label, detail, colour)) = (note.text(lane_field), span(note));
            let spans = by_lane.entry((id.len(), id)).or_default();
            spans.last_mut().into_iter().for_each(|last| last.1 = last.1.min(note.time / 1000));
            let ends = recording
                .observed("attempt-end")
                .find(|end| f == "attempt" && end.time >= note.time && end.value["worker"] == note.value["worker"]);
            spans.push((
                note.time / 1000,
                ends.map_or(recording.end, |end| end.time) / 1000,
                label,
                ends.map_or(detail.clone(), |end| format!("{detail}: {}", end.text("outcome"))),
                colour,
            ));
        }
        lanes.extend(by_lane.into_iter().map(|((_, id), spans)| Lane { name: name(&id), kind: "state", spans }));
    };
    let digit = |text: String| text.bytes().last().map_or(0, usize::from);
    add("leader", "group", &|group| format!("{} leader", group_name(group).trim_start_matches("the ")), &|note| {
        (
            note.text("node"),
            format!("{} leads {}", note.text("node"), group_name(&note.text("group"))),
            digit(note.text("node")),
        )
    });
    add("owner", "shard", &|shard| format!("shard {shard} owner"), &|note| {
        (
            format!("g{}", note.text("group")),
            format!("group {} owns shard {}", note.text("group"), note.text("shard")),
            digit(note.text("group")),
        )
    });
    add("attempt", "worker", &|worker| format!("worker {worker}"), &|note| {
        let detail = format!("{} of job {}, attempt {}", note.text("task"), note.text("job"), note.text("attempt"));
        (note.text("task"), detail, usize::from(note.value["attempt"] != 1))
    });
    lanes
}
