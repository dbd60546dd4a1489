//! One direction of a simulated TCP connection: the bytes between the two programs' sockets.

use super::ports::SocketId;
use rustix::io::Errno as Error;
use rustix::net::{self, RecvFlags, SendFlags, Shutdown};
use std::collections::VecDeque;
use std::os::fd::OwnedFd;

/// A sender blocks when so much is on its way, and its own buffer is full.
const WINDOW: usize = 1 << 20;
pub(super) const CHUNK: usize = 64 << 10;

/// One side of a connection, with what it has sent.
#[derive(Default)]
pub(super) struct Side {
    pub host: u8,
    /// The program's socket, once there is one.
    pub socket: Option<SocketId>,
    /// Our end of it. There is none before the server is reached, or after this side is gone.
    pub end: Option<OwnedFd>,
    /// It knows the connection no more.
    pub is_gone: bool,
    /// The bytes from `delivered` on.
    pub bytes: VecDeque<u8>,
    pub delivered: u64,
    pub arrived: u64,
    pub has_finished: bool,
    pub finish_has_arrived: bool,
    pub finish_is_delivered: bool,
    /// The event at which it sends again.
    pub timeout: Option<(i64, u64)>,
    pub retries: u32,
}

impl Side {
    /// How many bytes its program has written.
    pub fn written(&self) -> u64 {
        self.delivered + self.bytes.len() as u64
    }

    /// Hands the receiver what has arrived, and says whether it has closed its socket and so cannot take that.
    pub fn deliver(&mut self, receiver: &Side) -> bool {
        let Some(end) = &receiver.end else { return false };
        while self.delivered < self.arrived {
            let (bytes, due) = (self.bytes.as_slices().0, (self.arrived - self.delivered) as usize);
            match net::send(end, &bytes[..due.min(bytes.len())], SendFlags::NOSIGNAL) {
                Ok(sent) => {
                    self.bytes.drain(..sent);
                    self.delivered += sent as u64;
                }
                Err(error) => return error != Error::AGAIN,
            }
        }
        if self.finish_has_arrived && !std::mem::replace(&mut self.finish_is_delivered, true) {
            let _ = net::shutdown(end, Shutdown::Write);
        }
        false
    }

    /// Takes what its program has written. It gives how much that was, and whether it ended there.
    pub fn collect(&mut self) -> (usize, bool) {
        let Some(end) = self.end.as_ref().filter(|_| !self.has_finished) else { return (0, false) };
        let (before, mut chunk) = (self.bytes.len(), [std::mem::MaybeUninit::uninit(); CHUNK]);
        while self.bytes.len() < WINDOW && !self.has_finished {
            match net::recv(end, &mut chunk, RecvFlags::empty()) {
                Err(Error::AGAIN) => break,
                Ok((_, 0)) | Err(_) => self.has_finished = true,
                Ok(((bytes, _), _)) => self.bytes.extend(&*bytes),
            }
        }
        (self.bytes.len() - before, self.has_finished)
    }
}
