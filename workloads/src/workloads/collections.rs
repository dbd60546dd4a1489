//! Sets, a counter, a queue and a source of ids. A request's key starts with the kind of thing that it is about.

use super::shapes::{integer, integers, written};
use super::standard::Standard;
use crate::api::{Client, Generator};
use anyhow::Result;
use async_trait::async_trait;
use checker::Builtin;
use checker::events::Request;
use serde_json::Value;

/// A set is retired after so many adds, which bounds the size of a read.
const ADDS_PER_SET: u64 = 20_000;
const ADDS_PER_SET_THAT_IS_READ: u64 = 500;
/// Each node gives so many ids at the end, to show whether the last fault made it forget those that it gave.
pub(crate) const FINAL_IDS: usize = 20;

#[derive(Clone, Copy)]
enum Collection {
    Set,
    SetFull,
    Counter,
    Queue,
    Ids,
}

pub(super) const SET: Standard = Standard {
    name: "set",
    model: Builtin::Set,
    functions: &["add", "read"],
    optional: &[],
    generator: |_| generator(Collection::Set),
};

pub(super) const SET_FULL: Standard =
    Standard { name: "set-full", model: Builtin::SetFull, generator: |_| generator(Collection::SetFull), ..SET };

pub(super) const COUNTER: Standard =
    Standard { name: "counter", model: Builtin::Counter, generator: |_| generator(Collection::Counter), ..SET };

pub(super) const QUEUE: Standard = Standard {
    name: "total-queue",
    model: Builtin::TotalQueue,
    functions: &["enqueue", "dequeue", "drain"],
    optional: &[],
    generator: |_| generator(Collection::Queue),
};

pub(super) const IDS: Standard = Standard {
    name: "unique-ids",
    model: Builtin::UniqueIds,
    functions: &["generate"],
    optional: &[],
    generator: |_| generator(Collection::Ids),
};

fn generator(collection: Collection) -> Result<Box<dyn Generator>> {
    Ok(Box::new(Requests { collection, adds: 0 }))
}

struct Requests {
    collection: Collection,
    adds: u64,
}

fn on_set(request: Request, number: u64) -> Request {
    request.on(format!("set/{number}"))
}

impl Requests {
    fn newest_set(&self) -> u64 {
        let size = if let Collection::Set = self.collection { ADDS_PER_SET } else { ADDS_PER_SET_THAT_IS_READ };
        self.adds.saturating_sub(1) / size
    }
}

#[async_trait(?Send)]
impl Generator for Requests {
    async fn next(&mut self, client: &mut Client) -> Result<Request> {
        let reads = client.chance(0.5);
        let read = Request::new("read", ());
        Ok(match self.collection {
            Collection::SetFull if client.is_reader || (reads && client.chance(0.2)) => on_set(read, self.newest_set()),
            Collection::Set | Collection::SetFull => {
                self.adds += 1;
                on_set(Request::new("add", client.unique()), self.newest_set())
            }
            Collection::Counter if reads || client.is_reader => read.on("counter"),
            Collection::Counter => Request::new("add", client.draw(1..6)).on("counter"),
            Collection::Queue if reads => Request::new("dequeue", ()).on("queue"),
            Collection::Queue => Request::new("enqueue", client.unique()).on("queue"),
            Collection::Ids => Request::new("generate", ()).on("ids"),
        })
    }

    async fn final_reads(&mut self) -> Result<Vec<Request>> {
        let read = || Request::new("read", ());
        Ok(match self.collection {
            Collection::Set | Collection::SetFull => (0..=self.newest_set()).map(|set| on_set(read(), set)).collect(),
            Collection::Counter => vec![read().on("counter")],
            Collection::Queue => vec![Request::new("drain", ()).on("queue")],
            Collection::Ids => vec![Request::new("generate", ()).on("ids"); FINAL_IDS],
        })
    }

    fn accept(&mut self, request: &Request, result: Value) -> Result<Value, String> {
        match (&*request.f, self.collection) {
            ("read", Collection::Counter) if result.is_string() => Err("a counter is an integer or null".into()),
            ("read", Collection::Counter) | ("dequeue", _) => integer(result),
            ("read" | "drain", _) => integers(result),
            ("generate", _) if result.is_null() => Err("a generate that is ok must have the id as its value".into()),
            ("generate", _) => Ok(result),
            _ => written(request, &result),
        }
    }
}
