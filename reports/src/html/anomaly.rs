//! One card for each kind of anomaly, with its repeats folded away.

use super::context::{Card, Context, DRAWN, LISTED, anchor};
use super::exchange::{self, Exchanges};
use super::meaning::meaning;
use super::{cycle, diagram, offsets, story, view};
use crate::analysis::words::grouped;
use maud::{Markup, html};

/// An anomaly with more operations than this gets no diagram, since it would not fit on a screen.
const MOST_ON_TIME_AXIS: usize = 10;

pub(super) fn section(context: &Context) -> Markup {
    let exchanges = &exchange::gather(context);
    html! {
        @for places in context.kinds() {
            @let kind = &context.anomalies[places[0]].kind;
            section.anomaly {
                h2 { (meaning(kind)) " " small.word { (kind) } }
                (draw(context, &context.card(places[0]), exchanges))
                @if places.len() > 1 { (repeats(context, &places, exchanges)) }
            }
        }
    }
}

fn repeats(context: &Context, places: &[usize], exchanges: &Exchanges) -> Markup {
    let cards = |from: usize, to: usize| places.iter().take(to).skip(from).map(|&place| context.card(place));
    html! {
        details {
            summary { (grouped(places.len() as u64 - 1)) " more of this kind" }
            @for card in cards(1, DRAWN) { hr; (draw(context, &card, exchanges)) }
            @if places.len() > DRAWN { hr; ul { @for card in cards(DRAWN, LISTED) { (line(context, &card)) } } }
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

fn draw(context: &Context, card: &Card, exchanges: &Exchanges) -> Markup {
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
            @if is_cycle { (cycle::draw(card)) }
            @if !card.anomaly.sightings.is_empty() { (offsets::draw(card)) }
            @if (1..=MOST_ON_TIME_AXIS).contains(&card.incident.ops.len()) { (diagram::draw(context, card)) }
            @if !card.anomaly.states.is_empty() {
                p {
                    "The last possible states, none of which allows the marked operation: "
                    @for state in &card.anomaly.states { code { (state) } " " }
                }
            }
            @if let Some(messages) = exchanges.get(&card.place) { (exchange::draw(context, card, messages)) }
            (story::tell(context, card))
        }
    }
}
