//! Carries TCP connections, whose timers the kernel would run in real time.
//!
//! Each program's socket is joined to one of ours. What we read from the one we keep until a packet that stands for it
//! has crossed the harness's switch, and then we write it to the other. So a cut link is silent, a lost packet is a
//! delay, and a host that has lost power answers with a reset when it is back. No acknowledgements are sent.

use super::ports::{Phase, Ports, Socket, SocketId, unix_socket};
use super::sides::{CHUNK, Side};
use super::time::{MICROSECOND, MILLISECOND};
use crate::machine::simulated::{Crossing, Fate};
use anyhow::Result;
use nix::errno::Errno;
use nix::libc;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rustix::net::{self, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType};
use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

/// The time that a packet takes on a link that no fault slows.
const LATENCY: Range<i64> = 20 * MICROSECOND..120 * MICROSECOND;
/// These are Linux's: the first waits before a packet is sent again, the longest, and how often each kind is.
const SYN_TIMEOUT: i64 = 1000 * MILLISECOND;
const DATA_TIMEOUT: i64 = 200 * MILLISECOND;
const LONGEST_TIMEOUT: i64 = 120_000 * MILLISECOND;
const SYN_RETRIES: u32 = 6;
const DATA_RETRIES: u32 = 15;
const KEEPALIVE_SECONDS: i32 = 7200;

const CLIENT: usize = 0;
const SERVER: usize = 1;

#[derive(Clone, Copy)]
enum Kind {
    Syn,
    SynAck,
    /// It stands for the sender's bytes up to this offset, and perhaps for their end.
    Data {
        until: u64,
        is_last: bool,
    },
    Reset,
}

#[derive(Clone, Copy)]
struct Packet {
    connection: u64,
    from: usize,
    kind: Kind,
}

enum Event {
    Arrival(Packet),
    /// It counts only if it is still the one that this side of the connection waits for.
    Timeout {
        connection: u64,
        side: usize,
    },
}

struct Connection {
    sides: [Side; 2],
    /// The client's and the server's.
    addresses: [SocketAddr; 2],
    /// While the client connects, this many bytes that we have sent from its socket keep that from being writable.
    plug: Option<usize>,
}

pub(super) struct Wires {
    pub ports: Ports,
    /// To the harness's switch, which says what becomes of each packet between two hosts.
    pub switch: Option<OwnedFd>,
    connections: BTreeMap<u64, Connection>,
    /// The packets about which the switch has been asked, oldest first.
    crossing: VecDeque<Packet>,
    events: BTreeMap<(i64, u64), Event>,
    serial: u64,
    /// Clients' sockets are connected to this one.
    hub: (OwnedFd, SocketAddrUnix),
    epoll: OwnedFd,
    lots: ChaCha8Rng,
    now: i64,
}

impl Wires {
    pub fn new(lots: ChaCha8Rng) -> Result<Wires> {
        let mut ports = Ports::default();
        let hub = (unix_socket(SocketType::STREAM)?, ports.new_path()?);
        net::bind(&hub.0, &hub.1)?;
        net::listen(&hub.0, 1)?;
        // SAFETY: it is a new descriptor that nothing else owns.
        let epoll = unsafe { OwnedFd::from_raw_fd(Errno::result(libc::epoll_create1(libc::EPOLL_CLOEXEC))?) };
        let (connections, crossing, events) = Default::default();
        Ok(Wires { ports, switch: None, connections, crossing, events, serial: 0, hub, epoll, lots, now: 0 })
    }

    fn watch(&self, end: &OwnedFd, connection: u64) -> Result<()> {
        let events = (libc::EPOLLIN | libc::EPOLLOUT | libc::EPOLLRDHUP | libc::EPOLLET) as u32;
        let mut event = libc::epoll_event { events, u64: connection };
        // SAFETY: the kernel only reads the event.
        Errno::result(unsafe {
            libc::epoll_ctl(self.epoll.as_raw_fd(), libc::EPOLL_CTL_ADD, end.as_raw_fd(), &raw mut event)
        })?;
        Ok(())
    }

