//! Logs that clients send to and poll, in the shapes of Jepsen's `kafka` workload. Each client is a producer and a
//! consumer, and keeps its own place in each log that it is assigned.

use super::key_pool::KeyPool;
use super::shapes::{integer, whole, written};
use super::standard::Standard;
use crate::api::{Client, Generator, Setup};
use anyhow::{Result, ensure};
use async_trait::async_trait;
use checker::Builtin;
use checker::events::{Outcome, Request};
use itertools::Itertools;
use serde_json::{Map, Value, json};
use std::collections::{BTreeSet, HashMap, HashSet};

const LIVE_KEYS: u64 = 6;
/// This bounds what a consumer reads again when it is assigned a key.
const SENDS_PER_KEY: u64 = 200;
const KEYS_PER_ASSIGN: usize = 3;
const SHARE_OF_ASSIGNS: f64 = 1.0 / 32.0;
const SHARE_OF_TRANSACTIONS: f64 = 0.3;
const MOST_STEPS: u64 = 4;
const KEYS_PER_FINAL_READ: usize = 8;

pub(super) const LOG: Standard =
    Standard { name: "log", model: Builtin::Log, functions: &["assign", "send", "poll"], optional: &[], generator };

fn generator(setup: &Setup) -> Result<Box<dyn Generator>> {
    // Most logs have no transactions, so a client must list them to get any.
    let has_transactions = setup.operations.is_some() && setup.supports("txn");
    let (keys, owed, unanswered, has_committed) =
        (KeyPool::new(LIVE_KEYS, SENDS_PER_KEY), HashMap::new(), HashMap::new(), false);
    Ok(Box::new(Requests { has_transactions, keys, owed, unanswered, has_committed }))
}

/// A key and a value.
type Message = (u64, u64);

struct Requests {
    has_transactions: bool,
    keys: KeyPool,
    /// By key, the values that the final polls wait for, since they were acknowledged or polled.
    owed: HashMap<u64, HashSet<u64>>,
    /// For each message of a transaction that has not succeeded, all its messages. They are owed once one is polled.
    unanswered: HashMap<Message, Vec<Message>>,
    has_committed: bool,
}

