//! Forwards IP packets between the hub's ports, through the link table.
//!
//! The hosts use no ARP or neighbour discovery, whose timeouts would outlast a partition and turn its silence into
//! errors. So the switch goes by a packet's IP address, and fills in the destination's MAC address itself.

use super::addresses::Addresses;
use super::frame::Frame;
use crate::Links;
use crate::machine::network::delayed::Delayed;
use anyhow::Result;
use nix::libc;
use nix::sys::socket::{LinkAddr, MsgFlags, SockaddrLike, recvfrom, sendto, setsockopt, sockopt::RcvBuf};
use rand::SeedableRng;
use std::collections::BTreeMap;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex};

struct Port {
    host: usize,
    addresses: Addresses,
    interface: LinkAddr,
}

pub(super) struct Switch {
    socket: OwnedFd,
    links: Links,
    /// By their hosts' numbers. A host that has lost power has none.
    ports: Mutex<BTreeMap<u8, Port>>,
}

impl Switch {
    /// Its thread runs until the switch is dropped.
    pub fn start(links: Links, socket: OwnedFd) -> Result<Arc<Switch>> {
        setsockopt(&socket, RcvBuf, &(16 << 20))?;
        let switch = Arc::new(Switch { socket, links, ports: Mutex::default() });
        let running = switch.clone();
        std::thread::Builder::new().name("switch".into()).spawn(move || running.forward())?;
        Ok(switch)
    }

    pub fn connect(&self, name: &str, number: u8, index: u32) {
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
        let port = Port { host: self.links.host(name), addresses: Addresses::of(number), interface };
        self.ports.lock().unwrap().insert(number, port);
    }

    pub fn disconnect(&self, number: u8) {
        self.ports.lock().unwrap().remove(&number);
    }

    pub fn is_connected(&self, number: u8) -> bool {
        self.ports.lock().unwrap().contains_key(&number)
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
        let mut delayed = Delayed::<(Vec<u8>, LinkAddr)>::new();
        // A send that fails is a lost packet.
        let send = |frame: &[u8], to: &LinkAddr| sendto(socket, frame, to, MsgFlags::empty()).unwrap_or(0);
        while Arc::strong_count(&self) > 1 {
            while let Some((frame, to)) = delayed.pop_due() {
                send(&frame, &to);
            }
            let Ok((length, Some(source))) = recvfrom::<LinkAddr>(socket, &mut buffer) else {
                delayed.wait_for(&self.socket);
                continue;
            };
            let bytes = &mut buffer[..length];
            let Some(frame) = Frame::parse(bytes).filter(|_| source.pkttype() != libc::PACKET_OUTGOING) else {
                continue;
            };
            let ports = self.ports.lock().unwrap();
            let Some(from) = ports.values().find(|port| port.interface.ifindex() == source.ifindex()) else {
                continue;
            };
            let (from, group_mac) = (from.host, frame.group_mac());
            // What is sent to everyone is no answer to any one client.
            let payload = if group_mac.is_some() { 0 } else { frame.payload };
            // A sender's kernel gives it its own copy of a broadcast.
            let is_receiver = |port: &&Port| {
                if group_mac.is_some() { port.host != from } else { port.addresses.has(frame.destination) }
            };
            for to in ports.values().filter(is_receiver) {
                bytes[..6].copy_from_slice(&group_mac.unwrap_or(to.addresses.mac));
                for delay in self.links.cross(from, to.host, payload).deliveries(&mut rng) {
                    if delay.is_zero() {
                        send(bytes, &to.interface);
                    } else {
                        delayed.push(delay, (bytes.to_vec(), to.interface));
                    }
                }
            }
        }
    }
}
