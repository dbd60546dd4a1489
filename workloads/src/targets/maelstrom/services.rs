//! The services that nodes can build on. Each is as weak as its name allows.

use super::errors::{KEY_DOES_NOT_EXIST, PRECONDITION_FAILED};
use super::json::Json;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

const LIN_KV: &str = "lin-kv";
const SEQ_KV: &str = "seq-kv";
const LWW_KV: &str = "lww-kv";
const LIN_TSO: &str = "lin-tso";
pub(super) const NAMES: [&str; 4] = [LIN_KV, SEQ_KV, LWW_KV, LIN_TSO];
/// How many states `seq-kv` can answer from.
const PAST_STATES: u64 = 32;
const REPLICAS: usize = 5;
/// By then a write to `lww-kv` has reached every replica.
const CONVERGENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Read,
    Write,
    Cas,
    Ts,
}

/// A field that is left out is null.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    #[serde(rename = "type")]
    kind: Option<Kind>,
    msg_id: Json,
    key: Json,
    value: Json,
    from: Json,
    to: Json,
    create_if_not_exists: Json,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Answer {
    ReadOk { value: Json },
    WriteOk,
    CasOk,
    TsOk { ts: u64 },
    Error { code: i64, text: String },
}

#[derive(Serialize)]
struct Reply {
    #[serde(flatten)]
    answer: Answer,
    in_reply_to: Json,
}

/// All four services, which keep their keys apart.
#[derive(Default)]
pub(super) struct Services {
    linearizable: HashMap<Json, Json>,
    sequential: Sequential,
    last_write_wins: LastWriteWins,
    timestamps: u64,
}

impl Services {
    /// The body of the reply from one of [`NAMES`], or `None` for a request that it does not know.
    pub fn reply(&mut self, name: &str, sender: &str, body: &RawValue, rng: &mut ChaCha8Rng) -> Option<Box<RawValue>> {
        let request: Request = serde_json::from_str(body.get()).ok()?;
        let answer = match name {
            LIN_KV => {
                let Effect { reply, change } = apply(&request, self.linearizable.get(&request.key), true)?;
                self.linearizable.extend(change.map(|value| (request.key, value)));
                reply
            }
            SEQ_KV => self.sequential.answer(sender, &request, rng)?,
            LWW_KV => self.last_write_wins.answer(&request, rng)?,
            LIN_TSO if request.kind == Some(Kind::Ts) => {
                self.timestamps += 1;
                Answer::TsOk { ts: self.timestamps - 1 }
            }
            _ => return None,
        };
        Some(to_raw_value(&Reply { answer, in_reply_to: request.msg_id }).expect("a reply is JSON"))
    }
}

/// What a request comes to on one key.
struct Effect {
    reply: Answer,
    /// The new value, if it differs from the old.
    change: Option<Json>,
}

fn refusal(code: i64, text: String) -> Effect {
    Effect { reply: Answer::Error { code, text }, change: None }
}

fn apply(request: &Request, current: Option<&Json>, may_create: bool) -> Option<Effect> {
    let write = |reply, value: &Json| Effect { reply, change: (current != Some(value)).then(|| value.clone()) };
    let Request { from, to, .. } = request;
    Some(match (request.kind?, current) {
        (Kind::Write, _) => write(Answer::WriteOk, &request.value),
        (Kind::Read, Some(value)) => Effect { reply: Answer::ReadOk { value: value.clone() }, change: None },
        (Kind::Cas, Some(value)) if value == from => write(Answer::CasOk, to),
        (Kind::Cas, Some(value)) => {
            refusal(PRECONDITION_FAILED, format!("current value {} is not {}", value.text(), from.text()))
        }
        (Kind::Cas, None) if may_create && request.create_if_not_exists.text() == "true" => write(Answer::CasOk, to),
        (Kind::Read | Kind::Cas, None) => refusal(KEY_DOES_NOT_EXIST, "key does not exist".into()),
        (Kind::Ts, _) => return None,
    })
}

struct Version {
    state: u64,
    value: Json,
}

/// What changes nothing is answered from any recent state that is no older than the sender's last.
#[derive(Default)]
struct Sequential {
    newest: u64,
    keys: HashMap<Json, VecDeque<Version>>,
    positions: HashMap<String, u64>,
}

impl Sequential {
    fn answer(&mut self, sender: &str, request: &Request, rng: &mut ChaCha8Rng) -> Option<Answer> {
        let position = self.positions.entry(sender.into()).or_default();
        let versions = self.keys.entry(request.key.clone()).or_default();
        let oldest = self.newest.saturating_sub(PAST_STATES - 1);
        let value_in = |state| versions.iter().rfind(|version| version.state <= state).map(|version| &version.value);

        let past = rng.random_range(oldest.max(*position)..=self.newest);
        let attempt = apply(request, value_in(past), true)?;
        if attempt.change.is_none() {
            *position = past;
            return Some(attempt.reply);
        }
        let Effect { reply, change } = apply(request, value_in(self.newest), true)?;
        self.newest += 1;
        *position = self.newest;
        versions.extend(change.map(|value| Version { state: self.newest, value }));
        while versions.get(1).is_some_and(|next| next.state <= oldest) {
            versions.pop_front();
        }
        Some(reply)
    }
}

#[derive(Clone)]
struct Stamped {
    /// One more than that of what its replica held, so a later write can lose.
    clock: u64,
    replica: usize,
    written: Instant,
    value: Json,
}

