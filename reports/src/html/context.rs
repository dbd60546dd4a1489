//! What else was happening during an anomaly: faults, moves, new leaders and the nodes' logs.

use super::layout::Subject;
use crate::RunFolder;
use crate::events::Observation;
use crate::recording::{Op, Recording};
use checker::Anomaly;
use maud::{Markup, html};
use std::collections::BTreeSet;

/// Causes come a little before their effects.
const LEAD: u64 = 1_500_000_000;
/// The same in a history without times: 200 events.
const LEAD_EVENTS: u64 = 200_000;

pub(super) fn group_name(group: u32) -> String {
    if group == 0 { "the controller".into() } else { format!("group {group}") }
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

/// What the runner finds has no operations. It may name nodes, and otherwise any may be at fault.
fn suspects(run: &RunFolder, recording: &Recording, anomaly: &Anomaly) -> BTreeSet<String> {
    let finding = recording.findings.iter().find(|finding| finding.explanation == anomaly.explanation);
    if let Some(finding) = finding.filter(|finding| !finding.nodes.is_empty()) {
        return finding.nodes.iter().cloned().collect();
    }
    let logs = std::fs::read_dir(run.logs()).into_iter().flatten().flatten();
    logs.filter_map(|log| Some(log.file_name().to_str()?.strip_suffix(".log")?.to_owned())).collect()
}

/// A new leader, or a move of the shard, in words.
fn change(observation: &Observation, of_shard: Option<u32>) -> Option<String> {
    match observation {
        Observation::Owner { shard, group, was: Some(was), .. } if of_shard.is_none_or(|wanted| wanted == *shard) => {
            Some(format!("shard {shard} moved from group {was} to group {group}"))
        }
        Observation::Leader { group, node, was: Some(was), .. } => {
            Some(format!("{node} took over {} from {was}", group_name(*group)))
        }
        _ => None,
    }
}

fn faults(recording: &Recording, from: u64, to: u64) -> Markup {
    let lead = if recording.timed { LEAD } else { LEAD_EVENTS };
    let faults = recording.faults.iter().filter(|fault| fault.is_harmful());
    let faults = last(faults.filter(|fault| fault.start <= to && fault.end(recording) + lead >= from).collect(), 6);
    html! {
        div {
            h3 { "Faults at the time" }
            @if faults.is_empty() { p.faint { "None." } }
            ul {
                @for fault in faults {
                    li { span.faint { (recording.span(fault.start, fault.end(recording))) " " } b { (fault.name) } ": " (fault.summary) }
                }
            }
        }
    }
}

fn changes(recording: &Recording, shard: Option<u32>, near: impl Fn(u64) -> bool) -> Markup {
    // The monitor sees a change a little after it has happened.
    let seen = recording.observations.iter().filter(|seen| near(seen.time.saturating_sub(LEAD / 10)));
    let changes: Vec<_> = seen.filter_map(|seen| Some((seen.time, change(&seen.what, shard)?))).collect();
    html! {
        div {
            h3 { "New leaders and shard moves" @if let Some(shard) = shard { " (the key is in shard " (shard) ")" } }
            @if changes.is_empty() { p.faint { "None." } }
            ul {
                @for (time, change) in last(changes, 6) {
                    li { span.faint { (format!("by {:.2} s ", time as f64 / 1e9)) } (change) }
                }
            }
        }
    }
}

pub(super) fn around(subject: &Subject, anomaly: &Anomaly, ops: &[&Op], from: u64, to: u64) -> Markup {
    let recording = subject.recording;
    let Some(run) = subject.run else {
        return html! { @if !recording.faults.is_empty() { (faults(recording, from, to)) } };
    };
    let near = |time: u64| (from.saturating_sub(LEAD)..=to).contains(&time);
    let (nodes, heading) = match ops {
        [] => (suspects(run, recording, anomaly), "What was logged just before"),
        _ => (ops.iter().filter_map(|op| op.answer.node.clone()).collect(), "What the answering nodes logged"),
    };
    let mut lines: Vec<_> =
        nodes.iter().filter_map(|node| log_lines(run, node)).flatten().filter(|&(time, _)| near(time)).collect();
    lines.sort();
    html! {
        div.columns {
            (faults(recording, from, to))
            (changes(recording, ops.iter().find_map(|op| op.answer.shard), near))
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
