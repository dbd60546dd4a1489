//! Clients in processes of their own. Each process is told what to do, and then asked for its samples.

use super::load::{Load, LoadSpec};
use crate::support::own_program;
use crate::{Request, targets};
use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use reports::Samples;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::process::Stdio;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout};

/// A process reads this many keys before it is measured, so that it has connected to nearly every shard.
const KEYS_TO_CONNECT: usize = 32;

#[derive(Serialize, Deserialize)]
struct Assignment {
    address: Value,
    spec: LoadSpec,
    clients: usize,
}

/// A process answers each command with its samples.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Command {
    Report,
    /// Gives up what is under way or overdue, as at the end of the warm-up.
    Restart,
    Finish,
}

struct Process {
    child: Child,
    commands: ChildStdin,
    samples: Lines<BufReader<ChildStdout>>,
}

impl Process {
    async fn start(assignment: Assignment) -> Result<Process> {
        let mut child = own_program::child()?.arg("bench-clients").stdin(Stdio::piped()).kill_on_drop(true).spawn()?;
        let (commands, samples) = child.stdin.take().zip(child.stdout.take()).context("it has no pipes")?;
        let mut process = Process { child, commands, samples: BufReader::new(samples).lines() };
        process.tell(&assignment).await?;
        Ok(process)
    }

    async fn tell(&mut self, message: &impl Serialize) -> Result<()> {
        Ok(self.commands.write_all((serde_json::to_string(message)? + "\n").as_bytes()).await?)
    }

    async fn ask(&mut self, command: Command) -> Result<Samples> {
        self.tell(&command).await?;
        Ok(serde_json::from_str(&self.samples.next_line().await?.context("it has ended")?)?)
    }
}

/// Processes whose clients work from their start until they are told to finish.
#[derive(Default)]
pub struct ClientProcesses(Vec<Process>);

impl ClientProcesses {
    pub async fn start(address: &Value, spec: LoadSpec, clients: usize, count: usize) -> Result<ClientProcesses> {
        let start = |number: usize| {
            let own = (clients + number) / count;
            let spec = LoadSpec { rate: spec.rate * own as f64 / clients as f64, stream: number as u64, ..spec };
            Process::start(Assignment { address: address.clone(), spec, clients: own })
        };
        let mut processes = ClientProcesses(try_join_all((0..count).map(start)).await?);
        // They answer once they are at work.
        processes.ask(Command::Report).await?;
        Ok(processes)
    }

    pub fn ids(&self) -> Vec<u32> {
        self.0.iter().filter_map(|process| process.child.id()).collect()
    }

    pub async fn ask(&mut self, command: Command) -> Result<Vec<Samples>> {
        try_join_all(self.0.iter_mut().map(|process| process.ask(command))).await.context("a process of clients failed")
    }
}

/// The main function of a process of clients.
pub fn serve_as_clients() -> Result<()> {
    let (sender, mut lines) = tokio::sync::mpsc::channel(1);
    std::thread::spawn(move || std::io::stdin().lines().try_for_each(|line| sender.blocking_send(line)));
    let work = async {
        let Assignment { address, spec, clients } =
            serde_json::from_str(&lines.recv().await.context("no assignment")??)?;
        let mut sessions = targets::sessions_at(address, clients)?;
        let load = Load::new(spec, |_| false);
        // Connecting is not what is measured.
        for key in load.keys.iter().take(KEYS_TO_CONNECT) {
            sessions[0].call(&Request::new("get", ()).on(key)).await;
        }
        let report = || crate::support::terminal::print(serde_json::to_string(&load.samples.take())?);
        let mut next_other_command = async || loop {
            match serde_json::from_str(&lines.recv().await.context("the benchmark has gone")??)? {
                Command::Report => report()?,
                command => return anyhow::Ok(command),
            }
        };
        loop {
            let command = load.run(&mut sessions, next_other_command()).await?;
            report()?;
            if command == Command::Finish {
                break;
            }
        }
        // Its use of the processor is read after the last samples.
        lines.recv().await;
        Ok(())
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, work)
}
