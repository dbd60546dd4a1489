//! The controller's `join`, `leave`, `move` and `query`, on real groups that follow every change.

mod model;

use super::Kind;
use super::clients::{Client, Clients, Generator};
use crate::recorder::Request;
use rand::RngExt;
use serde_json::{Value, json};

pub const KIND: Kind = Kind {
    name: "config",
    model: "config",
    check: Some(model::check),
    functions: &["join", "leave", "move", "query"],
    reconfigures: true,
    make: |settings| {
        // Groups take configurations one at a time, and must be able to keep up.
        let rate = if settings.rate > 0.0 { settings.rate } else { 20_000.0 };
        let config =
            Config { groups: settings.groups, shards: settings.shards, share_of_changes: (12.0 / rate).min(0.5) };
        Clients::boxed(config, settings.concurrency)
    },
};

struct Config {
    groups: u32,
    shards: u32,
    share_of_changes: f64,
}

fn query() -> Request {
    Request::new("query", None, ())
}

impl Generator for Config {
    fn next(&mut self, client: &mut Client) -> Request {
        if client.is_reader || !client.rng.random_bool(self.share_of_changes) {
            return query();
        }
        let group = client.rng.random_range(1..=self.groups);
        match client.rng.random_range(0..10) {
            0..4 => Request::new("join", None, json!([group])),
            4..7 => Request::new("leave", None, json!([group])),
            _ => Request::new("move", None, json!([client.rng.random_range(0..self.shards), group])),
        }
    }

    fn preparation(&self, last: Option<&Value>) -> Option<Request> {
        match last.map(|config| config["groups"] == json!([])) {
            None => Some(query()),
            Some(true) => Some(Request::new("join", None, json!([1]))),
            Some(false) => None,
        }
    }

    fn final_reads(&self) -> Vec<Request> {
        vec![query()]
    }
}
