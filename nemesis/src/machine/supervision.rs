//! Gives a command its drive and its clock.

use crate::machine::clock::Clock;
use crate::machine::drive::Drive;
use crate::machine::seccomp;
use std::process::Command;

/// Has the command and all that it starts use this drive and this clock. A process can have only one supervisor, so
/// call it once, after anything else that acts between fork and exec.
///
/// A clock traces the command's threads for moments at a time, and Linux shows those stops to a parent in this process
/// as if they were exits. So start it as a [`ProcessTree`](crate::ProcessTree), or read the command's output to the
/// end before waiting for it.
pub fn supervise(command: &mut Command, drive: Option<&Drive>, clock: Option<&Clock>) {
    seccomp::attach(command, drive.map(Drive::handler).into_iter().chain(clock.map(Clock::handler)).collect());
}
