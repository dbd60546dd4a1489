//! Clients take a lock with a lease, write under its fencing token, and release it.

use super::shapes::{whole, written};
use super::standard::Standard;
use crate::api::{Client, Generator, Locks, Setup};
use anyhow::Result;
use async_trait::async_trait;
use checker::Builtin;
use checker::events::{Outcome, Request};
use serde_json::{Value, json};
use std::collections::HashMap;

const CLIENTS_PER_LOCK: usize = 4;
/// The chance that a holder writes once more, and does not yet release the lock.
const WORKS_ON: f64 = 0.5;
/// The chance that a former holder sends a write, as a delayed message would. This tests the fence under any fault.
const WRITES_LATE: f64 = 0.1;

pub(super) const LOCK: Standard = Standard {
    name: "lock",
    model: Builtin::Lock,
    functions: &["acquire", "write", "release"],
    optional: &["write"],
    generator: |setup| Ok(Box::new(Requests::new(setup))),
};

#[derive(Clone)]
struct Grant {
    key: String,
    token: Value,
}

struct Requests {
    locks: Locks,
    keys: Vec<String>,
    has_writes: bool,
    /// By client, the lock that it holds, and the one that it last gave up.
    held: HashMap<usize, Grant>,
    given_up: HashMap<usize, Grant>,
    /// The token that each lock was last granted with.
    newest: HashMap<String, Value>,
}

impl Requests {
    fn new(setup: &Setup) -> Requests {
        let clients = setup.settings.concurrency;
        // With a second lock, some clients are served while a holder is paused.
        let count = if clients < 3 { 1 } else { (clients / CLIENTS_PER_LOCK).max(2) };
        Requests {
            locks: setup.locks,
            keys: (0..count).map(|number| format!("lock/{number}")).collect(),
            has_writes: setup.supports("write"),
            held: HashMap::new(),
            given_up: HashMap::new(),
            newest: HashMap::new(),
        }
    }

    fn acquire(&self, key: &str) -> Request {
        let seconds = json!(self.locks.lease.as_secs_f64());
        Request::new("acquire", json!({"lease": whole(&seconds).unwrap_or(seconds)})).on(key)
    }

    fn late_write(&mut self, client: &mut Client) -> Option<Request> {
        let is_due = client.chance(WRITES_LATE) && self.has_writes;
        let is_outdated = |grant: &Grant| self.newest.get(&grant.key) != Some(&grant.token);
        self.given_up.get(&client.number).filter(|grant| is_due && is_outdated(grant))?;
        self.given_up.remove(&client.number).map(|grant| grant.write(client))
    }
}

impl Grant {
    fn write(&self, client: &Client) -> Request {
        Request::new("write", json!({"token": self.token, "value": client.unique()})).on(&self.key)
    }

    fn release(&self) -> Request {
        Request::new("release", json!({"token": self.token})).on(&self.key)
    }
}

#[async_trait(?Send)]
impl Generator for Requests {
    async fn next(&mut self, client: &mut Client) -> Result<Request> {
        let works_on = client.chance(WORKS_ON);
        let writes = match client.last.as_ref().map(|(request, outcome)| (&*request.f, request, outcome)) {
            Some(("acquire", request, Outcome::Ok(token))) => {
                let grant = Grant { key: request.key.clone().unwrap_or_default(), token: token.clone() };
                self.held.insert(client.number, grant);
                self.has_writes
            }
            // A lock that has no leases would stay taken for good if its release were lost.
            Some(("release", request, Outcome::Info(_))) => return Ok(request.clone()),
            Some(("write", _, Outcome::Ok(_))) => works_on,
            _ => false,
        };
        if let Some(grant) = self.held.get(&client.number).filter(|_| writes) {
            return Ok(grant.write(client));
        }
        if let Some(grant) = self.held.remove(&client.number) {
            let request = grant.release();
            self.given_up.insert(client.number, grant);
            return Ok(request);
        }
        let place = client.draw(0..self.keys.len() as u64) as usize;
        Ok(self.late_write(client).unwrap_or_else(|| self.acquire(&self.keys[place])))
    }

    /// Each lease must run out, and the tokens must still rise after the last fault. An exclusive lock may stay taken.
    async fn final_reads(&mut self) -> Result<Vec<Request>> {
        Ok(self.keys.iter().filter(|_| !self.locks.exclusive).map(|key| self.acquire(key)).collect())
    }

    fn accept(&mut self, request: &Request, result: Value) -> Result<Value, String> {
        if request.f != "acquire" {
            return written(request, &result);
        }
        let token = Some(whole(&result).unwrap_or(result)).filter(|token| token.is_i64() || token.is_u64());
        let token = token.ok_or("an acquire that is ok must have its token as its value, which is an integer")?;
        self.newest.extend(request.key.clone().map(|key| (key, token.clone())));
        Ok(token)
    }
}
