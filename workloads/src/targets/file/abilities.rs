//! What faults may ask of a target file's nodes, beyond what their machines can do.

use super::command::program_on;
use super::running::Running;
use super::spec::{Line, Member, OwnFault, Peer};
use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use checker::events::DoubtKind;
use nemesis::{Members, Node, NodeVersion, System, Versions};
use std::time::{Duration, Instant};
use tokio::time::sleep;

const FAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// The time for one attempt to change a member through one node, which may be cut off.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(5);
/// The time for all attempts. Other faults can be in the way for long.
const MEMBER_TIMEOUT: Duration = Duration::from_secs(60);
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(250);

impl Running {
    fn peer(&self, name: &str) -> Result<&Peer> {
        Ok(&self.peers[self.position(name).context("there is no such node")?])
    }

    fn is_worth_waiting(&self, deadline: Instant) -> bool {
        Instant::now() < deadline && self.site.processes.lost_host().is_none()
    }

    async fn reconfigure(&self, node: &Peer) -> Result<()> {
        let _turn = self.reconfiguring.try_lock().ok().context("the last one was still running")?;
        self.ask(self.spec.role(node).reconfigure.as_ref().context("there is no such fault")?, node, FAULT_TIMEOUT)
            .await
    }

    async fn start_fault(&self, name: &str, fault: &OwnFault, node: &Peer) -> Result<()> {
        let (machine, templates) = (self.machine(node), self.templates_on_machine(node));
        // A real host outlives the run, so it heals itself if we go away.
        if let (Some(remote), Some(line)) = (machine.remote(), &fault.heal)
            && templates.words(&fault.start).is_ok()
            && let Ok(words) = templates.words(line)
        {
            remote.defer(name, program_on(machine, &words), templates.names_pid(line));
        }
        self.run_on_machine(&fault.start, node, FAULT_TIMEOUT).await
    }

    /// A healing that needs the node's pid waits for another fault to let the node come back.
    async fn heal_fault(&self, name: &str, fault: &OwnFault, node: &Peer) -> Result<()> {
        let line = fault.heal.as_ref().context("it has no healing")?;
        let deadline = Instant::now() + FAULT_TIMEOUT.mul_f64(self.spec.stretch().max(1.0));
        while self.templates(node).words(line).is_err() && self.is_worth_waiting(deadline) {
            sleep(Duration::from_millis(50)).await;
        }
        self.run_on_machine(line, node, FAULT_TIMEOUT).await.inspect_err(|error| {
            let explanation = format!("the {name} fault on {} could not be healed: {error:#}", node.name);
            self.site.doubt(DoubtKind::Healing, explanation);
        })?;
        self.machine(node).remote().into_iter().for_each(|remote| remote.withdraw(name));
        Ok(())
    }

    fn member_commands(&self, node: &Peer) -> Result<&Member> {
        self.spec.role(node).member.as_ref().context("its role has no [member]")
    }

    /// Runs the command through each running node of the role in turn, until it succeeds. An attempt that fails may have worked,
    /// so there is no way back.
    async fn insist(&self, line: &Line, node: &Peer) -> Result<()> {
        let deadline = Instant::now() + MEMBER_TIMEOUT;
        let mut obstacle = anyhow!("no other node is running");
        while self.is_worth_waiting(deadline) {
            for via in self.nodes_of(node.group).filter(|peer| self.site.processes.is_running(&peer.name)) {
                match self.run_outside(&self.templates(node).via(via).words(line)?, node, ATTEMPT_TIMEOUT).await {
                    Ok(()) => return Ok(()),
                    Err(error) => obstacle = error,
                }
            }
            sleep(BETWEEN_ATTEMPTS).await;
        }
        Err(obstacle)
    }

    /// For a change that could be neither finished nor undone, so that the cluster is not to blame for what follows.
    fn give_up(&self, change: &str, node: &str, error: &anyhow::Error) -> anyhow::Error {
        let reason = format!("could not {change} {node} within {} s: {error:#}", MEMBER_TIMEOUT.as_secs());
        self.site.doubt(DoubtKind::Healing, &reason);
        anyhow!(reason)
    }
}

#[async_trait(?Send)]
impl System for Running {
    fn nodes(&self) -> Vec<Node> {
        self.peers
            .iter()
            .map(|node| Node { name: node.name.clone(), group: node.group, voter: !node.observer })
            .collect()
    }

    async fn leader(&self, group: u32) -> Option<String> {
        self.leaders.borrow().get(&group).cloned()
    }

    async fn is_ready(&self, node: &str) -> bool {
        let Ok(node) = self.peer(node) else { return false };
        self.ask_if_ready(node).await.is_ok()
    }

    async fn own_fault(&self, name: &str, node: &str, heal: bool) -> Result<()> {
        let node = self.peer(node)?;
        match (self.spec.role(node).faults.get(name), heal) {
            (Some(fault), false) => self.start_fault(name, fault, node).await,
            (Some(fault), true) => self.heal_fault(name, fault, node).await,
            (None, false) => self.reconfigure(node).await,
            (None, true) => Ok(()),
        }
    }

    fn members(&self) -> Result<&dyn Members> {
        Ok(self)
    }

    fn versions(&self) -> Result<&dyn Versions> {
        Ok(self)
    }
}

#[async_trait(?Send)]
impl Versions for Running {
    fn of(&self, node: &str) -> Option<NodeVersion> {
        let node = self.peer(node).ok()?;
        let (_, role) = self.roles().find(|&(group, _)| group == node.group)?;
        let names =
            role.versions().map(|version| Some(version.listed.as_ref()?.name.clone())).collect::<Option<_>>()?;
        let after = self.roles().filter(|(_, other)| self.spec.awaited(role).contains(&other.name));
        let after = after.map(|(group, _)| group).collect();
        Some(NodeVersion { names, current: node.version.get(), downgrade: role.downgrade, after })
    }

    async fn switch(&self, node: &str, version: usize) -> Result<()> {
        let node = self.peer(node)?;
        node.version.set(version);
        self.install(node).await.inspect_err(|error| {
            self.site.doubt(DoubtKind::Harness, format!("{} could not be given its version: {error:#}", node.name));
        })
    }
}

#[async_trait(?Send)]
impl Members for Running {
    async fn remove(&self, name: &str) -> Result<()> {
        let node = self.peer(name)?;
        let removed = self.insist(&self.member_commands(node)?.remove, node).await;
        removed.map_err(|error| self.give_up("remove", name, &error))
    }

    async fn rejoin(&self, name: &str) -> Result<()> {
        let node = self.peer(name)?;
        let added = async {
            node.rejoining.set(true);
            // With its last old node removed, a cluster may have moved on to the new version for good.
            let others = self.nodes_of(node.group).filter(|other| other.name != name);
            node.version.set(others.map(|other| other.version.get()).min().unwrap_or(0).max(node.version.get()));
            self.reinstall(node).await?;
            self.site.processes.mark_damaged(name, false);
            self.insist(&self.member_commands(node)?.add, node).await
        };
        added.await.map_err(|error| self.give_up("add", name, &error))
    }
}
