//! Loses, delays, duplicates and reorders the packets that come into a real host.
//!
//! A packet socket sees them before the firewall does. So the firewall drops them all, and this hands those that are to
//! arrive back to the kernel, through loopback. Unlike netem, that needs no kernel module and leaves the host's own
//! queueing alone, and its effects are the very ones that the local switch applies.

use crate::machine::network::delayed::Delayed;
use crate::machine::network::links::Effect;
use anyhow::{Context, Result};
use etherparse::checksum::Sum16BitWords;
use etherparse::{IpNumber, Ipv4HeaderSlice};
use nix::libc;
use nix::sys::socket::{
    AddressFamily, LinkAddr, MsgFlags, SockFlag, SockProtocol, SockType, SockaddrIn, recvfrom, sendto, setsockopt,
    socket, sockopt::RcvBuf,
};
use rand::SeedableRng;
use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Arc, Weak};

/// Applies one set of effects until it is dropped. The packets that it then still holds arrive when they are due.
pub struct Shaper {
    _is_wanted: Arc<()>,
}

struct Worker {
    own_address: Ipv4Addr,
    ssh_port: u16,
    /// By the packets' source.
    effects: HashMap<Ipv4Addr, Effect>,
    capture: OwnedFd,
    inject: OwnedFd,
}

impl Shaper {
    pub fn start(own_address: Ipv4Addr, ssh_port: u16, effects: HashMap<Ipv4Addr, Effect>) -> Result<Shaper> {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let open = |family, kind, protocol| {
            socket(family, kind, flags, protocol)
                .context("packet needs raw sockets: log in as root with --username, or leave that fault out")
        };
        let capture = open(AddressFamily::Packet, SockType::Datagram, SockProtocol::EthIp)?;
        let inject = open(AddressFamily::Inet, SockType::Raw, SockProtocol::Raw)?;
        setsockopt(&capture, RcvBuf, &(16 << 20))?;
        let worker = Worker { own_address, ssh_port, effects, capture, inject };
        let is_wanted = Arc::new(());
        let watched = Arc::downgrade(&is_wanted);
        std::thread::Builder::new().name("shaper".into()).spawn(move || worker.forward(&watched))?;
        Ok(Shaper { _is_wanted: is_wanted })
    }
}

impl Worker {
    fn forward(self, is_wanted: &Weak<()>) {
        let mut buffer = vec![0; 1 << 16];
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(self.own_address.to_bits().into());
        let mut delayed = Delayed::<Vec<u8>>::new();
        let to = SockaddrIn::from(SocketAddrV4::new(self.own_address, 0));
        while is_wanted.strong_count() > 0 || !delayed.is_empty() {
            while let Some(packet) = delayed.pop_due() {
                // A send that fails is a lost packet.
                let _ = sendto(self.inject.as_raw_fd(), &packet, &to, MsgFlags::empty());
            }
            let Ok((length, Some(link))) = recvfrom::<LinkAddr>(self.capture.as_raw_fd(), &mut buffer) else {
                delayed.wait_for(&self.capture);
                continue;
            };
            let is_ours = is_wanted.strong_count() > 0 && link.hatype() != libc::ARPHRD_LOOPBACK;
            if let Some((effect, packet)) = is_ours.then(|| self.take(&mut buffer[..length])).flatten() {
                effect.deliveries(&mut rng).for_each(|delay| delayed.push(delay, packet.into()));
            }
        }
    }

    /// If the firewall is going to drop this packet for us: its effect, and the packet as it is to be handed back.
    fn take<'a>(&self, bytes: &'a mut [u8]) -> Option<(Effect, &'a [u8])> {
        let header = Ipv4HeaderSlice::from_slice(bytes).ok()?.to_header();
        let effect =
            *self.effects.get(&header.source.into()).filter(|_| header.destination == self.own_address.octets())?;
        // A short frame is padded.
        let packet = bytes.get_mut(..header.total_len.into())?;
        let segment = packet.get_mut(header.header_len()..)?;
        let checksum_at = match header.protocol {
            _ if header.is_fragmenting_payload() => return Some((effect, packet)),
            IpNumber::TCP if segment.get(..4)?.chunks(2).any(|port| port == self.ssh_port.to_be_bytes()) => {
                return None;
            }
            IpNumber::TCP => 16,
            IpNumber::UDP => 6,
            _ => return Some((effect, packet)),
        };
        // Virtual interfaces leave the checksum unfinished, and so does the merging of segments as they come in.
        segment.get_mut(checksum_at..checksum_at + 2)?.fill(0);
        let pseudo_header = Sum16BitWords::new()
            .add_4bytes(header.source)
            .add_4bytes(header.destination)
            .add_2bytes([0, header.protocol.0])
            .add_2bytes((segment.len() as u16).to_be_bytes());
        let checksum = pseudo_header.add_slice(segment).to_ones_complement_with_no_zero();
        segment[checksum_at..checksum_at + 2].copy_from_slice(&checksum.to_ne_bytes());
        Some((effect, packet))
    }
}
