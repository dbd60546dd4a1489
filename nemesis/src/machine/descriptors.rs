//! Passes descriptors from one process to another, with a message on a Unix socket.

use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// It has room for more descriptors than a host has namespaces.
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(16));
const MESSAGE_BYTES: usize = 4096;

/// It allocates nothing, so it may run between fork and exec.
pub fn send(socket: impl AsFd, message: &[u8], descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(descriptors));
    Ok(net::sendmsg(socket, &[IoSlice::new(message)], &mut control, net::SendFlags::NOSIGNAL).map(drop)?)
}

/// The message is empty once the other end has closed.
pub fn receive(socket: impl AsFd) -> io::Result<(Vec<u8>, Vec<OwnedFd>)> {
    let (mut bytes, mut space) = ([0; MESSAGE_BYTES], [MaybeUninit::uninit(); CONTROL_BYTES]);
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let got = net::recvmsg(socket, &mut [IoSliceMut::new(&mut bytes)], &mut control, net::RecvFlags::CMSG_CLOEXEC)?;
    let descriptors = match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(descriptors)) => descriptors.collect(),
        _ => Vec::new(),
    };
    Ok((bytes[..got.bytes].into(), descriptors))
}
