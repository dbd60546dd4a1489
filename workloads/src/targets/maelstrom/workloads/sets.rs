//! `broadcast` and `g-set`, which differ only in their words.

use crate::api::{Client, Generator, Setup};
use crate::targets::maelstrom::client::{Failure, Field};
use crate::targets::maelstrom::link::Link;
use crate::targets::maelstrom::protocol::Protocol;
use async_trait::async_trait;
use checker::events::Request;
use checker::{Builtin, Checker};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

#[derive(Clone)]
pub(super) struct Set {
    is_broadcast: bool,
    /// The type of the request that adds, its field, and that of a read's reply.
    add: &'static str,
    element: &'static str,
    elements: &'static str,
}

impl Set {
    pub fn broadcast() -> Set {
        Set { is_broadcast: true, add: "broadcast", element: "message", elements: "messages" }
    }

    pub fn growing() -> Set {
        Set { is_broadcast: false, add: "add", element: "element", elements: "value" }
    }
}

/// Go writes an empty list as null, and some languages write 1 as 1.0.
fn as_list(value: Value) -> Vec<Value> {
    let Value::Array(elements) = value else { return Vec::new() };
    let whole = |element: &Value| element.as_f64().filter(|number| element.is_f64() && number.fract() == 0.0);
    elements.into_iter().map(|element| whole(&element).map_or(element, |number| (number as i64).into())).collect()
}

struct Requests {
    add: &'static str,
    added: u64,
}

#[async_trait(?Send)]
impl Generator for Requests {
    async fn next(&mut self, client: &mut Client) -> anyhow::Result<Request> {
        if client.chance(0.5) {
            return Ok(Request::new("read", ()));
        }
        self.added += 1;
        Ok(Request::new(self.add, self.added - 1))
    }

    async fn final_reads(&mut self) -> anyhow::Result<Vec<Request>> {
        Ok(vec![Request::new("read", ())])
    }
}

#[async_trait(?Send)]
impl Protocol for Set {
    fn name(&self) -> &'static str {
        if self.is_broadcast { "broadcast" } else { "g-set" }
    }

    fn generator(&self, _: &Setup) -> Box<dyn Generator> {
        Box::new(Requests { add: self.add, added: 0 })
    }

    async fn perform(&self, link: &mut Link, request: &Request) -> Result<Value, Failure> {
        if let Some(element) = request.value.as_u64() {
            link.meter.borrow_mut().add_began(element);
            link.call(json!({"type": self.add, self.element: element}), &[]).await?;
            link.meter.borrow_mut().add_ended(element, Instant::now());
            return Ok(element.into());
        }
        let began = Instant::now();
        let field = Field { name: self.elements, shape: "a list", fits: |value| value.is_array() || value.is_null() };
        let elements = as_list(link.ask(json!({"type": "read"}), field).await?);
        link.meter.borrow_mut().read_ended(&elements, began, Instant::now());
        Ok(elements.into())
    }

    fn checker(&self) -> Box<dyn Checker> {
        Box::new(if self.is_broadcast { Builtin::Broadcast } else { Builtin::GSet })
    }

    fn nodes_must_talk(&self) -> bool {
        self.is_broadcast
    }

    fn quiet_time(&self, recovery: Duration) -> Duration {
        recovery
    }

    fn has_definite_errors(&self) -> bool {
        self.is_broadcast
    }

    fn has_topology(&self) -> bool {
        self.is_broadcast
    }
}
