//! The calls on a TCP socket, whose `ports` and `wires` are ours. Reads, writes and polls go to the kernel as they are.

use super::addresses::{host_at, host_of, read_address, source, write_address, write_sized};
use super::ports::{Phase, Socket, SocketId};
use super::state::{Action, Cause, Outcome, Simulator, Wait};
use super::tracee::Call;
use super::transfers::may_block;
use crate::machine::clock::process::{read, read_bytes};
use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;
use rustix::fs::fstat;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;

/// The options that mean the same for a Unix socket. The others are only remembered.
const KERNEL_OPTIONS: [i32; 6] =
    [libc::SO_RCVTIMEO, libc::SO_SNDTIMEO, libc::SO_TYPE, libc::SO_ACCEPTCONN, libc::SO_LINGER, libc::SO_RCVBUF];
const LONGEST_OPTION: u32 = 256;
const SEND_BUFFER: i32 = 1 << 20;

fn unspecified(is_ipv6: bool) -> SocketAddr {
    SocketAddr::new(if is_ipv6 { Ipv6Addr::UNSPECIFIED.into() } else { IpAddr::V4(Ipv4Addr::UNSPECIFIED) }, 0)
}

fn read_canonical(id: Pid, args: [u64; 6]) -> Outcome<SocketAddr> {
    let address = read_address(id, args[1], args[2])?.ok_or(Errno::EAFNOSUPPORT)?;
    Ok(SocketAddr::new(address.ip().to_canonical(), address.port()))
}

impl Simulator {
    fn socket(&mut self, inode: SocketId) -> &mut Socket {
        self.wires.ports.sockets.get_mut(&inode).expect("sockets are never forgotten")
    }

    pub fn make_tcp_socket(&mut self, id: Pid, [family, kind, protocol, ..]: [u64; 6]) -> Outcome {
        if ![0, libc::IPPROTO_TCP].contains(&(protocol as i32)) {
            return Err(Errno::EPROTONOSUPPORT.into());
        }
        if let made @ 0.. = self.carry_out_instead(id, libc::SYS_socket, [libc::AF_UNIX as u64, kind, 0, 0, 0, 0])? {
            let made = self.descriptor(id, made as u64)?;
            let socket = Socket { is_ipv6: family as i32 == libc::AF_INET6, host: host_of(&made), ..Socket::default() };
            self.wires.ports.sockets.insert(fstat(&made)?.st_ino, socket);
        }
        Ok(Action::Done)
    }

    /// Fails with what has broken the socket's connection, if that is news, and all that came before has been read.
    pub fn check_connection(&mut self, inode: SocketId, descriptor: &OwnedFd) -> Outcome<()> {
        match self.wires.ports.sockets.get_mut(&inode) {
            Some(Socket { error: error @ Some(_), .. }) if rustix::io::ioctl_fionread(descriptor)? == 0 => {
                error.take().map_or(Ok(()), |error| Err(error.into()))
            }
            Some(Socket { phase: Phase::Unconnected | Phase::Listening, .. }) => Err(Errno::ENOTCONN.into()),
            _ => Ok(()),
        }
    }

