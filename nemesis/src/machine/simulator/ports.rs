//! What programs believe of their TCP sockets, each of which is a Unix socket in truth.

use nix::errno::Errno;
use nix::libc;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, connect, socket_with};
use std::collections::{BTreeMap, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;

/// A socket's inode.
pub(super) type SocketId = u64;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Phase {
    #[default]
    Unconnected,
    Listening,
    Connecting,
    Connected,
    Broken,
}

/// Its addresses are IPv4 ones wherever they can be, also for an IPv6 socket.
#[derive(Clone, Default)]
pub(super) struct Socket {
    pub is_ipv6: bool,
    /// 0 for the machine's own network, which has only loopback.
    pub host: u8,
    pub phase: Phase,
    pub local: Option<SocketAddr>,
    pub peer: Option<SocketAddr>,
    /// The next call that asks is told this, once.
    pub error: Option<Errno>,
    /// By level and name.
    pub options: BTreeMap<(i32, i32), i32>,
    /// The connections that wait to be accepted, each with its number and the socket that it is to be.
    pub backlog: VecDeque<(u64, Socket)>,
}

impl Socket {
    pub fn option(&self, level: i32, name: i32) -> i32 {
        self.options.get(&(level, name)).copied().unwrap_or(0)
    }

    /// Whether its address covers this one.
    fn covers(&self, address: SocketAddr) -> bool {
        let is_dual = || self.option(libc::IPPROTO_IPV6, libc::IPV6_V6ONLY) == 0;
        self.local.filter(|local| local.port() == address.port()).is_some_and(|local| match local.ip() {
            IpAddr::V4(any) if any.is_unspecified() => address.is_ipv4(),
            IpAddr::V6(any) if any.is_unspecified() => address.is_ipv6() || is_dual(),
            one => one == address.ip(),
        })
    }
}

pub(super) fn unix_socket(kind: SocketType) -> rustix::io::Result<OwnedFd> {
    socket_with(AddressFamily::UNIX, kind, SocketFlags::NONBLOCK, None)
}

/// We are not told when a socket is closed, so a bound one is given a path, at which that can be asked.
#[derive(Default)]
pub(super) struct Ports {
    pub sockets: BTreeMap<SocketId, Socket>,
    /// Oldest first.
    bound: Vec<(SocketId, SocketAddrUnix)>,
    paths: u64,
}

impl Ports {
    pub fn new_path(&mut self) -> rustix::io::Result<SocketAddrUnix> {
        self.paths += 1;
        SocketAddrUnix::new(format!("/shardquake/socket-{}", self.paths))
    }

    fn forget_closed(&mut self) -> rustix::io::Result<()> {
        let probe = unix_socket(SocketType::DGRAM)?;
        self.bound.retain(|(_, path)| connect(&probe, path) == Err(rustix::io::Errno::PROTOTYPE));
        Ok(())
    }

    pub fn bind(&mut self, id: SocketId, descriptor: &OwnedFd, address: SocketAddr) -> rustix::io::Result<()> {
        self.forget_closed()?;
        let new = Socket { local: Some(address), ..self.sockets[&id].clone() };
        let clashes = |old: &Socket| {
            let both = |name| [old, &new].iter().all(|socket| socket.option(libc::SOL_SOCKET, name) != 0);
            let may_share = both(libc::SO_REUSEPORT) || (both(libc::SO_REUSEADDR) && old.phase != Phase::Listening);
            old.host == new.host && !may_share && (old.covers(address) || old.local.is_some_and(|old| new.covers(old)))
        };
        if self.bound.iter().any(|(old, _)| clashes(&self.sockets[old])) {
            return Err(rustix::io::Errno::ADDRINUSE);
        }
        let path = self.new_path()?;
        rustix::net::bind(descriptor, &path)?;
        self.bound.push((id, path));
        self.sockets.insert(id, new);
        Ok(())
    }

    pub fn listener(
        &mut self,
        host: u8,
        address: SocketAddr,
    ) -> rustix::io::Result<Option<(SocketId, SocketAddrUnix)>> {
        self.forget_closed()?;
        let listens =
            |socket: &Socket| socket.host == host && socket.phase == Phase::Listening && socket.covers(address);
        Ok(self.bound.iter().find(|(id, _)| listens(&self.sockets[id])).cloned())
    }

    pub fn unbind_host(&mut self, host: u8) {
        self.bound.retain(|(id, _)| self.sockets[id].host != host);
    }
}
