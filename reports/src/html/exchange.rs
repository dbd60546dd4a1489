//! The messages around an anomaly, as arrows between those who sent and got them.

use super::layout::{Case, Subject};
use crate::folder::messages::{self, Focus, Message};
use maud::{Markup, html};
use serde_json::Value;
use std::collections::HashMap;

const MOST_MESSAGES: usize = 24;
/// An operation's request, its reply and a little of what came of them.
const LEAST_PER_OPERATION: usize = 4;
const LONGEST_LABEL: usize = 90;
const HEAD: f64 = 30.0;
const ROW: f64 = 30.0;
/// In percent of the width. The times stand to the left.
const LEFT: f64 = 15.0;
const RIGHT: f64 = 96.0;

/// By the place of the anomaly, in the order in which they were sent.
pub(super) type Exchanges = HashMap<usize, Vec<Message<'static>>>;

fn foci<'a>(subject: &Subject<'a>, case: &Case<'a>) -> Vec<Focus<'a>> {
    let incident = &case.incident;
    let most = (MOST_MESSAGES / incident.ops.len().max(1)).max(LEAST_PER_OPERATION);
    let focus = |node, from, to, op| Focus { node, from, to, op, most, nearest: Vec::new() };
    if incident.ops.is_empty() {
        return incident.nodes.iter().take(1).map(|node| focus(*node, incident.to, incident.to, None)).collect();
    }
    let ops = incident.ops.iter().map(|&position| &subject.recording.ops[position]);
    ops.filter_map(|op| Some(focus(op.answer.node.as_deref()?, op.start, op.last_seen(), Some(op.index)))).collect()
}

fn in_order(foci: Vec<Focus>) -> Vec<Message<'static>> {
    let mut all: Vec<Message> = foci.into_iter().flat_map(|focus| focus.nearest).map(|(_, message)| message).collect();
    let identity = |message: &Message| (message.sent, message.dest.to_string(), message.arrived);
    all.sort_by_key(identity);
    all.dedup_by_key(|message| identity(message));
    all
}

/// For the first `drawn` anomalies of each kind.
pub(super) fn gather<'a>(subject: &'a Subject<'a>, drawn: usize) -> Exchanges {
    let Some(run) = subject.run else { return Exchanges::new() };
    let places = subject.kinds().into_iter().flat_map(|places| places.into_iter().take(drawn));
    let mut wanted: Vec<_> = places.map(|place| (place, foci(subject, &subject.case(place)))).collect();
    messages::gather(&run.path, &mut wanted.iter_mut().flat_map(|(_, foci)| foci).collect::<Vec<_>>());
    let found = wanted.into_iter().map(|(place, foci)| (place, in_order(foci)));
    found.filter(|(_, messages)| !messages.is_empty()).collect()
}

/// Clients, then nodes, then services.
fn parties<'a>(messages: &'a [Message]) -> Vec<&'a str> {
    let mut names: Vec<&str> = messages.iter().flat_map(|message| [&*message.src, &*message.dest]).collect();
    names.sort_by_key(|name| (!name.starts_with('c'), name.contains('-'), name.len(), *name));
    names.dedup();
    names
}

/// Such as `cas from=1 key=0 to=3`.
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

pub(super) fn draw(subject: &Subject, case: &Case, messages: &[Message]) -> Markup {
    let parties = parties(messages);
    let step = (RIGHT - LEFT) / (parties.len() - 1).max(1) as f64;
    let x = |name: &str| LEFT + step * parties.iter().position(|party| *party == name).unwrap_or(0) as f64;
    let percent = |x: f64| format!("{x:.2}%");
    let height = HEAD + ROW * (messages.len() as f64 + 0.5);
    html! {
        h3 { "The messages around it" }
        div.scrolls {
            svg.exchange height=(height) role="img" aria-label="The messages around the anomaly" {
                defs {
                    marker #tip viewBox="0 0 10 10" refX="9" refY="5" markerWidth="6" markerHeight="6"
                        orient="auto" { path d="M0 0 10 5 0 10z" {} }
                }
                @for party in &parties {
                    text.party x=(percent(x(party))) y="16" text-anchor="middle" { (party) }
                    line.grid x1=(percent(x(party))) x2=(percent(x(party))) y1="22" y2=(height) {}
                }
                @for (row, message) in (1..).zip(messages) {
                    @let y = HEAD + ROW * f64::from(row);
                    @let (from, to) = (x(&message.src), x(&message.dest));
                    @let is_culprit = message.op.is_some() && message.op == case.anomaly.culprit;
                    @let starts_left = from.midpoint(to) < LEFT.midpoint(RIGHT);
                    g.lost[message.arrived.is_none()].culprit[is_culprit] {
                        title { (message.src) " → " (message.dest) ": " (message.body.get()) }
                        text.faint x="0" y=(y + 4.0) { (subject.recording.clock(message.sent)) }
                        line.edge x1=(percent(from)) x2=(percent(to)) y1=(y) y2=(y) marker-end="url(#tip)" {}
                        text.words x=(percent(if starts_left { from.min(to) } else { from.max(to) })) y=(y - 6.0)
                            dx=(if starts_left { 8 } else { -8 }) text-anchor=(if starts_left { "start" } else { "end" }) {
                            @if let Some(op) = message.op { "#" (op) " " } (label(message)) (fate(message))
                        }
                    }
                }
            }
        }
        p.faint {
            "These are the messages nearest to the operations, at their nodes, in the order in which they were sent. "
            code { (Message::FILE) } " has the others."
        }
    }
}
