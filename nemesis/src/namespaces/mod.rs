//! A network for unmodified TCP and UDP programs, made without root.
//!
//! Each host is a network namespace with a veth pair to a hub, which has no link to the machine's
//! own network. A switch in the hub forwards packets by their destination address.

mod netlink;
mod sandbox;
mod switch;

pub use sandbox::enter_sandbox;

use crate::Links;
use anyhow::{Context, Result, anyhow, ensure};
use nix::sched::{CloneFlags, setns, unshare};
use std::fs::File;
use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use switch::Switch;

/// The network. It works only after [`enter_sandbox`].
pub struct Namespaces {
    switch: Arc<Switch>,
    hosts: u8,
}

/// One machine on it. The default is the caller's own.
#[derive(Clone, Default)]
pub struct Host(Option<Arc<File>>);

impl Namespaces {
    /// Moves the calling thread into a new hub, and starts a switch there that obeys `links`.
    pub fn start(links: Links) -> Result<Namespaces> {
        ensure!(sandbox::is_inside(), "the namespace network needs the sandbox");
        unshare(CloneFlags::CLONE_NEWNET)?;
        Ok(Namespaces { switch: Switch::start(links)?, hosts: 0 })
    }

    /// Adds a host. The first gets the address 10.77.0.1, and so on.
    pub fn add_host(&mut self, name: &str) -> Result<Host> {
        ensure!(self.hosts < 250, "there can be at most 250 hosts");
        self.hosts += 1;
        let (address, port) = (Ipv4Addr::new(10, 77, 0, self.hosts), format!("hub{}", self.hosts));
        let hub = File::open("/proc/thread-self/ns/net")?;
        // A namespace belongs to a thread, so one is borrowed to make it.
        let make = || {
            unshare(CloneFlags::CLONE_NEWNET)?;
            netlink::plug_in(address, &port, &hub)?;
            anyhow::Ok(File::open("/proc/thread-self/ns/net")?)
        };
        let namespace =
            std::thread::scope(|scope| scope.spawn(make).join()).map_err(|_| anyhow!("the thread panicked"))?;
        let namespace =
            namespace.with_context(|| format!("cannot make a network for {name}; does this kernel have veth?"))?;
        self.switch.connect(name, address, netlink::bring_up(&port)?);
        Ok(Host(Some(Arc::new(namespace))))
    }

    /// Packets that the switch was too slow for, since the last call. They are losses that no fault asked for.
    pub fn overflows(&self) -> u32 {
        self.switch.overflows()
    }
}

impl Host {
    /// Moves the calling thread to this host, for the sockets that it makes from now on.
    pub fn enter(&self) -> std::io::Result<()> {
        Ok(self.0.iter().try_for_each(|namespace| setns(&**namespace, CloneFlags::CLONE_NEWNET))?)
    }

    /// Makes a command run on this host.
    pub fn place(&self, command: &mut Command) {
        let host = self.clone();
        // SAFETY: setns is safe between fork and exec.
        unsafe {
            command.pre_exec(move || host.enter());
        }
    }
}
