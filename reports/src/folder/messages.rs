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
    /// The body, or if that is long its start as a string.
    pub body: Cow<'a, RawValue>,
}

impl Message<'_> {
    /// The file's name.
    pub const FILE: &'static str = "messages.jsonl";

    /// Visits each message of a run, if it kept any. No verdict rests on the file, so a damaged line is passed over.
    pub(crate) fn each(folder: &Path, mut visit: impl FnMut(&Message)) {
        let Ok(file) = File::open(folder.join(Message::FILE)) else { return };
        for line in BufReader::new(file).split(b'\n').map_while(Result::ok) {
            serde_json::from_slice(&line).iter().for_each(&mut visit);
        }
    }

    pub(crate) fn owned(&self) -> Message<'static> {
        let [src, dest] = [&self.src, &self.dest].map(|name| name.to_string().into());
        Message { src, dest, body: Cow::Owned(self.body.clone().into_owned()), ..*self }
    }
}
