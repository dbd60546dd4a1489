//! Appends of unique values. Each read then shows the order of many writes, so a lost or repeated
//! one cannot hide.

use super::extras::Extras;
use super::keys::{ExtraOps, Keys};
use super::shapes::{value_after, written};
use super::standard::Standard;
use crate::api::{Client, Generator, Setup};
use anyhow::{Result, ensure};
use async_trait::async_trait;
use checker::Builtin;
use checker::events::Request;
use serde_json::{Value, json};
use std::collections::{BTreeSet, HashMap};

pub(super) const APPEND: Standard = Standard {
    name: "append",
    model: Builtin::Kv,
    functions: &["get", "put", "append"],
    optional: &["put", "append"],
    generator: |setup| {
        ensure!(
            setup.supports("put") || setup.supports("append"),
            "the append workload needs the operation put or append"
        );
        Ok(Box::new(Requests::new(setup)))
    },
};

/// Past this many, cold keys are written again or deleted.
const COLD_KEYS: u64 = 1500;
const LARGE_KEYS: u64 = 4;
/// The share of the writes that are large, if any are.
const LARGE_SHARE: f64 = 0.0005;

struct Requests {
    keys: Keys,
    /// Each stands in for the other on a target that has only one.
    put: &'static str,
    append: &'static str,
    extras: Extras,
    /// The keys outside the slots that have been written.
    cold: BTreeSet<String>,
    /// The last value that anyone saw in each key that takes a `cas`, which gives that a good chance.
    latest: HashMap<String, Value>,
}

impl Requests {
    fn new(setup: &Setup) -> Requests {
        let or = |wanted, other| if setup.supports(wanted) { wanted } else { other };
        Requests {
            keys: Keys::new(setup),
            put: or("put", "append"),
            append: or("append", "put"),
            extras: Extras::of(setup),
            cold: BTreeSet::new(),
            latest: HashMap::new(),
        }
    }

    fn draw(&mut self, client: &mut Client) -> Request {
        self.keys.note_last_read(client);
        // Puts are rare because each wipes out the evidence before it. A writer starts with one, when
        // there is nothing to wipe out, so that a short run does not end without any by chance.
        let f = match client.draw(0..100) {
            _ if client.is_reader => "get",
            _ if client.issued == 0 => self.put,
            0..42 => "get",
            42..44 => self.put,
            _ => self.append,
        };
        if f == "get" {
            return Request::new(f, ()).on(self.keys.choose(client, false).name);
        }
        self.cold_write(client).unwrap_or_else(|| self.hot_write(client, f))
    }

    fn hot_write(&mut self, client: &mut Client, f: &str) -> Request {
        let key = self.keys.choose(client, true);
        let value = format!("{};", client.unique());
        let deletes = client.chance(self.extras.deletes);
        let swaps = client.chance(self.extras.swaps);
        let request = match key.extra_ops {
            ExtraOps::Deletes | ExtraOps::Swaps if deletes => Request::new("delete", ()),
            ExtraOps::Swaps if swaps => {
                Request::new("cas", json!([self.latest.entry(key.name.clone()).or_default(), value]))
            }
            ExtraOps::Swaps if self.extras.swaps > 0.0 => Request::new("put", value),
            _ => Request::new(f, value),
        };
        let is_blind = matches!(&*request.f, "put" | "delete");
        if is_blind && key.is_unread { Request::new("get", ()) } else { request }.on(key.name)
    }

    /// Now and then, a write that must come through every move, snapshot and crash unread.
    fn cold_write(&mut self, client: &mut Client) -> Option<Request> {
        let (key, padding) = if self.extras.large_value_bytes > 0 && client.chance(LARGE_SHARE) {
            (format!("large{}", client.draw(0..LARGE_KEYS)), self.extras.large_value_bytes)
        } else if client.chance(self.extras.cold) {
            (format!("cold{}", client.draw(0..COLD_KEYS)), 0)
        } else {
            return None;
        };
        let deletes = client.chance(0.5) && self.extras.deletes > 0.0;
        let is_new = self.cold.insert(key.clone());
        let value = format!("{}{};", client.unique(), "x".repeat(padding));
        Some(if deletes && !is_new { Request::new("delete", ()) } else { Request::new("put", value) }.on(key))
    }
}

