//! An anomaly's story as a list, and the nodes' logs beside it.

use super::context::{Card, Context};
use crate::RunFolder;
use crate::analysis::incident::Incident;
use crate::analysis::story::{faults, log_lines, observations};
use crate::analysis::timeline::Placed;
use crate::analysis::words::counted;
use itertools::{Itertools, chain};
use maud::{Markup, html};

/// Of a longer story, half this many events at each end are told, and every operation.
const MOST_EVENTS: usize = 40;
const MOST_LOG_LINES: usize = 200;

fn is_near_an_end(place: usize, count: usize, most: usize) -> bool {
    place < most / 2 || place + most / 2 >= count
}

pub(super) fn tell(context: &Context, card: &Card) -> Markup {
    let incident = &card.incident;
    let (faults, other_faults) = faults(incident);
    // Each event has its time, whether it is always told, and its words.
    let events = chain!(
        faults.into_iter().map(|fault| (fault.start, false, context.fault(fault))),
        incident.ops.iter().map(|op| (op.start, true, operation(context, card, op))),
        observations(incident).into_iter().map(|(time, words)| (time, false, html! { (words) })),
    );
    let events = events.sorted_by_key(|&(time, ..)| time).enumerate();
    let count = events.len();
    let told =
        events.filter(|&(place, (_, always, _))| always || is_near_an_end(place, count, MOST_EVENTS)).collect_vec();
    html! {
        @if !told.is_empty() { h3 { (title(incident)) } }
        dl.story {
            @for (row, (place, (time, _, words))) in told.iter().enumerate() {
                @let left_out = if row == 0 { 0 } else { place - told[row - 1].0 - 1 };
                @if left_out > 0 { dt { "…" } dd.faint { (counted(left_out, "event")) " left out; the timeline has them" } }
                dt { (context.recording.clock(*time)) } dd { (words) }
            }
        }
        @if other_faults > 0 { p.faint { "Left out: " (counted(other_faults, "fault")) " on other nodes." } }
        @if let Some(run) = context.run { (logs(context, incident, run)) }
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

fn operation(context: &Context, card: &Card, op: &Placed) -> Markup {
    html! {
        span.value.culprit[card.is_culprit(op)] {
            @if card.is_culprit(op) { "✗ " } "#" (op.index()) " "
            // A long value is wrapped between its elements, and not inside a number.
            @for element in op.operation.in_full().split_inclusive([';', ',']) { (element) wbr; }
        }
        span.faint { (context.circumstances(op)) @if let Some(error) = op.operation.error() { ": " (error) } }
    }
}

fn logs(context: &Context, incident: &Incident, run: &RunFolder) -> Markup {
    let lines = log_lines(incident, run);
    let nodes = lines.iter().map(|line| &line.node).sorted().dedup().join(", ");
    html! {
        @if !lines.is_empty() {
            details {
                summary {
                    "What was logged " (if incident.ops.is_empty() { "just before" } else { "meanwhile" })
                    ", by " (nodes) " (" (counted(lines.len(), "line")) ")"
                }
                pre {
                    @for (place, line) in lines.iter().enumerate() {
                        @if is_near_an_end(place, lines.len(), MOST_LOG_LINES) {
                            (context.recording.clock(line.time)) "  " (line.node) " " (line.text) "\n"
                        } @else if place == MOST_LOG_LINES / 2 {
                            "… " (counted(lines.len() - MOST_LOG_LINES, "line")) " left out; the folder nodes has them\n"
                        }
                    }
                }
            }
        }
    }
}
