//! `lin-kv`: registers that must be linearizable, their refusals included.

use crate::api::Load;
use crate::targets::maelstrom::errors::{KEY_DOES_NOT_EXIST, PRECONDITION_FAILED};
use crate::targets::maelstrom::link::{Failure, Field, Link};
use checker::events::{Outcome, Request};
use serde_json::{Value, json};
use std::collections::HashMap;

/// A key is retired after so many operations, or so many writes of unknown outcome, which keeps the search short.
const OPERATIONS_PER_KEY: u32 = 500;
const UNKNOWN_WRITES_PER_KEY: u32 = 10;
const VALUES: std::ops::Range<u64> = 0..5;

struct LiveKey {
    name: u64,
    operations: u32,
    unknown_writes: u32,
}

/// Each key has a group of two clients for each node, of which one reads and the other writes.
pub(super) fn load(nodes: usize, clients: usize) -> Load {
    let group = 2 * nodes;
    let mut keys_by_group = HashMap::new();
    let mut keys_used = 0;
    Load::from_fn(move |client| {
        let has_whole_group = client.number < clients / group * group;
        let reads = if has_whole_group { client.number % group < nodes } else { client.chance(0.5) };
        let request = if reads {
            Request::new("read", ())
        } else if client.draw(0..3) == 0 {
            Request::new("write", client.draw(VALUES))
        } else {
            Request::new("cas", json!([client.draw(VALUES), client.draw(VALUES)]))
        };
        let mut fresh = || {
            keys_used += 1;
            LiveKey { name: keys_used - 1, operations: 0, unknown_writes: 0 }
        };
        let key = keys_by_group.entry(client.number / group).or_insert_with(&mut fresh);
        if key.operations >= OPERATIONS_PER_KEY || key.unknown_writes >= UNKNOWN_WRITES_PER_KEY {
            *key = fresh();
        }
        key.operations += 1;
        key.unknown_writes += u32::from(matches!(&client.last, Some((last, Outcome::Info(_))) if last.f != "read"));
        request.on(key.name.to_string())
    })
}

pub(super) async fn perform(link: &mut Link, Request { f, key, value, .. }: &Request) -> Result<Value, Failure> {
    let key: Option<u64> = key.as_ref().and_then(|key| key.parse().ok());
    let body = match &**f {
        "write" => json!({"type": "write", "key": key, "value": value}),
        "cas" => json!({"type": "cas", "key": key, "from": value[0], "to": value[1]}),
        _ => {
            let field = Field { name: "value", shape: "the key's value", fits: |_| true };
            return match link.call(json!({"type": "read", "key": key}), Some(field)).await {
                Err(Failure::Refused { code: KEY_DOES_NOT_EXIST, .. }) => Ok(Value::Null),
                outcome => outcome,
            };
        }
    };
    match link.call(body, None).await {
        // With no text, the history's `error` is the name of the code, which is what the model goes by.
        Err(Failure::Refused { code: code @ (KEY_DOES_NOT_EXIST | PRECONDITION_FAILED), .. }) => {
            Err(Failure::Refused { code, text: None })
        }
        outcome => outcome.map(|_| value.clone()),
    }
}
