//! `lin-kv`: registers that must be linearizable, their refusals included.

use crate::api::{Client, Generator, Setup};
use crate::targets::maelstrom::client::{Failure, Field};
use crate::targets::maelstrom::errors::{KEY_DOES_NOT_EXIST, PRECONDITION_FAILED};
use crate::targets::maelstrom::link::Link;
use crate::targets::maelstrom::protocol::Protocol;
use async_trait::async_trait;
use checker::events::Request;
use checker::{Builtin, Checker};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::time::Duration;

/// A key is retired after so many operations, or so many writes of unknown outcome, which keeps the search short.
const OPERATIONS_PER_KEY: u32 = 500;
const UNKNOWN_WRITES_PER_KEY: u32 = 10;
const VALUES: std::ops::Range<u64> = 0..5;

pub(super) struct LinKv {
    pub nodes: usize,
}

#[derive(Default)]
struct Use {
    key: u64,
    operations: u32,
    unknown_writes: u32,
}

/// Each key has two clients for each node: one reads, and the other writes.
struct Requests {
    nodes: usize,
    clients: usize,
    /// By the number of the group.
    live: HashMap<usize, Use>,
    keys_used: u64,
}

impl Requests {
    fn key_for(&mut self, client: &Client) -> u64 {
        let group = client.number / (2 * self.nodes);
        let is_spent =
            |used: &Use| used.operations >= OPERATIONS_PER_KEY || used.unknown_writes >= UNKNOWN_WRITES_PER_KEY;
        if self.live.get(&group).is_none_or(is_spent) {
            self.live.insert(group, Use { key: self.keys_used, ..Use::default() });
            self.keys_used += 1;
        }
        let used = self.live.entry(group).or_default();
        used.operations += 1;
        if let Some((request, checker::events::Outcome::Info(_))) = &client.last {
            used.unknown_writes += u32::from(request.f != "read");
        }
        used.key
    }
}

#[async_trait(?Send)]
impl Generator for Requests {
    async fn next(&mut self, client: &mut Client) -> anyhow::Result<Request> {
        let group = 2 * self.nodes;
        let has_whole_group = client.number < self.clients / group * group;
        let reads = if has_whole_group { client.number % group < self.nodes } else { client.chance(0.5) };
        let request = if reads {
            Request::new("read", ())
        } else if client.draw(0..3) == 0 {
            Request::new("write", client.draw(VALUES))
        } else {
            Request::new("cas", json!([client.draw(VALUES), client.draw(VALUES)]))
        };
        Ok(request.on(self.key_for(client).to_string()))
    }
}

#[async_trait(?Send)]
impl Protocol for LinKv {
    fn name(&self) -> &'static str {
        "lin-kv"
    }

    fn generator(&self, setup: &Setup) -> Box<dyn Generator> {
        Box::new(Requests {
            nodes: self.nodes,
            clients: setup.settings.concurrency,
            live: HashMap::new(),
            keys_used: 0,
        })
    }

    async fn perform(&self, link: &mut Link, Request { f, key, value, .. }: &Request) -> Result<Value, Failure> {
        let key: Option<u64> = key.as_ref().and_then(|key| key.parse().ok());
        let body = match &**f {
            "write" => json!({"type": "write", "key": key, "value": value}),
            "cas" => json!({"type": "cas", "key": key, "from": value[0], "to": value[1]}),
            _ => {
                let field = Field { name: "value", shape: "the key's value", fits: |_| true };
                return match link.ask(json!({"type": "read", "key": key}), field).await {
                    Err(Failure::Refused { code: KEY_DOES_NOT_EXIST, .. }) => Ok(Value::Null),
                    outcome => outcome,
                };
            }
        };
        match link.call(body, &[]).await {
            // With no text, the history's `error` is the name of the code, which is what the model goes by.
            Err(Failure::Refused { code: code @ (KEY_DOES_NOT_EXIST | PRECONDITION_FAILED), .. }) => {
                Err(Failure::Refused { code, text: None })
            }
            outcome => outcome.map(|_| value.clone()),
        }
    }

    fn checker(&self) -> Box<dyn Checker> {
        Box::new(Builtin::LinKv)
    }

    fn timeout(&self, latency: Duration) -> Duration {
        Duration::from_secs(1).max(10 * latency)
    }
}
