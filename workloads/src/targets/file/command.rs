//! Starts a target file's commands, and talks to those that answer line by line.

use super::last_words::LastWords;
use crate::support::own_program;
use anyhow::{Context, Result, ensure};
use nemesis::Host;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::io;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout};

/// No proxy can be reached from the test's network, and programs such as etcd would send their peers' traffic to it.
const PROXIES: [&str; 4] = ["http_proxy", "https_proxy", "all_proxy", "grpc_proxy"];

pub fn on_host(words: &[String], host: &Host) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).stdin(Stdio::null());
    for name in PROXIES {
        command.env_remove(name).env_remove(name.to_uppercase());
    }
    own_program::allow_helpers(&mut command);
    host.place(&mut command);
    command
}

/// Waits for the command itself, and not for what it leaves running in the background, which the result holds.
/// An error has the last line of the command's standard error.
pub async fn run_and_keep(mut command: Command, folder: &Path, patience: Duration) -> Result<Family> {
    let program = command.get_program().display().to_string();
    let (errors, pipe) = LastWords::capture()?;
    command.current_dir(folder).stdout(Stdio::null()).stderr(pipe);
    let mut family = Family::start(command)?;
    let status = tokio::time::timeout(patience, family.child.wait()).await;
    let status = status.ok().with_context(|| format!("{program} did not end within {} s", patience.as_secs()))??;
    ensure!(status.success(), "{program} ended with {status}: {}", errors.last_line());
    Ok(family)
}

/// As [`run_and_keep`], and what the command leaves running ends with the run's namespaces.
pub async fn run_to_end(command: Command, folder: &Path, patience: Duration) -> Result<()> {
    run_and_keep(command, folder, patience).await.map(Family::disown)
}

/// A process with all its children, which end when this is dropped.
pub struct Family {
    pub child: Child,
    /// `None` once there is nothing to end.
    group: Option<Pid>,
}

impl Family {
    pub fn start(mut command: Command) -> Result<Family> {
        nemesis::die_with_us(&mut command);
        let program = command.get_program().display().to_string();
        let child = tokio::process::Command::from(command)
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot run {program}"))?;
        Ok(Family { group: Some(Pid::from_raw(child.id().context("it has already ended")? as i32)), child })
    }

    pub fn has_members(&self) -> bool {
        self.group.is_some_and(|group| killpg(group, None).is_ok())
    }

    /// Lets go of it without a signal.
    pub fn disown(mut self) {
        self.group = None;
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        // Also after the process itself has ended: a group's number is not reused while it has members.
        self.group.into_iter().for_each(|group| _ = killpg(group, Signal::SIGKILL));
    }
}

/// A process that reads a line and answers with a line.
pub struct Dialogue {
    family: Family,
    questions: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Dialogue {
    pub fn start(mut command: Command, errors: impl Into<Stdio>) -> Result<Dialogue> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors);
        let mut family = Family::start(command)?;
        let (questions, answers) =
            family.child.stdin.take().zip(family.child.stdout.take()).context("it has no pipes")?;
        Ok(Dialogue { family, questions, answers: BufReader::new(answers) })
    }

    pub async fn send(&mut self, text: &str) -> io::Result<()> {
        self.questions.write_all(text.as_bytes()).await
    }

    /// Whether it has read all that was sent.
    pub fn has_read_all(&self) -> bool {
        rustix::io::ioctl_fionread(&self.questions).is_ok_and(|unread| unread == 0)
    }

    /// The next line, cut at `limit` bytes, or `None` if the process has closed its output.
    pub async fn receive(&mut self, limit: u64) -> Option<Vec<u8>> {
        let mut line = Vec::new();
        (&mut self.answers).take(limit).read_until(b'\n', &mut line).await.ok().filter(|&length| length > 0)?;
        Some(line)
    }

    /// How it has ended, if it does so within `patience`.
    pub async fn exit(&mut self, patience: Duration) -> Option<ExitStatus> {
        tokio::time::timeout(patience, self.family.child.wait()).await.ok()?.ok()
    }
}
