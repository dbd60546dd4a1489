//! A command that a user runs on a machine, with the user's own input and output.

use super::tree::ProcessTree;
use crate::machine::root::container::Container;
use anyhow::Result;
use nix::errno::Errno;
use nix::libc;
use std::io::IsTerminal;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

const POLL: Duration = Duration::from_millis(10);

/// The standard input, output and error of a command.
pub struct Streams {
    /// In that order.
    pub descriptors: [OwnedFd; 3],
    /// Whether they are a pseudoterminal that no session has yet. It then becomes the command's controlling terminal.
    pub is_new_terminal: bool,
}

/// Runs the command until it exits or this is dropped, and then ends all that it has started.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables, reason = "only Linux has containers"))]
pub(crate) async fn run_attached(
    mut command: Command,
    container: Option<Container>,
    streams: Streams,
) -> Result<ExitStatus> {
    let [input, output, errors] = streams.descriptors;
    let takes_terminal = streams.is_new_terminal && input.is_terminal();
    command.stdin(input).stdout(output).stderr(errors);
    let start_session = move || {
        // Without a subreaper the command leads a process group, and so cannot start a session.
        if nix::unistd::setsid().is_ok() && takes_terminal {
            // SAFETY: this request takes a number.
            Errno::result(unsafe { libc::ioctl(libc::STDIN_FILENO, libc::TIOCSCTTY as _, 0) })?;
        }
        Ok(())
    };
    let mut tree = ProcessTree::spawn(command, |command| {
        // SAFETY: it makes only system calls.
        unsafe { command.pre_exec(start_session) };
        #[cfg(target_os = "linux")]
        container.iter().for_each(|container| container.enter(command));
    })?;
    loop {
        if let Some(status) = tree.try_wait_for_first()? {
            return Ok(status);
        }
        tokio::time::sleep(POLL).await;
    }
}
