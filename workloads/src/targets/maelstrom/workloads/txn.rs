//! `txn-list-append` and `txn-rw-register`.

use crate::api::{Client, Generator, Load};
use crate::targets::maelstrom::link::{Failure, Field, Link};
use crate::targets::maelstrom::options::Options;
use crate::workloads::key_pool::KeyPool;
use crate::workloads::shapes;
use crate::workloads::transactions::read;
use async_trait::async_trait;
use checker::events::Request;
use serde_json::{Value, json};
use std::collections::BTreeSet;

const MOST_DUELS: usize = 500;
const SHARE_OF_DUELS: f64 = 0.05;

struct Requests {
    has_lists: bool,
    most_steps: u64,
    keys: KeyPool,
    /// The keys that have been written, and so are read at the end. Where there are duels, theirs are read instead.
    written: BTreeSet<u64>,
    /// Pairs of keys that two transactions write in opposite orders, and that nothing else writes.
    /// What they end with shows whether the writes interleaved, which reads of registers seldom do.
    duels: Vec<[u64; 2]>,
    is_duel_open: bool,
    has_duels: bool,
}

pub(super) fn load(options: &Options, has_lists: bool) -> Load {
    Load::Clients(Box::new(Requests {
        has_lists,
        most_steps: options.max_txn_length.into(),
        keys: options.key_pool(),
        written: BTreeSet::new(),
        duels: Vec::new(),
        is_duel_open: false,
        has_duels: !has_lists && options.max_txn_length > 1 && options.max_writes_per_key > 1,
    }))
}

impl Requests {
    fn step(&mut self, client: &mut Client) -> Value {
        if client.chance(0.5) {
            return read(self.keys.key(self.keys.exponential_slot(client)));
        }
        let (key, value) = self.keys.write(self.keys.exponential_slot(client));
        self.written.extend((!self.has_duels).then_some(key));
        json!([if self.has_lists { "append" } else { "w" }, key, value])
    }

    fn steps(&mut self, client: &mut Client) -> Value {
        if let Some(&[one, other]) = self.duels.last().filter(|_| self.is_duel_open) {
            self.is_duel_open = false;
            return json!([["w", other, 2], ["w", one, 2]]);
        }
        if self.has_duels && self.duels.len() < MOST_DUELS && client.chance(SHARE_OF_DUELS) {
            let [one, other] = [self.keys.fresh(), self.keys.fresh()];
            self.duels.push([one, other]);
            self.is_duel_open = true;
            return json!([["w", one, 1], ["w", other, 1]]);
        }
        (0..client.draw(1..self.most_steps + 1)).map(|_| self.step(client)).collect()
    }
}

#[async_trait(?Send)]
impl Generator for Requests {
    async fn next(&mut self, client: &mut Client) -> anyhow::Result<Request> {
        Ok(Request::new("txn", self.steps(client)))
    }

    async fn final_reads(&mut self) -> anyhow::Result<Vec<Request>> {
        let reads: Vec<Value> = self.written.iter().copied().map(read).collect();
        let of_written = reads.chunks(self.most_steps as usize).map(|steps| Request::new("txn", steps));
        Ok(self.duels.iter().map(|keys| Request::new("txn", keys.map(read))).chain(of_written).collect())
    }
}

fn list(found: Value) -> Result<Value, String> {
    let fits = found.is_null() || found.as_array().is_some_and(|list| list.iter().all(Value::is_i64));
    if fits { Ok(found) } else { Err("a read's value must be a list of integers, or null".into()) }
}

fn integer(found: Value) -> Result<Value, String> {
    if found.is_null() || found.is_i64() { Ok(found) } else { Err("a read's value must be an integer, or null".into()) }
}

pub(super) async fn perform(link: &mut Link, request: &Request, has_lists: bool) -> Result<Value, Failure> {
    let field = Field { name: "txn", shape: "the request's steps, with what each read found", fits: Value::is_array };
    let answer = link.call(json!({"type": "txn", "txn": request.value}), Some(field)).await?;
    let steps = shapes::steps(&request.value, &answer, if has_lists { list } else { integer });
    let malformed =
        |mistake: String| Failure::malformed(&format!("the txn {}", request.value), &answer.to_string(), &mistake);
    steps.map(Value::from).map_err(malformed)
}
