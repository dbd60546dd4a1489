//! Sockets. Datagrams and Unix sockets need no timers, so the kernel carries them, and we only choose their ports.

use super::state::{Action, Failure, Outcome, Simulator};
use super::tracee::Call;
use super::transfers::may_block;
use crate::machine::clock::process::read_bytes;
use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::os::fd::OwnedFd;

/// Those that Linux gives out, which it does at random.
const EPHEMERAL_PORTS: RangeInclusive<u16> = 32768..=60999;

/// `None` for an address of another family than the Internet's.
fn read_address(id: Pid, address: u64, length: u64) -> Outcome<Option<SocketAddr>> {
    let mut bytes = [0; size_of::<libc::sockaddr_in6>()];
    let length = (length as u32 as usize).min(bytes.len());
    read_bytes(id, address, &mut bytes[..length])?;
    let [low, high, port_high, port_low, a, b, c, d, ipv6 @ .., _, _, _, _] = bytes;
    let port = u16::from_be_bytes([port_high, port_low]);
    Ok(match i32::from(u16::from_ne_bytes([low, high])) {
        libc::AF_INET => Some((Ipv4Addr::new(a, b, c, d), port).into()),
        libc::AF_INET6 => Some((Ipv6Addr::from(ipv6), port).into()),
        _ => None,
    })
}

fn local_address(socket: &OwnedFd) -> Option<SocketAddr> {
    rustix::net::getsockname(socket).ok()?.try_into().ok()
}

impl Simulator {
    fn next_port(&mut self) -> u16 {
        self.last_port =
            Some(self.last_port + 1).filter(|port| EPHEMERAL_PORTS.contains(port)).unwrap_or(*EPHEMERAL_PORTS.start());
        self.last_port
    }

    fn bind_to_next_port(&mut self, socket: &OwnedFd, mut address: SocketAddr) -> Outcome<()> {
        for _ in EPHEMERAL_PORTS {
            address.set_port(self.next_port());
            match rustix::net::bind(socket, &address) {
                Err(rustix::io::Errno::ADDRINUSE) => {}
                outcome => return Ok(outcome?),
            }
        }
        Err(Errno::EADDRINUSE.into())
    }

    /// Call it before a socket is used to send.
    pub fn prepare_datagram(&mut self, _id: Pid, socket: &OwnedFd, _call: Call) -> Outcome<()> {
        match local_address(socket) {
            Some(address) if address.port() == 0 => self.bind_to_next_port(socket, address),
            _ => Ok(()),
        }
    }

    pub fn use_socket(&mut self, id: Pid, call: Call) -> Outcome {
        let Call { number, args, .. } = call;
        if matches!(
            number,
            libc::SYS_socket
                | libc::SYS_getsockname
                | libc::SYS_getpeername
                | libc::SYS_setsockopt
                | libc::SYS_getsockopt
        ) {
            return Ok(Action::Pass);
        }
        let socket = self.descriptor(id, args[0])?;
        let is_stream = rustix::net::sockopt::socket_type(&socket)? == rustix::net::SocketType::STREAM;
        if is_stream && local_address(&socket).is_some() {
            return Err(Failure::Unpinned("on a TCP socket"));
        }
        match number {
            libc::SYS_bind => match read_address(id, args[1], args[2])? {
                Some(address) if address.port() == 0 => {
                    self.bind_to_next_port(&socket, address).map(|()| Action::Answer(0))
                }
                _ => Ok(Action::Pass),
            },
            libc::SYS_connect => {
                self.prepare_datagram(id, &socket, call)?;
                self.retry_until_done(id)
            }
            libc::SYS_accept | libc::SYS_accept4 if may_block(&socket, call)? => {
                self.block_on(id, socket, libc::POLLIN)
            }
            _ => Ok(Action::Pass),
        }
    }
}