fn poll() -> Request {
    Request::new("poll", json!([["poll"]]))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The messages that a request sends.
fn sent(steps: &Value) -> impl Iterator<Item = Message> {
    list(steps).iter().filter_map(|step| step[1].as_u64().zip(step[2].as_u64()))
}

/// Each key and message in a result's polls, unless it is none that a client could have sent.
fn polled(steps: &Value) -> impl Iterator<Item = Option<Message>> {
    let by_key = list(steps).iter().filter_map(|step| step[1].as_object()).flatten();
    by_key.flat_map(|(key, pairs)| list(pairs).iter().map(move |pair| key.parse().ok().zip(pair[1].as_u64())))
}

impl Requests {
    fn send(&mut self, client: &mut Client) -> Value {
        let (key, value) = self.keys.write(self.keys.linear_slot(client));
        json!(["send", key, value])
    }

    fn transaction(&mut self, client: &mut Client) -> Request {
        let count = client.draw(2..MOST_STEPS + 1);
        let steps: Value =
            (0..count).map(|_| if client.chance(0.6) { self.send(client) } else { json!(["poll"]) }).collect();
        let messages = sent(&steps).collect_vec();
        self.unanswered.extend(messages.iter().map(|&message| (message, messages.clone())));
        Request::new("txn", steps)
    }

    fn owe(&mut self, message: Message) {
        for (key, value) in self.unanswered.remove(&message).unwrap_or(vec![message]) {
            self.owed.entry(key).or_default().insert(value);
        }
    }
}

#[async_trait(?Send)]
impl Generator for Requests {
    async fn next(&mut self, client: &mut Client) -> Result<Request> {
        // After an unknown outcome the client is a new one, which has no keys yet.
        let has_keys = match &client.last {
            Some((request, Outcome::Fail(_))) => request.f != "assign",
            last => matches!(last, Some((_, Outcome::Ok(_)))),
        };
        Ok(if !has_keys || client.chance(SHARE_OF_ASSIGNS) {
            let keys: BTreeSet<u64> =
                (0..KEYS_PER_ASSIGN).map(|_| self.keys.key(self.keys.linear_slot(client))).collect();
            Request::new("assign", json!(keys))
        } else if client.is_reader {
            poll()
        } else if self.has_transactions && client.chance(SHARE_OF_TRANSACTIONS) {
            self.transaction(client)
        } else if client.chance(0.5) {
            Request::new("send", vec![self.send(client)])
        } else {
            poll()
        })
    }

    async fn final_reads(&mut self) -> Result<Vec<Request>> {
        ensure!(!self.has_transactions || self.has_committed, "no transaction ever succeeded");
        let keys = (0..self.keys.used).collect_vec();
        Ok(keys.chunks(KEYS_PER_FINAL_READ).map(|keys| Request::new("assign", keys)).collect())
    }

    /// Polls until a poll is empty, and nothing that is owed is missing.
    fn follow_up(&self, read: &Request, results: &[Value]) -> Option<Request> {
        let [_, polls @ ..] = results else { return None };
        let got = polls.iter().flat_map(polled).collect_vec();
        // A consumer that goes round in circles has shown that by now.
        if got.len() > 4 * KEYS_PER_FINAL_READ * SENDS_PER_KEY as usize {
            return None;
        }
        let lacks_some = || {
            let got: HashSet<Message> = got.into_iter().flatten().collect();
            let mut owed = list(&read.value).iter().filter_map(|key| self.owed.get_key_value(&key.as_u64()?));
            owed.any(|(&key, values)| values.iter().any(|&value| !got.contains(&(key, value))))
        };
        (polls.last().is_none_or(|last| polled(last).next().is_some()) || lacks_some()).then(poll)
    }

    fn accept(&mut self, request: &Request, result: Value) -> Result<Value, String> {
        if request.f == "assign" {
            return written(request, &result);
        }
        let (asked, answered) = (list(&request.value), list(&result));
        if answered.len() != asked.len() {
            return Err(format!("the value of a {} must be its steps, with the result of each", request.f));
        }
        let steps: Value =
            asked.iter().zip(answered).map(|(asked, answered)| step(asked, answered)).collect::<Result<_, _>>()?;
        sent(&request.value).chain(polled(&steps).flatten()).for_each(|message| self.owe(message));
        self.has_committed |= request.f == "txn";
        Ok(steps)
    }
}

fn offset(value: &Value) -> Option<Value> {
    value.as_i64().map(Value::from).or_else(|| whole(value))
}

/// A step must come back as it was asked, with its result filled in.
fn step(asked: &Value, answered: &Value) -> Result<Value, String> {
    let sent = |pair: &Value| match list(pair) {
        [Value::Null, value] if *value == asked[2] => Some(pair.clone()),
        [at, value] if *value == asked[2] => Some(json!([offset(at)?, value])),
        _ => None,
    };
    let step = match list(answered) {
        [f, key, pair] if *f == "send" && *f == asked[0] && *key == asked[1] => {
            sent(pair).map(|pair| json!([f, key, pair]))
        }
        [f, by_key] if *f == "poll" && *f == asked[0] => messages(by_key).map(|by_key| json!([f, by_key])),
        _ => None,
    };
    step.ok_or_else(|| match asked[0] == "send" {
        true => format!(r#"the step {asked} must come back as ["send",{},[offset,{}]]"#, asked[1], asked[2]),
        false => r#"the step ["poll"] must come back as ["poll",{key:[[offset,integer],...]}]"#.into(),
    })
}

/// Null stands for an empty map or list. Keys without messages are left out.
fn messages(by_key: &Value) -> Option<Map<String, Value>> {
    let pair = |pair: &Value| match list(pair) {
        [at, value] => Some(json!([offset(at)?, integer(value.clone()).ok()?])),
        _ => None,
    };
    let fields = if by_key.is_null() { &Map::new() } else { by_key.as_object()? };
    let filled = fields.iter().filter(|(_, pairs)| !pairs.is_null() && **pairs != json!([]));
    filled
        .map(|(key, pairs)| Some((key.clone(), pairs.as_array()?.iter().map(pair).collect::<Option<Value>>()?)))
        .collect()
}
