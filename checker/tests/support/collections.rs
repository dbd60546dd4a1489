//! A simulated set, counter, queue, bank or source of ids. It gives histories of any length, and does not hold them.

use checker::Builtin;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::io::{self, Write};

const ACCOUNTS: usize = 5;
const OPENING_BALANCE: i64 = 20;

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub model: Builtin,
    pub ops: u64,
    pub clients: usize,
    /// Each key gets this many operations and then its final reads. With only one, no event has a key.
    pub ops_per_key: u64,
    /// The shares of the operations that read, that fail or end unknown, and that the system gets wrong.
    pub reads: f64,
    pub errors: f64,
    pub mistakes: f64,
    /// With 0, no event names a node.
    pub nodes: usize,
    /// Whether the final reads are marked, as in our own runs.
    pub marks: bool,
}

impl Shape {
    /// A correct system with three nodes.
    pub fn one_key(model: Builtin, ops: u64, reads: f64) -> Shape {
        Shape { model, ops, clients: 20, ops_per_key: ops, reads, errors: 0.02, mistakes: 0.0, nodes: 3, marks: true }
    }
}

#[derive(Default)]
struct State {
    elements: VecDeque<u64>,
    sum: i64,
    /// What each account has gained.
    gains: [i64; ACCOUNTS],
}

struct Op {
    f: &'static str,
    value: Value,
    is_final: bool,
    /// This is `None` until it has had its chance to take effect.
    end: Option<&'static str>,
}

struct System<W> {
    shape: Shape,
    rng: SmallRng,
    out: W,
    key: u64,
    state: State,
    begun: u64,
}

pub fn write_history(shape: Shape, seed: u64, out: impl Write) -> io::Result<()> {
    let (rng, out) = (SmallRng::seed_from_u64(seed), io::BufWriter::with_capacity(1 << 16, out));
    let mut system = System { shape, rng, out, key: 0, state: State::default(), begun: 0 };
    let mut processes: Vec<usize> = (0..shape.clients).collect();
    while system.begun < shape.ops {
        system.run(&mut processes, shape.ops_per_key.min(shape.ops - system.begun), false)?;
        system.run(&mut processes, 2 * shape.nodes as u64 + 1, true)?;
        system.key += 1;
        system.state = State::default();
    }
    system.out.flush()
}

impl<W: Write> System<W> {
    /// At each tick a random client invokes, takes effect or completes.
    fn run(&mut self, processes: &mut [usize], mut left: u64, is_final: bool) -> io::Result<()> {
        let mut running: Vec<Option<Op>> = processes.iter().map(|_| None).collect();
        let mut open = 0;
        while left + open > 0 {
            let client = self.rng.random_range(0..processes.len());
            match &mut running[client] {
                None if left == 0 => {}
                idle @ None => {
                    let op = idle.insert(self.choose(is_final));
                    self.write(processes[client], "invoke", op)?;
                    (left, open) = (left - 1, open + 1);
                }
                Some(op @ Op { end: None, .. }) => self.take_effect(op),
                Some(op) => {
                    let end = op.end.unwrap_or_default();
                    self.write(processes[client], end, op)?;
                    processes[client] += if end == "info" { processes.len() } else { 0 };
                    (running[client], open) = (None, open - 1);
                }
            }
        }
        Ok(())
    }

    fn choose(&mut self, is_final: bool) -> Op {
        self.begun += u64::from(!is_final);
        let rng = &mut self.rng;
        let (f, value) = match (self.shape.model, is_final || rng.random_bool(self.shape.reads)) {
            (Builtin::UniqueIds, _) => ("generate", Value::Null),
            (Builtin::TotalQueue, true) => (if is_final { "drain" } else { "dequeue" }, Value::Null),
            (Builtin::TotalQueue, false) => ("enqueue", json!(self.begun)),
            (_, true) => ("read", Value::Null),
            (Builtin::Counter, _) => ("add", json!(rng.random_range(1..6))),
            (Builtin::PnCounter, _) => ("add", json!(rng.random_range(-5..6))),
            (Builtin::Bank, _) => {
                let [from, to] = [(); 2].map(|()| rng.random_range(0..ACCOUNTS));
                ("transfer", json!({"from": from, "to": to, "amount": rng.random_range(1..6)}))
            }
            _ => ("add", json!(self.begun)),
        };
        Op { f, value, is_final, end: None }
    }

    /// A mistake loses a write, repeats it or applies one that failed, or else spoils what is read.
    fn take_effect(&mut self, op: &mut Op) {
        let rng = &mut self.rng;
        let has_error = rng.random_bool(self.shape.errors);
        let mut end = if has_error { ["fail", "info"][rng.random_range(0..2)] } else { "ok" };
        let is_wrong = rng.random_bool(self.shape.mistakes);
        let rightly = usize::from(end == "ok" || (end == "info" && rng.random_bool(0.5)));
        let times = if is_wrong { rng.random_range(0..3) } else { rightly };
        let error = if is_wrong { rng.random_range(-3..4) } else { 0 };
        let State { elements, sum, gains } = &mut self.state;
        let result = match (op.f, self.shape.model) {
            ("add", Builtin::Counter | Builtin::PnCounter) => {
                *sum += op.value.as_i64().unwrap() * times as i64;
                None
            }
            ("add" | "enqueue", _) => {
                elements.extend(std::iter::repeat_n(op.value.as_u64().unwrap(), times));
                None
            }
            ("transfer", _) => {
                let [from, to, amount] = ["from", "to", "amount"].map(|field| op.value[field].as_i64().unwrap());
                if OPENING_BALANCE + gains[from as usize] < amount {
                    end = "fail";
                } else {
                    gains[from as usize] -= amount * times as i64;
                    gains[to as usize] += amount * times as i64;
                }
                None
            }
            ("generate", _) => {
                *sum += 1;
                Some(json!(*sum + error))
            }
            ("dequeue", _) => Some(json!(elements.drain(..times.min(elements.len())).next_back())),
            ("drain", _) => Some(elements.drain(..if times > 0 { elements.len() } else { 0 }).collect()),
            (_, Builtin::Counter | Builtin::PnCounter) => Some(json!(*sum + 5 * error)),
            (_, Builtin::Bank) => {
                let balance = |account| OPENING_BALANCE + gains[account] + if account == 0 { error } else { 0 };
                Some((0..ACCOUNTS).map(|account| (account.to_string(), balance(account))).collect())
            }
            _ => {
                let kept = elements.iter().copied().take(elements.len().saturating_sub(error.max(0) as usize));
                Some(kept.chain((error < -1).then_some(self.begun + 2)).collect())
            }
        };
        op.value = result.filter(|_| end == "ok").unwrap_or_else(|| op.value.take());
        op.end = Some(end);
    }

    fn write(&mut self, process: usize, kind: &str, Op { f, value, is_final, .. }: &Op) -> io::Result<()> {
        let Shape { ops, ops_per_key, nodes, marks, .. } = self.shape;
        write!(self.out, r#"{{"process":{process},"type":"{kind}","f":"{f}","value":{value}"#)?;
        if ops_per_key < ops {
            write!(self.out, r#","key":{}"#, self.key)?;
        }
        if let Some(node) = process.checked_rem(nodes) {
            write!(self.out, r#","node":"n{node}""#)?;
        }
        writeln!(self.out, "{}}}", if *is_final && marks { r#","final":true"# } else { "" })
    }
}
