//! Reads, writes and compare-and-set of unique integers.

use super::clients::{Client, Clients, Generator};
use super::{Kind, keys::Keys};
use crate::recorder::Request;
use rand::RngExt;
use serde_json::{Value, json};
use std::collections::HashMap;

pub const KIND: Kind = Kind {
    name: "register",
    model: "cas-register",
    check: None,
    functions: &["read", "write", "cas"],
    reconfigures: false,
    make: |settings| {
        Clients::boxed(Register { keys: Keys::new(settings), latest: HashMap::new() }, settings.concurrency)
    },
};

struct Register {
    keys: Keys,
    /// The last value that anyone saw in each key, which gives a `cas` a good chance.
    latest: HashMap<String, Value>,
}

impl Generator for Register {
    fn next(&mut self, client: &mut Client) -> Request {
        let roll = if client.is_reader { 0 } else { client.rng.random_range(0..10) };
        let key = self.keys.choose(client, roll >= 4);
        // Nobody writes 0, so a `cas` from it must fail.
        let old = self.latest.get(&key).and_then(Value::as_u64).unwrap_or(0);
        match roll {
            0..4 => Request::new("read", Some(key), ()),
            4..6 => Request::new("write", Some(key), client.unique()),
            _ => Request::new("cas", Some(key), json!([old, client.unique()])),
        }
    }

    fn succeeded(&mut self, request: &Request, result: &Value) {
        self.latest.extend(request.key.clone().map(|key| (key, result.get(1).unwrap_or(result).clone())));
    }

    fn final_reads(&self) -> Vec<Request> {
        self.keys.all().map(|key| Request::new("read", Some(key), ())).collect()
    }
}
