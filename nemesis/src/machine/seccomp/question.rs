//! The kernel's side of asking us about a call.

use nix::errno::Errno;
use nix::libc::{self, seccomp_data, seccomp_notif, seccomp_notif_resp};
use nix::unistd::Pid;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::Arc;

/// A call that is stopped until this is dropped. Unless it has been answered, the kernel then carries it out.
pub(crate) struct Question {
    listener: Arc<OwnedFd>,
    pub thread: Pid,
    pub call: seccomp_data,
    response: seccomp_notif_resp,
}

/// `argument` must be of the type that the request takes.
fn control<T>(listener: &OwnedFd, request: libc::Ioctl, argument: &mut T) -> nix::Result<i32> {
    // SAFETY: each of a listener's requests reads or fills in just its argument.
    Errno::result(unsafe { libc::ioctl(listener.as_raw_fd(), request, std::ptr::from_mut(argument)) })
}

/// Has the kernel hand the processor straight from a caller to us and back, which makes a stop much cheaper. This is
/// `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`. A kernel before Linux 6.6 refuses it, and is only slower.
pub(super) fn switch_directly(listener: &OwnedFd) {
    const SYNC_WAKE_UP: libc::c_ulong = 1;
    // SAFETY: the request takes a number, and touches no memory.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
}

impl Question {
    /// `None` if the caller has been interrupted or killed meanwhile.
    pub(super) fn receive(listener: &Arc<OwnedFd>) -> Option<Question> {
        // SAFETY: all zeros is a valid value, and the one that the kernel demands.
        let mut asked: seccomp_notif = unsafe { std::mem::zeroed() };
        control(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut asked).ok()?;
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let (thread, response) =
            (Pid::from_raw(asked.pid as i32), seccomp_notif_resp { id: asked.id, val: 0, error: 0, flags });
        Some(Question { listener: listener.clone(), thread, call: asked.data, response })
    }

    /// Has the call do nothing, and return this.
    pub fn answer(mut self, outcome: nix::Result<i64>) {
        let (val, error) = (outcome.unwrap_or(0), outcome.err().map_or(0, |errno| -(errno as i32)));
        self.response = seccomp_notif_resp { val, error, flags: 0, ..self.response };
    }

    /// Opens a copy of the descriptor in the caller's process, and gives its number there. This came with Linux 5.9.
    pub fn give(&self, descriptor: BorrowedFd) -> nix::Result<RawFd> {
        let (id, srcfd) = (self.response.id, descriptor.as_raw_fd() as u32);
        let mut request = libc::seccomp_notif_addfd { id, flags: 0, srcfd, newfd: 0, newfd_flags: 0 };
        control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request)
    }

    /// Whether the caller is still stopped at this call.
    pub fn is_waiting(&self) -> bool {
        let mut id = self.response.id;
        control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id).is_ok()
    }
}

impl Drop for Question {
    fn drop(&mut self) {
        // It fails only for a caller that has been killed, which needs no answer.
        let _ = control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut self.response);
    }
}
