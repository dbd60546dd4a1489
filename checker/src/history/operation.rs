//! One operation: what was asked, when, and how it ended.

use super::error::Error;
use super::log_fields::LogFields;
use super::value::{brief, unabridged};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::Arc;

/// The completion of an operation that has none.
pub(crate) const NEVER: u32 = u32::MAX;

/// What an operation in a file asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// The function, such as `read` or `append`.
    pub f: Arc<str>,
    /// The `key` field.
    pub key: Option<Arc<Value>>,
    /// The invocation's `value`.
    pub value: Value,
}

impl Call {
    /// A call with no key.
    pub fn new(f: &str, value: impl Into<Value>) -> Call {
        Call { f: f.into(), key: None, value: value.into() }
    }

    /// Puts the call on a key.
    pub fn on(self, key: impl Into<Value>) -> Call {
        Call { key: Some(Arc::new(key.into())), ..self }
    }
}

/// How an operation ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome<O> {
    /// It took effect once, between its invocation and its completion.
    Ok(O),
    /// It did not take effect. It says nothing about the state, even if it is a failed `cas`.
    Fail,
    /// It takes effect at any moment after its invocation, or never. A timeout is this.
    Info,
}

impl<O> Outcome<O> {
    /// The result, if the operation succeeded.
    pub fn output(&self) -> Option<&O> {
        if let Outcome::Ok(output) = self { Some(output) } else { None }
    }

    /// Changes the result, if there is one.
    pub fn map<P>(&self, result: impl FnOnce(&O) -> P) -> Outcome<P> {
        match self {
            Outcome::Ok(output) => Outcome::Ok(result(output)),
            Outcome::Fail => Outcome::Fail,
            Outcome::Info => Outcome::Info,
        }
    }
}

/// An invocation and its completion.
#[derive(Clone, Debug)]
pub struct Operation<I = Call, O = Value> {
    /// What was asked.
    pub input: I,
    /// What came of it.
    pub outcome: Outcome<O>,
    /// The client that asked.
    pub process: i64,
    /// The invocation's own `index`, or if it has none its position among the events, from 0.
    pub index: u64,
    pub(crate) line: u32,
    /// Positions among the events, from 1. Real time is nothing but this order.
    pub(crate) call: u32,
    pub(crate) ret: u32,
    pub(crate) detail: Option<Arc<Detail>>,
    pub(crate) is_final: bool,
    /// Its completion's value is or holds an EDN set.
    pub(crate) has_set: bool,
}

/// What a file says of some operations only.
#[derive(Debug)]
pub(crate) struct Detail {
    pub node: Option<Box<str>>,
    pub error: Option<Box<str>>,
    pub log: Option<Box<LogFields>>,
}

impl<I, O> Operation<I, O> {
    /// The positions among all events, from 0, of the invocation and of the completion.
    pub fn interval(&self) -> (usize, Option<usize>) {
        (self.call as usize - 1, (self.ret != NEVER).then(|| self.ret as usize - 1))
    }

    /// The result, if the operation succeeded.
    pub fn output(&self) -> Option<&O> {
        self.outcome.output()
    }

    /// The `node` field of its completion, or else of its invocation.
    pub fn node(&self) -> Option<&str> {
        self.detail.as_ref()?.node.as_deref()
    }

    /// The `error` field of its completion.
    pub fn error(&self) -> Option<&str> {
        self.detail.as_ref()?.error.as_deref()
    }

    /// Whether it is marked as a final read, made after the load had ended and the faults were healed. The mark is
    /// a `final` or `final?` field that is true, on the invocation or the completion.
    pub fn is_final(&self) -> bool {
        self.is_final
    }

    pub(crate) fn log_fields(&self) -> Option<&LogFields> {
        self.detail.as_ref()?.log.as_deref()
    }

    pub(crate) fn located(&self) -> String {
        located(self.index, self.node())
    }

    pub(crate) fn failed(&self) -> bool {
        matches!(self.outcome, Outcome::Fail)
    }

    pub(crate) fn input_error(&self, reason: impl Into<String>) -> Error {
        Error::at(self.line as usize, reason)
    }
}

impl Operation {
    /// The operation in a few words, such as `append "41;"` or `read → 3`.
    pub fn summary(&self) -> String {
        self.watch_in_words().unwrap_or_else(|| self.in_words(brief))
    }

