//! `echo`: each payload must come back.

use crate::api::{Client, Generator, Setup};
use crate::targets::maelstrom::client::{Failure, Field};
use crate::targets::maelstrom::link::Link;
use crate::targets::maelstrom::protocol::Protocol;
use async_trait::async_trait;
use checker::events::Request;
use checker::{Builtin, Checker};
use serde_json::{Value, json};

pub(super) struct Echo;

#[async_trait(?Send)]
impl Generator for Echo {
    async fn next(&mut self, client: &mut Client) -> anyhow::Result<Request> {
        Ok(Request::new("echo", format!("Please echo {}", client.draw(0..128))))
    }
}

#[async_trait(?Send)]
impl Protocol for Echo {
    fn name(&self) -> &'static str {
        "echo"
    }

    fn generator(&self, _: &Setup) -> Box<dyn Generator> {
        Box::new(Echo)
    }

    async fn perform(&self, link: &mut Link, request: &Request) -> Result<Value, Failure> {
        let field = Field { name: "echo", shape: "the request's own", fits: |_| true };
        link.ask(json!({"type": "echo", "echo": request.value}), field).await
    }

    fn checker(&self) -> Box<dyn Checker> {
        Box::new(Builtin::Echo)
    }
}
