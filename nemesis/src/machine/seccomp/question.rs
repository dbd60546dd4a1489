//! The kernel's side of asking us about a call.

use nix::errno::Errno;
use nix::libc::{self, seccomp_notif, seccomp_notif_resp};
use nix::unistd::Pid;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::Arc;

/// How a call goes on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Answer {
    /// The kernel carries it out.
    Proceed,
    /// It returns 0, and does nothing.
    Done,
    /// It returns this, and does nothing.
    Return(i64),
    Fail(Errno),
}

impl From<nix::Result<i64>> for Answer {
    fn from(outcome: nix::Result<i64>) -> Answer {
        outcome.map_or_else(Answer::Fail, Answer::Return)
    }
}

/// A call that is stopped until it is answered.
pub(crate) struct Question {
    listener: Arc<OwnedFd>,
    pub notification: seccomp_notif,
}

impl Question {
    /// `None` if the caller has been interrupted or killed meanwhile.
    pub(super) fn receive(listener: &Arc<OwnedFd>) -> Option<Question> {
        // SAFETY: all zeros is a valid value, and the one that the kernel demands.
        let mut notification: seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the request fills in just this structure.
        let outcome =
            unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notification) };
        (outcome == 0).then(|| Question { listener: listener.clone(), notification })
    }

    /// A caller that has been killed needs no answer, so this cannot fail.
    pub fn answer(&self, answer: Answer) {
        let val = if let Answer::Return(value) = answer { value } else { 0 };
        let error = if let Answer::Fail(errno) = answer { -(errno as i32) } else { 0 };
        let flags = if answer == Answer::Proceed { libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 } else { 0 };
        let mut response = seccomp_notif_resp { id: self.notification.id, val, error, flags };
        // SAFETY: the request reads just this structure.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut response) };
    }

    /// The caller.
    pub fn thread(&self) -> Pid {
        Pid::from_raw(self.notification.pid as i32)
    }

    /// Opens a copy of the descriptor in the caller's process, and gives its number there.
    pub fn give(&self, descriptor: BorrowedFd) -> nix::Result<RawFd> {
        let (id, srcfd) = (self.notification.id, descriptor.as_raw_fd() as u32);
        let mut request = libc::seccomp_notif_addfd { id, flags: 0, srcfd, newfd: 0, newfd_flags: 0 };
        // SAFETY: the request reads just this structure.
        Errno::result(unsafe {
            libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw mut request)
        })
    }

    /// Whether the caller is still stopped at this call.
    pub fn is_waiting(&self) -> bool {
        let mut id = self.notification.id;
        // SAFETY: the request reads just this number.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw mut id) == 0 }
    }
}
