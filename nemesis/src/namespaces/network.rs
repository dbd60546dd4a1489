//! The network and its hosts, as callers see them.

use super::builder::{self, Builder, Made, Order};
use super::helper::Helper;
use super::sandbox::is_in_sandbox;
use super::switch::Switch;
use crate::Links;
use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, setns};
use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, Mutex};
use tokio::net::{TcpSocket, TcpStream};

const MOST_HOSTS: u8 = 250;

/// Whoever has the rights to make namespaces.
enum Maker {
    Ourselves(Mutex<Builder>),
    Helper { helper: Mutex<Helper>, users: File },
}

impl Maker {
    fn make(&self, order: Order) -> Result<Made> {
        match self {
            Maker::Ourselves(builder) => builder.lock().unwrap().make(order),
            Maker::Helper { helper, .. } => helper.lock().unwrap().make(order),
        }
    }
}

/// The network, which lasts as long as this or any of its hosts. Every process that was placed on it ends, at the latest, when this program does.
pub struct Namespaces {
    maker: Arc<Maker>,
    switch: Arc<Switch>,
    hosts: u8,
}

/// One machine on it. The default is the caller's own.
#[derive(Clone, Default)]
pub struct Host(Option<Arc<Place>>);

struct Place {
    number: u8,
    namespace: File,
    maker: Arc<Maker>,
    _switch: Arc<Switch>,
}

impl Namespaces {
    /// Makes a hub, and starts a switch there that obeys `links`. After [`enter_sandbox`](crate::enter_sandbox)
    /// the calling thread moves into the hub. Otherwise it stays, and a helper process holds the namespaces.
    pub fn start(links: Links) -> Result<Namespaces> {
        let maker = if is_in_sandbox() {
            Maker::Ourselves(Mutex::new(Builder::new()?))
        } else {
            let (helper, users) = Helper::start()?;
            Maker::Helper { helper: Mutex::new(helper), users }
        };
        let switch = Switch::start(links, maker.make(Order::Switch)?.handle)?;
        Ok(Namespaces { maker: Arc::new(maker), switch, hosts: 0 })
    }

    /// Adds a host. The first gets the address 10.77.0.1, and so on.
    pub fn add_host(&mut self, name: &str) -> Result<Host> {
        ensure!(self.hosts < MOST_HOSTS, "there can be at most {MOST_HOSTS} hosts");
        let number = self.hosts + 1;
        let made = self.maker.make(Order::Host(number));
        let made = made.with_context(|| format!("cannot make a network for {name}; does this kernel have veth?"))?;
        self.hosts = number;
        self.switch.connect(name, builder::address(number), made.port);
        Ok(Host(Some(Arc::new(Place {
            number,
            namespace: made.handle.into(),
            maker: self.maker.clone(),
            _switch: self.switch.clone(),
        }))))
    }

    /// Packets that the switch was too slow for, since the last call. They are losses that no fault asked for.
    pub fn overflows(&self) -> u32 {
        self.switch.overflows()
    }
}

impl Host {
    /// Where other hosts reach it.
    pub fn address(&self) -> Ipv4Addr {
        self.0.as_ref().map_or(Ipv4Addr::LOCALHOST, |place| builder::address(place.number))
    }

    /// Moves the calling thread to this host, for the sockets that it makes from now on. This works
    /// only after [`enter_sandbox`](crate::enter_sandbox), and [`Host::connect`] everywhere.
    pub fn enter(&self) -> io::Result<()> {
        Ok(self.0.iter().try_for_each(|place| setns(&place.namespace, CloneFlags::CLONE_NEWNET))?)
    }

    /// Opens a TCP connection from this host.
    pub async fn connect(&self, to: impl Into<SocketAddr>) -> io::Result<TcpStream> {
        let Some(place) = &self.0 else { return TcpStream::connect(to.into()).await };
        let made = place.maker.make(Order::Socket(place.number)).map_err(io::Error::other)?;
        TcpSocket::from_std_stream(made.handle.into()).connect(to.into()).await
    }

    /// Makes a command run on this host.
    pub fn place(&self, command: &mut Command) {
        let Some(place) = self.0.clone() else { return };
        let enter = move || {
            if let Maker::Helper { users, .. } = &*place.maker {
                setns(users, CloneFlags::CLONE_NEWUSER)?;
            }
            Ok(setns(&place.namespace, CloneFlags::CLONE_NEWNET)?)
        };
        // SAFETY: setns is safe between fork and exec.
        unsafe {
            command.pre_exec(enter);
        }
    }
}
