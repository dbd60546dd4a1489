//! The messages around an anomaly, as arrows between those who sent and got them.

use super::context::{Card, Context, DRAWN};
use super::layout::{arrowhead, percent};
use crate::Message;
use crate::analysis::exchange::Exchange;
use itertools::Itertools;
use maud::{Markup, html};
use serde_json::Value;
use std::collections::HashMap;

const LONGEST_LABEL: usize = 90;
const HEAD: f64 = 30.0;
const ROW: f64 = 30.0;
/// Where the first party stands, in percent of the width. The times stand to its left.
const LEFT: f64 = 15.0;
const RIGHT: f64 = 96.0;

/// Each card's messages, by the place of its anomaly.
pub(super) type Exchanges = HashMap<usize, Vec<Message<'static>>>;

/// Finds the messages for every card, in one reading of the file.
pub(super) fn gather(context: &Context) -> Exchanges {
    let places = context.kinds().into_iter().flat_map(|places| places.into_iter().take(DRAWN));
    let mut wanted: Vec<_> = places.map(|place| (place, Exchange::around(&context.card(place).incident))).collect();
    if let Some(run) = context.run.filter(|_| !wanted.is_empty()) {
        Message::each(&run.path, |message| wanted.iter_mut().for_each(|(_, exchange)| exchange.consider(message)));
    }
    let found = wanted.into_iter().map(|(place, exchange)| (place, exchange.into_messages()));
    found.filter(|(_, messages)| !messages.is_empty()).collect()
}

/// Those who sent or got the messages: clients, then nodes, then services.
fn parties<'a>(messages: &'a [Message]) -> Vec<&'a str> {
    let names = messages.iter().flat_map(|message| [&*message.src, &*message.dest]).unique();
    names.sorted_by_key(|name| (!name.starts_with('c'), name.contains('-'), name.len(), *name)).collect()
}

/// A message in a few words, such as `cas from=1 key=0 to=3`.
fn label(message: &Message) -> String {
    let words = match serde_json::from_str(message.body.get()) {
        Ok(Value::Object(body)) => {
            let kind = body.get("type").and_then(Value::as_str).unwrap_or_default();
            let fields = body.iter().filter(|(name, _)| !["type", "msg_id", "in_reply_to"].contains(&name.as_str()));
            fields.fold(kind.to_string(), |words, (name, value)| format!("{words} {name}={value}"))
        }
        Ok(Value::String(start)) => start,
        _ => message.body.get().into(),
    };
    match words.char_indices().nth(LONGEST_LABEL) {
        Some((cut, _)) => format!("{}…", &words[..cut]),
        None => words,
    }
}

fn fate(message: &Message) -> String {
    match message.arrived.map(|arrived| arrived.saturating_sub(message.sent) / 1_000_000) {
        None => " ✗ lost".into(),
        Some(0) => String::new(),
        Some(milliseconds) => format!(" (took {milliseconds} ms)"),
    }
}

pub(super) fn draw(context: &Context, card: &Card, messages: &[Message]) -> Markup {
    let parties = parties(messages);
    let step = (RIGHT - LEFT) / (parties.len() - 1).max(1) as f64;
    let x = |name: &str| LEFT + step * parties.iter().position(|party| *party == name).unwrap_or(0) as f64;
    let height = HEAD + ROW * (messages.len() as f64 + 0.5);
    let is_culprit = |message: &Message| message.op.is_some() && message.op == card.anomaly.culprit;
    let words =
        |message: &Message| html! { @if let Some(op) = message.op { "#" (op) " " } (label(message)) (fate(message)) };
    html! {
        h3 { "The messages around it" }
        div.scrolls {
            svg.exchange height=(height) role="img" aria-label="The messages around the anomaly" {
                (arrowhead("tip"))
                @for party in &parties {
                    text.party x=(percent(x(party))) y="16" text-anchor="middle" { (party) }
                    line.grid x1=(percent(x(party))) x2=(percent(x(party))) y1="22" y2=(height) {}
                }
                @for (row, message) in (1..).zip(messages) {
                    @let y = HEAD + ROW * f64::from(row);
                    @let (from, to) = (x(&message.src), x(&message.dest));
                    @let starts_left = from.midpoint(to) < LEFT.midpoint(RIGHT);
                    g.lost[message.arrived.is_none()].culprit[is_culprit(message)] {
                        title { (message.src) " → " (message.dest) ": " (message.body.get()) }
                        text.faint x="0" y=(y + 4.0) { (context.recording.clock(message.sent)) }
                        line.edge x1=(percent(from)) x2=(percent(to)) y1=(y) y2=(y) marker-end="url(#tip)" {}
                        text.words x=(percent(if starts_left { from.min(to) } else { from.max(to) })) y=(y - 6.0)
                            dx=(if starts_left { 8 } else { -8 }) text-anchor=(if starts_left { "start" } else { "end" }) {
                            (words(message))
                        }
                    }
                }
            }
        }
        // A phone is too narrow for the drawing, and shows this list in its place.
        dl.story.messages {
            @for message in messages {
                dt { (context.recording.clock(message.sent)) }
                dd.culprit[is_culprit(message)] { b { (message.src) " → " (message.dest) } " " (words(message)) }
            }
        }
        p.faint {
            "These are the messages nearest to the operations, at their nodes, in the order in which they were sent. "
            code { (Message::FILE) } " has the others."
        }
    }
}