#[async_trait(?Send)]
impl Generator for Requests {
    async fn next(&mut self, client: &mut Client) -> Result<Request> {
        Ok(self.draw(client))
    }

    async fn final_reads(&mut self) -> Result<Vec<Request>> {
        Ok(self.keys.all().chain(self.cold.iter().cloned()).map(|key| Request::new("get", ()).on(key)).collect())
    }

    fn accept(&mut self, request: &Request, result: Value) -> Result<Value, String> {
        let result = match (&*request.f, &result) {
            ("get", Value::String(_) | Value::Null) | ("delete", _) => result,
            ("get", _) => return Err("the value of a get must be a string or null".into()),
            _ => written(request, &result)?,
        };
        if let Some(latest) = request.key.as_ref().and_then(|key| self.latest.get_mut(key)) {
            *latest = value_after(request, &result);
        }
        Ok(result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use checker::events::Outcome;
    use std::collections::{HashMap, HashSet};

    /// Four clients take turns, in an order that is given.
    fn requests(seed: u64, order: [usize; 4]) -> (Vec<Vec<Request>>, Requests) {
        let settings = reports::Settings { concurrency: 4, ..Default::default() };
        let mut append = Requests::new(&Setup { settings, ..Setup::default() });
        let (mut clients, mut requests) =
            ([0, 1, 2, 3].map(|number| Client::new(seed, number, 4)), vec![Vec::new(); 4]);
        for number in order.into_iter().cycle().take(4000) {
            requests[number].push(append.draw(&mut clients[number]));
            clients[number].issued += 1;
        }
        (requests, append)
    }

    #[test]
    fn the_seed_fixes_each_clients_operations_whatever_the_timing() {
        let without_keys = |seed, order| {
            requests(seed, order).0.concat().into_iter().map(|request| (request.f, request.value)).collect::<Vec<_>>()
        };
        assert_eq!(without_keys(1, [0, 1, 2, 3]), without_keys(1, [3, 1, 0, 2]));
        assert_ne!(without_keys(1, [0, 1, 2, 3]), without_keys(2, [0, 1, 2, 3]));
    }

    #[test]
    fn after_a_fault_a_key_is_read_before_it_is_overwritten() {
        let operations = Some(vec!["get".into(), "put".into()]);
        let settings = reports::Settings { concurrency: 1, ..Default::default() };
        let mut append = Requests::new(&Setup { settings, operations, ..Setup::default() });
        let mut client = Client::new(1, 0, 1);
        let mut puts_among = |requests, fault_events, outcome: Outcome| {
            client.fault_events = fault_events;
            let is_put = |_: &u32| {
                let request = append.draw(&mut client);
                client.issued += 1;
                client.last.insert((request, outcome.clone())).0.f == "put"
            };
            (0..requests).filter(is_put).count()
        };
        assert!(puts_among(20, 0, Outcome::Ok(Value::Null)) > 0);
        assert_eq!(puts_among(20, 1, Outcome::Fail("down".into())), 0);
        assert!(puts_among(20, 1, Outcome::Ok(Value::Null)) > 0);
    }

    #[tokio::test]
    async fn values_are_unique_and_keys_are_retired_and_read_at_the_end() {
        let (requests, mut append) = requests(1, [0, 1, 2, 3]);
        assert!(requests[3].iter().all(|request| request.f == "get"), "the last client only reads");
        assert!(requests[..3].iter().all(|requests| requests[0].f == "put"));
        let (mut values, mut writes) = (HashSet::new(), HashMap::<_, u32>::new());
        for request in requests.concat().into_iter().filter(|request| request.f != "get") {
            assert!(values.insert(request.value));
            *writes.entry(request.key).or_default() += 1;
        }
        assert!(writes.len() > 5 && writes.values().all(|&count| count <= 150));
        let final_reads = append.final_reads().await.unwrap();
        assert!(writes.keys().all(|key| final_reads.iter().any(|read| read.key == *key)));
    }
}
