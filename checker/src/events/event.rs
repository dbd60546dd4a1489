//! One event of a run, and its line, which is one of Jepsen's flat operation maps.

use super::note::Note;
use super::request::{Outcome, Request, Source};
use crate::history::EventType;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use std::borrow::Cow;

/// One line of `history.jsonl`, to and from which it serialises.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Line")]
pub struct Event {
    /// Its place in the file, from 0.
    pub index: u64,
    /// Nanoseconds from the start of the run.
    pub time: u64,
    /// What happened.
    pub kind: EventKind,
}

impl Event {
    /// Its line, with the line break. This is not generic, so it is optimised with this crate and not with its caller.
    pub fn line(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).expect("an event is JSON");
        line.push(b'\n');
        line
    }
}

/// What happened.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "each field is described by its type")]
pub enum EventKind {
    /// A client is about to send a request.
    Invoke { process: i64, request: Request },
    /// A client has an answer, or has given up. After a success, the request's value is not kept in the file.
    Complete { process: i64, request: Request, outcome: Outcome, source: Source },
    /// The nemesis, the monitor or the harness has something to record.
    Note(Note),
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Process {
    Client(i64),
    Named(String),
}

#[derive(Serialize, Deserialize)]
struct Line<'a> {
    index: u64,
    time: u64,
    process: Process,
    #[serde(rename = "type")]
    kind: EventType,
    f: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Cow<'a, str>>,
    #[serde(default)]
    value: Cow<'a, Value>,
    #[serde(rename = "final", default, skip_serializing_if = "std::ops::Not::not")]
    is_final: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Cow<'a, str>>,
    #[serde(flatten)]
    source: Cow<'a, Source>,
}

impl Line<'_> {
    fn into_kind(self) -> EventKind {
        let process = match self.process {
            Process::Client(process) => process,
            Process::Named(name) => return EventKind::Note(Note::parse(&name, &self.f, self.value.into_owned())),
        };
        let key = self.key.map(String::from);
        let mut request = Request { f: self.f.into(), key, value: self.value.into_owned(), is_final: self.is_final };
        let error = self.error.map(String::from).unwrap_or_default();
        let outcome = match self.kind {
            EventType::Invoke => return EventKind::Invoke { process, request },
            EventType::Ok => Outcome::Ok(request.value.take()),
            EventType::Fail => Outcome::Fail(error),
            EventType::Info => Outcome::Info(error),
        };
        EventKind::Complete { process, request, outcome, source: self.source.into_owned() }
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (process, f, value) = match &self.kind {
            EventKind::Invoke { process, request } | EventKind::Complete { process, request, .. } => {
                (Process::Client(*process), Cow::from(&request.f), Cow::Borrowed(&request.value))
            }
            EventKind::Note(note) => {
                let (process, f, value) = note.fields();
                (Process::Named(process.into()), f.into(), Cow::Owned(value))
            }
        };
        let Event { index, time, .. } = *self;
        let (key, is_final, error, source) = Default::default();
        let mut line = Line { index, time, process, kind: EventType::Info, f, key, value, is_final, error, source };
        if let EventKind::Invoke { request, .. } | EventKind::Complete { request, .. } = &self.kind {
            (line.kind, line.is_final) = (EventType::Invoke, request.is_final);
            line.key = request.key.as_deref().map(Cow::Borrowed);
        }
        if let EventKind::Complete { outcome, source, .. } = &self.kind {
            line.source = Cow::Borrowed(source);
            match outcome {
                Outcome::Ok(value) => (line.kind, line.value) = (EventType::Ok, Cow::Borrowed(value)),
                Outcome::Fail(error) => (line.kind, line.error) = (EventType::Fail, Some(error.into())),
                Outcome::Info(error) => (line.kind, line.error) = (EventType::Info, Some(error.into())),
            }
        }
        line.serialize(serializer)
    }
}

impl From<Line<'_>> for Event {
    fn from(line: Line) -> Event {
        Event { index: line.index, time: line.time, kind: line.into_kind() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One line of each kind that the first release wrote.
    const LINES: &str = r#"{"index":0,"time":1,"process":3,"type":"invoke","f":"append","key":"k7","value":"41;"}
{"index":1,"time":2,"process":3,"type":"ok","f":"append","key":"k7","value":"41;","node":"g1n1","shard":4,"groups":[2,1],"repeat":true}
{"index":2,"time":3,"process":4,"type":"fail","f":"query","value":null,"error":"no answer","timeout":true}
{"index":3,"time":4,"process":5,"type":"info","f":"put","key":"k","value":"1;","error":"?","node":"n1"}
{"index":4,"time":5,"process":"nemesis","type":"info","f":"start-read-only","value":{"nodes":["a"],"step":1,"summary":"s","variant":"node"}}
{"index":5,"time":6,"process":"nemesis","type":"info","f":"continue-member","value":{"nodes":[],"step":2,"summary":"s","variant":"grow"}}
{"index":6,"time":7,"process":"nemesis","type":"info","f":"stop-kill","value":{"error":null,"step":1}}
{"index":7,"time":8,"process":"nemesis","type":"info","f":"skip-member","value":{"error":"e","step":3,"variant":"grow"}}
{"index":8,"time":9,"process":"monitor","type":"info","f":"leader","value":{"group":0,"node":"c1","term":1,"was":null}}
{"index":9,"time":9,"process":"monitor","type":"info","f":"leader","value":{"group":1,"node":"n2","was":"n1"}}
{"index":10,"time":9,"process":"monitor","type":"info","f":"owner","value":{"config":2,"group":1,"shard":0,"was":3}}
{"index":11,"time":9,"process":"monitor","type":"info","f":"snapshot","value":{"count":1,"node":"g1n1"}}
{"index":12,"time":9,"process":"monitor","type":"info","f":"overflow","value":{"packets":7}}
{"index":13,"time":9,"process":"monitor","type":"info","f":"attempt","value":{"attempt":1,"job":"job0","task":"map-1","worker":"w1"}}
{"index":14,"time":9,"process":"monitor","type":"info","f":"attempt-end","value":{"outcome":"done","worker":"w1"}}
{"index":15,"time":9,"process":"harness","type":"info","f":"crash","value":{"explanation":"e"}}
{"index":16,"time":9,"process":"harness","type":"info","f":"no-progress","value":{"explanation":"e"}}
{"index":17,"time":9,"process":"harness","type":"info","f":"healed","value":{}}
{"index":18,"time":9,"process":"harness","type":"info","f":"finish","value":{}}"#;

    #[test]
    fn every_kind_of_line_is_understood_and_written_back_byte_for_byte() {
        for line in LINES.lines() {
            let event: Event = serde_json::from_str(line).unwrap();
            assert!(!matches!(event.kind, EventKind::Note(Note::Other { .. })), "{line}");
            assert_eq!(serde_json::to_string(&event).unwrap(), line);
        }
    }

    #[test]
    fn what_this_version_does_not_know_is_kept() {
        let line = r#"{"index":0,"time":1,"process":"monitor","type":"info","f":"weather","value":{"rain":true}}"#;
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Event>(line).unwrap()).unwrap(), line);
    }
}
