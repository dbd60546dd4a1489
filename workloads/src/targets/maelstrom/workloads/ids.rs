//! `unique-ids`.

use crate::targets::maelstrom::client::{Failure, Field};
use crate::targets::maelstrom::link::Link;
use crate::targets::maelstrom::protocol::Protocol;
use crate::workload::{Client, Generator, Setup};
use async_trait::async_trait;
use checker::{Builtin, Checker, History, Outcome, Report};
use reports::events::Request;
use serde_json::{Value, json};

pub(super) struct UniqueIds;

fn is_exact(id: &Value) -> bool {
    match id {
        Value::Number(number) => number.as_i64().is_some(),
        Value::Array(parts) => parts.iter().all(is_exact),
        Value::Object(fields) => fields.values().all(is_exact),
        _ => true,
    }
}

#[async_trait(?Send)]
impl Generator for UniqueIds {
    async fn next(&mut self, _: &mut Client) -> anyhow::Result<Request> {
        Ok(Request::new("generate", ()))
    }
}

#[async_trait(?Send)]
impl Protocol for UniqueIds {
    fn name(&self) -> &'static str {
        "unique-ids"
    }

    fn generator(&self, _: &Setup) -> Box<dyn Generator> {
        Box::new(UniqueIds)
    }

    async fn perform(&self, link: &mut Link, _: &Request) -> Result<Value, Failure> {
        let field = Field { name: "id", shape: "any JSON value", fits: |_| true };
        let id = link.ask(json!({"type": "generate"}), field).await?;
        // A number of over 64 bits would be rounded, and could then seem to repeat.
        Ok(if is_exact(&id) { id } else { link.client.last_reply_field("id").into() })
    }

    fn check(&self, history: &History, options: &checker::Options) -> Result<Report, checker::Error> {
        // Null is an id like any other.
        let named = history.edited(|op| {
            if op.output().is_some_and(Value::is_null) {
                op.outcome = Outcome::Ok("(null)".into());
            }
        });
        Builtin::UniqueIds.check(&named, options)
    }
}
