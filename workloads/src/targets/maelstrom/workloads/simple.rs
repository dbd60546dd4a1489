//! The workloads that have no keys: `echo`, `unique-ids`, the two sets and the two counters.

use crate::api::{Client, Load};
use crate::targets::maelstrom::link::{Failure, Field, Link};
use crate::workloads::FINAL_IDS;
use crate::workloads::shapes::whole;
use checker::Builtin::{self, *};
use checker::events::Request;
use serde_json::{Value, json};
use std::time::Instant;

pub(super) fn load(model: Builtin) -> Load {
    let read = || Request::new("read", ());
    let generate = || Request::new("generate", ());
    let mut elements = 0u64..;
    let add = if model == Broadcast { "broadcast" } else { "add" };
    let on_set =
        move |client: &mut Client| if client.chance(0.5) { read() } else { Request::new(add, elements.next()) };
    let on_counter = move |client: &mut Client| loop {
        let delta = client.draw(0..10) as i64 - 5;
        if client.chance(0.5) {
            return read();
        } else if delta >= 0 || model == PnCounter {
            return Request::new(add, delta);
        }
    };
    match model {
        Echo => Load::from_fn(|client| Request::new("echo", format!("Please echo {}", client.draw(0..128)))),
        UniqueIds => Load::with_final_reads(vec![generate(); FINAL_IDS], move |_| generate()),
        Broadcast | GSet => Load::with_final_reads(vec![read()], on_set),
        _ => Load::with_final_reads(vec![read()], on_counter),
    }
}

pub(super) async fn perform(
    link: &mut Link,
    Request { f, value, .. }: &Request,
    model: Builtin,
) -> Result<Value, Failure> {
    match (model, &**f) {
        (Echo, _) => {
            let field = Field { name: "echo", shape: "the request's own", fits: |_| true };
            link.call(json!({"type": f, "echo": value}), Some(field)).await
        }
        (UniqueIds, _) => {
            let field = Field { name: "id", shape: "any JSON value", fits: |_| true };
            let id = link.call(json!({"type": f}), Some(field)).await?;
            // A number of over 64 bits would be rounded, and could then seem to repeat.
            Ok(if is_exact(&id) { id } else { link.last_reply_field("id").into() })
        }
        (Broadcast | GSet, "read") => {
            let began = Instant::now();
            let name = if model == Broadcast { "messages" } else { "value" };
            let field = Field { name, shape: "a list", fits: |value| value.is_array() || value.is_null() };
            let elements = as_list(link.call(json!({"type": f}), Some(field)).await?);
            link.network.borrow_mut().meter.read_ended(&elements, began, Instant::now());
            Ok(elements.into())
        }
        (Broadcast | GSet, _) => {
            let element = value.as_u64().unwrap_or_default();
            let name = if model == Broadcast { "message" } else { "element" };
            link.network.borrow_mut().meter.add_began(element);
            link.call(json!({"type": f, name: element}), None).await?;
            link.network.borrow_mut().meter.add_ended(element, Instant::now());
            Ok(element.into())
        }
        (_, "read") => {
            let field = Field { name: "value", shape: "an integer", fits: Value::is_i64 };
            link.call(json!({"type": f}), Some(field)).await
        }
        _ => link.call(json!({"type": f, "delta": value}), None).await.map(|_| value.clone()),
    }
}

fn is_exact(id: &Value) -> bool {
    match id {
        Value::Number(number) => number.as_i64().is_some(),
        Value::Array(parts) => parts.iter().all(is_exact),
        Value::Object(fields) => fields.values().all(is_exact),
        _ => true,
    }
}

/// Go writes an empty list as null, and some languages write 1 as 1.0.
fn as_list(value: Value) -> Vec<Value> {
    let Value::Array(elements) = value else { return Vec::new() };
    elements.into_iter().map(|element| whole(&element).unwrap_or(element)).collect()
}
