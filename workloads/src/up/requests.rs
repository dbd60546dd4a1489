//! Answers what `shardquake cluster` asks.

use super::faults::Faults;
use super::news::News;
use super::protocol::{self, Operation, Reply, Request, Shell};
use crate::api::{Answer, Run, Seat};
use anyhow::{Context, Result, ensure};
use checker::events::{self, Outcome};
use futures_util::future::join_all;
use nemesis::{Node, Streams};
use serde_json::{Value, json};
use std::cell::Cell;
use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

const BEST_SHELL: [&str; 3] = ["sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"];

pub struct Requests<'a> {
    pub run: &'a Run<'a>,
    pub faults: &'a Faults<'a>,
    pub news: &'a News,
    /// How many operations there have been. Each is a process of its own in the history.
    pub operations: Cell<usize>,
}

impl Requests<'_> {
    /// Serves one connection. Whatever goes wrong is the client's to hear, and does not harm the cluster.
    pub async fn serve(&self, mut stream: UnixStream) {
        let reply = self.answer(&mut stream).await.map_err(|error| format!("{error:#}"));
        let _ = stream.write_all(json!(reply).to_string().as_bytes()).await;
    }

    async fn answer(&self, stream: &mut UnixStream) -> Result<Reply> {
        let (request, descriptors) = protocol::receive(stream).await?;
        match request {
            Request::Status => Ok(self.status().await.into()),
            Request::Shell(shell) => tokio::select! {
                reply = self.shell(shell, descriptors) => reply,
                // The user has gone, and so must the command.
                _ = stream.read_u8() => Ok(Reply::default()),
            },
            Request::Op(operation) => self.operate(operation).await,
            Request::Fault(asked) => {
                let Some(name) = &asked.fault else { return Ok(self.faults.list().into()) };
                asked.node.iter().try_for_each(|node| self.check_node(node))?;
                self.faults.apply(name, &asked).await.map(Reply::from)
            }
            Request::Heal { fault } => self.faults.heal(fault.as_deref()).await.map(Reply::from),
            Request::Down => {
                self.run.stop.now();
                Ok(Reply::default())
            }
        }
    }

    fn check_node(&self, name: &str) -> Result<()> {
        let names = Vec::from_iter(self.run.cluster.nodes().into_iter().map(|node| node.name));
        ensure!(names.iter().any(|known| known == name), "there is no node {name:?}, only {}", names.join(", "));
        Ok(())
    }

    async fn state(&self, node: &str) -> &'static str {
        match self.run.site.processes.id(node) {
            None => "down",
            Some(_) if !self.run.site.processes.is_running(node) => "paused",
            Some(_) if self.run.cluster.is_ready(node).await => "ready",
            Some(_) => "not ready",
        }
    }

    /// A table of the nodes, without the columns that would be empty.
    pub async fn nodes(&self) -> Vec<String> {
        let Run { site, cluster, .. } = self.run;
        let nodes = cluster.nodes();
        let groups = BTreeSet::from_iter(nodes.iter().map(|node| node.group));
        let (states, leaders) = tokio::join!(
            join_all(nodes.iter().map(|node| self.state(&node.name))),
            join_all(groups.into_iter().map(|group| cluster.leader(group)))
        );
        let describe = |(Node { name, group, .. }, state): (&Node, &str)| {
            let address = site.processes.machine(name).map_or("-".into(), |machine| machine.address().to_string());
            let leads = state != "down" && leaders.iter().flatten().any(|leader| leader == name);
            let state = if leads { format!("{state}, leader") } else { state.into() };
            let version = cluster.versions().ok().and_then(|versions| versions.of(name));
            let version = version.map(|version| version.names[version.current].clone());
            let log = site.logs.join(format!("{name}.log")).display().to_string();
            [
                name.clone(),
                cluster.group_name(*group).unwrap_or_default(),
                address,
                state,
                version.unwrap_or_default(),
                log,
            ]
        };
        let rows = Vec::from_iter(nodes.iter().zip(states).map(describe));
        let titles = ["node", "role", "address", "state", "version", "log"].map(String::from);
        let mut lines = vec![String::new(); 1 + rows.len()];
        for column in (0..titles.len()).filter(|&column| rows.iter().any(|row| !row[column].is_empty())) {
            let cells = || [&titles].into_iter().chain(&rows).map(|row| &row[column]);
            let width = cells().map(String::len).max().unwrap_or(0);
            lines.iter_mut().zip(cells()).for_each(|(line, cell)| *line += &format!("{cell:width$}  "));
        }
        lines.iter().map(|line| line.trim_end().into()).collect()
    }

    async fn status(&self) -> Vec<String> {
        let mut lines = self.nodes().await;
        for (title, section) in [("In force:", self.faults.in_force()), ("Lately:", self.news.latest())] {
            if !section.is_empty() {
                lines.push(format!("\n{title}"));
                lines.extend(section.into_iter().map(|line| format!("  {line}")));
            }
        }
        lines
    }

    async fn shell(&self, Shell { node, command, terminal }: Shell, descriptors: Vec<OwnedFd>) -> Result<Reply> {
        self.check_node(&node)?;
        let machine = self.run.site.processes.machine(&node).with_context(|| format!("{node} is on no machine"))?;
        let words = if command.is_empty() { BEST_SHELL.map(String::from).into() } else { command };
        let mut program = self.run.cluster.program_on(&node, &words);
        let descriptors = descriptors.try_into().ok().context("the request came without its streams")?;
        let streams = Streams { descriptors, is_new_terminal: terminal.is_some() };
        program.env.extend(terminal.map(|name| ("TERM".into(), Some(name.into()))));
        let status = machine.run_attached(program, streams).await?;
        Ok(Reply { lines: Vec::new(), code: status.code().unwrap_or(128 + status.signal().unwrap_or(0)) })
    }

    async fn operate(&self, Operation { f, value, key, node }: Operation) -> Result<Reply> {
        let mut seat = Seat::new(self.run.cluster, 0);
        if let Some(node) = node {
            self.check_node(&node)?;
            let served = self.run.cluster.client_nodes();
            ensure!(served.contains(&node), "{node} has no client; these nodes do: {}", served.join(", "));
            seat.node = node;
        }
        let value = value.map_or(Value::Null, |text| serde_json::from_str(&text).unwrap_or(text.into()));
        let mut request = events::Request::new(&f, value);
        request.key = key;

        let mut session = self.run.cluster.open(&seat);
        session.get_ready().await;
        let (process, timeout) = (self.operations.replace(self.operations.get() + 1), session.timeout());
        self.run.invoke(process, &request);
        let answer = tokio::time::timeout(timeout, session.call(&request)).await;
        let answer = answer.unwrap_or_else(|_| Answer::info(format!("no answer within {timeout:?}")));
        self.run.complete(process, &request, answer.clone());
        let node = answer.source.node.unwrap_or(seat.node);
        let (code, line) = match answer.outcome {
            Outcome::Ok(value) => (0, json!({"type": "ok", "value": value, "node": node})),
            Outcome::Fail(error) => (1, json!({"type": "fail", "error": error, "node": node})),
            Outcome::Info(error) => (2, json!({"type": "info", "error": error, "node": node})),
        };
        Ok(Reply { lines: vec![line.to_string()], code })
    }
}
