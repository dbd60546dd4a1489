//! Writes a history back, so that it reads the same again.

use crate::history::{History, NEVER, Operation, Outcome, READING};
use foldhash::HashMap;
use serde_json::{Value, json};
use std::io::{self, Write};

struct Line<'a> {
    position: u32,
    op: &'a Operation,
    process: i64,
    kind: &'static str,
    value: &'a Value,
}

impl History {
    /// Writes the history as JSON, one event a line. Invocations keep their `index`.
    pub fn write_json(&self, mut out: impl Write) -> io::Result<()> {
        if let Some(independent) = self.conventions.independent {
            let value = json!({"independent": independent});
            writeln!(out, r#"{{"process":"checker","type":"info","f":"{READING}","value":{value}}}"#)?;
        }
        for Line { position, op, process, kind, value } in self.lines() {
            write!(out, r#"{{"index":{}"#, op.index.saturating_add((position - op.call).into()))?;
            if self.conventions.by_time {
                write!(out, r#","time":{position}"#)?;
            }
            write!(out, r#","process":{process},"type":"{kind}","f":{}"#, json!(&*op.input.f))?;
            if let Some(key) = &op.input.key {
                write!(out, r#","key":{key}"#)?;
            }
            write!(out, r#","value":{value}"#)?;
            if op.is_final {
                write!(out, r#","final":true"#)?;
            }
            if op.has_set && position == op.ret {
                write!(out, r#","holds-set":true"#)?;
            }
            for (field, text) in [("node", op.node()), ("error", op.error())] {
                if let Some(text) = text.filter(|_| position == op.ret) {
                    write!(out, r#","{field}":{}"#, json!(text))?;
                }
            }
            writeln!(out, "}}")?;
        }
        out.flush()
    }

    fn lines(&self) -> Vec<Line<'_>> {
        let mut lines = Vec::new();
        for (op, process) in self.operations.iter().zip(self.processes()) {
            if op.call != op.ret {
                lines.push(Line { position: op.call, op, process, kind: "invoke", value: &op.input.value });
            }
            let (kind, value) = match &op.outcome {
                Outcome::Ok(value) => ("ok", value),
                Outcome::Fail => ("fail", &op.input.value),
                Outcome::Info => ("info", &op.input.value),
            };
            if op.ret != NEVER {
                lines.push(Line { position: op.ret, op, process, kind, value });
            }
        }
        lines.sort_by_key(|line| line.position);
        lines
    }

    /// Each operation's process. A client whose last operation is still open goes on under an unused number.
    fn processes(&self) -> Vec<i64> {
        struct Client {
            number: i64,
            busy_until: u32,
        }
        let mut clients = HashMap::<i64, Client>::default();
        let mut unused = self.operations.iter().map(|op| op.process).max().unwrap_or(0).max(0);
        let number = |op: &Operation| {
            let client = clients.entry(op.process).or_insert(Client { number: op.process, busy_until: 0 });
            if client.busy_until > op.call {
                unused = unused.wrapping_add(1);
                client.number = unused;
            }
            client.busy_until = op.ret;
            client.number
        };
        self.operations.iter().map(number).collect()
    }
}
