//! `txn-list-append` and `txn-rw-register`.

use super::keys::{Keys, Write};
use crate::api::{Client, Generator, Setup};
use crate::targets::maelstrom::client::{Failure, Field};
use crate::targets::maelstrom::link::Link;
use crate::targets::maelstrom::options::Options;
use crate::targets::maelstrom::protocol::Protocol;
use async_trait::async_trait;
use checker::events::Request;
use checker::{AtLevels, Builtin, Checker};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::time::Duration;

const MOST_DUELS: usize = 500;
const SHARE_OF_DUELS: f64 = 0.05;
const LONGEST_QUIET: Duration = Duration::from_secs(2);

pub(super) struct Transactions {
    pub has_lists: bool,
    pub options: Options,
}

struct Requests {
    has_lists: bool,
    most_steps: u64,
    keys: Keys,
    /// The keys that have been written, and so are read at the end. Where there are duels, theirs are read instead.
    written: BTreeSet<u64>,
    /// Pairs of keys that two transactions write in opposite orders, and that nothing else writes.
    /// What they end with shows whether the writes interleaved, which reads of registers seldom do.
    duels: Vec<[u64; 2]>,
    is_duel_open: bool,
    has_duels: bool,
}

fn read(key: u64) -> Value {
    json!(["r", key, null])
}

impl Requests {
    fn step(&mut self, client: &mut Client) -> Value {
        if client.chance(0.5) {
            return read(self.keys.for_read(client));
        }
        let Write { key, value } = self.keys.for_write(client);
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

impl Transactions {
    /// What is wrong with a step of the reply, if anything.
    fn mistake(&self, asked: &Value, answered: &Value) -> Option<String> {
        let is_read = asked[0] == "r";
        let is_same = |part: usize| answered[part] == asked[part];
        if answered.as_array().map(Vec::len) != Some(3) || !is_same(0) || !is_same(1) || !(is_read || is_same(2)) {
            return Some(format!("the step {asked} must come back in its place, with only a read's value filled in"));
        }
        let found = &answered[2];
        let is_list = found.as_array().is_some_and(|list| list.iter().all(Value::is_i64));
        match (is_read && !found.is_null(), self.has_lists) {
            (true, true) if !is_list => Some("a read's value must be a list of integers, or null".into()),
            (true, false) if !found.is_i64() => Some("a read's value must be an integer, or null".into()),
            _ => None,
        }
    }
}

#[async_trait(?Send)]
impl Protocol for Transactions {
    fn name(&self) -> &'static str {
        if self.has_lists { "txn-list-append" } else { "txn-rw-register" }
    }

    fn generator(&self, _: &Setup) -> Box<dyn Generator> {
        let Options { max_txn_length, max_writes_per_key, .. } = self.options;
        Box::new(Requests {
            has_lists: self.has_lists,
            most_steps: max_txn_length.into(),
            keys: Keys::new(&self.options),
            written: BTreeSet::new(),
            duels: Vec::new(),
            is_duel_open: false,
            has_duels: !self.has_lists && max_txn_length > 1 && max_writes_per_key > 1,
        })
    }

    async fn perform(&self, link: &mut Link, request: &Request) -> Result<Value, Failure> {
        let field =
            Field { name: "txn", shape: "the request's steps, with what each read found", fits: Value::is_array };
        let answer = link.ask(json!({"type": "txn", "txn": request.value}), field).await?;
        let [asked, answered] = [&request.value, &answer].map(|steps| steps.as_array().map_or(&[][..], Vec::as_slice));
        let miscount =
            (asked.len() != answered.len()).then(|| format!("it must have the request's {} steps", asked.len()));
        match miscount
            .or_else(|| asked.iter().zip(answered).find_map(|(asked, answered)| self.mistake(asked, answered)))
        {
            Some(mistake) => {
                Err(Failure::malformed(&format!("the txn {}", request.value), &answer.to_string(), &mistake))
            }
            None => Ok(answer),
        }
    }

    fn checker(&self) -> Box<dyn Checker> {
        let model = if self.has_lists { Builtin::ListAppend } else { Builtin::RwRegister };
        Box::new(AtLevels { model, levels: self.options.consistency_models.clone() })
    }

    fn quiet_time(&self, recovery: Duration) -> Duration {
        recovery.min(LONGEST_QUIET)
    }
}
