//! Forwards IPv4 frames between the hub's ports, through the link table.

use crate::Links;
use anyhow::Result;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{LinkAddr, MsgFlags, SockaddrLike, recvfrom, sendto, setsockopt, sockopt::RcvBuf};
use rand::SeedableRng;
use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::{Arc, RwLock};
use std::time::Instant;

/// Frames that may be waiting out a delay. More are dropped, as by a full queue.
const DELAYED_FRAMES: usize = 50_000;

struct Port {
    host: usize,
    address: Ipv4Addr,
    interface: LinkAddr,
}

pub(super) struct Switch {
    socket: OwnedFd,
    links: Links,
    ports: RwLock<Vec<Port>>,
}

impl Switch {
    /// Its thread runs until the switch is dropped.
    pub fn start(links: Links, socket: OwnedFd) -> Result<Arc<Switch>> {
        setsockopt(&socket, RcvBuf, &(16 << 20))?;
        let switch = Arc::new(Switch { socket, links, ports: RwLock::default() });
        let running = switch.clone();
        std::thread::Builder::new().name("switch".into()).spawn(move || running.forward())?;
        Ok(switch)
    }

    pub fn connect(&self, name: &str, address: Ipv4Addr, index: u32) {
        let raw = libc::sockaddr_ll {
            sll_family: libc::AF_PACKET as u16,
            sll_protocol: 0,
            sll_ifindex: index as i32,
            sll_hatype: 0,
            sll_pkttype: 0,
            sll_halen: 0,
            sll_addr: [0; 8],
        };
        // SAFETY: it is a whole `sockaddr_ll`.
        let interface = unsafe { LinkAddr::from_raw((&raw const raw).cast(), None) }.expect("the family is right");
        self.ports.write().unwrap().push(Port { host: self.links.host(name), address, interface });
    }

    pub fn overflows(&self) -> u32 {
        let (mut stats, mut size) =
            (libc::tpacket_stats { tp_packets: 0, tp_drops: 0 }, size_of::<libc::tpacket_stats>() as libc::socklen_t);
        // SAFETY: the kernel writes at most `size` bytes to `stats`.
        unsafe {
            libc::getsockopt(
                self.socket.as_raw_fd(),
                libc::SOL_PACKET,
                libc::PACKET_STATISTICS,
                (&raw mut stats).cast(),
                &mut size,
            )
        };
        stats.tp_drops
    }

    fn forward(self: Arc<Self>) {
        let mut buffer = vec![0; 1 << 16];
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        let socket = self.socket.as_raw_fd();
        let mut delayed = BTreeMap::<(Instant, u64), (Vec<u8>, LinkAddr)>::new();
        // A send that fails is a lost packet.
        let send = |frame: &[u8], to: &LinkAddr| sendto(socket, frame, to, MsgFlags::empty()).unwrap_or(0);
        for serial in (0u64..).take_while(|_| Arc::strong_count(&self) > 1) {
            while let Some((frame, to)) =
                delayed.first_entry().filter(|first| first.key().0 <= Instant::now()).map(|first| first.remove())
            {
                send(&frame, &to);
            }
            let Ok((length, Some(source))) = recvfrom::<LinkAddr>(socket, &mut buffer) else {
                let timeout = if delayed.is_empty() { PollTimeout::from(200u8) } else { 1u8.into() };
                let _ = poll(&mut [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)], timeout);
                continue;
            };
            let frame = &buffer[..length];
            // The type field of the Ethernet header, and the destination in the IPv4 header.
            let (Some([8, 0]), Some(destination)) = (frame.get(12..14), frame.get(30..34)) else { continue };
            let ports = self.ports.read().unwrap();
            let from = ports
                .iter()
                .find(|port| port.interface.ifindex() == source.ifindex() && source.pkttype() != libc::PACKET_OUTGOING);
            let (Some(from), Some(to)) = (from, ports.iter().find(|port| port.address.octets() == destination)) else {
                continue;
            };
            let payload = payload_length(&frame[14..]).unwrap_or(0);
            for (copy, delay) in (0..).zip(self.links.cross(from.host, to.host, payload).deliveries(&mut rng)) {
                if delay.is_zero() {
                    send(frame, &to.interface);
                } else if delayed.len() < DELAYED_FRAMES {
                    delayed.insert((Instant::now() + delay, 2 * serial + copy), (frame.into(), to.interface));
                }
            }
        }
    }
}

/// How many bytes of a program's data an IPv4 packet carries over TCP or UDP.
fn payload_length(packet: &[u8]) -> Option<usize> {
    let ip_header = 4 * usize::from(packet.first()? & 0xf);
    let transport_header = match *packet.get(9)? {
        6 => 4 * usize::from(packet.get(ip_header + 12)? >> 4),
        17 => 8,
        _ => return None,
    };
    packet.len().checked_sub(ip_header + transport_header)
}
