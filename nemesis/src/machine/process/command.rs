//! Runs a command that is no node, such as one that asks whether a node is ready.

use super::stderr_tail::StderrTail;
use super::tree::die_with_us;
use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use tokio::process::Child;

/// Whether there is such a file, or a program of this name in the `PATH`.
pub fn is_installed(program: &str) -> bool {
    if program.contains('/') {
        return Path::new(program).exists();
    }
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}

/// Waits for the command itself, and not for what it leaves running in the background, which the result holds.
/// An error has the last line of the command's standard error.
pub async fn run_and_keep(mut command: Command, timeout: Duration) -> Result<ProcessGroup> {
    let program = command.get_program().display().to_string();
    let (errors, pipe) = StderrTail::capture()?;
    command.stdout(Stdio::null()).stderr(pipe);
    let mut group = ProcessGroup::start(command)?;
    let status = tokio::time::timeout(timeout, group.child.wait()).await;
    let status = status.ok().with_context(|| format!("{program} did not end within {} s", timeout.as_secs()))??;
    ensure!(status.success(), "{program} ended with {status}: {}", errors.last_line());
    Ok(group)
}

/// A process with those that it starts in its group. They are killed when this is dropped.
pub struct ProcessGroup {
    /// The first process.
    pub child: Child,
    /// `None` once there is nothing to end.
    id: Option<Pid>,
}

impl ProcessGroup {
    /// Starts the command in a new group.
    pub fn start(mut command: Command) -> Result<ProcessGroup> {
        die_with_us(&mut command);
        let program = command.get_program().display().to_string();
        let child = tokio::process::Command::from(command).process_group(0).spawn();
        let child = child.with_context(|| format!("cannot run {program}"))?;
        Ok(ProcessGroup { id: Some(Pid::from_raw(child.id().context("it has already ended")? as i32)), child })
    }

    pub(crate) fn has_members(&self) -> bool {
        self.id.is_some_and(|id| killpg(id, None).is_ok())
    }

    /// Sends SIGSTOP to all its processes, or SIGCONT.
    pub fn set_paused(&self, is_paused: bool) {
        let signal = if is_paused { Signal::SIGSTOP } else { Signal::SIGCONT };
        self.id.into_iter().for_each(|id| _ = killpg(id, signal));
    }

    /// Lets go of it without a signal.
    pub fn disown(mut self) {
        self.id = None;
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // This is safe after the first process has ended, since a group's number is not reused while it has members.
        self.id.into_iter().for_each(|id| _ = killpg(id, Signal::SIGKILL));
    }
}
