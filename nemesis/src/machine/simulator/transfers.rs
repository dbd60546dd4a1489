//! Reads and writes, which must not block in the kernel.

use super::sleeps::from_timeval;
use super::state::{Action, Cause, Failure, Outcome, Simulator, Wait, readiness};
use super::time::MILLISECOND;
use super::tracee::Call;
use crate::machine::clock::line::Kind;
use crate::machine::clock::process::{read, read_bytes, write_bytes};
use nix::errno::Errno;
use nix::libc;
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::Pid;
use rand::Rng;
use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat};
use rustix::net::SendFlags;
use std::os::fd::OwnedFd;

const RANDOM_DEVICES: [u64; 2] = [libc::makedev(1, 8), libc::makedev(1, 9)];
/// More random bytes than this come in several calls.
const MOST_RANDOM_BYTES: usize = 32 << 20;
/// So much of each message goes into the running hash.
const HASHED_BYTES: usize = 16 << 10;
/// A pipe or a socket that is ready for writing takes this much without blocking.
const SURE_BYTES: usize = libc::PIPE_BUF;

/// Addresses and lengths in the caller's memory.
type Buffers = Vec<(u64, usize)>;

fn buffers(id: Pid, Call { number, args, .. }: Call) -> Outcome<Buffers> {
    let (list, count) = match number {
        libc::SYS_readv | libc::SYS_preadv2 | libc::SYS_writev | libc::SYS_pwritev | libc::SYS_pwritev2 => {
            (args[1], args[2])
        }
        // Of several messages, this is the first.
        libc::SYS_recvmsg | libc::SYS_recvmmsg | libc::SYS_sendmsg | libc::SYS_sendmmsg => {
            let [_, _, list, count]: [i64; 4] = read(id, args[1])?;
            (list as u64, count as u64)
        }
        libc::SYS_sendfile => return Ok(Vec::new()),
        _ => return Ok(vec![(args[1], args[2] as usize)]),
    };
    if count > libc::UIO_MAXIOV as u64 {
        return Err(Errno::EINVAL.into());
    }
    let mut bytes = vec![0; count as usize * size_of::<libc::iovec>()];
    read_bytes(id, list, &mut bytes)?;
    let words = bytes.as_chunks().0.as_chunks().0;
    Ok(words.iter().map(|&[address, length]| (u64::from_ne_bytes(address), usize::from_ne_bytes(length))).collect())
}

fn total(buffers: &Buffers) -> usize {
    buffers.iter().fold(0, |total, &(_, length)| total.saturating_add(length))
}

/// At most `most` of the buffers' bytes, after the first `skipped`.
fn gather(id: Pid, buffers: &Buffers, mut skipped: usize, most: usize) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    for &(address, length) in buffers {
        let (from, filled) = (skipped.min(length), bytes.len());
        skipped -= from;
        bytes.resize(filled + (length - from).min(most - filled), 0);
        read_bytes(id, address.wrapping_add(from as u64), &mut bytes[filled..])?;
    }
    Ok(bytes)
}

fn message_flags(Call { number, args, .. }: Call) -> i32 {
    match number {
        libc::SYS_recvfrom | libc::SYS_sendto | libc::SYS_recvmmsg | libc::SYS_sendmmsg => args[3] as i32,
        libc::SYS_recvmsg | libc::SYS_sendmsg => args[2] as i32,
        _ => 0,
    }
}

pub(super) fn may_block(descriptor: &OwnedFd, call: Call) -> Outcome<bool> {
    Ok(message_flags(call) & libc::MSG_DONTWAIT == 0 && !fcntl_getfl(descriptor)?.contains(OFlags::NONBLOCK))
}

impl Simulator {
    pub fn fill_randomly(&mut self, id: Pid, buffers: &[(u64, usize)]) -> Outcome {
        let mut filled = 0;
        for &(address, length) in buffers {
            let mut bytes = vec![0; length.min(MOST_RANDOM_BYTES - filled)];
            self.thread(id).random.fill_bytes(&mut bytes);
            write_bytes(id, address, &bytes)?;
            filled += bytes.len();
        }
        Ok(Action::Answer(filled as i64))
    }

    /// Takes the call's timeout from the descriptor, if that is a socket which has one.
    pub fn set_socket_timeout(&mut self, id: Pid, descriptor: &OwnedFd, events: i16) -> Outcome<()> {
        let timeout = match events {
            libc::POLLIN => getsockopt(descriptor, sockopt::ReceiveTimeout),
            _ => getsockopt(descriptor, sockopt::SendTimeout),
        };
        let timeout = timeout.ok().map(|timeout| from_timeval(*timeout.as_ref())).transpose()?;
        self.set_timeout(id, timeout.filter(|&timeout| timeout > 0), None);
        Ok(())
    }

    pub fn block_on(&mut self, id: Pid, descriptor: OwnedFd, events: i16) -> Outcome {
        self.set_socket_timeout(id, &descriptor, events)?;
        Ok(self.await_descriptors(id, vec![(descriptor, events)], None)?.ok_or(Errno::EAGAIN)?)
    }

