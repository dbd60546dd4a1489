//! The same histories for porcupine-rs.

use checker::{History, Outcome};
use porcupine_rs::{Model, Operation};
use serde_json::Value;
use std::collections::{BTreeMap, HashSet};

#[derive(Clone, Debug)]
pub enum MicroOp<V> {
    Read(V),
    Write(V),
    /// With whether it is known to have succeeded.
    Cas(V, V, bool),
    Append(V),
}

#[derive(Clone)]
pub struct Register;
#[derive(Clone)]
pub struct Kv;

fn by_key<M: Model<Op = (u32, S)>, S: Clone>(history: &[Operation<M>]) -> Vec<Vec<Operation<M>>> {
    let mut keys = BTreeMap::<u32, Vec<_>>::new();
    history.iter().for_each(|op| {
        keys.entry(op.op.0).or_default().push(Operation {
            op: op.op.clone(),
            metadata: None,
            client_id: None,
            call_time: op.call_time,
            return_time: op.return_time,
        })
    });
    keys.into_values().collect()
}

impl Model for Register {
    type State = i64;
    type Op = (u32, MicroOp<i64>);
    type Metadata = ();

    fn partition_operations(history: &[Operation<Self>]) -> Vec<Vec<Operation<Self>>> {
        by_key(history)
    }

    fn init() -> i64 {
        -1
    }

    fn step(&state: &i64, op: &Self::Op) -> (bool, i64) {
        match op.1 {
            MicroOp::Read(seen) => (seen == state, state),
            MicroOp::Write(new) | MicroOp::Append(new) => (true, new),
            MicroOp::Cas(old, new, _) if old == state => (true, new),
            MicroOp::Cas(_, _, known) => (!known, state),
        }
    }
}

impl Model for Kv {
    type State = String;
    type Op = (u32, MicroOp<String>);
    type Metadata = ();

    fn partition_operations(history: &[Operation<Self>]) -> Vec<Vec<Operation<Self>>> {
        by_key(history)
    }

    fn init() -> String {
        String::new()
    }

    fn step(state: &String, op: &Self::Op) -> (bool, String) {
        match &op.1 {
            MicroOp::Read(seen) => (seen == state, state.clone()),
            MicroOp::Append(suffix) => (true, [state.as_str(), suffix].concat()),
            MicroOp::Write(new) | MicroOp::Cas(_, new, _) => (true, new.clone()),
        }
    }
}

/// Leaves out what our checker leaves out: failures, reads with no result, and writes of unknown
/// outcome whose value nothing observes.
fn convert<M: Model<Op = (u32, MicroOp<V>)>, V>(history: &History, of: fn(&Value) -> V) -> Vec<Operation<M>> {
    let live = || history.operations().iter().filter(|op| op.outcome != Outcome::Fail);
    let observed: HashSet<&Value> = live()
        .filter_map(|op| {
            if &*op.input.f == "cas" { op.input.value.get(0) } else { op.output().filter(|_| &*op.input.f == "read") }
        })
        .collect();
    let mut keys = std::collections::HashMap::new();
    let operation = |op: &checker::Operation| {
        let (value, known) = (&op.input.value, op.output().is_some());
        let step = match &*op.input.f {
            "read" | "get" => MicroOp::Read(of(op.output()?)),
            "write" if known || observed.contains(value) => MicroOp::Write(of(value)),
            "cas" if known || observed.contains(&value[1]) => MicroOp::Cas(of(&value[0]), of(&value[1]), known),
            "put" => MicroOp::Write(of(value)),
            "append" => MicroOp::Append(of(value)),
            _ => return None,
        };
        let (next_key, (call, ret)) = (keys.len() as u32, op.interval());
        let return_time = ret.filter(|_| known).map_or(i64::MAX, |ret| ret as i64);
        let key = *keys.entry(op.input.key.clone()).or_insert(next_key);
        Some(Operation { client_id: None, call_time: call as i64, return_time, op: (key, step), metadata: None })
    };
    live().filter_map(operation).collect()
}

pub fn register_ops(history: &History) -> Vec<Operation<Register>> {
    convert(history, |value| value.as_i64().unwrap_or(-1))
}

pub fn kv_ops(history: &History) -> Vec<Operation<Kv>> {
    convert(history, |value| value.as_str().unwrap_or("").to_owned())
}
