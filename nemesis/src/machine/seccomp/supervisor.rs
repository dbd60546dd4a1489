//! The thread that receives one command's stopped calls, and hands them out.

use super::filter::{self, NATIVE, Rule};
use super::question::{Answer, Question};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use std::io::{self, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

/// How often a handler that holds calls is asked whether they may go on, in milliseconds.
const RECHECK: u8 = 5;

/// Answers some of a program's calls. The whole program waits on its methods, so they must not block.
pub(crate) trait Handler: Send + Sync {
    /// The calls that it answers. No two handlers of one command may name the same call.
    fn rules(&self) -> Vec<Rule>;

    /// Whether it also answers every call of a program for another kind of machine.
    fn takes_foreign_calls(&self) -> bool {
        false
    }

    /// Answers the question, now or later.
    fn take(&self, question: Question);

    /// Answers the held calls that may now go on, and says whether it still holds any.
    fn recheck(&self) -> bool {
        false
    }
}

/// Puts the command and all that it starts under these handlers. If that cannot be done, it fails to spawn.
pub(crate) fn attach(command: &mut Command, handlers: Vec<Arc<dyn Handler>>) {
    if handlers.is_empty() {
        return;
    }
    let mut rules = Vec::new();
    let mut routes = Vec::new();
    for handler in &handlers {
        for rule in handler.rules() {
            routes.push((rule.call as i32, handler.clone()));
            rules.push(rule);
        }
    }
    let program = filter::program(&rules, handlers.iter().any(|handler| handler.takes_foreign_calls()));
    let socket = Supervisor { handlers, routes }.start().map_err(|error| error.kind());
    // SAFETY: `install` makes only system calls.
    unsafe {
        command.pre_exec(move || filter::install(&program, socket.as_ref().map_err(|&kind| kind)?.as_raw_fd()));
    }
}

struct Supervisor {
    handlers: Vec<Arc<dyn Handler>>,
    /// Each call's number, with its handler.
    routes: Vec<(i32, Arc<dyn Handler>)>,
}

impl Supervisor {
    /// Gives the socket through which each new process sends its listener.
    fn start(self) -> io::Result<UnixStream> {
        let (socket, arrivals) = UnixStream::pair()?;
        std::thread::Builder::new().name("supervisor".into()).spawn(move || self.run(arrivals))?;
        Ok(socket)
    }

    /// Ends when the command has been dropped and the last of its processes has gone.
    fn run(self, arrivals: UnixStream) {
        let mut arrivals = Some(arrivals);
        let mut listeners: Vec<Arc<OwnedFd>> = Vec::new();
        loop {
            let holds_calls = self.handlers.iter().fold(false, |holds, handler| handler.recheck() | holds);
            let descriptors = listeners.iter().map(AsFd::as_fd).chain(arrivals.iter().map(AsFd::as_fd));
            let mut polled: Vec<PollFd> =
                descriptors.map(|descriptor| PollFd::new(descriptor, PollFlags::POLLIN)).collect();
            if polled.is_empty() {
                return;
            }
            // After a signal nothing is marked as ready.
            let _ = poll(&mut polled, if holds_calls { RECHECK.into() } else { PollTimeout::NONE });
            let events: Vec<PollFlags> =
                polled.iter().map(|polled| polled.revents().unwrap_or(PollFlags::empty())).collect();
            let has_arrival = events.get(listeners.len()).is_some_and(|events| !events.is_empty());
            for (listener, events) in std::mem::take(&mut listeners).into_iter().zip(events) {
                if events.contains(PollFlags::POLLIN) {
                    Question::receive(&listener).into_iter().for_each(|question| self.hand_out(question));
                }
                listeners.extend((!events.contains(PollFlags::POLLHUP)).then_some(listener));
            }
            if has_arrival {
                match arrivals.as_ref().and_then(receive_descriptor) {
                    Some(listener) => listeners.push(Arc::new(listener)),
                    None => arrivals = None,
                }
            }
        }
    }

    fn hand_out(&self, question: Question) {
        let call = &question.notification.data;
        let handler = if call.arch == NATIVE {
            self.routes.iter().find(|(number, _)| *number == call.nr).map(|(_, handler)| handler)
        } else {
            self.handlers.iter().find(|handler| handler.takes_foreign_calls())
        };
        match handler {
            Some(handler) => handler.take(question),
            None => question.answer(Answer::Proceed),
        }
    }
}

/// `None` once the other end has closed.
fn receive_descriptor(socket: &UnixStream) -> Option<OwnedFd> {
    let mut byte = [0];
    let mut data = [IoSliceMut::new(&mut byte)];
    let mut control = nix::cmsg_space!(RawFd);
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut data, Some(&mut control), MsgFlags::MSG_CMSG_CLOEXEC).ok()?;
    let Some(ControlMessageOwned::ScmRights(descriptors)) = message.cmsgs().ok()?.next() else { return None };
    // SAFETY: the kernel has just made it for us.
    descriptors.first().map(|&descriptor| unsafe { OwnedFd::from_raw_fd(descriptor) })
}