    fn schedule(&mut self, delay: i64, event: Event) -> (i64, u64) {
        self.serial += 1;
        self.events.insert((self.now + delay, self.serial), event);
        (self.now + delay, self.serial)
    }

    /// The socket must have been given both its addresses. `host` has the server's.
    pub fn connect(
        &mut self,
        now: i64,
        id: SocketId,
        socket: &OwnedFd,
        addresses: [SocketAddr; 2],
        host: u8,
    ) -> Result<()> {
        net::connect(socket, &self.hub.1)?;
        let end = net::accept_with(&self.hub.0, SocketFlags::NONBLOCK)?;
        let plug = std::iter::from_fn(|| net::send(socket, &[0; CHUNK], SendFlags::DONTWAIT).ok()).sum();
        (self.now, self.serial) = (now, self.serial + 1);
        let number = self.serial;
        self.watch(&end, number)?;
        let client = Side { host: self.ports.sockets[&id].host, socket: Some(id), end: Some(end), ..Side::default() };
        self.connections.insert(
            number,
            Connection { sides: [client, Side { host, ..Side::default() }], addresses, plug: Some(plug) },
        );
        self.send_reliably(number, CLIENT, 0);
        Ok(())
    }

    pub fn note_accepted(&mut self, connection: u64, id: SocketId, mut socket: Socket) {
        match self.connections.get_mut(&connection).filter(|connection| !connection.sides[SERVER].is_gone) {
            Some(connection) => connection.sides[SERVER].socket = Some(id),
            None => (socket.phase, socket.error) = (Phase::Broken, Some(Errno::ECONNRESET)),
        }
        self.ports.sockets.insert(id, socket);
    }

    /// Its connections end without a word. A peer finds out when it next sends, or when its keepalive is due.
    pub fn cut_power(&mut self, now: i64, host: u8) {
        self.now = now;
        self.ports.unbind_host(host);
        let numbers: Vec<u64> = self.connections.keys().copied().collect();
        for (number, side) in numbers.into_iter().flat_map(|number| [(number, CLIENT), (number, SERVER)]) {
            let Some(Connection { sides, .. }) = self.connections.get(&number) else { continue };
            if sides[side].host != host || sides[side].end.is_none() {
                continue;
            }
            let peer =
                sides[1 - side].socket.map(|id| &self.ports.sockets[&id]).filter(|_| sides[1 - side].timeout.is_none());
            if let Some(peer) = peer.filter(|peer| peer.option(libc::SOL_SOCKET, libc::SO_KEEPALIVE) != 0) {
                let idle = Some(peer.option(libc::IPPROTO_TCP, libc::TCP_KEEPIDLE)).filter(|&seconds| seconds > 0);
                self.set_timeout(number, 1 - side, i64::from(idle.unwrap_or(KEEPALIVE_SECONDS)) * 1000 * MILLISECOND);
            }
            self.drop_side(number, side, Errno::ECONNRESET);
        }
    }

    fn set_timeout(&mut self, connection: u64, side: usize, delay: i64) {
        let timeout = self.schedule(delay, Event::Timeout { connection, side });
        self.connections.entry(connection).and_modify(|connection| connection.sides[side].timeout = Some(timeout));
    }

    /// Sends all that this side has to say, and sees to it that it is sent again until it has arrived.
    fn send_reliably(&mut self, number: u64, from: usize, payload: usize) {
        let Connection { sides, plug, .. } = &self.connections[&number];
        let (kind, timeout) = if plug.is_some() {
            (Kind::Syn, SYN_TIMEOUT)
        } else {
            (Kind::Data { until: sides[from].written(), is_last: sides[from].has_finished }, DATA_TIMEOUT)
        };
        if sides[from].timeout.is_none() {
            self.set_timeout(number, from, LONGEST_TIMEOUT.min(timeout << sides[from].retries));
        }
        self.send(Packet { connection: number, from, kind }, payload);
    }

