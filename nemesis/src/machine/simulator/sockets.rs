//! Sockets other than TCP's. They need no timers, so the kernel carries their data, and we only choose their ports.

use super::addresses::{host_at, host_of, read_address};
use super::state::{Action, Failure, Outcome, Simulator};
use super::tracee::Call;
use super::transfers::may_block;
use crate::machine::clock::process::read;
use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::os::fd::OwnedFd;

/// Those that Linux gives out, which it does at random.
const EPHEMERAL_PORTS: RangeInclusive<u16> = 32768..=60999;
const TYPE_BITS: i32 = 0xf;

fn local_address(socket: &OwnedFd) -> Option<SocketAddr> {
    rustix::net::getsockname(socket).ok()?.try_into().ok()
}

impl Simulator {
    pub fn next_port(&mut self) -> u16 {
        let next = Some(self.last_port + 1).filter(|port| EPHEMERAL_PORTS.contains(port));
        self.last_port = next.unwrap_or(*EPHEMERAL_PORTS.start());
        self.last_port
    }

    /// Where the address has the port 0, `bind` is tried with one port after another.
    pub fn bind_with(
        &mut self,
        address: SocketAddr,
        mut bind: impl FnMut(&mut Simulator, SocketAddr) -> rustix::io::Result<()>,
    ) -> Outcome {
        for _ in EPHEMERAL_PORTS {
            let port = if address.port() == 0 { self.next_port() } else { address.port() };
            match bind(self, SocketAddr::new(address.ip(), port)) {
                Err(rustix::io::Errno::ADDRINUSE) if address.port() == 0 => {}
                outcome => return Ok(outcome.map(|()| Action::Answer(0))?),
            }
        }
        Err(Errno::EADDRINUSE.into())
    }

    /// Says whether it is a socket for the Internet's datagrams.
    fn give_port(&mut self, socket: &OwnedFd) -> Outcome<bool> {
        let Some(address) = local_address(socket) else { return Ok(false) };
        if address.port() == 0 {
            self.bind_with(address, |_, address| rustix::net::bind(socket, &address))?;
        }
        Ok(true)
    }

    /// Call it before a socket is used to send.
    pub fn prepare_datagram(&mut self, id: Pid, socket: &OwnedFd, Call { number, args, .. }: Call) -> Outcome<()> {
        if !self.give_port(socket)? || self.wires.switch.is_none() {
            return Ok(());
        }
        let [address, length] = match number {
            libc::SYS_sendto => [args[4], args[5]],
            libc::SYS_sendmsg | libc::SYS_sendmmsg => read::<[i64; 2]>(id, args[1])?.map(|word| word as u64),
            _ => [0; 2],
        };
        let peer = || rustix::net::getpeername(socket).ok()??.try_into().ok();
        let Some(to) = (if address == 0 { peer() } else { read_address(id, address, length)? }) else { return Ok(()) };
        let host = host_of(socket);
        let is_to_all = to.ip().is_multicast() || matches!(to, SocketAddr::V4(to) if to.ip().octets()[3] == u8::MAX);
        if is_to_all || host_at(to.ip(), host).is_some_and(|other| other != host) {
            return Err(Failure::Unpinned("to send a datagram to another host"));
        }
        Ok(())
    }

    pub fn use_socket(&mut self, id: Pid, call: Call) -> Outcome {
        let Call { number, args, .. } = call;
        if number == libc::SYS_socket {
            return match (args[0] as i32, args[1] as i32 & TYPE_BITS) {
                (libc::AF_INET | libc::AF_INET6, libc::SOCK_STREAM) => self.make_tcp_socket(id, args),
                (libc::AF_INET | libc::AF_INET6, libc::SOCK_DGRAM) | (libc::AF_UNIX | libc::AF_NETLINK, _) => {
                    Ok(Action::Pass)
                }
                _ if self.threads[&id].is_harness => Ok(Action::Pass),
                _ => Err(Errno::EAFNOSUPPORT.into()),
            };
        }
        let socket = self.descriptor(id, args[0])?;
        let inode = rustix::fs::fstat(&socket)?.st_ino;
        if self.wires.ports.sockets.contains_key(&inode) {
            return self.use_tcp_socket(id, call, inode, socket);
        }
        match number {
            libc::SYS_bind => match read_address(id, args[1], args[2])? {
                Some(address) if address.port() == 0 => {
                    self.bind_with(address, |_, address| rustix::net::bind(&socket, &address))
                }
                _ => Ok(Action::Pass),
            },
            libc::SYS_connect => self.give_port(&socket).and_then(|_| self.retry_until_done(id)),
            libc::SYS_accept | libc::SYS_accept4 if may_block(&socket, call)? => {
                self.block_on(id, socket, libc::POLLIN)
            }
            _ => Ok(Action::Pass),
        }
    }
}
