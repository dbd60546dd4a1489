//! What else was happening during an anomaly: faults, moves, new leaders and the nodes' logs.

use super::Subject;
use crate::RunFolder;
use crate::recording::Op;
use checker::Anomaly;
use maud::{Markup, html};
use std::collections::BTreeSet;

/// Causes come a little before their effects.
const LEAD: u64 = 1_500_000_000;

pub(super) fn group_name(group: &str) -> String {
    if group == "0" { "the controller".into() } else { format!("group {group}") }
}

fn last<T>(mut items: Vec<T>, count: usize) -> Vec<T> {
    items.split_off(items.len().saturating_sub(count))
}

/// The lines that begin with an RFC 3339 time, each with its time in the history.
fn log_lines(run: &RunFolder, node: &str) -> Option<Vec<(u64, String)>> {
    let started = humantime::parse_rfc3339(&run.info.started).ok()?;
    let log = std::fs::read(run.logs().join(format!("{node}.log"))).ok().filter(|_| !node.contains('/'))?;
    let timed = |line: &str| {
        let (time, rest) = line.split_once(' ')?;
        Some((
            humantime::parse_rfc3339(time).ok()?.duration_since(started).ok()?.as_nanos() as u64,
            format!("{node} {}", rest.trim()),
        ))
    };
    Some(String::from_utf8_lossy(&log).lines().filter_map(timed).collect())
}

/// A crash or a standstill has no operations. Its sentence names a node, or else any may be at fault.
fn suspects(run: &RunFolder, explanation: &str) -> BTreeSet<String> {
    let logs = std::fs::read_dir(run.logs()).into_iter().flatten().flatten();
    let nodes: BTreeSet<String> =
        logs.filter_map(|log| Some(log.file_name().to_str()?.strip_suffix(".log")?.to_owned())).collect();
    match explanation.split(' ').next().filter(|first| nodes.contains(*first)) {
        Some(named) => [named.to_owned()].into(),
        None => nodes,
    }
}

pub(super) fn around(subject: &Subject, anomaly: &Anomaly, ops: &[&Op], from: u64, to: u64) -> Markup {
    let (recording, Some(run)) = (subject.recording, subject.run) else { return html! {} };
    let near = |time: u64| (from.saturating_sub(LEAD)..=to).contains(&time);
    let faults =
        recording.faults.iter().filter(|fault| fault.start <= to && fault.end + LEAD >= from && fault.is_harmful());
    let shard = ops.iter().find_map(|op| op.answer.shard);
    let moves = recording.observed("owner").filter(|note| shard.is_none() || note.value["shard"].as_u64() == shard);
    let moves = moves.filter(|note| near(note.time.saturating_sub(LEAD / 10)) && !note.value["was"].is_null());
    let moves = moves.map(|note| {
        (
            note.time,
            format!(
                "shard {} moved from group {} to group {}",
                note.text("shard"),
                note.text("was"),
                note.text("group")
            ),
        )
    });
    let leaders = recording
        .observed("leader")
        .filter(|note| near(note.time.saturating_sub(LEAD / 10)) && !note.value["was"].is_null());
    let leaders = leaders.map(|note| {
        (
            note.time,
            format!("{} took over {} from {}", note.text("node"), group_name(&note.text("group")), note.text("was")),
        )
    });
    let mut changes: Vec<_> = moves.chain(leaders).collect();
    changes.sort();
    let (nodes, heading) = match ops {
        [] => (suspects(run, &anomaly.explanation), "What was logged just before"),
        _ => (ops.iter().filter_map(|op| op.answer.node.clone()).collect(), "What the answering nodes logged"),
    };
    let mut lines: Vec<_> =
        nodes.iter().filter_map(|node| log_lines(run, node)).flatten().filter(|&(time, _)| near(time)).collect();
    lines.sort();
    let faults = last(faults.collect(), 6);
    html! {
        div.columns {
            div {
                h3 { "Faults at the time" }
                @if faults.is_empty() { p.faint { "None." } }
                ul {
                    @for fault in faults {
                        li {
                            span.faint { (format!("{:.2}–{:.2} s ", fault.start as f64 / 1e9, fault.end as f64 / 1e9)) }
                                b { (fault.name) } ": " (fault.summary)
                        }
                    }
                }
            }
            div {
                h3 {
                    "New leaders and shard moves" @if let Some(shard) = shard { " (the key is in shard " (shard) ")" }
                }
                @if changes.is_empty() { p.faint { "None." } }
                ul {
                    @for (time, change) in last(changes, 6) {
                        li { span.faint { (format!("by {:.2} s ", time as f64 / 1e9)) } (change) }
                    }
                }
            }
        }
        @if !lines.is_empty() {
            details {
                summary { (heading) } pre {
                    @for (time, line) in last(lines, 30) { (recording.clock(time)) "  " (line) "\n" }
                }
            }
        }
    }
}
