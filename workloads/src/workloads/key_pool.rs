//! The keys that transactions and logs use: a few at a time, each in a slot, and each retired after some writes.

use crate::api::Client;

pub struct KeyPool {
    /// Each slot's key, and how often that has been written.
    slots: Vec<(u64, u64)>,
    most_writes: u64,
    /// The keys below this number have been handed out.
    pub used: u64,
}

impl KeyPool {
    pub fn new(slots: u64, most_writes: u64) -> KeyPool {
        KeyPool { slots: (0..slots).map(|key| (key, 0)).collect(), most_writes, used: slots }
    }

    /// The lesser of two draws, which makes some keys hot.
    pub fn linear_slot(&self, client: &mut Client) -> usize {
        let slots = 0..self.slots.len() as u64;
        client.draw(slots.clone()).min(client.draw(slots)) as usize
    }

    /// Each slot is half as likely as the one before, as in Maelstrom.
    pub fn exponential_slot(&self, client: &mut Client) -> usize {
        client.draw(1..u64::MAX).trailing_zeros() as usize % self.slots.len()
    }

    pub fn key(&self, slot: usize) -> u64 {
        self.slots[slot].0
    }

    /// The key to write, and a value from 1 that is unique for it.
    pub fn write(&mut self, slot: usize) -> (u64, u64) {
        if self.slots[slot].1 == self.most_writes {
            self.slots[slot] = (self.fresh(), 0);
        }
        self.slots[slot].1 += 1;
        self.slots[slot]
    }

    /// A key that nothing else will use.
    pub fn fresh(&mut self) -> u64 {
        self.used += 1;
        self.used - 1
    }
}
