//! The messages around an anomaly, as arrows between those who sent and got them.

use super::context::Context;
use super::layout::{arrowhead, percent};
use crate::Message;
use crate::analysis::story::{Story, is_client};
use itertools::Itertools;
use maud::{Markup, html};
use serde_json::Value;

/// The sender of `init` and `topology`.
const HARNESS: &str = "harness";
const LONGEST_LABEL: usize = 90;
const HEAD: f64 = 30.0;
const ROW: f64 = 30.0;
/// Where the first party stands, in percent of the width. The times stand to its left.
const LEFT: f64 = 15.0;
const RIGHT: f64 = 95.0;

/// Maelstrom's clients change their names as they go, so they get the numbers that they have in the rest of the page.
fn name(context: &Context, party: &str, message: &Message) -> String {
    let op = message.op.and_then(|index| context.timeline.position(index)).map(|place| &context.timeline.ops[place]);
    match op {
        _ if !is_client(party) => party.into(),
        Some(op) => format!("client {}", context.clients.of(op)),
        None if message.op.is_some() => "a client".into(),
        None => HARNESS.into(),
    }
}

/// Those who sent or got the messages: clients, then nodes, then services.
fn parties(context: &Context, messages: &[Message]) -> Vec<String> {
    let ends = messages.iter().flat_map(|message| [(&message.src, message), (&message.dest, message)]);
    let named = ends.map(|(party, message)| (!is_client(party), party.contains('-'), name(context, party, message)));
    named
        .sorted_by_key(|(is_node, is_service, name)| (*is_node, *is_service, name.len(), name.clone()))
        .map(|(.., name)| name)
        .dedup()
        .collect()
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

pub(super) fn draw(context: &Context, Story { card, messages, followed, .. }: &Story) -> Markup {
    let parties = parties(context, messages);
    let ends = |message: &Message| (name(context, &message.src, message), name(context, &message.dest, message));
    let step = (RIGHT - LEFT) / (parties.len() - 1).max(1) as f64;
    let x = |name: &str| LEFT + step * parties.iter().position(|party| party == name).unwrap_or(0) as f64;
    let height = HEAD + ROW * (messages.len() as f64 + 0.5);
    let is_culprit = |message: &Message| message.op.is_some() && message.op == card.anomaly.culprit;
    let words =
        |message: &Message| html! { @if let Some(op) = message.op { "#" (op) " " } (label(message)) (fate(message)) };
    html! {
        h3 { @if let Some(element) = followed { "The messages that carried " (element) } @else { "The messages around it" } }
        div.scrolls {
            svg.exchange height=(height) role="img" aria-label="The messages around the anomaly" {
                (arrowhead("tip"))
                @for party in &parties {
                    text.party x=(percent(x(party))) y="16" text-anchor="middle" { (party) }
                    line.grid x1=(percent(x(party))) x2=(percent(x(party))) y1="22" y2=(height) {}
                }
                @for (row, message) in (1..).zip(messages) {
                    @let y = HEAD + ROW * f64::from(row);
                    @let (src, dest) = ends(message);
                    @let (from, to) = (x(&src), x(&dest));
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
                @let (src, dest) = ends(message);
                dd.culprit[is_culprit(message)] { b { (src) " → " (dest) } " " (words(message)) }
            }
        }
        p.faint {
            @if followed.is_some() {
                "These are the first message on each link that had it in its body, the first that was lost, and the "
                code { "init" } " of each holder that was restarted. "
            } @else {
                "These are the messages nearest to the operations, at their nodes, in the order in which they were sent. "
            }
            code { (Message::FILE) } " has the others."
        }
    }
}
