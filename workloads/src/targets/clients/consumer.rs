//! The `log` workload on any system that can append to a log and read it from an offset.

use anyhow::{Context, Result, bail};
use checker::events::{Outcome, Request};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

/// A poll takes no more than this from each key.
const MOST_POLLED: usize = 32;

pub(super) trait Logs {
    /// Appends all of these keys' values or none, and returns their offsets.
    async fn send(&mut self, messages: &[(u64, u64)]) -> Result<Vec<i64>>;

    /// The first messages of a key from an offset on, each with its own.
    async fn read(&mut self, key: u64, from: i64, most: usize) -> Result<Vec<(i64, String)>>;
}

/// The next offset of each assigned key.
#[derive(Default)]
pub(super) struct Consumer(BTreeMap<u64, i64>);

impl Consumer {
    /// A transaction's sends go out together after its polls, and the consumer moves only if they succeed.
    pub async fn perform(&mut self, logs: &mut impl Logs, request: &Request) -> Result<Outcome> {
        if request.f == "assign" {
            let keys = Vec::<u64>::deserialize(&request.value)?;
            self.0 = keys.into_iter().map(|key| (key, self.0.get(&key).copied().unwrap_or(0))).collect();
            return Ok(Outcome::Ok(Value::Null));
        }
        let is_known = matches!(&*request.f, "send" | "poll" | "txn");
        let steps = request.value.as_array().filter(|_| is_known);
        let mut steps = steps.context("this client has only the log workload's operations")?.clone();
        let (mut places, mut messages) = (self.0.clone(), Vec::new());
        for step in &mut steps {
            match step[1].as_u64().zip(step[2].as_u64()) {
                Some(message) if step[0] == "send" => messages.push(message),
                None if step[0] == "poll" => *step = json!(["poll", poll(logs, &mut places).await?]),
                _ => bail!("{step} is no step of the log workload"),
            }
        }
        let offsets = if messages.is_empty() { Vec::new() } else { logs.send(&messages).await? };
        for (step, offset) in steps.iter_mut().filter(|step| step[0] == "send").zip(offsets) {
            step[2] = json!([offset, step[2]]);
        }
        self.0 = places;
        Ok(Outcome::Ok(steps.into()))
    }
}

async fn poll(logs: &mut impl Logs, places: &mut BTreeMap<u64, i64>) -> Result<Map<String, Value>> {
    let mut polled = Map::new();
    for (&key, place) in places {
        let messages = logs.read(key, *place, MOST_POLLED).await?;
        *place = messages.last().map_or(*place, |(offset, _)| offset.saturating_add(1));
        // Garbage stays text, for the checker to report.
        let pair =
            |(offset, text): (i64, String)| json!([offset, text.parse::<i64>().map_or(json!(text), Value::from)]);
        polled.insert(key.to_string(), messages.into_iter().map(pair).collect());
    }
    Ok(polled)
}
