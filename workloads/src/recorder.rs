//! Writes `history.jsonl` as the run goes. Everything runs on one thread, so the order of the
//! lines is the order in which things happened.

use anyhow::{Context, Result};
use checker::Counts;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::rc::Rc;
use std::time::Instant;

/// What a client asks of the system.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub f: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    pub value: Value,
}

impl Request {
    pub fn new(f: &str, key: Option<String>, value: impl Into<Value>) -> Request {
        Request { f: f.into(), key, value: value.into() }
    }
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Ok(Value),
    /// Certainly not done.
    Fail(String),
    /// Perhaps done, now or later.
    Info(String),
}

/// Where an answer came from.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Source {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<u32>,
    /// The group of each attempt at a write that was not refused.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<u32>,
    /// Whether it came from a duplicate table.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub repeat: bool,
    /// Whether a `fail` was for want of an answer in time.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub timeout: bool,
}

/// A value as a store holds it: a string as it is, and anything else as JSON.
pub fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// The answer to a request that found `text`. Garbage is kept, so that the checker sees it too.
pub fn as_value(request: &Request, text: &str) -> Value {
    text.parse::<i64>().ok().filter(|_| request.f == "read").map_or_else(|| text.into(), Value::from)
}

#[derive(Serialize)]
struct Line<'a> {
    index: u64,
    time: u64,
    process: Value,
    #[serde(rename = "type")]
    kind: &'a str,
    f: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<&'a str>,
    value: &'a Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    #[serde(flatten)]
    source: Option<&'a Source>,
}

struct State {
    out: BufWriter<File>,
    started: Instant,
    events: u64,
    counts: Counts,
    latest_fault: String,
    has_doubts: bool,
    /// A history with a hole in it could give either verdict, so after one failure nothing more is written.
    failure: Option<io::Error>,
}

#[derive(Clone)]
pub struct Recorder(Rc<RefCell<State>>);

impl Recorder {
    pub fn create(path: &Path, started: Instant) -> Result<Recorder> {
        let out = BufWriter::with_capacity(
            64 << 10,
            File::create_new(path).with_context(|| format!("cannot write {}", path.display()))?,
        );
        Ok(Recorder(Rc::new(RefCell::new(State {
            out,
            started,
            events: 0,
            counts: Counts::default(),
            latest_fault: String::new(),
            has_doubts: false,
            failure: None,
        }))))
    }

    fn write(&self, line: Line) {
        let state = &mut *self.0.borrow_mut();
        let line = Line { index: state.events, time: state.started.elapsed().as_nanos() as u64, ..line };
        state.events += 1;
        if state.failure.is_none() {
            state.failure = serde_json::to_writer(&mut state.out, &line)
                .map_err(io::Error::from)
                .and_then(|()| state.out.write_all(b"\n"))
                .err();
        }
    }

    fn line<'a>(process: Value, kind: &'a str, request: &'a Request) -> Line<'a> {
        Line {
            index: 0,
            time: 0,
            process,
            kind,
            f: &request.f,
            key: request.key.as_deref(),
            value: &request.value,
            error: None,
            source: None,
        }
    }

    /// Call it before the request is sent.
    pub fn invoke(&self, process: usize, request: &Request) {
        self.write(Self::line(process.into(), "invoke", request));
    }

    pub fn complete(&self, process: usize, request: &Request, outcome: &Outcome, source: &Source) {
        let line = |kind| Line { source: Some(source), ..Self::line(process.into(), kind, request) };
        self.write(match outcome {
            Outcome::Ok(value) => Line { value, ..line("ok") },
            Outcome::Fail(error) => Line { error: Some(error), ..line("fail") },
            Outcome::Info(error) => Line { error: Some(error), ..line("info") },
        });
        let counts = &mut self.0.borrow_mut().counts;
        match outcome {
            Outcome::Ok(_) => counts.ok += 1,
            Outcome::Fail(_) => counts.fail += 1,
            Outcome::Info(_) => counts.info += 1,
        }
    }

    /// An event of the `nemesis`, the `monitor` or the `harness`.
    pub fn note(&self, process: &str, f: &str, value: Value) {
        if let Some(summary) = value["summary"].as_str() {
            self.0.borrow_mut().latest_fault = summary.into();
        }
        self.write(Self::line(process.into(), "info", &Request::new(f, None, value)));
    }

    /// A `crash` or `no-progress`, which makes the run invalid, or a `doubt`, which makes it unknown.
    pub fn finding(&self, kind: &str, explanation: String) {
        self.0.borrow_mut().has_doubts |= kind == "doubt";
        self.note("harness", kind, json!({"explanation": explanation}));
    }

    pub fn has_doubts(&self) -> bool {
        self.0.borrow().has_doubts
    }

    pub fn counts(&self) -> Counts {
        self.0.borrow().counts
    }

    pub fn flush(&self) -> Result<()> {
        let state = &mut *self.0.borrow_mut();
        if state.failure.is_none() {
            state.failure = state.out.flush().err();
        }
        state.failure.as_ref().map_or(Ok(()), |error| Err(anyhow::anyhow!("cannot write the history: {error}")))
    }

    /// For the progress line.
    pub fn status(&self) -> String {
        let state = self.0.borrow();
        format!("{}  {}", state.counts, state.latest_fault)
    }
}