    /// Words what a watch got by its revisions alone, as in `next after 6 → [7, 9] progress 12`.
    fn watch_in_words(&self) -> Option<String> {
        let Call { f, value, .. } = Some(&self.input).filter(|call| matches!(&*call.f, "watch" | "next"))?;
        let response = |response: &Value| {
            let (kind, content) = response.as_object()?.iter().next()?;
            Some(match content.as_array() {
                Some(events) => format!("[{}]", elided(events.iter().map(|event| brief(&event[0])).collect(), ", ")),
                None => format!("{} {}", kind.escape_debug(), brief(content)),
            })
        };
        let responses: Vec<String> = self.output()?.as_array()?.iter().map(response).collect::<Option<_>>()?;
        let after = value.as_u64().map_or(String::new(), |revision| format!(" after {revision}"));
        Some(format!("{f}{after} → {}", if responses.is_empty() { "nothing".into() } else { elided(responses, " ") }))
    }

    /// The operation in words, with its values whole however long they are.
    pub fn in_full(&self) -> String {
        self.in_words(unabridged)
    }

    fn in_words(&self, show: fn(&Value) -> String) -> String {
        let Call { f, value, .. } = &self.input;
        if let Some(steps) = steps_in_words(self.output().unwrap_or(value), self.output().is_some(), show)
            .filter(|_| matches!(&**f, "txn" | "read" | "write"))
        {
            return steps;
        }
        let partial = self.log_fields().map(|log| log.partial.unpack()).filter(Value::is_array);
        if let Some(steps) = log_steps_in_words(self.output().or(partial.as_ref()).unwrap_or(value), show) {
            return steps;
        }
        let reads = matches!(&**f, "read" | "get" | "txn");
        match self.output().filter(|output| reads || (*output != value && !output.is_null())) {
            Some(output) if reads || value.is_null() => format!("{f} → {}", show(output)),
            Some(output) if f.starts_with("update") && output.is_u64() => {
                format!("{f} {} → revision {output}", show(value))
            }
            Some(output) => format!("{f} {} → {}", show(value), show(output)),
            _ if value.is_null() && &**f != "write" => f.to_string(),
            _ => format!("{f} {}", show(value)),
        }
    }
}

/// Joins the words, without the middle of a long list.
fn elided(mut words: Vec<String>, separator: &str) -> String {
    if words.len() > 6 {
        words.splice(3..words.len() - 2, ["…".to_string()]);
    }
    words.join(separator)
}

/// Words a transaction of Elle's as in `append 3 7, r 4 → [1,2]`.
fn steps_in_words(steps: &Value, has_results: bool, show: fn(&Value) -> String) -> Option<String> {
    let in_words = |step: &Value| {
        let (f, key, value) = match &step.as_array()?[..] {
            [f, key, value] => (f, key, value),
            [f, key] if f == "delete" => (f, key, &Value::Null),
            _ => return None,
        };
        match f.as_str()? {
            f @ ("r" | "rp") if has_results => Some(format!("{f} {} → {}", show(key), show(value))),
            f @ ("r" | "rp" | "delete") => Some(format!("{f} {}", show(key))),
            f @ ("w" | "append" | "insert") => Some(format!("{f} {} {}", show(key), show(value))),
            _ => None,
        }
    };
    let steps: Vec<String> = steps.as_array()?.iter().map(in_words).collect::<Option<_>>()?;
    (!steps.is_empty()).then(|| format!("txn {}", steps.join(", ")))
}

/// Words the steps of an operation on logs as in `send 7 to 3 → offset 12, poll → {"3":[[11,6]]}`.
fn log_steps_in_words(steps: &Value, show: fn(&Value) -> String) -> Option<String> {
    let in_words = |step: &Value| match step.as_array()?.as_slice() {
        [f] if f == "poll" => Some("poll".into()),
        [f, polled] if f == "poll" => Some(format!("poll → {}", show(polled))),
        [f, key, sent] if f == "send" => Some(match sent.as_array().map(Vec::as_slice) {
            Some([Value::Null, message]) => format!("send {} to {}", show(message), show(key)),
            Some([offset, message]) => format!("send {} to {} → offset {}", show(message), show(key), show(offset)),
            _ => format!("send {} to {}", show(sent), show(key)),
        }),
        _ => None,
    };
    let steps: Vec<String> = steps.as_array()?.iter().map(in_words).collect::<Option<_>>()?;
    (!steps.is_empty()).then(|| steps.join(", "))
}

/// An operation as an explanation cites it, with its node if the history names one.
pub(crate) fn located(index: u64, node: Option<&str>) -> String {
    node.map_or_else(|| format!("#{index}"), |node| format!("#{index} on {}", node.escape_debug()))
}