    fn send(&mut self, packet: Packet, payload: usize) {
        let sides = &self.connections[&packet.connection].sides;
        let (from, to) = (sides[packet.from].host, sides[1 - packet.from].host);
        if from == to {
            return self.let_arrive(packet, 0);
        }
        // A packet for which the switch has no room is lost.
        let question = Crossing { from, to, has_payload: payload > 0 }.to_bytes();
        if self.switch.as_ref().is_some_and(|switch| net::send(switch, &question, SendFlags::DONTWAIT).is_ok()) {
            self.crossing.push_back(packet);
        }
    }

    fn let_arrive(&mut self, packet: Packet, delay: i64) {
        let latency = self.lots.random_range(LATENCY);
        self.schedule(delay + latency, Event::Arrival(packet));
    }

    /// Does all that is due, and says whether there was anything, and when there next is.
    pub fn advance(&mut self, now: i64, programs_have_run: bool) -> Result<(bool, Option<i64>)> {
        self.now = now;
        let mut has_acted = false;
        let mut fate = [0; Fate::BYTES];
        while let Some(switch) = self.switch.as_ref().filter(|_| !self.crossing.is_empty())
            && net::recv(switch, &mut fate, RecvFlags::DONTWAIT).is_ok()
        {
            if let Some((packet, delay)) = self.crossing.pop_front().zip(Fate::from_bytes(fate).0) {
                self.let_arrive(packet, delay.as_nanos() as i64);
            }
        }
        while programs_have_run && !self.connections.is_empty() {
            let mut events = [libc::epoll_event { events: 0, u64: 0 }; 64];
            // SAFETY: the kernel stays within the list.
            let count =
                unsafe { libc::epoll_wait(self.epoll.as_raw_fd(), events.as_mut_ptr(), events.len() as i32, 0) };
            let count = Errno::result(count)? as usize;
            events[..count].iter().try_for_each(|event| self.pump(event.u64))?;
            has_acted |= count > 0;
            if count < events.len() {
                break;
            }
        }
        while let Some(first) = self.events.first_entry().filter(|first| first.key().0 <= now) {
            match first.remove_entry() {
                (_, Event::Arrival(packet)) => self.take(packet)?,
                (key, Event::Timeout { connection, side }) => self.time_out(key, connection, side),
            }
            has_acted = true;
        }
        Ok((has_acted, self.events.first_key_value().map(|(&(due, _), _)| due)))
    }

    fn time_out(&mut self, key: (i64, u64), number: u64, side: usize) {
        let Some(Connection { sides, plug, .. }) = self.connections.get_mut(&number) else { return };
        if sides[side].timeout.take_if(|timeout| *timeout == key).is_some() {
            sides[side].retries += 1;
            if sides[side].retries > if plug.is_some() { SYN_RETRIES } else { DATA_RETRIES } {
                return self.drop_side(number, side, Errno::ETIMEDOUT);
            }
            let payload = sides[side].bytes.len();
            self.send_reliably(number, side, payload);
        }
    }

    fn drop_side(&mut self, number: u64, side: usize, error: Errno) {
        let Some(Connection { sides, .. }) = self.connections.get_mut(&number) else { return };
        let Side { socket, end, is_gone, timeout, .. } = &mut sides[side];
        if let Some(socket) = socket.and_then(|id| self.ports.sockets.get_mut(&id)).filter(|_| !*is_gone) {
            (socket.phase, socket.error) = (Phase::Broken, Some(error));
        }
        (*end, *is_gone, *timeout) = (None, true, None);
        if sides.iter().all(|side| side.end.is_none()) {
            self.connections.remove(&number);
        }
    }