/// Each request goes to a random replica, and has that one tell another of the key.
#[derive(Default)]
struct LastWriteWins(HashMap<Json, [Option<Stamped>; REPLICAS]>);

fn gossip(copies: &mut [Option<Stamped>], from: usize, to: usize) {
    let rank = |copy: &Option<Stamped>| copy.as_ref().map(|copy| (copy.clock, copy.replica));
    if rank(&copies[from]) > rank(&copies[to]) {
        copies[to] = copies[from].clone();
    }
}

impl LastWriteWins {
    fn answer(&mut self, request: &Request, rng: &mut ChaCha8Rng) -> Option<Answer> {
        let copies = self.0.entry(request.key.clone()).or_default();
        let replica = rng.random_range(0..REPLICAS);
        for other in 0..REPLICAS {
            if copies[other].as_ref().is_some_and(|copy| copy.written.elapsed() >= CONVERGENCE) {
                gossip(copies, other, replica);
            }
        }
        let held = copies[replica].as_ref();
        let Effect { reply, change } = apply(request, held.map(|copy| &copy.value), false)?;
        let clock = held.map_or(0, |copy| copy.clock + 1);
        if let Some(value) = change {
            copies[replica] = Some(Stamped { clock, replica, written: Instant::now(), value });
        }
        gossip(copies, replica, rng.random_range(0..REPLICAS));
        Some(reply)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::SeedableRng;
    use serde_json::{Value, json};

    fn asker(name: &'static str) -> impl FnMut(&str, Value) -> Value {
        let mut service = Services::default();
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        move |sender, request| {
            service.reply(name, sender, &to_raw_value(&request).unwrap(), &mut rng).unwrap().get().parse().unwrap()
        }
    }

    fn write(key: u64, value: u64) -> Value {
        json!({"type": "write", "key": key, "value": value})
    }

    fn read(key: u64) -> Value {
        json!({"type": "read", "key": key})
    }

    #[test]
    fn lin_kv_swaps_only_what_is_there() {
        let mut ask = asker("lin-kv");
        let cas =
            |from, create| json!({"type": "cas", "key": 0, "from": from, "to": 5, "create_if_not_exists": create});
        assert_eq!(ask("n1", cas(1, false))["code"], 20);
        assert_eq!(ask("n1", cas(1, true))["type"], "cas_ok");
        assert_eq!(ask("n2", cas(1, true))["code"], 22);
        assert_eq!(ask("n3", read(0))["value"], 5);
    }

    #[test]
    fn seq_kv_is_stale_for_others_but_never_goes_back() {
        let mut ask = asker("seq-kv");
        let mut seen = Vec::new();
        for value in 1..=200 {
            ask("n1", write(0, value));
            assert_eq!(ask("n1", read(0))["value"], value);
            seen.push(ask("n2", read(0))["value"].as_u64().unwrap_or(0));
            ask("n3", write(1, value));
            assert_eq!(ask("n3", read(0))["value"], value, "a fresh write brings its sender up to date");
        }
        assert!(seen.is_sorted());
        assert!((1..).zip(&seen).any(|(newest, &read)| read < newest));
    }

    #[test]
    fn lww_kv_loses_updates_and_then_agrees() {
        let mut ask = asker("lww-kv");
        let mut agreed = Vec::new();
        for key in 0..50 {
            ask("n1", write(key, 1));
            ask("n1", write(key, 2));
            let reads: Vec<Value> = (0..300).map(|_| ask("n1", read(key))["value"].clone()).collect();
            assert!(reads[200..].iter().all(|value| *value == reads[299]));
            agreed.push(reads[299].as_u64().unwrap());
        }
        assert!(agreed.contains(&1) && agreed.contains(&2));
    }

    #[test]
    fn a_number_comes_back_as_it_was_written_and_is_told_from_its_neighbours() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let mut service = Services::default();
        let floats: Vec<f64> = (0..500).map(|_| rng.random::<f64>() * 1.7e9).collect();
        let mut ask =
            |body: String| service.reply(LIN_KV, "n1", &RawValue::from_string(body).unwrap(), &mut rng).unwrap();
        let long = |last| format!("12345678901234567890123456789{last}");
        let pairs = floats.iter().map(|float| [format!("{float:?}"), format!("{:?}", float.next_up())]);
        for [number, next] in pairs.chain([[long(0), long(1)]]) {
            ask(format!(r#"{{"type":"write","key":{number},"value":{{"b":[{number}],"a":1.50}}}}"#));
            let read = |key| format!(r#"{{"type":"read","key":{key}}}"#);
            assert!(ask(read(&number)).get().contains(&format!("[{number}]")), "{number}");
            assert!(ask(read(&next)).get().contains("key does not exist"), "{number}");
            let cas = |from| format!(r#"{{"type":"cas","key":{number},"from":{{"a": 1.5, "b": [{from}]}},"to":0}}"#);
            assert!(ask(cas(&next)).get().contains("error") && ask(cas(&number)).get().contains("cas_ok"), "{number}");
        }
    }

    #[test]
    fn lin_tso_counts_from_zero() {
        let mut ask = asker("lin-tso");
        assert_eq!(["n1", "n2"].map(|sender| ask(sender, json!({"type": "ts"}))["ts"].clone()), [0, 1]);
    }
}
