//! Seeded histories of a register or a string that really is linearizable, with anomalies to plant.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use std::fmt::Write;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum End {
    Ok,
    Fail,
    Info,
}

#[derive(Clone, Debug)]
pub struct Op {
    pub process: usize,
    pub key: usize,
    pub f: &'static str,
    /// The argument of a write, or the result of a read.
    pub value: Value,
    pub end: End,
    pub call: u64,
    pub ret: u64,
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub strings: bool,
    pub ops: usize,
    pub keys: usize,
    pub clients: usize,
    /// How many values there are, or `None` for a new one each time.
    pub values: Option<u64>,
    pub info: f64,
    pub fail: f64,
    /// The share of the writes that are deletes.
    pub deletes: f64,
    /// For strings, the share of the appends that are a `cas` instead.
    pub swaps: f64,
}

pub const REGISTER: Shape = Shape {
    strings: false,
    ops: 1000,
    keys: 1,
    clients: 5,
    values: None,
    info: 0.0,
    fail: 0.0,
    deletes: 0.0,
    swaps: 0.0,
};

/// At each tick a random client invokes, takes effect or completes. Times are multiples of 100, so
/// that more operations can be slipped in.
pub fn generate(shape: Shape, seed: u64) -> Vec<Op> {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let (mut ops, mut state) = (Vec::<Op>::new(), vec![Value::Null; shape.keys]);
    let mut clients: Vec<Option<(usize, bool)>> = vec![None; shape.clients];
    let (mut time, mut open, mut late) = (0, 0, Vec::new());
    while ops.len() < shape.ops || open > 0 {
        time += 100;
        let process = rng.random_range(0..shape.clients);
        if !late.is_empty() && rng.random_bool(0.05) {
            apply(&mut ops[late.swap_remove(rng.random_range(0..late.len()))], &mut state);
        }
        match clients[process] {
            None if ops.len() < shape.ops => {
                let key = rng.random_range(0..shape.keys);
                let mut fresh = || shape.values.map_or(ops.len() as u64, |values| rng.random_range(0..values));
                let (new, old) = (fresh(), shape.values.map_or(state[key].clone(), |_| json!(fresh())));
                let (f, value) = match (shape.strings, rng.random_range(0..9)) {
                    (true, 0..4) => ("get", Value::Null),
                    (true, 4..8) => ("append", json!(format!("{new};"))),
                    (true, _) => ("put", json!(format!("{new};"))),
                    (false, 0..3) => ("read", Value::Null),
                    (false, 3..6) => ("write", json!(new)),
                    (false, _) => ("cas", json!([old, new])),
                };
                let mut chance = |share: f64| share > 0.0 && rng.random_bool(share);
                let (f, value) = match f {
                    "write" | "put" | "append" if chance(shape.deletes) => ("delete", Value::Null),
                    "append" if chance(shape.swaps) => ("cas", json!([state[key], value])),
                    _ => (f, value),
                };
                let end = if rng.random_bool(shape.info) {
                    End::Info
                } else if rng.random_bool(shape.fail) {
                    End::Fail
                } else {
                    End::Ok
                };
                clients[process] = Some((ops.len(), false));
                ops.push(Op { process, key, f, value, end, call: time, ret: 0 });
                open += 1;
            }
            None => {}
            Some((id, false)) => {
                match (ops[id].end, rng.random_range(0..4)) {
                    (End::Ok, _) | (End::Info, 0 | 1) => apply(&mut ops[id], &mut state),
                    (End::Info, 2) => late.push(id),
                    _ => {}
                }
                clients[process] = Some((id, true));
            }
            Some((id, true)) => (ops[id].ret, clients[process], open) = (time, None, open - 1),
        }
    }
    ops
}

fn apply(op: &mut Op, state: &mut [Value]) {
    let state = &mut state[op.key];
    match op.f {
        "read" | "get" => op.value = state.clone(),
        "delete" => *state = Value::Null,
        "write" | "put" => *state = op.value.clone(),
        "append" => *state = json!([state.as_str().unwrap_or(""), op.value.as_str().unwrap()].concat()),
        _ if op.value[0] == *state => *state = op.value[1].clone(),
        _ if op.end == End::Ok => op.end = End::Fail,
        _ => {}
    }
}

/// Slips operations of key 0 in at a fraction of the way through. Times are offsets below 100.
fn slip_in(ops: &mut Vec<Op>, fraction: f64, extra: &[(&'static str, u64, End, u64, u64)]) {
    let at = ops[(ops.len() as f64 * fraction) as usize].call;
    for &(f, value, end, call, ret) in extra {
        ops.push(Op {
            process: 100_000 + ops.len(),
            key: 0,
            f,
            value: json!(value),
            end,
            call: at + call,
            ret: at + ret,
        });
    }
    ops.sort_by_key(|op| op.call);
}

/// Reads of 5, 6 and 5 during one open write of each.
pub fn plant_flip(ops: &mut Vec<Op>) {
    let writes = [("write", 5, End::Ok, 1, 20), ("write", 6, End::Ok, 2, 21)];
    let reads = [("read", 5, End::Ok, 3, 4), ("read", 6, End::Ok, 5, 6), ("read", 5, End::Ok, 7, 8)];
    slip_in(ops, 0.9, &[&writes[..], &reads].concat());
}

/// Two writes of 5 with unknown outcomes, both spent early on, and a late read that needs a third.
pub fn plant_drained_pool(ops: &mut Vec<Op>) {
    let spend = |at| [("read", 5, End::Ok, at, at + 1), ("write", 0, End::Ok, at + 2, at + 3)];
    let pool = [("write", 5, End::Info, 1, 2), ("write", 5, End::Info, 3, 4)];
    slip_in(ops, 0.0, &[&pool[..], &spend(10), &spend(20)].concat());
    // At the very start nothing else has taken effect, and the register can be put back to nil.
    ops.iter_mut().filter(|op| op.process >= 100_000 && op.value == 0).for_each(|op| op.value = Value::Null);
    slip_in(ops, 0.9, &[("read", 5, End::Ok, 1, 2)]);
}

pub fn to_json(ops: &[Op]) -> String {
    let mut events: Vec<(u64, &Op)> = ops.iter().flat_map(|op| [(op.call, op), (op.ret, op)]).collect();
    events.sort_by_key(|&(time, _)| time);
    let mut text = String::new();
    for (index, (time, Op { process, key, f, value, end, call, .. })) in events.into_iter().enumerate() {
        let kind = if time == *call { "invoke" } else { ["ok", "fail", "info"][*end as usize] };
        let value = if matches!(*f, "read" | "get") && kind != "ok" { &Value::Null } else { value };
        writeln!(text, r#"{{"index":{index},"time":{time},"process":{process},"type":"{kind}","f":"{f}","key":{key},"value":{value}}}"#).unwrap();
    }
    text
}
