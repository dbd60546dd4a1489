//! Operations as files have them, and how they are put into words and written back.

use super::{History, NEVER, Operation, Outcome};
use serde_json::{Value, json};
use std::io::{self, Write};
use std::sync::Arc;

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

    /// The same call on a key.
    pub fn on(self, key: impl Into<Value>) -> Call {
        Call { key: Some(Arc::new(key.into())), ..self }
    }
}

/// A value as JSON, with its middle left out if it is long. Appends differ at the end.
pub(crate) fn brief(value: &Value) -> String {
    let text: Vec<char> = if value.is_null() { "nil".into() } else { value.to_string() }.chars().collect();
    match text.len() {
        ..=48 => text.iter().collect(),
        len => text[..10].iter().chain(&['…']).chain(&text[len - 30..]).collect(),
    }
}

impl Operation {
    /// The operation in a few words, such as `append "41;"` or `read → 3`.
    pub fn summary(&self) -> String {
        let Call { f, value, .. } = &self.input;
        let reads = matches!(&**f, "read" | "get");
        match self.output() {
            Some(output) if reads || &**f == "txn" => format!("{f} → {}", brief(output)),
            Some(output) if output != value && !output.is_null() && value.is_null() => {
                format!("{f} → {}", brief(output))
            }
            Some(output) if output != value && !output.is_null() => format!("{f} {} → {}", brief(value), brief(output)),
            _ if value.is_null() && &**f != "write" => f.to_string(),
            _ => format!("{f} {}", brief(value)),
        }
    }
}

impl History {
    /// Writes the history as JSON, one event a line. Invocations keep their `index`.
    pub fn write_json(&self, mut out: impl Write) -> io::Result<()> {
        let mut events = Vec::new();
        for op in &self.operations {
            events.push((op.call, op, "invoke", &op.input.value));
            events.extend((op.ret != NEVER).then_some(match &op.outcome {
                Outcome::Ok(value) => (op.ret, op, "ok", value),
                Outcome::Fail => (op.ret, op, "fail", &op.input.value),
                Outcome::Info => (op.ret, op, "info", &op.input.value),
            }));
        }
        events.sort_by_key(|&(position, ..)| position);
        for (position, op, kind, value) in events {
            let index = op.index.saturating_add((position - op.call).into());
            write!(out, r#"{{"index":{index},"process":{},"type":"{kind}","f":{}"#, op.process, json!(&*op.input.f))?;
            if let Some(key) = &op.input.key {
                write!(out, r#","key":{key}"#)?;
            }
            writeln!(out, r#","value":{value}}}"#)?;
        }
        out.flush()
    }
}
