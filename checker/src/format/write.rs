//! Writes a history back, so that it reads the same again.

use crate::history::{History, NEVER, Operation, Outcome, READING};
use foldhash::HashMap;
use itertools::Itertools;
use serde_json::json;
use std::io::{self, Write};

impl History {
    /// Writes the history as JSON, one event a line. Invocations keep their `index`.
    pub fn write_json(&self, mut out: impl Write) -> io::Result<()> {
        if let Some(independent) = self.conventions.independent {
            let value = json!({"independent": independent});
            writeln!(out, r#"{{"process":"checker","type":"info","f":"{READING}","value":{value}}}"#)?;
        }
        let ops = self.operations.iter().zip(self.processes());
        let events = ops.flat_map(|(op, process)| [(op.call, op, process), (op.ret, op, process)]);
        let in_order = events.filter(|event| event.0 != NEVER).sorted_by_key(|event| event.0);
        // An operation with no invocation has both its events at one position.
        for (position, op, process) in in_order.dedup_by(|one, next| one.0 == next.0) {
            let log = op.log_fields().filter(|_| position == op.ret);
            let partial = log.map(|log| log.partial.unpack()).filter(|partial| !partial.is_null());
            let (kind, value) = match &op.outcome {
                _ if position != op.ret => ("invoke", &op.input.value),
                Outcome::Ok(value) => ("ok", value),
                Outcome::Fail => ("fail", partial.as_ref().unwrap_or(&op.input.value)),
                Outcome::Info => ("info", partial.as_ref().unwrap_or(&op.input.value)),
            };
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
            if let Some(log) = log.filter(|log| !log.rebalances.is_nil()) {
                write!(out, r#","rebalance-log":{}"#, log.rebalances.unpack())?;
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

    /// Each operation's process. A client whose last operation is still open goes on under an unused number.
    fn processes(&self) -> Vec<i64> {
        let mut clients = HashMap::default();
        let mut unused = self.operations.iter().map(|op| op.process).max().unwrap_or(0).max(0);
        let number = |op: &Operation| {
            let (number, busy_until) = clients.entry(op.process).or_insert((op.process, 0));
            if std::mem::replace(busy_until, op.ret) > op.call {
                unused = unused.wrapping_add(1);
                *number = unused;
            }
            *number
        };
        self.operations.iter().map(number).collect()
    }
}
