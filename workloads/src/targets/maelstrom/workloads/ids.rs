//! `unique-ids`.

use crate::api::{Client, Generator, Setup};
use crate::targets::maelstrom::client::{Failure, Field};
use crate::targets::maelstrom::link::Link;
use crate::targets::maelstrom::protocol::Protocol;
use crate::workloads::FINAL_IDS;
use async_trait::async_trait;
use checker::events::Request;
use checker::{Builtin, Checker};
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

    async fn final_reads(&mut self) -> anyhow::Result<Vec<Request>> {
        Ok(vec![Request::new("generate", ()); FINAL_IDS])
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

    fn checker(&self) -> Box<dyn Checker> {
        Box::new(Builtin::UniqueIds)
    }
}
