//! One card for each kind of anomaly, with its repeats folded away.

use super::layout::Subject;
use super::{context, diagram};
use crate::results::by_kind;
use checker::Anomaly;
use maud::{Markup, html};

/// Of each kind, this many are drawn, and ten times as many are listed.
pub(super) const DRAWN: usize = 5;

fn meaning(kind: &str) -> &'static str {
    match kind {
        "stale-read" => "A read returned an old value after a newer one was in place",
        "lost-write" => "A write that took effect is missing afterwards",
        "duplicate-append" => "One append took effect more than once",
        "failed-write-seen" => "A write took effect although its client was told that it had not",
        "unwritten-value" => "A read returned a value that nobody wrote",
        "future-read" => "A read returned a value before it was written",
        "reordered-writes" | "circular-writes" => "Writes took effect in an impossible order",
        "wrong-output" => "A published output file was incomplete or wrong",
        "task-left-done" | "task-done-twice" | "task-not-done" => "A task was not completed exactly once",
        "phase-out-of-order" => "A job's phases went out of order",
        "replicas-diverged" => "Replicas that applied the same log hold different states",
        "vote-forgotten" | "log-forgotten" | "snapshot-forgotten" => "A node went back on a promise across a restart",
        "cannot-recover" => "A node could not start from what it had made durable",
        "shard-served-twice" | "shard-served-unowned" => "A shard was served where it should not have been",
        "shard-changed-in-move" | "shard-dropped" => "A shard did not come through a move whole",
        "crash" => "A node exited without being told to",
        "no-progress" => "The system stopped serving although it had all that it needed",
        "impossible-read" | "impossible-operation" => "No order of the operations allows this answer",
        _ => "The checker found this",
    }
}

pub(super) fn section(subject: &Subject, anomalies: &[Anomaly], seconds: &[f64]) -> Markup {
    let card = |anomaly: &Anomaly| {
        let place = anomalies.iter().position(|other| std::ptr::eq(other, anomaly));
        card(subject, anomaly, place.and_then(|place| seconds.get(place)).map(|seconds| (seconds * 1e9) as u64))
    };
    html! {
        @for group in by_kind(anomalies) {
            section.anomaly {
                h2 { (meaning(&group[0].kind)) " " small { (group[0].kind) } }
                (card(group[0]))
                @if group.len() > 1 {
                    details {
                        summary { (group.len() - 1) " more of this kind" }
                        @for anomaly in group.iter().take(DRAWN).skip(1) { hr; (card(anomaly)) }
                        ul { @for anomaly in group.iter().take(10 * DRAWN).skip(DRAWN) { li { (anomaly) } } }
                        @if group.len() > 10 * DRAWN { p { "The JSON results list the rest." } }
                    }
                }
            }
        }
    }
}

fn card(subject: &Subject, anomaly: &Anomaly, time: Option<u64>) -> Markup {
    let recording = subject.recording;
    let positions: Vec<usize> = anomaly.ops.iter().filter_map(|&index| recording.position(index)).collect();
    let ops = || positions.iter().map(|&position| &recording.ops[position]);
    let to = ops().map(|op| op.end.unwrap_or(op.start)).max().or(time).unwrap_or(0);
    let from = ops().map(|op| op.start).min().unwrap_or(to.saturating_sub(10_000_000_000));
    let indexes: Vec<String> = anomaly.ops.iter().map(u64::to_string).collect();
    html! {
        p.sentence { @if let Some(key) = &anomaly.key { "On key " b { (key) } ": " } (anomaly.explanation) }
        @if !positions.is_empty() { (diagram::draw(subject, anomaly, &positions)) }
        @if !anomaly.states.is_empty() {
            p {
                "The last possible states, none of which allows the marked operation: "
                @for state in &anomaly.states { code { (state) } " " }
            }
        }
        (context::around(subject, anomaly, &ops().collect::<Vec<_>>(), from, to))
        p {
            a.jump href="#timeline" data-from=(from / 1000) data-to=(to / 1000) data-key=[&anomaly.key]
                data-ops=(indexes.join(" ")) data-culprit=[anomaly.culprit] { "Show this in the timeline" }
        }
    }
}
