//! Transactions of a few reads and writes, on lists or on registers, as Elle has them.

use super::key_pool::KeyPool;
use super::shapes::{integer, integers, steps};
use super::standard::Standard;
use crate::api::{Client, Generator, Setup};
use anyhow::{Result, ensure};
use async_trait::async_trait;
use checker::Builtin;
use checker::events::Request;
use serde_json::{Value, json};

const MOST_STEPS: u64 = 4;
/// Keeps lists short, and has rows created all the time, which takes other paths than updating them.
const WRITES_PER_KEY: u64 = 32;
/// A register hides the loss of a write behind any other, since most levels let blind writes take effect in either
/// order. So this share of the writes go to registers of their own, which the final reads must find written.
const SHARE_OF_LONE_WRITES: f64 = 0.25;
const KEYS_PER_FINAL_READ: usize = 16;

pub(super) const LIST_APPEND: Standard = Standard {
    name: "list-append",
    model: Builtin::ListAppend,
    functions: &["txn"],
    optional: &[],
    generator: |setup| generator(setup, true),
};

pub(super) const RW_REGISTER: Standard = Standard {
    name: "rw-register",
    model: Builtin::RwRegister,
    generator: |setup| generator(setup, false),
    ..LIST_APPEND
};

fn generator(setup: &Setup, has_lists: bool) -> Result<Box<dyn Generator>> {
    let keys = KeyPool::new((setup.settings.concurrency as u64).max(3), WRITES_PER_KEY);
    Ok(Box::new(Requests { has_lists, keys, has_written: false }))
}

struct Requests {
    has_lists: bool,
    keys: KeyPool,
    has_written: bool,
}

pub fn read(key: u64) -> Value {
    json!(["r", key, null])
}

impl Requests {
    fn step(&mut self, client: &mut Client) -> Value {
        let slot = self.keys.linear_slot(client);
        if client.chance(0.5) || client.is_reader {
            return read(self.keys.key(slot));
        }
        let is_lone = !self.has_lists && client.chance(SHARE_OF_LONE_WRITES);
        let (key, value) = if is_lone { (self.keys.fresh(), 1) } else { self.keys.write(slot) };
        json!([if self.has_lists { "append" } else { "w" }, key, value])
    }
}

#[async_trait(?Send)]
impl Generator for Requests {
    async fn next(&mut self, client: &mut Client) -> Result<Request> {
        let steps = client.draw(1..MOST_STEPS + 1);
        Ok(Request::new("txn", (0..steps).map(|_| self.step(client)).collect::<Value>()))
    }

    /// Appends that nobody has read are in no known order.
    async fn final_reads(&mut self) -> Result<Vec<Request>> {
        ensure!(self.has_written, "no transaction that writes ever succeeded");
        let reads: Vec<Value> = (0..self.keys.used).map(read).collect();
        Ok(reads.chunks(KEYS_PER_FINAL_READ).map(|steps| Request::new("txn", steps)).collect())
    }

    fn accept(&mut self, request: &Request, result: Value) -> Result<Value, String> {
        let steps = steps(&request.value, &result, if self.has_lists { integers } else { integer })?;
        self.has_written |= steps.iter().any(|step| step[0] != "r");
        Ok(steps.into())
    }
}
