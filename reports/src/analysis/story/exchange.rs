//! Picks the few messages that a node sent and got around an incident.

use crate::Message;
use crate::analysis::incident::Incident;
use crate::analysis::timeline::Placed;
use itertools::Itertools;

const MOST_MESSAGES: usize = 24;
/// Enough for an operation's request, its reply and a little of what came of them.
const LEAST_PER_OPERATION: usize = 4;

/// The messages nearest to an incident, among those that it has been shown.
pub struct Exchange<'a> {
    windows: Vec<Window<'a>>,
    most_per_window: usize,
}

/// A stretch of one node's life whose messages are wanted.
struct Window<'a> {
    node: &'a str,
    from: u64,
    to: u64,
    /// The operation that the node was serving.
    op: Option<u64>,
    /// Each message with its distance, the nearest first.
    nearest: Vec<(u64, Message<'static>)>,
}

impl Window<'_> {
    /// The operation's own messages come first, and other operations' are left out.
    fn distance(&self, message: &Message) -> Option<u64> {
        let time = match message {
            Message { op: Some(op), .. } if self.op.is_some() => return (self.op == Some(*op)).then_some(0),
            Message { src, sent, .. } if src == self.node => *sent,
            Message { dest, sent, arrived, .. } if dest == self.node => arrived.unwrap_or(*sent),
            _ => return None,
        };
        Some(1 + self.from.saturating_sub(time).max(time.saturating_sub(self.to)))
    }
}

impl<'a> Exchange<'a> {
    pub fn around(incident: &Incident<'a>) -> Exchange<'a> {
        let window = |node, from, to, op| Window { node, from, to, op, nearest: Vec::new() };
        let serving = |op: &&'a Placed| Some(window(op.operation.node()?, op.start, op.last_seen(), Some(op.index())));
        let mut windows = incident.ops.iter().filter_map(serving).collect_vec();
        if incident.ops.is_empty() {
            windows.extend(incident.nodes.first().map(|&node| window(node, incident.to, incident.to, None)));
        }
        Exchange { windows, most_per_window: (MOST_MESSAGES / incident.ops.len().max(1)).max(LEAST_PER_OPERATION) }
    }

    pub fn consider(&mut self, message: &Message) {
        for window in &mut self.windows {
            let Some(distance) = window.distance(message) else { continue };
            let place = window.nearest.partition_point(|&(other, _)| other <= distance);
            if place < self.most_per_window {
                window.nearest.insert(place, (distance, message.owned()));
                window.nearest.truncate(self.most_per_window);
            }
        }
    }

    /// The messages in the order in which they were sent.
    pub fn into_messages(self) -> Vec<Message<'static>> {
        let nearest = self.windows.into_iter().flat_map(|window| window.nearest);
        let identity = |message: &Message| (message.sent, message.dest.to_string(), message.arrived);
        nearest.map(|(_, message)| message).sorted_by_key(identity).unique_by(identity).collect()
    }
}