    pub fn use_tcp_socket(&mut self, id: Pid, call: Call, inode: SocketId, descriptor: OwnedFd) -> Outcome {
        let Call { number, args, .. } = call;
        let Socket { is_ipv6, host, phase, local, peer, .. } = *self.socket(inode);
        let mut bind =
            |address| self.bind_with(address, |us, address| us.wires.ports.bind(inode, &descriptor, address));
        match number {
            libc::SYS_bind if local.is_some() => return Err(Errno::EINVAL.into()),
            libc::SYS_bind => {
                let address = read_canonical(id, args)?;
                return if host_at(address.ip(), host) == Some(host) {
                    bind(address)
                } else {
                    Err(Errno::EADDRNOTAVAIL.into())
                };
            }
            libc::SYS_listen => {
                if local.is_none() {
                    bind(unspecified(is_ipv6))?;
                }
                rustix::net::listen(&descriptor, libc::SOMAXCONN)?;
                self.socket(inode).phase = Phase::Listening;
            }
            libc::SYS_connect => return self.connect(id, call, inode, descriptor),
            libc::SYS_accept | libc::SYS_accept4 => return self.accept(id, call, inode, descriptor),
            libc::SYS_getsockname => {
                write_address(id, [args[1], args[2]], local.unwrap_or(unspecified(is_ipv6)), is_ipv6)?
            }
            libc::SYS_getpeername => {
                let peer = peer.filter(|_| phase == Phase::Connected).ok_or(Errno::ENOTCONN)?;
                write_address(id, [args[1], args[2]], peer, is_ipv6)?;
            }
            _ if args[1] as i32 == libc::SOL_SOCKET && KERNEL_OPTIONS.contains(&(args[2] as i32)) => {
                return Ok(Action::Pass);
            }
            libc::SYS_setsockopt => {
                let mut value = [0; size_of::<i32>()];
                read_bytes(id, args[3], &mut value[..size_of::<i32>().min(args[4] as u32 as usize)])?;
                self.socket(inode).options.insert((args[1] as i32, args[2] as i32), i32::from_ne_bytes(value));
            }
            _ => {
                let socket = self.socket(inode);
                let value = match (args[1] as i32, args[2] as i32) {
                    (libc::SOL_SOCKET, libc::SO_ERROR) => socket.error.take().map_or(0, |error| error as i32),
                    (libc::SOL_SOCKET, libc::SO_DOMAIN) if is_ipv6 => libc::AF_INET6,
                    (libc::SOL_SOCKET, libc::SO_DOMAIN) => libc::AF_INET,
                    (libc::SOL_SOCKET, libc::SO_PROTOCOL) => libc::IPPROTO_TCP,
                    (libc::SOL_SOCKET, libc::SO_SNDBUF) => SEND_BUFFER,
                    (libc::IPPROTO_IP, libc::IP_OPTIONS) => {
                        return write_sized(id, [args[3], args[4]], &[]).map(|()| Action::Answer(0));
                    }
                    (libc::IPPROTO_TCP, libc::TCP_INFO) => {
                        let zeros = vec![0; read::<u32>(id, args[4])?.min(LONGEST_OPTION) as usize];
                        return write_sized(id, [args[3], args[4]], &zeros).map(|()| Action::Answer(0));
                    }
                    (level, name) => socket.option(level, name),
                };
                write_sized(id, [args[3], args[4]], &value.to_ne_bytes())?;
            }
        }
        Ok(Action::Answer(0))
    }

    fn connect(&mut self, id: Pid, call: Call, inode: SocketId, descriptor: OwnedFd) -> Outcome {
        let Socket { host, phase, local, .. } = *self.socket(inode);
        let may_block = may_block(&descriptor, call)?;
        match phase {
            Phase::Unconnected => {
                let mut peer = read_canonical(id, call.args)?;
                let its_host = host_at(peer.ip(), host).ok_or(Errno::ENETUNREACH)?;
                let own =
                    local.map(|local| local.ip()).filter(|ip| !ip.is_unspecified()).unwrap_or(source(host, peer.ip()));
                let local = SocketAddr::new(own, local.map_or_else(|| self.next_port(), |local| local.port()));
                if peer.ip().is_unspecified() {
                    peer.set_ip(own);
                }
                let socket = self.socket(inode);
                (socket.phase, socket.local, socket.peer) = (Phase::Connecting, Some(local), Some(peer));
                self.wires.connect(self.now, inode, &descriptor, [local, peer], its_host)?;
                if !may_block {
                    return Err(Errno::EINPROGRESS.into());
                }
            }
            Phase::Connecting if may_block => {}
            Phase::Connecting => return Err(Errno::EALREADY.into()),
            Phase::Connected if self.threads[&id].progress.is_connecting => return Ok(Action::Answer(0)),
            Phase::Connected | Phase::Listening => return Err(Errno::EISCONN.into()),
            Phase::Broken => return Err(self.socket(inode).error.take().unwrap_or(Errno::ECONNABORTED).into()),
        }
        self.thread(id).progress.is_connecting = true;
        self.set_socket_timeout(id, &descriptor, libc::POLLOUT)?;
        let cause = Cause::Descriptors(vec![(descriptor, libc::POLLOUT)]);
        Ok(self
            .unless_timed_out(id, Wait { cause, is_ours_to_interrupt: true, ..Wait::default() })
            .ok_or(Errno::EINPROGRESS)?)
    }

    fn accept(&mut self, id: Pid, call: Call, inode: SocketId, descriptor: OwnedFd) -> Outcome {
        let Call { number, args, .. } = call;
        let Some((_, Socket { peer: Some(peer), is_ipv6, .. })) = self.socket(inode).backlog.front().cloned() else {
            let waits = self.socket(inode).phase == Phase::Listening && may_block(&descriptor, call)?;
            return if waits { self.block_on(id, descriptor, libc::POLLIN) } else { Ok(Action::Pass) };
        };
        write_address(id, [args[1], args[2]], peer, is_ipv6)?;
        if let accepted @ 0.. = self.carry_out_instead(id, number, [args[0], 0, 0, args[3], 0, 0])?
            && let Some((connection, socket)) = self.socket(inode).backlog.pop_front()
        {
            let accepted = fstat(self.descriptor(id, accepted as u64)?)?.st_ino;
            self.wires.note_accepted(connection, accepted, socket);
        }
        Ok(Action::Done)
    }
}
