//! Starts a target file's commands, and talks to those that answer line by line.

use crate::support::own_program;
use anyhow::{Context, Result};
use nemesis::{Container, Host, Machine, ProcessGroup, Program, Remote};
use std::io;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};

/// No proxy can be reached from the test's network, and programs such as etcd would send their peers' traffic to it.
pub const PROXIES: [&str; 4] = ["http_proxy", "https_proxy", "all_proxy", "grpc_proxy"];

fn program(words: &[String], remote: Option<&Remote>) -> Program {
    let mut program = Program::new(words);
    let proxies = PROXIES.into_iter().flat_map(|name| [name.into(), name.to_uppercase()]);
    program.env.extend(proxies.map(|name: String| (name.into(), None)));
    own_program::allow_helpers(&mut program, remote);
    program
}

/// The machine's container, if its image has the command's program.
pub fn container_for(machine: &Machine, words: &[String]) -> Option<Container> {
    machine.container().filter(|container| words.first().is_some_and(|program| container.has_program(program)))
}

/// For a node, or a command on its machine.
pub fn program_on(machine: &Machine, words: &[String]) -> Program {
    let mut program = program(words, machine.remote());
    program.container = container_for(machine, words);
    program
}

/// For a client or another command that runs on this machine, wherever the nodes are.
pub fn on_host(words: &[String], host: &Host) -> Command {
    let mut command = program(words, None).command();
    host.place(&mut command);
    command
}

/// A process that reads a line and answers with a line.
pub struct Coprocess {
    group: ProcessGroup,
    questions: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Coprocess {
    pub fn start(mut command: Command, errors: impl Into<Stdio>) -> Result<Coprocess> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors);
        let mut group = ProcessGroup::start(command)?;
        let (questions, answers) =
            group.child.stdin.take().zip(group.child.stdout.take()).context("it has no pipes")?;
        Ok(Coprocess { group, questions, answers: BufReader::new(answers) })
    }

    pub async fn send(&mut self, text: &str) -> io::Result<()> {
        self.questions.write_all(text.as_bytes()).await
    }

    pub fn set_paused(&self, is_paused: bool) {
        self.group.set_paused(is_paused);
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

    /// How it has ended, if it does so within `timeout`.
    pub async fn exit(&mut self, timeout: Duration) -> Option<ExitStatus> {
        tokio::time::timeout(timeout, self.group.child.wait()).await.ok()?.ok()
    }
}
