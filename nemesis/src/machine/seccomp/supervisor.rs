//! The thread that receives one command's stopped calls, and hands them out.

use super::filter::{self, FOREIGN, NATIVE, Rule};
use super::question::{Question, switch_directly};
use crate::machine::descriptors;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

/// How often a handler that holds calls is asked whether they may go on, in milliseconds.
const RECHECK: u8 = 5;

/// Answers some of a program's calls. The whole program waits on its methods, so they must not block.
pub(crate) trait Handler: Send {
    /// The calls that it answers. No two handlers of one command may name the same call.
    fn rules(&self) -> Vec<Rule>;

    /// Answers the question, now or later.
    fn take(&self, question: Question);

    /// Answers the held calls that may now go on, and says whether it still holds any.
    fn recheck(&self) -> bool {
        false
    }
}

/// Puts the command and all that it starts under these handlers. If that cannot be done, it fails to spawn.
pub(crate) fn attach(command: &mut Command, handlers: Vec<Box<dyn Handler>>) {
    if handlers.is_empty() {
        return;
    }
    let rules: Vec<Rule> = handlers.iter().flat_map(|handler| handler.rules()).collect();
    let program = filter::program(&rules);
    let start = || {
        let (socket, arrival) = UnixStream::pair()?;
        std::thread::Builder::new().name("supervisor".into()).spawn(move || supervise(arrival, &handlers))?;
        io::Result::Ok(socket)
    };
    let socket = start().map_err(|error| error.kind());
    let install = move || {
        let socket = socket.as_ref().map_err(|&kind| kind)?;
        descriptors::send(socket, &[0], &[filter::install(&program)?.as_fd()])
    };
    // SAFETY: it makes only system calls.
    unsafe { command.pre_exec(install) };
}

/// Waits for the new process to send its listener, and ends when the last process under its filter has gone.
fn supervise(arrival: UnixStream, handlers: &[Box<dyn Handler>]) {
    let Some(listener) = descriptors::receive(arrival).ok().and_then(|(_, mut sent)| sent.pop()) else { return };
    switch_directly(&listener);
    let listener = Arc::new(listener);
    let routes = handlers.iter().flat_map(|handler| handler.rules().into_iter().map(move |rule| (rule.call, handler)));
    let routes: BTreeMap<_, _> = routes.collect();
    let mut events = PollFlags::empty();
    loop {
        let holds_calls = handlers.iter().fold(false, |holds, handler| handler.recheck() | holds);
        if events.contains(PollFlags::POLLHUP) {
            return;
        }
        let mut polled = [PollFd::new(listener.as_fd(), PollFlags::POLLIN)];
        // After a signal nothing is marked as ready.
        let _ = poll(&mut polled, if holds_calls { RECHECK.into() } else { PollTimeout::NONE });
        events = polled[0].revents().unwrap_or(PollFlags::empty());
        if events.contains(PollFlags::POLLIN)
            && let Some(question) = Question::receive(&listener)
        {
            let call = if question.call.arch == NATIVE { question.call.nr.into() } else { FOREIGN };
            if let Some(handler) = routes.get(&call) {
                handler.take(question);
            }
        }
    }
}
