//! Packets that are waiting out a delay.

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

/// More are dropped, as by a full queue.
const MOST_PACKETS: usize = 50_000;

pub(crate) struct Delayed<Packet> {
    /// By when they are due, and then by when they were put here.
    packets: BTreeMap<(Instant, u64), Packet>,
    serial: u64,
}

impl<Packet> Delayed<Packet> {
    pub fn new() -> Self {
        Delayed { packets: BTreeMap::new(), serial: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.packets.is_empty()
    }

    pub fn push(&mut self, delay: Duration, packet: Packet) {
        if self.packets.len() < MOST_PACKETS {
            self.serial += 1;
            self.packets.insert((Instant::now() + delay, self.serial), packet);
        }
    }

    pub fn pop_due(&mut self) -> Option<Packet> {
        self.packets.first_entry().filter(|first| first.key().0 <= Instant::now()).map(|first| first.remove())
    }

    /// Waits a short while for the socket to be readable, and a shorter one if a packet may come due.
    pub fn wait_for(&self, socket: impl AsFd) {
        let timeout = PollTimeout::from(if self.is_empty() { 200u8 } else { 1 });
        let _ = poll(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLIN)], timeout);
    }
}
