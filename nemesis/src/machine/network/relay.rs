//! A network for UDP programs that needs no privileges.
//!
//! Each host has a socket of its own and an advertised address, which the relay owns. A packet's
//! source names its sender, and the relay forwards it from the sender's advertised address. So a
//! host must dial and accept on the one socket.

use crate::Links;
use anyhow::Result;
use nix::sys::socket::{setsockopt, sockopt::RcvBuf};
use rand::SeedableRng;
use std::cell::RefCell;
use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::rc::Rc;
use tokio::sync::mpsc;
use tokio::task::{LocalSet, spawn_local};

/// Packets that may be waiting out a delay. More are dropped, as by a full queue.
const DELAYED_PACKETS: usize = 50_000;

struct Host {
    id: usize,
    real: SocketAddr,
    advertised: UdpSocket,
}

enum Change {
    Add(Host),
    Remove { id: usize },
}

/// Forwards packets on a thread of its own until it is dropped.
pub struct Relay {
    links: Links,
    address: Ipv4Addr,
    changes: mpsc::UnboundedSender<Change>,
}

impl Relay {
    /// Starts a relay that obeys `links`, on an address of this machine that all its hosts can reach.
    pub fn start(links: Links, address: Ipv4Addr) -> Result<Relay> {
        let (changes, mut wanted) = mpsc::unbounded_channel();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let table = links.clone();
        let mut forward_all = async move || {
            let senders = Rc::new(RefCell::new(HashMap::new()));
            let mut tasks = HashMap::new();
            while let Some(change) = wanted.recv().await {
                match change {
                    Change::Add(host) => {
                        let host = Rc::new(host);
                        senders.borrow_mut().insert(host.real, host.clone());
                        tasks.insert(host.id, spawn_local(forward(host, senders.clone(), table.clone())));
                    }
                    Change::Remove { id } => {
                        senders.borrow_mut().retain(|_, host| host.id != id);
                        tasks.remove(&id).inspect(|task| task.abort());
                    }
                }
            }
        };

        std::thread::Builder::new()
            .name("relay".into())
            .spawn(move || LocalSet::new().block_on(&runtime, forward_all()))?;
        Ok(Relay { links, address, changes })
    }

    /// Adds a host in this process. It gives the socket that the host must use, and the address at which others reach it.
    pub fn add_host(&self, name: &str) -> Result<(UdpSocket, SocketAddr)> {
        let socket = UdpSocket::bind((self.address, 0))?;
        let advertised = self.advertise(name, socket.local_addr()?)?;
        Ok((socket, advertised))
    }

    /// Adds a host whose socket is at `real`, and gives the address at which others reach it.
    pub fn advertise(&self, name: &str, real: SocketAddr) -> Result<SocketAddr> {
        let advertised = UdpSocket::bind((self.address, 0))?;
        setsockopt(&advertised, RcvBuf, &(4 << 20))?;
        advertised.set_nonblocking(true)?;
        let address = advertised.local_addr()?;
        let host = Host { id: self.links.host(name), real, advertised };
        self.changes.send(Change::Add(host)).map_err(|_| anyhow::anyhow!("the relay has stopped"))?;
        Ok(address)
    }

    /// Gives up the sockets of a host that has gone for good.
    pub fn remove_host(&self, name: &str) {
        let _ = self.changes.send(Change::Remove { id: self.links.host(name) });
    }
}

async fn forward(
    to: Rc<Host>,
    senders: Rc<RefCell<HashMap<SocketAddr, Rc<Host>>>>,
    links: Links,
) -> std::io::Result<()> {
    let incoming = tokio::net::UdpSocket::from_std(to.advertised.try_clone()?)?;
    let (mut buffer, mut rng) = (vec![0; 1 << 16], rand_chacha::ChaCha8Rng::seed_from_u64(to.id as u64));
    loop {
        let Ok((length, source)) = incoming.recv_from(&mut buffer).await else { continue };
        let Some(from) = senders.borrow().get(&source).cloned() else { continue };
        // A send that fails is a lost packet.
        for delay in links.cross(from.id, to.id, length).deliveries(&mut rng) {
            if delay.is_zero() {
                let _ = from.advertised.send_to(&buffer[..length], to.real);
            } else if Rc::strong_count(&from) < DELAYED_PACKETS {
                let (from, packet, to) = (from.clone(), buffer[..length].to_vec(), to.real);
                spawn_local(async move {
                    tokio::time::sleep(delay).await;
                    let _ = from.advertised.send_to(&packet, to);
                });
            }
        }
    }
}
