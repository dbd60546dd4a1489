//! What the nemesis may do to a target file's nodes.

use super::machine::{Machine, empty, files_in};
use super::running::{FAULT_TIMEOUT, Running};
use super::spec::{Line, Member, Peer};
use anyhow::{Context, Result, anyhow, bail};
use futures_util::future::LocalBoxFuture;
use nemesis::{Ailment, Clock, Clocks, Disks, Drive, FaultyDisks, Host, Loss, Node, Roster, System};
use reports::DoubtKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// For one attempt through one node, which may be cut off.
const MEMBER_TIMEOUT: Duration = Duration::from_secs(5);

impl Running {
    fn node(&self, name: &str) -> Result<(&Peer, &Machine)> {
        let position = self.position(name).context("there is no such node")?;
        Ok((&self.peers[position], &self.machines[position]))
    }

    fn drive(&self, node: &str) -> Result<&Drive> {
        self.node(node)?.1.drive.as_ref().context("the node has no drive, since no fault lists one in its needs")
    }

    async fn run_own_fault(&self, name: &str, node: &Peer, host: &Host, heal: bool) -> Result<()> {
        match (self.spec.faults.get(name), heal) {
            (Some(fault), false) => self.run(&fault.start, node, host, FAULT_TIMEOUT).await,
            (Some(fault), true) => self.heal(name, fault.heal.as_ref().context("it has no healing")?, node, host).await,
            (None, false) => self.reconfigure(node).await,
            (None, true) => Ok(()),
        }
    }

    pub async fn reconfigure(&self, node: &Peer) -> Result<()> {
        let line = self.spec.reconfigure.as_ref().context("there is no such fault")?;
        self.run(line, node, &self.outside, FAULT_TIMEOUT).await
    }

    async fn change_member(&self, node: &str, line: fn(&Member) -> &Line) -> Result<()> {
        let line = line(self.spec.member.as_ref().context("the target's file has no [member]")?);
        let (node, _) = self.node(node)?;
        let mut obstacle = anyhow!("no other node is running");
        for via in self.peers.iter().filter(|peer| self.site.processes.is_running(&peer.name)) {
            match self.run_words(self.templates(node).via(via).words(line)?, node, &self.outside, MEMBER_TIMEOUT).await
            {
                Ok(()) => return Ok(()),
                Err(error) => obstacle = error,
            }
        }
        Err(obstacle)
    }
}

impl System for Running {
    fn nodes(&self) -> Vec<Node> {
        self.peers.iter().map(|node| Node { voter: !node.observer, ..Node::voter(&node.name) }).collect()
    }

    fn leader(&self, _: u32) -> LocalBoxFuture<'_, Option<String>> {
        Box::pin(async { self.leader.borrow().clone() })
    }

    fn own_fault<'a>(&'a self, name: &'a str, node: &'a str, heal: bool) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let (node, machine) = self.node(node)?;
            self.run_own_fault(name, node, &machine.host, heal).await
        })
    }

    fn disks(&self) -> Option<&dyn Disks> {
        Some(self)
    }

    fn faulty_disks(&self) -> Option<&dyn FaultyDisks> {
        Some(self)
    }

    fn clocks(&self) -> Option<&dyn Clocks> {
        Some(self)
    }

    fn roster(&self) -> Option<&dyn Roster> {
        self.spec.has_roster().then_some(self)
    }

    fn is_ready<'a>(&'a self, node: &'a str) -> LocalBoxFuture<'a, bool> {
        Box::pin(async move { async { self.ask_if_ready(self.node(node)?.0).await }.await.is_ok() })
    }
}

impl Disks for Running {
    fn cut_power(&self, node: &str, seed: u64) -> Result<Loss> {
        self.drive(node)?.cut_power(seed).inspect_err(|error| {
            self.site.doubt(DoubtKind::Harness, format!("the power to {node} could not be cut: {error:#}"));
        })
    }

    fn stop_syncing(&self, node: &str) -> bool {
        self.drive(node).map(Drive::stop_syncing).is_ok()
    }

    fn recovers_slowly(&self) -> bool {
        true
    }

    fn model(&self) -> Option<String> {
        Some(self.filesystem.to_string())
    }

    fn compact(&self, _: String) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async { bail!("the target cannot be told to take a snapshot") })
    }
}

impl FaultyDisks for Running {
    fn set_ailment(&self, node: &str, ailment: Option<Ailment>) -> Result<u64> {
        Ok(self.drive(node)?.set_ailment(ailment))
    }

    fn awaits_retry(&self, node: &str) -> bool {
        self.drive(node).is_ok_and(Drive::awaits_retry)
    }

    fn may_all_fail(&self) -> bool {
        !self.spec.lacks.iter().any(|fault| fault == "power")
    }

    fn data_files(&self, node: &str) -> Result<Vec<PathBuf>> {
        let folder = &self.node(node)?.0.folder;
        let mut files = files_in(folder);
        files.retain(|file| self.spec.files.keys().all(|given| folder.join(given) != *file));
        Ok(files)
    }

    fn note_damage(&self, node: &str, file: &Path) {
        let Ok((_, machine)) = self.node(node) else { return };
        machine.drive.iter().for_each(|drive| drive.keep_as_it_is(file));
        machine.damage.replace(Some(self.site.processes.excuse(node)));
    }
}

impl Clocks for Running {
    fn clock(&self, node: &str) -> Option<&Clock> {
        self.node(node).ok()?.1.clock.as_ref()
    }
}

impl Roster for Running {
    fn remove<'a>(&'a self, node: &'a str) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(self.change_member(node, |member| &member.remove))
    }

    fn wipe(&self, node: &str) -> Result<()> {
        let (node, machine) = self.node(node)?;
        empty(&node.folder)?;
        machine.damage.take();
        let node = &Peer { rejoining: true, ..node.clone() };
        machine.install(&self.spec, node, self.templates(node))
    }

    fn add<'a>(&'a self, node: &'a str) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(self.change_member(node, |member| &member.add))
    }

    fn give_up(&self, reason: String) {
        self.site.doubt(DoubtKind::Healing, reason);
    }
}
