//! Makes the hub and its hosts. It needs the rights that a new user namespace gives.

use super::netlink;
use anyhow::{Context, Result, anyhow};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;

/// Hosts are numbered from 1.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Order {
    /// A socket that sees every port of the hub.
    Switch,
    /// A new host's namespace.
    Host(u8),
    /// A TCP socket on a host.
    Socket(u8),
}

pub(super) struct Made {
    pub handle: OwnedFd,
    /// For a host, the index of its port in the hub.
    pub port: u32,
}

pub(super) fn address(host: u8) -> Ipv4Addr {
    Ipv4Addr::new(10, 77, 0, host)
}

pub(super) struct Builder {
    hub: File,
    hosts: Vec<File>,
}

fn own_namespace() -> Result<File> {
    Ok(File::open("/proc/thread-self/ns/net")?)
}

/// A namespace belongs to a thread, so one is borrowed for work in another.
fn on_new_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| scope.spawn(work).join()).map_err(|_| anyhow!("the thread panicked"))?
}

fn inside<T: Send>(namespace: &File, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    on_new_thread(|| {
        setns(namespace, CloneFlags::CLONE_NEWNET)?;
        work()
    })
}

impl Builder {
    /// Moves the calling thread into the new hub.
    pub fn new() -> Result<Builder> {
        unshare(CloneFlags::CLONE_NEWNET)?;
        Ok(Builder { hub: own_namespace()?, hosts: Vec::new() })
    }

    pub fn make(&mut self, order: Order) -> Result<Made> {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let handle = match order {
            Order::Host(number) => return self.add_host(number),
            Order::Switch => {
                inside(&self.hub, || Ok(socket(AddressFamily::Packet, SockType::Raw, flags, SockProtocol::EthAll)?))?
            }
            Order::Socket(number) => {
                let host = self.hosts.get(usize::from(number) - 1).context("there is no such host")?;
                inside(host, || Ok(socket(AddressFamily::Inet, SockType::Stream, flags, None)?))?
            }
        };
        Ok(Made { handle, port: 0 })
    }

    fn add_host(&mut self, number: u8) -> Result<Made> {
        let port = format!("hub{number}");
        let host = on_new_thread(|| {
            unshare(CloneFlags::CLONE_NEWNET)?;
            netlink::plug_in(address(number), &port, &self.hub)?;
            own_namespace()
        })?;
        let made = Made { handle: host.try_clone()?.into(), port: inside(&self.hub, || netlink::bring_up(&port))? };
        self.hosts.push(host);
        Ok(made)
    }
}
