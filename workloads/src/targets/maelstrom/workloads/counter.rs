//! `g-counter` and `pn-counter`.

use crate::api::{Client, Generator, Setup};
use crate::targets::maelstrom::client::{Failure, Field};
use crate::targets::maelstrom::link::Link;
use crate::targets::maelstrom::protocol::Protocol;
use async_trait::async_trait;
use checker::events::Request;
use checker::{Builtin, Checker};
use serde_json::{Value, json};
use std::time::Duration;

pub(super) struct Counter {
    pub name: &'static str,
    pub least_delta: i64,
}

struct Requests {
    least_delta: i64,
}

#[async_trait(?Send)]
impl Generator for Requests {
    async fn next(&mut self, client: &mut Client) -> anyhow::Result<Request> {
        loop {
            let delta = client.draw(0..10) as i64 - 5;
            if client.chance(0.5) {
                return Ok(Request::new("read", ()));
            } else if delta >= self.least_delta {
                return Ok(Request::new("add", delta));
            }
        }
    }

    async fn final_reads(&mut self) -> anyhow::Result<Vec<Request>> {
        Ok(vec![Request::new("read", ())])
    }
}

#[async_trait(?Send)]
impl Protocol for Counter {
    fn name(&self) -> &'static str {
        self.name
    }

    fn generator(&self, _: &Setup) -> Box<dyn Generator> {
        Box::new(Requests { least_delta: self.least_delta })
    }

    async fn perform(&self, link: &mut Link, request: &Request) -> Result<Value, Failure> {
        if request.f == "read" {
            let field = Field { name: "value", shape: "an integer", fits: Value::is_i64 };
            return link.ask(json!({"type": "read"}), field).await;
        }
        link.call(json!({"type": "add", "delta": request.value}), &[]).await?;
        Ok(request.value.clone())
    }

    fn checker(&self) -> Box<dyn Checker> {
        Box::new(if self.least_delta < 0 { Builtin::PnCounter } else { Builtin::GCounter })
    }

    fn quiet_time(&self, recovery: Duration) -> Duration {
        recovery
    }

    fn has_definite_errors(&self) -> bool {
        false
    }
}
