//! Which key a request goes to.

use crate::api::{Client, Setup, Sharding};
use checker::events::Outcome;
use std::collections::HashMap;

/// Bounds the length of an appended value, and the work of checking one key.
const WRITES_PER_KEY: u32 = 150;
/// A client stays on a slot for about this many requests. If it chose afresh each time, every
/// client would soon be waiting on the one group that is down, and the others would get no load.
const STAY: f64 = 50.0;

/// The operations that a key gets beyond the plain load. Most get none, since unique values alone show the most.
#[derive(Clone, Copy, PartialEq)]
pub enum ExtraOps {
    None,
    Deletes,
    /// `cas` in place of appends, and deletes.
    Swaps,
}

#[derive(Clone)]
pub struct Key {
    pub name: String,
    pub extra_ops: ExtraOps,
    /// Nobody has read it since the last fault event. If that lost a write, a blind write now would hide the loss.
    pub is_unread: bool,
}

struct Slot {
    key: Key,
    shard: Option<u32>,
    writes: u32,
    /// How many fault events came before the latest successful read was sent.
    read_after: u64,
}

/// A few keys are in use at a time, each in a slot. The seed decides a client's slots; which key a
/// slot has reached depends on how far all the clients have got.
pub struct Keys {
    slots: Vec<Slot>,
    used: Vec<String>,
    /// Each client's slot.
    staying: HashMap<usize, usize>,
    /// How many fault events came before each client's last request.
    sent_after: HashMap<usize, u64>,
    sharding: Option<Sharding>,
    next: u64,
}

impl Keys {
    pub fn new(setup: &Setup) -> Keys {
        let mut keys = Keys {
            slots: Vec::new(),
            used: Vec::new(),
            staying: HashMap::new(),
            sent_after: HashMap::new(),
            sharding: setup.sharding,
            next: 0,
        };
        for place in 0..(setup.settings.concurrency / 3).max(1) {
            let slot = keys.fresh(place, 0);
            keys.slots.push(slot);
        }
        keys
    }

    /// No two slots share a shard while there are shards enough, so that every group has load.
    fn fresh(&mut self, place: usize, fault_events: u64) -> Slot {
        let must_share =
            self.sharding.is_none_or(|sharding| self.slots.len().max(place + 1) > sharding.shards as usize);
        loop {
            let key = format!("k{}", self.next);
            self.next += 1;
            let shard = self.sharding.map(|sharding| sharding.shard_of(&key));
            let is_taken = self.slots.iter().enumerate().any(|(other, slot)| other != place && slot.shard == shard);
            if must_share || !is_taken {
                let extra_ops =
                    [ExtraOps::None, ExtraOps::Deletes, ExtraOps::None, ExtraOps::Swaps][self.used.len() % 4];
                self.used.push(key.clone());
                let key = Key { name: key, extra_ops, is_unread: false };
                return Slot { key, shard, writes: 0, read_after: fault_events };
            }
        }
    }

    /// Call it once for each request, before `choose`.
    pub fn note_last_read(&mut self, client: &Client) {
        let sent_after = self.sent_after.insert(client.number, client.fault_events).unwrap_or(0);
        if let Some((request, Outcome::Ok(_))) = &client.last
            && request.is_read()
            && let Some(slot) = self.slots.iter_mut().find(|slot| request.key.as_ref() == Some(&slot.key.name))
        {
            slot.read_after = slot.read_after.max(sent_after);
        }
    }

    pub fn choose(&mut self, client: &mut Client, writes: bool) -> Key {
        let roams = client.chance(1.0 / STAY);
        let elsewhere = client.draw(0..self.slots.len() as u64) as usize;
        let place = self.staying.entry(client.number).or_insert(client.number % self.slots.len());
        if roams || client.is_reader {
            *place = elsewhere;
        }
        let place = *place;
        if writes && self.slots[place].writes == WRITES_PER_KEY {
            self.slots[place] = self.fresh(place, client.fault_events);
        }
        let slot = &mut self.slots[place];
        slot.writes += u32::from(writes);
        Key { is_unread: slot.read_after < client.fault_events, ..slot.key.clone() }
    }

    pub fn all(&self) -> impl Iterator<Item = String> {
        self.used.iter().cloned()
    }
}
