//! Loses, delays, duplicates and reorders the packets that come into a real host.
//!
//! A packet socket sees them before the firewall does. So the firewall drops them all, and this hands those that are to
//! arrive back to the kernel, through loopback. Unlike netem, that needs no kernel module and leaves the host's own
//! queueing alone, and its effects are the very ones that the local switch applies.

use crate::machine::network::forwarder::Forwarder;
use crate::machine::network::links::Effect;
use anyhow::{Context, Result};
use etherparse::checksum::Sum16BitWords;
use etherparse::{IpNumber, Ipv4HeaderSlice};
use nix::libc;
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, SockaddrIn, setsockopt, socket, sockopt};
use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::OwnedFd;
use std::sync::Arc;

/// Applies one set of effects until it is dropped. The packets that it then still holds arrive when they are due.
pub struct Shaper {
    own_address: Ipv4Addr,
    ssh_port: u16,
    /// By the packets' source.
    effects: HashMap<Ipv4Addr, Effect>,
    capture: OwnedFd,
    inject: OwnedFd,
}

impl Shaper {
    pub fn start(own_address: Ipv4Addr, ssh_port: u16, effects: HashMap<Ipv4Addr, Effect>) -> Result<Arc<Shaper>> {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let open = |family, kind, protocol| {
            socket(family, kind, flags, protocol)
                .context("packet needs raw sockets: log in as root with --username, or leave that fault out")
        };
        let capture = open(AddressFamily::Packet, SockType::Datagram, SockProtocol::EthIp)?;
        let inject = open(AddressFamily::Inet, SockType::Raw, SockProtocol::Raw)?;
        setsockopt(&capture, sockopt::RcvBuf, &(16 << 20))?;
        let shaper = Arc::new(Shaper { own_address, ssh_port, effects, capture, inject });
        let running = shaper.clone();
        std::thread::Builder::new().name("shaper".into()).spawn(move || running.forward())?;
        Ok(shaper)
    }

    fn forward(self: Arc<Self>) {
        let mut buffer = vec![0; 1 << 16];
        let mut forwarder = Forwarder::new(&self.capture, &self.inject, self.own_address.to_bits().into());
        let to = SockaddrIn::from(SocketAddrV4::new(self.own_address, 0));
        let is_wanted = || Arc::strong_count(&self) > 1;
        while is_wanted() || forwarder.holds_packets() {
            let Some((bytes, link)) = forwarder.receive(&mut buffer) else { continue };
            let is_ours = is_wanted() && link.hatype() != libc::ARPHRD_LOOPBACK;
            if is_ours && let Some((effect, packet)) = self.take(bytes) {
                forwarder.send(packet, to, effect);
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
