//! An anomaly's story: what stands out, the events in their order, and the nodes' logs.

use super::context::Context;
use crate::analysis::passing::Comparison;
use crate::analysis::story::elements::pieces;
use crate::analysis::story::logs::{Line, Logged};
use crate::analysis::story::missing::Missing;
use crate::analysis::story::{Story, Told};
use crate::analysis::timeline::Placed;
use crate::analysis::words::{counted, grouped};
use itertools::Itertools;
use maud::{Markup, html};

/// Missing elements are shown in this many groups, and a group names this many before it is unfolded.
const MOST_GROUPS: usize = 6;
const MOST_NAMED: usize = 12;
const MOST_FOLDED: usize = 5000;

pub(super) fn highlights(Story { highlights, missing, .. }: &Story) -> Markup {
    html! {
        @if !highlights.sentences.is_empty() || !missing.is_empty() {
            div.highlights {
                h3 { "What stands out" }
                ul { @for sentence in &highlights.sentences { li { (sentence) } } }
                @if !missing.is_empty() {
                    h3 { "All that is missing" }
                    ul.missing { @for group in missing.iter().take(MOST_GROUPS) { (elements(group)) } }
                }
                @if missing.len() > MOST_GROUPS {
                    details {
                        summary { (counted(missing.len() - MOST_GROUPS, "smaller group")) }
                        ul { @for group in &missing[MOST_GROUPS..] { (elements(group)) } }
                    }
                }
            }
        }
    }
}

fn elements(Missing { words, elements }: &Missing) -> Markup {
    let (named, rest) = elements.split_at(elements.len().min(MOST_NAMED));
    html! {
        li {
            (counted(elements.len(), "element")) " " (words) ": " code { (named.join(" ")) }
            @if !rest.is_empty() {
                details {
                    summary { (grouped(rest.len() as u64)) " more" }
                    code { (rest.iter().take(MOST_FOLDED).join(" ")) @if rest.len() > MOST_FOLDED { " … and the history has the rest" } }
                }
            }
        }
    }
}

pub(super) fn tell(context: &Context, story: &Story, comparison: Option<&Comparison>) -> Markup {
    let (proof, needed) = &story.proof;
    html! {
        @if !story.events.is_empty() { h3 { (story.title()) } }
        dl.story {
            @for (time, told) in &story.events {
                dt { (context.recording.clock(*time)) }
                @match told {
                    Told::Fault(fault) => dd { (context.fault(fault)) },
                    Told::Operation(op) => dd { (operation(context, story, op)) },
                    Told::Seen(words) => dd { (words) },
                    Told::Logged(line) => dd.logged.naming[line.is_naming] { (logged(line)) },
                }
            }
        }
        @if story.left_out > 0 { p.faint { "Left out: the " (counted(story.left_out, "event")) " furthest from the operations, which the timeline has." } }
        @if story.other_faults > 0 { p.faint { "Left out: " (counted(story.other_faults, "fault")) " on other nodes." } }
        @if let Some(comparison) = comparison { (compared(comparison)) }
        @if !proof.is_empty() {
            details.proof {
                summary { "The " (counted(*needed, "other operation")) " that the proof rests on" }
                @if proof.len() < *needed { p.faint { "These are the last. " code { "check --witness" } " writes a whole proof." } }
                dl.story { @for op in proof { dt { (context.recording.clock(op.start)) } dd { (operation(context, story, op)) } } }
            }
        }
        (logs(context, &story.logged))
    }
}

fn logged(line: &Line) -> Markup {
    html! { b { (line.node) } " logs: " (line.text) @if line.is_new { " " span.tag { "not in a passing run" } } }
}

fn operation(context: &Context, story: &Story, op: &Placed) -> Markup {
    let is_culprit = story.card.is_culprit(op);
    let (pieces, is_shortened) = pieces(op, is_culprit && story.card.is_duplicate());
    html! {
        span.value.culprit[is_culprit] {
            @if is_culprit { "✗ " } "#" (op.index()) " "
            // A long value is wrapped between its elements, and not inside a number.
            @for piece in pieces { @if piece.is_repeated { mark title="It is there more than once" { (piece.text) } } @else { (piece.text) } wbr; }
        }
        span.faint { (story.outcome(context, op)) }
        @if is_shortened { " " a.jump href={ "#timeline?op=" (op.index()) } { "Read it whole" } }
    }
}

/// What failing runs have, and passing ones have not.
pub(super) fn compared(Comparison { against, lines, reached }: &Comparison) -> Markup {
    html! {
        div.compared {
            h3 { "Compared with " (against) }
            @if lines.is_empty() { p.faint { "Each kind of line that was logged near the anomaly is there too." } }
            @else { p.faint { "Lines like these were logged near the anomaly, and never there:" } }
            @for line in lines { div.logged.naming { b { (line.node) } " " (line.text) } }
            @if !reached.is_empty() { p.faint { "These sites were reached near it, and never there: " @for name in reached { code.word { (name) } " " } } }
        }
    }
}

fn logs(context: &Context, Logged { nearest, count, .. }: &Logged) -> Markup {
    let nodes = nearest.iter().map(|line| &line.node).sorted().dedup().join(", ");
    html! {
        @if !nearest.is_empty() {
            details.logs {
                summary { "More of what was logged, by " (nodes) " (" (counted(*count, "line")) ")" }
                pre {
                    @for line in nearest { (context.recording.clock(line.time)) "  " (line.node) " " (line.text) "\n" }
                    @if *count > nearest.len() { "… " (counted(count - nearest.len(), "line")) " left out, as further off; the folder nodes has them\n" }
                }
            }
        }
    }
}
