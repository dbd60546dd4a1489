//! Transactions that insert, update and delete rows, and read those whose values lie in a range.
//!
//! The rows come in groups, each with a range of values of its own, so a predicate reaches only a few of them however
//! long the run is. A row is changed only once its last change has been acknowledged, and by a transaction that reads it
//! first. That puts its versions in a known order.

use super::key_pool::KeyPool;
use super::shapes::{integer, steps_with};
use super::standard::Standard;
use crate::api::{Client, Generator, Setup};
use anyhow::{Result, ensure};
use async_trait::async_trait;
use checker::Builtin;
use checker::events::Request;
use serde_json::{Value, json};
use std::collections::BTreeMap;

const MOST_ACTIONS: u64 = 4;
const CLIENTS_PER_GROUP: u64 = 2;
const WRITES_PER_GROUP: u64 = 24;
/// A group's values fall into bands. A value's last digits count the group's writes, which makes it unique.
const BANDS: u64 = 4;
const BAND_WIDTH: u64 = 100;
const GROUP_WIDTH: u64 = 1000;

pub(super) const PREDICATE: Standard =
    Standard { name: "predicate", model: Builtin::Predicate, functions: &["txn"], optional: &[], generator };

fn generator(setup: &Setup) -> Result<Box<dyn Generator>> {
    let groups = KeyPool::new((setup.settings.concurrency as u64 / CLIENTS_PER_GROUP).max(2), WRITES_PER_GROUP);
    Ok(Box::new(Requests { groups, rows: BTreeMap::new(), has_written: false }))
}

struct Requests {
    groups: KeyPool,
    rows: BTreeMap<u64, Group>,
    has_written: bool,
}

#[derive(Default)]
struct Group {
    /// Every key that a transaction has tried to insert.
    keys: Vec<Value>,
    /// The keys whose last change was acknowledged and no delete, and that no transaction has been given since.
    settled: Vec<Value>,
}

fn select(least: u64, width: u64) -> Value {
    json!(["rp", ["between", least, least + width - 1], null])
}

fn read(key: &Value) -> Value {
    json!(["r", key, null])
}

impl Requests {
    /// Adds the one or two steps of an action on the group in this slot.
    fn act(&mut self, slot: usize, client: &mut Client, steps: &mut Vec<Value>) {
        let band = client.draw(0..BANDS) * BAND_WIDTH;
        if client.chance(0.5) || client.is_reader {
            let group = self.groups.key(slot);
            let keys = self.rows.get(&group).map_or(&[][..], |group| &group.keys);
            return steps.push(match client.draw(0..8) {
                0 if !keys.is_empty() => read(&keys[client.draw(0..keys.len() as u64) as usize]),
                1 => select(group * GROUP_WIDTH, GROUP_WIDTH),
                _ => select(group * GROUP_WIDTH + band, BAND_WIDTH),
            });
        }
        let (group, count) = self.groups.write(slot);
        let value = group * GROUP_WIDTH + band + count;
        let Group { keys, settled } = self.rows.entry(group).or_default();
        if settled.is_empty() || client.chance(0.6) {
            let key = json!(format!("row/{}", group * WRITES_PER_GROUP + count));
            steps.push(json!(["insert", key, value]));
            return keys.push(key);
        }
        let key = settled.swap_remove(client.draw(0..settled.len() as u64) as usize);
        steps.extend([
            read(&key),
            if client.chance(0.5) { json!(["w", key, value]) } else { json!(["delete", key, null]) },
        ]);
    }
}

/// Rows as pairs in the order of their keys, so that two nodes' answers can be compared.
fn rows(found: Value) -> Result<Value, String> {
    const MISTAKE: &str = "what a predicate read finds must be a list of [key, integer] pairs, or an object";
    let pairs = match found {
        Value::Array(pairs) => pairs,
        Value::Object(fields) => fields.into_iter().map(|row| json!(row)).collect(),
        _ => return Err(MISTAKE.into()),
    };
    let row = |pair: Value| match pair.as_array().map(Vec::as_slice) {
        Some([Value::String(key), value]) if !value.is_null() => Some((key.clone(), integer(value.clone()).ok()?)),
        _ => None,
    };
    let mut rows: Vec<_> = pairs.into_iter().map(row).collect::<Option<_>>().ok_or(MISTAKE)?;
    rows.sort_by(|one, other| one.0.cmp(&other.0));
    Ok(json!(rows))
}

#[async_trait(?Send)]
impl Generator for Requests {
    async fn next(&mut self, client: &mut Client) -> Result<Request> {
        let (mut slot, mut steps) = (self.groups.linear_slot(client), Vec::new());
        for _ in 0..client.draw(1..MOST_ACTIONS + 1) {
            self.act(slot, client, &mut steps);
            if client.chance(0.25) {
                slot = self.groups.linear_slot(client);
            }
        }
        Ok(Request::new("txn", steps))
    }

    /// Each row is read both by its value and by its key, so an index that has parted from its table shows.
    async fn final_reads(&mut self) -> Result<Vec<Request>> {
        ensure!(self.has_written, "no transaction that writes ever succeeded");
        let read_all = |(group, Group { keys, .. }): (&u64, &Group)| {
            let steps = [select(group * GROUP_WIDTH, GROUP_WIDTH)].into_iter().chain(keys.iter().map(read));
            Request::new("txn", steps.collect::<Value>())
        };
        Ok(self.rows.iter().map(read_all).collect())
    }

    fn accept(&mut self, request: &Request, result: Value) -> Result<Value, String> {
        let steps = steps_with(&request.value, &result, &[("r", integer), ("rp", rows)])?;
        for step in steps.iter().filter(|step| step[0] == "insert" || step[0] == "w") {
            self.has_written = true;
            let group = step[2].as_u64().and_then(|value| self.rows.get_mut(&(value / GROUP_WIDTH)));
            group.into_iter().for_each(|group| group.settled.push(step[1].clone()));
        }
        Ok(steps.into())
    }
}