    pub fn receive(&mut self, id: Pid, call: Call) -> Outcome {
        let descriptor = self.descriptor(id, call.args[0])?;
        let about = fstat(&descriptor)?;
        match FileType::from_raw_mode(about.st_mode) {
            FileType::CharacterDevice if RANDOM_DEVICES.contains(&about.st_rdev) => {
                return self.fill_randomly(id, &buffers(id, call)?);
            }
            FileType::RegularFile | FileType::Directory => {
                self.thread(id).progress.is_quiet = true;
                return Ok(Action::Pass);
            }
            FileType::Socket => self.check_connection(about.st_ino, &descriptor)?,
            _ => {}
        }
        if !may_block(&descriptor, call)? {
            return Ok(Action::Pass);
        }
        let (flags, wanted) = (message_flags(call), total(&buffers(id, call)?));
        if call.number == libc::SYS_recvmmsg && flags & libc::MSG_WAITFORONE == 0 && call.args[2] > 1 {
            return Err(Failure::Unpinned("to wait for several messages"));
        }
        if wanted == 0 && call.number != libc::SYS_recvmsg {
            return Ok(Action::Pass);
        }
        let has_ended = || readiness(&descriptor, libc::POLLRDHUP) != 0;
        if flags & libc::MSG_WAITALL != 0
            && getsockopt(&descriptor, sockopt::SockType) == Ok(nix::sys::socket::SockType::Stream)
            && (1..wanted as u64).contains(&rustix::io::ioctl_fionread(&descriptor)?)
            && !has_ended()
        {
            // Nothing tells us when the rest has come.
            return Ok(Action::Wait(Wait { until: Some(self.after(id, MILLISECOND)), ..Wait::default() }));
        }
        self.block_on(id, descriptor, libc::POLLIN)
    }

    pub fn send(&mut self, id: Pid, call: Call) -> Outcome {
        let descriptor = self.descriptor(id, call.args[0])?;
        let about = fstat(&descriptor)?;
        let (kind, file) = (FileType::from_raw_mode(about.st_mode), (about.st_dev, about.st_ino));
        if kind == FileType::RegularFile {
            self.written.insert(file, self.clocks(id).show(Kind::Wall, self.now));
        }
        // Whoever reads the harness's output does so in real time, for which the clock must stand still.
        if !matches!(kind, FileType::Fifo | FileType::Socket) || self.outlets.contains(&file) {
            return Ok(Action::Pass);
        }
        if kind == FileType::Socket {
            self.check_connection(about.st_ino, &descriptor)?;
            self.prepare_datagram(id, &descriptor, call)?;
        }
        let buffers = buffers(id, call)?;
        let thread = self.thread(id);
        thread.fruitless = 0;
        if !thread.is_harness && thread.progress.bytes == 0 {
            self.trace.add_bytes(&gather(id, &buffers, 0, HASHED_BYTES)?);
        }
        if !may_block(&descriptor, call)? {
            return Ok(Action::Pass);
        }
        let is_stream = || {
            kind == FileType::Fifo
                || getsockopt(&descriptor, sockopt::SockType) == Ok(nix::sys::socket::SockType::Stream)
        };
        if matches!(call.number, libc::SYS_sendfile | libc::SYS_sendmmsg) {
            // These may do a part of what is asked.
            return self.retry_until_done(id);
        }
        if total(&buffers) <= SURE_BYTES || !is_stream() {
            return self.block_on(id, descriptor, libc::POLLOUT);
        }
        if call.number == libc::SYS_sendmsg && read::<[i64; 6]>(id, call.args[1])?[5] != 0 {
            return self.retry_until_done(id);
        }
        self.send_in_parts(id, descriptor, kind, &buffers)
    }

    /// The kernel would block with a part written, so we write in the thread's place.
    fn send_in_parts(&mut self, id: Pid, descriptor: OwnedFd, kind: FileType, buffers: &Buffers) -> Outcome {
        let mut sent = self.threads[&id].progress.bytes;
        while sent < total(buffers) {
            match readiness(&descriptor, libc::POLLOUT) {
                0 => {
                    self.thread(id).progress.bytes = sent;
                    self.set_socket_timeout(id, &descriptor, libc::POLLOUT)?;
                    let wait = Wait { cause: Cause::Descriptors(vec![(descriptor, libc::POLLOUT)]), ..Wait::default() };
                    let is_interrupted = self.has_signal(id, &wait);
                    match self.unless_timed_out(id, wait) {
                        None if sent == 0 => return Err(Errno::EAGAIN.into()),
                        Some(wait) if sent == 0 || !is_interrupted => return Ok(wait),
                        _ => break,
                    }
                }
                libc::POLLOUT => {}
                // The kernel gives the error, and the signal that goes with it.
                _ if sent == 0 => return Ok(Action::Pass),
                _ => break,
            }
            sent += match kind {
                FileType::Fifo => rustix::io::write(&descriptor, &gather(id, buffers, sent, SURE_BYTES)?)?,
                _ => rustix::net::send(&descriptor, &gather(id, buffers, sent, 64 << 10)?, SendFlags::DONTWAIT)?,
            };
        }
        Ok(Action::Answer(sent as i64))
    }
}
