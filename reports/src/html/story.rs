//! An anomaly's story as a list, and the nodes' logs beside it.

use super::layout::{Case, Subject, counted};
use crate::RunFolder;
use crate::analysis::incident::Incident;
use crate::analysis::recording::Op;
use crate::analysis::story::{Happening, Moment};
use maud::{Markup, html};
use std::collections::BTreeSet;

/// Of a longer story, half this many moments at each end are told, and every operation.
const MOST_MOMENTS: usize = 40;
const MOST_LOG_LINES: usize = 200;

/// Such as "client 4, ok, answered by g1n2".
pub(super) fn circumstances(subject: &Subject, op: &Op) -> String {
    let verb = if op.is_ok() { "answered by" } else { "last tried" };
    let node = op.answer.node.as_ref().map(|node| format!(", {verb} {node}"));
    format!("client {}, {}{}", subject.clients.of(op), op.outcome_name(), node.unwrap_or_default())
}

fn is_near_an_end(place: usize, count: usize, most: usize) -> bool {
    place < most / 2 || place + most / 2 >= count
}

pub(super) fn tell(subject: &Subject, case: &Case) -> Markup {
    let incident = &case.incident;
    let story = subject.recording.story(incident);
    let count = story.moments.len();
    let is_told = |&(place, moment): &(usize, &Moment)| {
        is_near_an_end(place, count, MOST_MOMENTS) || matches!(moment.what, Happening::Operation(_))
    };
    let told: Vec<_> = story.moments.iter().enumerate().filter(is_told).collect();
    html! {
        @if !told.is_empty() { h3 { (title(incident)) } }
        dl.story {
            @for (row, &(place, moment)) in told.iter().enumerate() {
                @let left_out = if row == 0 { 0 } else { place - told[row - 1].0 - 1 };
                @if left_out > 0 { dt { "…" } dd.faint { (counted(left_out, "event")) " left out; the timeline has them" } }
                dt { (subject.recording.clock(moment.time)) } dd { (happening(subject, case, &moment.what)) }
            }
        }
        @if story.other_faults > 0 { p.faint { "Left out: " (counted(story.other_faults, "fault")) " on other nodes." } }
        @if let Some(run) = subject.run { (logs(subject, incident, run)) }
    }
}

fn title(incident: &Incident) -> Markup {
    html! {
        @if let Some(work) = &incident.work {
            "What happened to " @if let Some(task) = work.task { (task) " of " } (work.job)
            @if let Some(file) = work.file { ", which writes " code { (file) } }
        } @else if let Some(shard) = incident.shard {
            "What happened to the key, which is in shard " (shard)
        } @else {
            "What happened"
        }
    }
}

fn happening(subject: &Subject, case: &Case, what: &Happening) -> Markup {
    match what {
        Happening::Seen(words) => html! { (words) },
        Happening::Fault(fault) => subject.fault(fault),
        Happening::Operation(position) => {
            let op = &subject.recording.ops[*position];
            let is_culprit = Some(op.index) == case.anomaly.culprit;
            html! {
                span.value.culprit[is_culprit] {
                    @if is_culprit { "✗ " } "#" (op.index) " " (breakable(&subject.history.operations()[*position].in_full()))
                }
                span.faint { (circumstances(subject, op)) @if let Some(error) = &op.answer.error { ": " (error) } }
            }
        }
    }
}

/// A long value is wrapped between its elements, and not inside a number.
fn breakable(words: &str) -> Markup {
    html! { @for element in words.split_inclusive([';', ',']) { (element) wbr; } }
}

fn logs(subject: &Subject, incident: &Incident, run: &RunFolder) -> Markup {
    let lines = subject.recording.log_lines(incident, run);
    let nodes: BTreeSet<&str> = lines.iter().map(|line| &*line.node).collect();
    html! {
        @if !lines.is_empty() {
            details {
                summary {
                    "What was logged " (if incident.ops.is_empty() { "just before" } else { "meanwhile" })
                    ", by " (Vec::from_iter(nodes).join(", ")) " (" (counted(lines.len(), "line")) ")"
                }
                pre {
                    @for (place, line) in lines.iter().enumerate() {
                        @if is_near_an_end(place, lines.len(), MOST_LOG_LINES) {
                            (subject.recording.clock(line.time)) "  " (line.node) " " (line.text) "\n"
                        } @else if place == MOST_LOG_LINES / 2 {
                            "… " (counted(lines.len() - MOST_LOG_LINES, "line")) " left out; the folder nodes has them\n"
                        }
                    }
                }
            }
        }
    }
}
