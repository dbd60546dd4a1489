//! A network for UDP programs that needs no privileges.
//!
//! Each host has a socket of its own and an advertised address, which the relay owns. A packet's
//! source names its sender, and the relay forwards it from the sender's advertised address. So a
//! host must dial and accept on the one socket.

use crate::Links;
use anyhow::Result;
use nix::sys::socket::{setsockopt, sockopt::RcvBuf};
use rand::SeedableRng;
use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex};
use tokio::{runtime, task::AbortHandle};
use tokio_util::sync::{CancellationToken, DropGuard};

/// Packets that may be waiting out a delay. More are dropped, as by a full queue.
const DELAYED_PACKETS: usize = 50_000;

struct Host {
    id: usize,
    real: SocketAddr,
    advertised: UdpSocket,
}

/// By their real addresses, each with the task that forwards what is sent to it.
type Hosts = Arc<Mutex<HashMap<SocketAddr, (Arc<Host>, AbortHandle)>>>;

/// Forwards packets on a thread of its own until it is dropped.
pub struct Relay {
    links: Links,
    address: Ipv4Addr,
    hosts: Hosts,
    runtime: runtime::Handle,
    _stop: DropGuard,
}

impl Relay {
    /// Starts a relay that obeys `links`, on an address of this machine that all its hosts can reach.
    pub fn start(links: Links, address: Ipv4Addr) -> Result<Relay> {
        let (runtime, stop) = (runtime::Builder::new_current_thread().enable_all().build()?, CancellationToken::new());
        let (handle, stopped) = (runtime.handle().clone(), stop.clone().cancelled_owned());
        std::thread::Builder::new().name("relay".into()).spawn(move || runtime.block_on(stopped))?;
        Ok(Relay { links, address, hosts: Hosts::default(), runtime: handle, _stop: stop.drop_guard() })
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
        let host = Arc::new(Host { id: self.links.host(name), real, advertised });
        let task = self.runtime.spawn(forward(host.clone(), self.hosts.clone(), self.links.clone()));
        self.hosts.lock().unwrap().insert(real, (host, task.abort_handle()));
        Ok(address)
    }

    /// Gives up the sockets of a host that has gone for good.
    pub fn remove_host(&self, name: &str) {
        let id = self.links.host(name);
        self.hosts.lock().unwrap().extract_if(|_, (host, _)| host.id == id).for_each(|(_, (_, task))| task.abort());
    }
}

async fn forward(to: Arc<Host>, hosts: Hosts, links: Links) -> std::io::Result<()> {
    let incoming = tokio::net::UdpSocket::from_std(to.advertised.try_clone()?)?;
    let (mut buffer, mut rng) = (vec![0; 1 << 16], rand_chacha::ChaCha8Rng::seed_from_u64(to.id as u64));
    loop {
        let Ok((length, source)) = incoming.recv_from(&mut buffer).await else { continue };
        let Some(from) = hosts.lock().unwrap().get(&source).map(|(host, _)| host.clone()) else { continue };
        // A send that fails is a lost packet.
        for delay in links.cross(from.id, to.id, length).deliveries(&mut rng) {
            if delay.is_zero() {
                let _ = from.advertised.send_to(&buffer[..length], to.real);
            } else if Arc::strong_count(&from) < DELAYED_PACKETS {
                let (from, packet, to) = (from.clone(), buffer[..length].to_vec(), to.real);
                tokio::spawn(async move {
                    tokio::time::sleep(delay).await;
                    let _ = from.advertised.send_to(&packet, to);
                });
            }
        }
    }
}
