//! `messages.jsonl`: what nodes, clients and services said to each other, where the harness carried it.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

/// One line of the file. It is written when the message arrives or is lost.
#[derive(Clone, Serialize, Deserialize)]
#[allow(missing_docs, reason = "`src`, `dest` and `body` are the message's own")]
pub struct Message<'a> {
    /// When it was sent, on the history's clock.
    pub sent: u64,
    /// `None` if it was lost.
    pub arrived: Option<u64>,
    #[serde(borrow)]
    pub src: Cow<'a, str>,
    #[serde(borrow)]
    pub dest: Cow<'a, str>,
    /// The `index` of the operation that a client sent it for, or that it answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub op: Option<u64>,
    /// Of a long body, its start as a string.
    pub body: Cow<'a, RawValue>,
}

impl Message<'_> {
    /// The file's name.
    pub const FILE: &'static str = "messages.jsonl";

    fn owned(&self) -> Message<'static> {
        Message {
            src: self.src.to_string().into(),
            dest: self.dest.to_string().into(),
            body: Cow::Owned(self.body.clone().into_owned()),
            ..*self
        }
    }
}

/// A stretch of one node's life whose messages are wanted.
pub(crate) struct Focus<'a> {
    pub node: &'a str,
    pub from: u64,
    pub to: u64,
    /// The operation that it was serving.
    pub op: Option<u64>,
    pub most: usize,
    /// The nearest first, each with its distance.
    pub nearest: Vec<(u64, Message<'static>)>,
}

impl Focus<'_> {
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

    fn consider(&mut self, message: &Message) {
        let Some(distance) = self.distance(message) else { return };
        let place = self.nearest.partition_point(|&(other, _)| other <= distance);
        if place < self.most {
            self.nearest.insert(place, (distance, message.owned()));
            self.nearest.truncate(self.most);
        }
    }
}

/// Reads the file once, if there is one. No verdict rests on it, so a damaged line is passed over.
pub(crate) fn gather(folder: &Path, foci: &mut [&mut Focus]) {
    let Some(file) = File::open(folder.join(Message::FILE)).ok().filter(|_| !foci.is_empty()) else { return };
    for line in BufReader::new(file).split(b'\n').map_while(Result::ok) {
        if let Ok(message) = serde_json::from_slice::<Message>(&line) {
            foci.iter_mut().for_each(|focus| focus.consider(&message));
        }
    }
}
