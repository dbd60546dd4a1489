//! A simulated database, which gives histories of transactions at a known level.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::collections::HashMap;
use std::io::{self, Write};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Isolation {
    /// Each transaction happens at one moment.
    Strict,
    /// The same, but one that only reads may be up to so many commits behind.
    StaleReads(u64),
    /// It reads as of its start, and fails if another has written its keys since.
    Snapshots,
    /// Each read is as of some moment while it runs.
    ReadCommitted,
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub transactions: usize,
    pub clients: usize,
    /// In use at a time.
    pub keys: usize,
    pub writes_per_key: u64,
    pub most_steps: usize,
    pub info: f64,
    /// The share of the waits, before a transaction takes effect and after, that last some twenty times as long.
    pub stalls: f64,
    pub has_lists: bool,
    pub isolation: Isolation,
}

/// That of Elle's own benchmark.
pub const ELLE: Shape = Shape {
    transactions: 100_000,
    clients: 32,
    keys: 100,
    writes_per_key: 100,
    most_steps: 5,
    info: 0.01,
    stalls: 0.0,
    has_lists: true,
    isolation: Isolation::Strict,
};

#[derive(Clone, Debug, PartialEq)]
pub enum MicroOp {
    Write {
        key: usize,
        value: u64,
    },
    /// A register's read has at most one value.
    Read {
        key: usize,
        values: Vec<u64>,
    },
}

#[derive(Clone, Debug)]
pub struct Event {
    pub process: usize,
    pub kind: &'static str,
    pub steps: Vec<MicroOp>,
}

struct Written {
    commit: u64,
    value: u64,
}

enum Phase {
    Idle,
    Invoked,
    Began(u64),
    Ended(&'static str),
}

struct Database {
    shape: Shape,
    rng: ChaCha8Rng,
    live_keys: Vec<usize>,
    writes: Vec<u64>,
    store: HashMap<usize, Vec<Written>>,
    commits: u64,
}

impl Database {
    fn draw_step(&mut self) -> MicroOp {
        let slot = self.rng.random_range(0..self.shape.keys);
        if self.writes[self.live_keys[slot]] == self.shape.writes_per_key {
            self.live_keys[slot] = self.writes.len();
            self.writes.push(0);
        }
        let key = self.live_keys[slot];
        if self.rng.random_bool(0.5) {
            return MicroOp::Read { key, values: Vec::new() };
        }
        self.writes[key] += 1;
        MicroOp::Write { key, value: self.writes[key] }
    }

    fn commit(&mut self, steps: &mut [MicroOp], began: u64) -> bool {
        let written_key = |step: &MicroOp| if let MicroOp::Write { key, .. } = step { Some(*key) } else { None };
        let is_taken = |key| self.store.get(&key).and_then(|all| all.last()).is_some_and(|last| last.commit > began);
        if self.shape.isolation == Isolation::Snapshots && steps.iter().filter_map(written_key).any(is_taken) {
            return false;
        }
        let only_reads = steps.iter().all(|step| written_key(step).is_none());
        let mut as_of = match self.shape.isolation {
            Isolation::StaleReads(lag) if only_reads => self.commits.saturating_sub(self.rng.random_range(0..=lag)),
            Isolation::Snapshots | Isolation::ReadCommitted => began,
            _ => self.commits,
        };
        let commit = self.commits + 1;
        for step in steps {
            if self.shape.isolation == Isolation::ReadCommitted {
                as_of = self.rng.random_range(as_of..=self.commits);
            }
            match step {
                MicroOp::Write { key, value } => {
                    self.store.entry(*key).or_default().push(Written { commit, value: *value })
                }
                MicroOp::Read { key, values } => {
                    let all = self.store.get(key).map_or(&[][..], Vec::as_slice);
                    let as_of = if all.last().is_some_and(|last| last.commit == commit) { commit } else { as_of };
                    let seen = &all[..all.partition_point(|written| written.commit <= as_of)];
                    let shown = if self.shape.has_lists { seen } else { &seen[seen.len().saturating_sub(1)..] };
                    *values = shown.iter().map(|written| written.value).collect();
                }
            }
        }
        self.commits = commit;
        true
    }
}

pub fn simulate(shape: Shape, seed: u64, mut record: impl FnMut(&Event)) {
    let mut database = Database {
        shape,
        rng: ChaCha8Rng::seed_from_u64(seed),
        live_keys: (0..shape.keys).collect(),
        writes: vec![0; shape.keys],
        store: HashMap::new(),
        commits: 0,
    };
    let client = |process| (Phase::Idle, 0, Event { process, kind: "invoke", steps: Vec::new() });
    let mut clients: Vec<_> = (0..shape.clients).map(client).collect();
    let mut left = shape.transactions;
    while !clients.is_empty() {
        let number = database.rng.random_range(0..clients.len());
        let (phase, stall, event) = &mut clients[number];
        if *stall > 0 {
            *stall -= 1;
            continue;
        }
        if shape.stalls > 0.0 && database.rng.random_bool(shape.stalls) {
            *stall = database.rng.random_range(0..40);
        }
        *phase = match *phase {
            Phase::Idle if left == 0 => {
                clients.swap_remove(number);
                continue;
            }
            Phase::Idle => {
                left -= 1;
                event.kind = "invoke";
                event.steps =
                    (0..database.rng.random_range(1..=shape.most_steps)).map(|_| database.draw_step()).collect();
                record(event);
                Phase::Invoked
            }
            Phase::Invoked => Phase::Began(database.commits),
            Phase::Began(began) if database.rng.random_bool(shape.info) => {
                let _ = database.rng.random_bool(0.5) && database.commit(&mut event.steps.clone(), began);
                Phase::Ended("info")
            }
            Phase::Began(began) => Phase::Ended(if database.commit(&mut event.steps, began) { "ok" } else { "fail" }),
            Phase::Ended(kind) => {
                event.kind = kind;
                record(event);
                event.process += if kind == "info" { shape.clients } else { 0 };
                Phase::Idle
            }
        };
    }
}

impl Event {
    pub fn write(&self, out: &mut impl Write, has_lists: bool) -> io::Result<()> {
        write!(out, r#"{{"process":{},"type":"{}","f":"txn","value":["#, self.process, self.kind)?;
        for (place, step) in self.steps.iter().enumerate() {
            out.write_all(if place > 0 { b"," } else { b"" })?;
            match step {
                MicroOp::Write { key, value } => {
                    write!(out, r#"["{}",{key},{value}]"#, if has_lists { "append" } else { "w" })
                }
                MicroOp::Read { key, values } if values.is_empty() => write!(out, r#"["r",{key},null]"#),
                MicroOp::Read { key, values } if has_lists => {
                    write!(out, r#"["r",{key},{}]"#, serde_json::to_string(values)?)
                }
                MicroOp::Read { key, values } => write!(out, r#"["r",{key},{}]"#, values[0]),
            }?;
        }
        writeln!(out, "]}}")
    }
}

pub fn write_history(shape: Shape, seed: u64, out: impl Write) {
    let mut out = io::BufWriter::new(out);
    simulate(shape, seed, |event| event.write(&mut out, shape.has_lists).unwrap());
    out.flush().unwrap();
}
