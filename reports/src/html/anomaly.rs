//! One card for each kind of anomaly, with its repeats folded away.

use super::context::{Card, Context, DRAWN, LISTED, anchor};
use super::{cycle, diagram, exchange, offsets, story, view};
use crate::analysis::passing::Comparison;
use crate::analysis::story::{Stories, Story};
use crate::analysis::words::grouped;
use crate::text::meaning::meaning;
use maud::{Markup, html};

/// An anomaly with more operations than this gets no diagram, since it would not fit on a screen.
const MOST_ON_TIME_AXIS: usize = 10;

pub(super) fn section(context: &Context, stories: &Stories, comparison: Option<&Comparison>) -> Markup {
    html! {
        @for (rank, places) in context.kinds().iter().enumerate() {
            @let kind = &context.anomalies[places[0]].kind;
            section.anomaly {
                h2 { (meaning(kind)) " " small.word { (kind) } }
                (draw(context, &stories[&places[0]], comparison.filter(|_| rank == 0)))
                @if places.len() > 1 { (repeats(context, places, stories)) }
            }
        }
    }
}

fn repeats(context: &Context, places: &[usize], stories: &Stories) -> Markup {
    let cards = places.iter().take(LISTED).skip(DRAWN).map(|&place| context.card(place));
    html! {
        details {
            summary { (grouped(places.len() as u64 - 1)) " more of this kind" }
            @for place in places.iter().take(DRAWN).skip(1) { hr; (draw(context, &stories[place], None)) }
            @if places.len() > DRAWN { hr; ul { @for card in cards { (line(context, &card)) } } }
            @if places.len() > LISTED { p { (grouped((places.len() - LISTED) as u64)) " more are left out; " code { "--json" } " lists them all." } }
        }
    }
}

/// Says when and where the anomaly showed, such as "At 4.2100 s, on g1n2", and links to that in the timeline.
fn when_and_where(context: &Context, card: &Card, between: Markup) -> Markup {
    html! {
        span.faint {
            @if let Some(showed) = &card.incident.showed { "At " (context.recording.clock(*showed.end())) }
            @if let Some(node) = card.incident.nodes.first() { ", on " (node) }
        }
        " " (between) " " a.jump href=(view::showing(context, card)) { "Show this in the timeline" }
    }
}

fn sentence(Card { anomaly, .. }: &Card) -> Markup {
    html! { @if let Some(key) = &anomaly.key { "On key " b { (key) } ": " } (anomaly.explanation) }
}

fn line(context: &Context, card: &Card) -> Markup {
    html! { li id=(anchor(card.place)) { (when_and_where(context, card, sentence(card))) } }
}

fn draw(context: &Context, told: &Story, comparison: Option<&Comparison>) -> Markup {
    let card = &told.card;
    let is_cycle = card.anomaly.has_explained_cycle();
    html! {
        div id=(anchor(card.place)) {
            p.sentence {
                @if is_cycle { "Each of these transactions had to come before the next, so no order satisfies them all." }
                @else { (sentence(card)) }
            }
            p { (when_and_where(context, card, html! {})) }
            @if let Some(excerpt) = card.incident.excerpt {
                pre {
                    @for line in &excerpt.before { "  " (line) "\n" }
                    span.culprit { "✗ " (excerpt.line) } "\n"
                    @for line in &excerpt.after { "  " (line) "\n" }
                }
            }
            (story::highlights(told))
            @if is_cycle { (cycle::draw(card)) }
            @if !card.anomaly.sightings.is_empty() { (offsets::draw(card)) }
            @if (1..=MOST_ON_TIME_AXIS).contains(&card.incident.ops.len()) { (diagram::draw(context, card)) }
            @if !card.anomaly.states.is_empty() {
                p {
                    "The last possible states, none of which allows the marked operation: "
                    @for state in &card.anomaly.states { code { (state) } " " }
                }
            }
            @if !told.messages.is_empty() { (exchange::draw(context, told)) }
            (story::tell(context, told, comparison))
        }
    }
}
