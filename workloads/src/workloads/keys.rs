//! Which key a request goes to.

use super::clients::Client;
use rand::RngExt;
use reports::Settings;
use std::collections::HashMap;
use system::ShardId;

/// Bounds the length of an appended value, and the work of checking one key.
const WRITES_PER_KEY: u32 = 150;
/// A client stays on a slot for about this many requests. If it chose afresh each time, every
/// client would soon be waiting on the one group that is down, and the others would get no load.
const STAY: u32 = 50;

/// A few keys are in use at a time, each in a slot. The seed decides a client's slots; which key a
/// slot has reached depends on how far all the clients have got.
pub struct Keys {
    /// Each slot's key, and the writes that it has had.
    slots: Vec<(String, u32)>,
    used: Vec<String>,
    staying: HashMap<usize, usize>,
    shards: usize,
    next: u64,
}

impl Keys {
    pub fn new(settings: &Settings) -> Keys {
        let mut keys = Keys {
            slots: Vec::new(),
            used: Vec::new(),
            staying: HashMap::new(),
            shards: settings.shards as usize,
            next: 0,
        };
        for slot in 0..(settings.concurrency / 3).max(1) {
            let key = keys.fresh(slot);
            keys.slots.push((key, 0));
        }
        keys
    }

    /// No two slots share a shard while there are shards enough, so that every group has load.
    fn fresh(&mut self, slot: usize) -> String {
        loop {
            let key = format!("k{}", self.next);
            self.next += 1;
            let shard = ShardId::of(&key, self.shards);
            let taken =
                |(other, (key, _)): (usize, &(String, u32))| other != slot && ShardId::of(key, self.shards) == shard;
            if self.slots.len().max(slot + 1) > self.shards || !self.slots.iter().enumerate().any(taken) {
                self.used.push(key.clone());
                return key;
            }
        }
    }

    pub fn choose(&mut self, client: &mut Client, writes: bool) -> String {
        let (roaming, elsewhere) = (client.rng.random_ratio(1, STAY), client.rng.random_range(0..self.slots.len()));
        let slot = self.staying.entry(client.number).or_insert(client.number % self.slots.len());
        if roaming || client.is_reader {
            *slot = elsewhere;
        }
        let slot = *slot;
        if writes && self.slots[slot].1 == WRITES_PER_KEY {
            self.slots[slot] = (self.fresh(slot), 0);
        }
        self.slots[slot].1 += u32::from(writes);
        self.slots[slot].0.clone()
    }

    pub fn all(&self) -> impl Iterator<Item = String> {
        self.used.iter().cloned()
    }
}
