//! Events as Jepsen's flat operation maps.

use super::event::{Event, EventKind};
use super::note::Note;
use super::request::{Outcome, Request, Source};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use std::borrow::Cow;

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Process {
    Client(i64),
    Named(String),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Type {
    Invoke,
    Ok,
    Fail,
    Info,
}

#[derive(Serialize, Deserialize)]
struct Line<'a> {
    index: u64,
    time: u64,
    process: Process,
    #[serde(rename = "type")]
    kind: Type,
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

impl Event {
    fn line(&self) -> Line<'_> {
        let line = |process, kind, f, value| Line {
            index: self.index,
            time: self.time,
            process,
            kind,
            f,
            key: None,
            value,
            is_final: false,
            error: None,
            source: Cow::default(),
        };
        let (process, request) = match &self.kind {
            EventKind::Invoke { process, request } | EventKind::Complete { process, request, .. } => {
                (*process, request)
            }
            EventKind::Note(note) => {
                let fields = note.fields();
                return line(Process::Named(fields.process), Type::Info, fields.f.into(), Cow::Owned(fields.value));
            }
        };
        let mut line =
            line(Process::Client(process), Type::Invoke, Cow::Borrowed(&*request.f), Cow::Borrowed(&request.value));
        line.key = request.key.as_deref().map(Cow::Borrowed);
        line.is_final = request.is_final;
        let EventKind::Complete { outcome, source, .. } = &self.kind else { return line };
        line.source = Cow::Borrowed(source);
        match outcome {
            Outcome::Ok(value) => Line { kind: Type::Ok, value: Cow::Borrowed(value), ..line },
            Outcome::Fail(error) => Line { kind: Type::Fail, error: Some(error.into()), ..line },
            Outcome::Info(error) => Line { kind: Type::Info, error: Some(error.into()), ..line },
        }
    }
}

impl Line<'_> {
    fn into_kind(self) -> EventKind {
        let process = match self.process {
            Process::Client(process) => process,
            Process::Named(name) => return EventKind::Note(Note::parse(&name, &self.f, self.value.into_owned())),
        };
        let mut request = Request {
            f: self.f.into(),
            key: self.key.map(String::from),
            value: self.value.into_owned(),
            is_final: self.is_final,
        };
        let error = self.error.map(String::from).unwrap_or_default();
        let outcome = match self.kind {
            Type::Invoke => return EventKind::Invoke { process, request },
            Type::Ok => Outcome::Ok(request.value.take()),
            Type::Fail => Outcome::Fail(error),
            Type::Info => Outcome::Info(error),
        };
        EventKind::Complete { process, request, outcome, source: self.source.into_owned() }
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.line().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Event {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Event, D::Error> {
        let line = Line::deserialize(deserializer)?;
        Ok(Event { index: line.index, time: line.time, kind: line.into_kind() })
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
