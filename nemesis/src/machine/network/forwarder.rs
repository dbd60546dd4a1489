//! Takes packets from a packet socket, and sends them on as their links' effects allow.

use super::links::Effect;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{LinkAddr, MsgFlags, SockaddrLike, recvfrom, sendto};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::Instant;

/// More are dropped, as by a full queue.
const MOST_DELAYED: usize = 50_000;

/// A send that fails is a lost packet.
pub(crate) struct Forwarder<'a, Address> {
    input: &'a OwnedFd,
    output: &'a OwnedFd,
    rng: ChaCha8Rng,
    /// By when they are due, and then by when they were put here.
    delayed: BTreeMap<(Instant, u64), (Vec<u8>, Address)>,
    serial: u64,
}

impl<'a, Address: SockaddrLike + Copy> Forwarder<'a, Address> {
    pub fn new(input: &'a OwnedFd, output: &'a OwnedFd, seed: u64) -> Self {
        Forwarder { input, output, rng: ChaCha8Rng::seed_from_u64(seed), delayed: BTreeMap::new(), serial: 0 }
    }

    pub fn holds_packets(&self) -> bool {
        !self.delayed.is_empty()
    }

    /// Sends what is due, and gives the next packet with where it came from. If there is none it waits a short while,
    /// and a shorter one if a packet may come due.
    pub fn receive<'b>(&mut self, buffer: &'b mut [u8]) -> Option<(&'b mut [u8], LinkAddr)> {
        while let Some(first) = self.delayed.first_entry().filter(|first| first.key().0 <= Instant::now()) {
            let (packet, to) = first.remove();
            let _ = sendto(self.output.as_raw_fd(), &packet, &to, MsgFlags::empty());
        }
        if let Ok((length, Some(source))) = recvfrom(self.input.as_raw_fd(), buffer) {
            return Some((&mut buffer[..length], source));
        }
        let timeout = PollTimeout::from(if self.holds_packets() { 1u8 } else { 200 });
        let _ = poll(&mut [PollFd::new(self.input.as_fd(), PollFlags::POLLIN)], timeout);
        None
    }

    pub fn send(&mut self, packet: &[u8], to: Address, effect: Effect) {
        for delay in effect.deliveries(&mut self.rng) {
            if delay.is_zero() {
                let _ = sendto(self.output.as_raw_fd(), packet, &to, MsgFlags::empty());
            } else if self.delayed.len() < MOST_DELAYED {
                self.serial += 1;
                self.delayed.insert((Instant::now() + delay, self.serial), (packet.into(), to));
            }
        }
    }
}
