//! Pairs each completion with its invocation.

use super::{Call, History, NEVER, Operation, Outcome};
use crate::Error;
use foldhash::{HashMap, HashSet};
use serde_json::Value;
use std::borrow::Cow;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum EventType {
    Invoke,
    Ok,
    Fail,
    Info,
}

impl EventType {
    pub fn named(name: &str) -> Result<EventType, String> {
        match name {
            "invoke" => Ok(Self::Invoke),
            "ok" => Ok(Self::Ok),
            "fail" => Ok(Self::Fail),
            "info" => Ok(Self::Info),
            _ => Err(format!("the type is {name:?}, and must be invoke, ok, fail or info")),
        }
    }
}

/// One event of a file, with the fields that matter as they were written.
#[derive(Default)]
pub(crate) struct Event<'a> {
    pub line: usize,
    pub index: Option<u64>,
    pub process: Value,
    pub kind: Option<Cow<'a, str>>,
    pub f: Option<Cow<'a, str>>,
    pub key: Value,
    /// `None` if the field is missing.
    pub value: Option<Value>,
}

#[derive(Default)]
pub(crate) struct Builder {
    operations: Vec<Operation>,
    pub warnings: Vec<String>,
    events: u32,
    missed_a_value: bool,
    open: HashMap<i64, usize>,
    functions: HashSet<Arc<str>>,
    keys: HashSet<Arc<Value>>,
}

const CLIENT_FUNCTIONS: [&str; 13] =
    ["read", "write", "cas", "get", "put", "append", "txn", "acquire", "release", "join", "leave", "move", "query"];

/// Such numbers are rounded when they are read, so two that differ could pass for the same.
fn is_imprecise(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.is_f64() && number.as_f64().is_some_and(|float| float.abs() >= 2f64.powi(53)),
        Value::Array(items) => items.iter().any(is_imprecise),
        Value::Object(fields) => fields.values().any(is_imprecise),
        _ => false,
    }
}

impl Builder {
    pub fn push(&mut self, event: Event) -> Result<(), Error> {
        let line = event.line;
        self.add(event).map_err(|reason| Error::at(line, reason))
    }

    fn add(&mut self, Event { line, index, process, kind, f, key, value }: Event) -> Result<(), String> {
        self.events += 1;
        if self.events == NEVER {
            return Err(format!("a history may have at most {} events", NEVER - 1));
        }
        let client = match &process {
            Value::String(name) => name.parse().ok(),
            Value::Null => return Err("the event has no process".into()),
            other => Some(
                other.as_i64().ok_or_else(|| format!("the process is {other}, and must be an integer or a name"))?,
            ),
        };
        let Some(process) = client else {
            // Passing over a real client's results could hide an anomaly.
            let is_operation = f.as_deref().is_some_and(|f| CLIENT_FUNCTIONS.contains(&f));
            if matches!(kind.as_deref(), Some("invoke" | "ok")) && is_operation && process != "nemesis" {
                return Err(format!("process {process} is not a number, and only numbered processes are clients"));
            }
            return Ok(());
        };
        let kind = EventType::named(kind.as_deref().ok_or("the event has no type")?)?;
        let f = f.ok_or("the event has no f")?;
        if value.is_none() && kind == EventType::Invoke && f == "write" {
            return Err("the write has no value".into());
        }
        if value.is_none() && kind == EventType::Ok && matches!(&*f, "read" | "get") && !self.missed_a_value {
            self.missed_a_value = true;
            self.warnings
                .push(format!("line {line}: this {f} has no value field; it and any others count as reading nil"));
        }
        let value = value.unwrap_or_default();
        if is_imprecise(&value) || is_imprecise(&key) {
            return Err("a number is too large to compare exactly; write it as a string".into());
        }
        let outcome = match kind {
            EventType::Invoke => {
                if let Some(earlier) = self.open.insert(process, self.operations.len()) {
                    let earlier = self.operations[earlier].line;
                    return Err(format!(
                        "process {process} invokes while its operation on line {earlier} is still open"
                    ));
                }
                let input = Call { f: self.function(&f), key: self.key(key), value };
                let (index, line) = (index.unwrap_or(u64::from(self.events) - 1), line.try_into().unwrap_or(u32::MAX));
                self.operations.push(Operation {
                    input,
                    outcome: Outcome::Info,
                    process,
                    index,
                    line,
                    call: self.events,
                    ret: NEVER,
                });
                return Ok(());
            }
            EventType::Ok => Outcome::Ok(value),
            EventType::Fail => Outcome::Fail,
            EventType::Info => Outcome::Info,
        };
        let open = self
            .open
            .remove(&process)
            .ok_or_else(|| format!("process {process} completes an operation that it did not invoke"))?;
        let op = &mut self.operations[open];
        if *op.input.f != *f {
            return Err(format!("process {process} completes {f:?}, but invoked {:?} on line {}", op.input.f, op.line));
        }
        if !key.is_null() && op.input.key.as_deref() != Some(&key) {
            return Err(format!(
                "process {process} completes on key {key}, which it did not invoke on line {}",
                op.line
            ));
        }
        (op.outcome, op.ret) = (outcome, self.events);
        Ok(())
    }

    fn function(&mut self, name: &str) -> Arc<str> {
        self.functions.get(name).cloned().unwrap_or_else(|| {
            let name: Arc<str> = name.into();
            self.functions.insert(name.clone());
            name
        })
    }

    fn key(&mut self, key: Value) -> Option<Arc<Value>> {
        (!key.is_null()).then(|| {
            self.keys.get(&key).cloned().unwrap_or_else(|| {
                let key = Arc::new(key);
                self.keys.insert(key.clone());
                key
            })
        })
    }

    pub fn is_empty(&self) -> bool {
        self.events == 0
    }

    pub fn finish(self) -> History {
        History { operations: self.operations, warnings: self.warnings }
    }
}
