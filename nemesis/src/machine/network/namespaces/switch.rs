//! Forwards IP packets between the hub's ports, through the link table.
//!
//! The hosts use no ARP or neighbour discovery, whose timeouts would outlast a partition and turn its silence into
//! errors. So the switch goes by a packet's IP address, and fills in the destination's MAC address itself.

use super::addresses::Addresses;
use super::frame::Frame;
use crate::Links;
use crate::machine::network::forwarder::Forwarder;
use crate::machine::simulated::{Crossing, Fate, Request, is_simulated};
use anyhow::Result;
use nix::libc;
use nix::sys::socket::{LinkAddr, SockaddrLike, setsockopt, sockopt::RcvBuf};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use std::collections::BTreeMap;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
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
        let thread = std::thread::Builder::new().name("switch".into());
        if is_simulated() {
            let (ours, theirs) = UnixDatagram::pair()?;
            Request::Switch { socket: theirs.as_raw_fd() }.send()?;
            thread.spawn(move || running.decide_fates(&ours))?;
        } else {
            thread.spawn(move || running.forward())?;
        }
        Ok(switch)
    }

    pub fn connect(&self, name: &str, number: u8, index: u32) {
        // SAFETY: all zeros is a valid value.
        let zeros: libc::sockaddr_ll = unsafe { std::mem::zeroed() };
        let raw = libc::sockaddr_ll { sll_family: libc::AF_PACKET as u16, sll_ifindex: index as i32, ..zeros };
        // SAFETY: it is a whole `sockaddr_ll`.
        let interface = unsafe { LinkAddr::from_raw((&raw const raw).cast(), None) }.expect("the family is right");
        let port = Port { host: self.links.host(name), addresses: Addresses::of(number), interface };
        self.ports.lock().unwrap().insert(number, port);
    }

    pub fn disconnect(&self, number: u8) {
        self.ports.lock().unwrap().remove(&number);
        if is_simulated() {
            Request::CutPower { host: number }.send().expect("the simulator has the hosts");
        }
    }

    pub fn is_connected(&self, number: u8) -> bool {
        self.ports.lock().unwrap().contains_key(&number)
    }

    pub fn overflows(&self) -> u32 {
        // Nothing reads the socket, which gets only the kernel's own chatter.
        if is_simulated() {
            return 0;
        }
        let mut stats = libc::tpacket_stats { tp_packets: 0, tp_drops: 0 };
        let (socket, mut size) = (self.socket.as_raw_fd(), size_of_val(&stats) as libc::socklen_t);
        // SAFETY: the kernel writes at most `size` bytes to `stats`.
        unsafe {
            libc::getsockopt(socket, libc::SOL_PACKET, libc::PACKET_STATISTICS, (&raw mut stats).cast(), &mut size)
        };
        stats.tp_drops
    }

    /// A simulator carries the packets itself, and only asks what becomes of each. This lasts as long as the process.
    fn decide_fates(&self, simulator: &UnixDatagram) -> std::io::Result<()> {
        let (mut question, mut rng) = ([0; Crossing::BYTES], ChaCha8Rng::seed_from_u64(0));
        loop {
            match simulator.recv(&mut question) {
                Err(error) if error.kind() == std::io::ErrorKind::Interrupted => continue,
                received => received?,
            };
            let Crossing { from, to, has_payload } = Crossing::from_bytes(question);
            let hosts = [from, to].map(|number| self.ports.lock().unwrap().get(&number).map(|port| port.host));
            let effect = hosts[0].zip(hosts[1]).map(|(from, to)| self.links.cross(from, to, has_payload.into()));
            simulator.send(&Fate(effect.and_then(|effect| effect.deliveries(&mut rng).min())).to_bytes())?;
        }
    }

    fn forward(self: Arc<Self>) {
        let mut buffer = vec![0; 1 << 16];
        let mut forwarder = Forwarder::new(&self.socket, &self.socket, 0);
        while Arc::strong_count(&self) > 1 {
            let Some((bytes, source)) = forwarder.receive(&mut buffer) else { continue };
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
                forwarder.send(bytes, to.interface, self.links.cross(from, to.host, payload));
            }
        }
    }
}
