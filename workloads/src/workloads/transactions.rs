//! Transactions of a few reads and writes, on lists or on registers, as Elle has them.

use super::shapes::{integer, integers};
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
    let keys_used = (setup.settings.concurrency as u64).max(3);
    let live = (0..keys_used).map(|key| Slot { key, writes: 0 }).collect();
    Ok(Box::new(Requests { has_lists, live, keys_used, has_written: false }))
}

struct Slot {
    key: u64,
    writes: u64,
}

struct Requests {
    has_lists: bool,
    live: Vec<Slot>,
    keys_used: u64,
    has_written: bool,
}

fn read(key: u64) -> Value {
    json!(["r", key, null])
}

impl Requests {
    fn step(&mut self, client: &mut Client) -> Value {
        // The lesser of two draws makes some keys hot.
        let slots = 0..self.live.len() as u64;
        let slot = &mut self.live[client.draw(slots.clone()).min(client.draw(slots)) as usize];
        if client.chance(0.5) || client.is_reader {
            return read(slot.key);
        }
        if !self.has_lists && client.chance(SHARE_OF_LONE_WRITES) {
            self.keys_used += 1;
            return json!(["w", self.keys_used - 1, 1]);
        }
        if slot.writes == WRITES_PER_KEY {
            *slot = Slot { key: self.keys_used, writes: 0 };
            self.keys_used += 1;
        }
        slot.writes += 1;
        json!([if self.has_lists { "append" } else { "w" }, slot.key, slot.writes])
    }

    fn accept_step(&self, asked: &Value, answered: &Value) -> Result<Value, String> {
        let is_read = asked[0] == "r";
        let is_same = |part: usize| answered.get(part) == asked.get(part);
        if answered.as_array().map(Vec::len) != Some(3) || !is_same(0) || !is_same(1) || !(is_read || is_same(2)) {
            return Err(format!("the step {asked} came back as another"));
        }
        let found = answered[2].clone();
        let found = if self.has_lists && is_read { integers(found)? } else { integer(found)? };
        Ok(json!([asked[0], asked[1], found]))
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
        let reads: Vec<Value> = (0..self.keys_used).map(read).collect();
        Ok(reads.chunks(KEYS_PER_FINAL_READ).map(|steps| Request::new("txn", steps)).collect())
    }

    fn accept(&mut self, request: &Request, result: Value) -> Result<Value, String> {
        let asked = request.value.as_array().map_or(&[][..], Vec::as_slice);
        let answered = result.as_array().filter(|steps| steps.len() == asked.len());
        let answered = answered.ok_or("the value of a txn must be its steps, with what each read found")?;
        let steps = asked.iter().zip(answered).map(|(asked, answered)| self.accept_step(asked, answered));
        let steps = steps.collect::<Result<Value, String>>()?;
        self.has_written |= asked.iter().any(|step| step[0] != "r");
        Ok(steps)
    }
}
