//! Makes the hub and its hosts. It needs the rights that a new user namespace gives.

use super::addresses::Addresses;
use super::files::Files;
use super::{low_ports, netlink};
use crate::machine::requirement::Requirement;
use anyhow::{Context, Result, anyhow};
use nix::errno::Errno;
use nix::libc;
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::os::fd::OwnedFd;

/// Those of a host, as `/proc` names them.
const NAMESPACES: [&str; 4] = ["net", "uts", "ipc", "mnt"];
const MOST_HANDLES: usize = NAMESPACES.len();

/// Hosts are numbered from 1.
#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    /// A socket that sees every port of the hub.
    Switch,
    /// The network, UTS, IPC and mount namespaces of a new host with this name.
    Host(u8, String),
    /// Another name by which every host knows this one.
    Alias(u8, String),
    /// A TCP socket on a host.
    Socket { host: u8, is_ipv6: bool },
    /// Lets a host see what has come into this machine's temporary folders.
    Share(u8),
    /// A host's namespaces after a power cut. Those that hold its connections and its shared memory are new.
    Boot(u8),
}

#[derive(Default)]
pub(super) struct Made {
    pub handles: Vec<OwnedFd>,
    /// For a host, the index of its port in the hub.
    pub port: u32,
}

impl Made {
    pub fn of(handle: OwnedFd) -> Made {
        Made { handles: vec![handle], port: 0 }
    }

    /// The kernel leaves out those that a helper sends to a process with no room for them.
    pub fn handles<const COUNT: usize>(self) -> Result<[OwnedFd; COUNT]> {
        self.handles.try_into().ok().context("there are too many open files")
    }
}

struct BuiltHost {
    /// Its own name comes first.
    names: Vec<String>,
    /// In the order of [`NAMESPACES`].
    namespaces: [File; MOST_HANDLES],
    files: Files,
}

pub(super) struct Builder {
    hub: File,
    hosts: Vec<BuiltHost>,
    /// How many the hub has had. One that a power cut has left behind keeps its name until the kernel frees it.
    ports: u64,
}

fn own_namespace(kind: &str) -> Result<File> {
    Ok(File::open(format!("/proc/thread-self/ns/{kind}"))?)
}

/// A namespace belongs to a thread, so one is borrowed for work in another.
fn on_new_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, work)?.join().map_err(|_| anyhow!("the thread panicked"))?
    })
}

fn inside<T: Send>(namespace: &File, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    on_new_thread(|| {
        // Only a thread with a working directory of its own may change its mount namespace.
        unshare(CloneFlags::CLONE_FS)?;
        setns(namespace, CloneFlags::empty())?;
        work()
    })
}

fn own_namespaces() -> Result<[File; MOST_HANDLES]> {
    let [network, host_name, ipc, mounts] = NAMESPACES.map(own_namespace);
    Ok([network?, host_name?, ipc?, mounts?])
}

/// Gives the calling thread what a kernel makes anew at each boot: a network, and System V shared memory.
fn start_kernel(number: u8, port: &str, hub: &File) -> Result<()> {
    unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWIPC).context("cannot make its namespaces")?;
    low_ports::free();
    netlink::plug_in(Addresses::of(number), port, hub).context("cannot make its network")
}

impl Builder {
    /// Moves the calling thread into the new hub.
    pub fn new() -> Result<Builder> {
        unshare(CloneFlags::CLONE_NEWNET).map_err(|errno| Requirement::Hosts.unmet(errno))?;
        // The hub's own kernel would otherwise talk to the hosts. A container may refuse this, and no harm comes of it.
        let _ = fs::write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
        Ok(Builder { hub: own_namespace("net")?, hosts: Vec::new(), ports: 0 })
    }

    fn host(&mut self, number: u8) -> Result<&mut BuiltHost> {
        self.hosts.get_mut(usize::from(number) - 1).context("there is no such host")
    }

    pub fn make(&mut self, order: Order) -> Result<Made> {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let unmet = |error: anyhow::Error| Requirement::Hosts.unmet(error).into();
        match order {
            // Once the kernel has allowed one host, a failure has some other cause.
            Order::Host(1, name) => self.add_host(1, name).map_err(unmet),
            Order::Host(number, name) => self.add_host(number, name),
            Order::Alias(number, name) => {
                self.host(number)?.names.push(name);
                self.list_hosts().map(|()| Made::default())
            }
            Order::Switch => {
                inside(&self.hub, || Ok(socket(AddressFamily::Packet, SockType::Raw, flags, SockProtocol::EthAll)?))
                    .map(Made::of)
                    .map_err(unmet)
            }
            Order::Socket { host, is_ipv6 } => {
                let family = if is_ipv6 { AddressFamily::Inet6 } else { AddressFamily::Inet };
                let [network, ..] = &self.host(host)?.namespaces;
                inside(network, || Ok(socket(family, SockType::Stream, flags, None)?)).map(Made::of)
            }
            Order::Share(number) => {
                let BuiltHost { namespaces: [.., mounts], files, .. } = self.host(number)?;
                inside(mounts, || files.share()).map(|()| Made::default())
            }
            Order::Boot(number) => self.boot(number),
        }
    }

    fn new_port(&mut self) -> String {
        self.ports += 1;
        format!("hub{}", self.ports)
    }

    fn add_host(&mut self, number: u8, name: String) -> Result<Made> {
        let port = self.new_port();
        let (files, namespaces) = on_new_thread(|| {
            unshare(CloneFlags::CLONE_NEWUTS | CloneFlags::CLONE_NEWNS).context("cannot make its namespaces")?;
            // SAFETY: the kernel reads just the name.
            Errno::result(unsafe { libc::sethostname(name.as_ptr().cast(), name.len()) })?;
            start_kernel(number, &port, &self.hub)?;
            Ok((Files::mount(number, &name).context("cannot mount its own files")?, own_namespaces()?))
        })?;
        self.hosts.push(BuiltHost { names: vec![name], namespaces, files });
        self.list_hosts()?;
        self.hand_over(number, &port)
    }

    fn list_hosts(&self) -> Result<()> {
        let names: Vec<&[String]> = self.hosts.iter().map(|host| &*host.names).collect();
        self.hosts.iter().try_for_each(|host| host.files.list_hosts(&names))
    }

    fn boot(&mut self, number: u8) -> Result<Made> {
        let (port, hub) = (self.new_port(), self.hub.try_clone()?);
        let host = self.host(number)?;
        host.files.lose_memory()?;
        let [_, host_name, _, mounts] = &host.namespaces;
        host.namespaces = inside(mounts, || {
            setns(host_name, CloneFlags::CLONE_NEWUTS)?;
            start_kernel(number, &port, &hub)?;
            host.files.show_interfaces(Addresses::of(number))?;
            own_namespaces()
        })?;
        self.hand_over(number, &port)
    }

    fn hand_over(&mut self, number: u8, port: &str) -> Result<Made> {
        let port = inside(&self.hub, || netlink::bring_up(port))?;
        let handles = self.host(number)?.namespaces.iter().map(|namespace| Ok(namespace.try_clone()?.into()));
        Ok(Made { handles: handles.collect::<Result<_>>()?, port })
    }
}