    fn take(&mut self, Packet { connection: number, from, kind }: Packet) -> Result<()> {
        let Some(connection) = self.connections.get_mut(&number) else { return Ok(()) };
        let (to, is_connecting) = (1 - from, connection.plug.is_some());
        let reply = |kind| Packet { connection: number, from: to, kind };
        match kind {
            Kind::Reset => {
                self.drop_side(number, to, if is_connecting { Errno::ECONNREFUSED } else { Errno::ECONNRESET })
            }
            _ if connection.sides[to].is_gone => self.send(reply(Kind::Reset), 0),
            Kind::Syn if is_connecting => {
                let listener = self.ports.listener(connection.sides[to].host, connection.addresses[to])?;
                self.send(reply(if listener.is_some() { Kind::SynAck } else { Kind::Reset }), 0);
            }
            Kind::Syn => {}
            Kind::SynAck => {
                let (Some(mut plug), client) = (connection.plug.take(), &mut connection.sides[CLIENT]) else {
                    return Ok(());
                };
                while let Some(end) = client.end.as_ref().filter(|_| plug > 0) {
                    plug -= net::recv(end, &mut [0; CHUNK][..plug.min(CHUNK)], RecvFlags::empty())?.0;
                }
                (client.timeout, client.retries) = (None, 0);
                client.socket.iter().for_each(|id| {
                    _ = self.ports.sockets.entry(*id).and_modify(|socket| socket.phase = Phase::Connected)
                });
                // This one ends the handshake.
                self.send_reliably(number, CLIENT, 0);
                self.pump(number)?;
            }
            Kind::Data { until, is_last } => {
                let sender = &mut connection.sides[from];
                (sender.arrived, sender.finish_has_arrived) =
                    (sender.arrived.max(until), sender.finish_has_arrived | is_last);
                sender.retries = 0;
                if until == sender.written() && is_last == sender.has_finished {
                    sender.timeout.take().and_then(|timeout| self.events.remove(&timeout));
                }
                if connection.sides[to].end.is_none() && !self.reach_server(number)? {
                    self.refuse(number, to);
                }
                self.pump(number)?;
            }
        }
        Ok(())
    }

    /// Has this side forget the connection, and tell the other.
    fn refuse(&mut self, number: u64, side: usize) {
        self.send(Packet { connection: number, from: side, kind: Kind::Reset }, 0);
        self.drop_side(number, side, Errno::ECONNRESET);
    }

    /// Says whether its listener has taken the connection into its backlog.
    fn reach_server(&mut self, number: u64) -> Result<bool> {
        let Connection { ref sides, addresses: [client, server], .. } = self.connections[&number];
        let Some((id, path)) = self.ports.listener(sides[SERVER].host, server)? else { return Ok(false) };
        let end = unix_socket(SocketType::STREAM)?;
        if net::connect(&end, &path).is_err() {
            return Ok(false);
        }
        self.watch(&end, number)?;
        self.connections.entry(number).and_modify(|connection| connection.sides[SERVER].end = Some(end));
        self.ports.sockets.entry(id).and_modify(|listener| {
            let Socket { is_ipv6, host, ref options, .. } = *listener;
            let (local, peer, options) = (Some(server), Some(client), options.clone());
            let accepted = Socket { is_ipv6, host, phase: Phase::Connected, local, peer, options, ..Socket::default() };
            listener.backlog.push_back((number, accepted));
        });
        Ok(true)
    }

    /// Moves bytes between us and both programs, as far as they go.
    fn pump(&mut self, number: u64) -> Result<()> {
        for from in [CLIENT, SERVER] {
            let Some(Connection { sides, plug: None, .. }) = self.connections.get_mut(&number) else { return Ok(()) };
            let [sender, receiver] = sides.get_disjoint_mut([from, 1 - from])?;
            let is_refused = sender.deliver(receiver);
            let (payload, has_just_finished) = sender.collect();
            let is_over = sender.finish_is_delivered && receiver.finish_is_delivered;
            if payload > 0 || has_just_finished {
                self.send_reliably(number, from, payload);
            }
            if is_refused {
                self.refuse(number, 1 - from);
            } else if is_over {
                self.connections.remove(&number);
            }
        }
        Ok(())
    }
}
