//! An anomaly's story as a list, and the nodes' logs beside it.

use super::context::{Card, Context};
use crate::analysis::incident::Incident;
use crate::analysis::story::{Story, StoryEvent, log_lines};
use crate::analysis::words::counted;
use crate::folder::run::RunFolder;
use maud::{Markup, html};
use std::collections::BTreeSet;

/// Of a longer story, half this many events at each end are told, and every operation.
const MOST_EVENTS: usize = 40;
const MOST_LOG_LINES: usize = 200;

fn is_near_an_end(place: usize, count: usize, most: usize) -> bool {
    place < most / 2 || place + most / 2 >= count
}

pub(super) fn tell(context: &Context, card: &Card) -> Markup {
    let incident = &card.incident;
    let story = Story::of(incident);
    let count = story.events.len();
    let is_told = |&(place, (_, event)): &(usize, &(u64, StoryEvent))| {
        is_near_an_end(place, count, MOST_EVENTS) || matches!(event, StoryEvent::Operation(_))
    };
    let told: Vec<_> = story.events.iter().enumerate().filter(is_told).collect();
    html! {
        @if !told.is_empty() { h3 { (title(incident)) } }
        dl.story {
            @for (row, &(place, (time, event))) in told.iter().enumerate() {
                @let left_out = if row == 0 { 0 } else { place - told[row - 1].0 - 1 };
                @if left_out > 0 { dt { "…" } dd.faint { (counted(left_out, "event")) " left out; the timeline has them" } }
                dt { (context.recording.clock(*time)) } dd { (describe(context, card, event)) }
            }
        }
        @if story.other_faults > 0 { p.faint { "Left out: " (counted(story.other_faults, "fault")) " on other nodes." } }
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

fn describe(context: &Context, card: &Card, event: &StoryEvent) -> Markup {
    match event {
        StoryEvent::Seen(words) => html! { (words) },
        StoryEvent::Fault(fault) => context.fault(fault),
        StoryEvent::Operation(op) => html! {
            span.value.culprit[card.is_culprit(op)] {
                @if card.is_culprit(op) { "✗ " } "#" (op.index()) " " (breakable(&op.operation.in_full()))
            }
            span.faint { (context.circumstances(op)) @if let Some(error) = op.operation.error() { ": " (error) } }
        },
    }
}

/// A long value is wrapped between its elements, and not inside a number.
fn breakable(words: &str) -> Markup {
    html! { @for element in words.split_inclusive([';', ',']) { (element) wbr; } }
}

fn logs(context: &Context, incident: &Incident, run: &RunFolder) -> Markup {
    let lines = log_lines(incident, run);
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
