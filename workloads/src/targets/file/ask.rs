//! Runs the commands about a node, and asks it whether it is ready and whether it leads.

use super::client::{ClientCommand, ClientProcess};
use super::command::{container_for, on_host, program_on};
use super::running::{LEADER, READY, Running};
use super::spec::{Line, Peer, Question};
use anyhow::{Context, Result};
use futures_util::future::join_all;
use nemesis::{Host, ProcessGroup, run_and_keep};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

const READY_TIMEOUT: Duration = Duration::from_secs(3);
const LEADER_TIMEOUT: Duration = Duration::from_secs(2);

/// Every template was tried with a pid when the file was loaded, so only the want of one can fail it now.
pub fn or_down(words: Result<Vec<String>>, node: &Peer) -> Result<Vec<String>> {
    words.ok().with_context(|| format!("{} is down, and the command needs its pid", node.name))
}

impl Running {
    pub async fn run_on_machine(&self, line: &Line, node: &Peer, timeout: Duration) -> Result<()> {
        let words = or_down(self.templates_on_machine(node).words(line), node)?;
        self.machine(node).run(program_on(self.machine(node), &words), timeout).await
    }

    /// A command that no fault reaches, in the node's folder or in its image.
    fn outside_command(&self, words: &[String], node: &Peer) -> Command {
        self.command_on(&self.with_files_of(node, &self.outside), words, node)
    }

    /// A program of the node's image runs on the node's machine, as with `docker exec`, so that `localhost` is the node.
    pub fn command_about(&self, words: &[String], node: &Peer) -> Command {
        match self.machine(node).host().filter(|_| container_for(self.machine(node), words).is_some()) {
            Some(own) => self.command_on(own, words, node),
            None => self.outside_command(words, node),
        }
    }

    fn command_on(&self, host: &Host, words: &[String], node: &Peer) -> Command {
        let mut command = on_host(words, host);
        command.current_dir(self.site.data.join(&node.name));
        container_for(self.machine(node), words).iter().for_each(|container| container.enter(&mut command));
        command
    }

    /// What the command leaves running ends with the run's namespaces.
    pub async fn run_outside(&self, words: &[String], node: &Peer, timeout: Duration) -> Result<()> {
        run_and_keep(self.outside_command(words, node), timeout).await.map(ProcessGroup::disown)
    }

    /// Runs a command that asks about a node, or tells it something.
    pub async fn ask(&self, line: &Line, node: &Peer, timeout: Duration) -> Result<()> {
        // On this machine, the pid of a node on a real host would be some other process's.
        if self.machine(node).remote().is_some() && self.templates(node).names_pid(line) {
            return self.run_on_machine(line, node, timeout).await;
        }
        let command = self.command_about(&or_down(self.templates(node).words(line), node)?, node);
        run_and_keep(command, timeout).await.map(ProcessGroup::disown)
    }

    /// What talks to a node may do so through a socket or a pid file in the node's own `/tmp`.
    pub fn with_files_of(&self, node: &Peer, host: &Host) -> Host {
        self.machine(node).host().map_or_else(|| host.clone(), |own| host.with_files_of(own))
    }

    pub fn client_log(&self, node: &Peer) -> PathBuf {
        self.site.logs.join(format!("clients.{}.log", node.name))
    }

    /// The error says why the answer is not yes.
    async fn confirm(&self, name: &'static str, question: &Question, node: &Peer, timeout: Duration) -> Result<()> {
        let answerer = match question {
            Question::Command(line) => return self.ask(line, node, timeout).await,
            Question::Standing(answerer) => answerer,
        };
        let command = ClientCommand {
            words: Ok(or_down(self.templates(node).answerer_command(answerer, name), node)?),
            host: self.with_files_of(node, &self.outside),
            tap: None,
            node: node.name.clone(),
            peers: self.peers.clone(),
            log: self.client_log(node),
            timeout,
            reconnects: true,
        };
        let mut process = self.answerers[&(node.number, name)].lock().await;
        // The words may hold the node's pid, or depend on its version.
        process.take_if(|process| process.command.words != command.words);
        process.get_or_insert_with(|| ClientProcess::new(command)).confirm(name).await
    }

    pub async fn ask_if_ready(&self, node: &Peer) -> Result<()> {
        self.confirm(READY, &self.spec.role(node).ready, node, READY_TIMEOUT).await
    }

    /// The first of these nodes that is not ready, and why.
    pub async fn straggler<'a>(&self, nodes: &[&'a Peer]) -> Option<(&'a Peer, anyhow::Error)> {
        let answers = join_all(nodes.iter().map(|node| self.ask_if_ready(node))).await;
        nodes.iter().zip(answers).find_map(|(&node, answer)| Some((node, answer.err()?)))
    }

    async fn claims_to_lead(&self, node: &Peer) -> bool {
        let Some(question) = &self.spec.role(node).leader else { return false };
        self.site.processes.is_running(&node.name) && self.confirm(LEADER, question, node, LEADER_TIMEOUT).await.is_ok()
    }

    /// The nodes that say that they lead, by group.
    pub async fn claimants(&self) -> BTreeMap<u32, Vec<String>> {
        let claims = join_all(self.peers.iter().map(|node| self.claims_to_lead(node))).await;
        let mut claimants = BTreeMap::<u32, Vec<String>>::new();
        for (node, _) in self.peers.iter().zip(claims).filter(|(_, claims)| *claims) {
            claimants.entry(node.group).or_default().push(node.name.clone());
        }
        claimants
    }
}
