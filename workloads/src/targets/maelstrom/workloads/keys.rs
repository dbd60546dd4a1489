//! The keys that transactions and logs use: a few at a time, some hot, each retired after some writes.

use crate::api::Client;
use crate::targets::maelstrom::options::Options;

pub(super) struct Write {
    pub key: u64,
    /// From 1, and unique for the key.
    pub value: u64,
}

pub(super) struct Keys {
    /// The last write to each live key.
    live: Vec<Write>,
    used: u64,
    most_writes: u64,
}

impl Keys {
    pub fn new(options: &Options) -> Keys {
        let used = options.key_count.into();
        let live = (0..used).map(|key| Write { key, value: 0 }).collect();
        Keys { live, used, most_writes: options.max_writes_per_key.into() }
    }

    /// Each is half as likely as the one before.
    fn slot(&self, client: &mut Client) -> usize {
        client.draw(1..u64::MAX).trailing_zeros() as usize % self.live.len()
    }

    pub fn for_read(&self, client: &mut Client) -> u64 {
        self.live[self.slot(client)].key
    }

    pub fn for_write(&mut self, client: &mut Client) -> Write {
        let slot = self.slot(client);
        if self.live[slot].value == self.most_writes {
            self.live[slot] = Write { key: self.fresh(), value: 0 };
        }
        self.live[slot].value += 1;
        Write { ..self.live[slot] }
    }

    /// One that nothing else will use.
    pub fn fresh(&mut self) -> u64 {
        self.used += 1;
        self.used - 1
    }
}
