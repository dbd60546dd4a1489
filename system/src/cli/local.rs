//! Runs every node of a cluster as a child of this process.

use crate::cluster::{Cluster, NodeFile};
use crate::{Client, GroupId, Member, NodeId};
use anyhow::{Context, Result, bail, ensure};
use futures_util::future::select_all;
use itertools::Itertools;
use nix::sys::signal::{Signal, kill};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use tokio::process::{Child, Command};

pub(super) fn groups(nodes: &[Member]) -> Vec<GroupId> {
    nodes.iter().map(|node| node.id.group).filter(|&group| group != GroupId::CONTROLLER).sorted().dedup().collect()
}

/// Dropping it kills the nodes.
pub(super) struct LocalCluster {
    pub nodes: Vec<(NodeId, PathBuf, Child)>,
}

impl LocalCluster {
    pub async fn start(folder: &Path) -> Result<LocalCluster> {
        let cluster = Cluster::open(folder)?;
        let mut local = LocalCluster { nodes: Vec::new() };
        for node in cluster.nodes() {
            let folder = cluster.node_folder(node.id);
            let found = NodeFile::load(&folder)?.id;
            ensure!(found == node.id, "{} belongs to {found}, not to {}", folder.display(), node.id);
            let log = folder.join("node.log");
            let file = File::options().create(true).append(true).open(&log);
            let file = file.with_context(|| format!("cannot write {}", log.display()))?;
            let mut command = Command::new(std::env::current_exe()?);
            command.arg("node").arg(folder).stdin(Stdio::null()).stdout(Stdio::null()).stderr(file).kill_on_drop(true);
            local.nodes.push((node.id, log, command.spawn()?));
        }
        let (client, groups) = (Client::open(folder)?, groups(cluster.nodes()));
        // The pause lets a node fail first when another process, already running from its folder, is the one that answers.
        let ready =
            async { tokio::join!(client.join_when_ready(&groups), tokio::time::sleep(Duration::from_millis(300))).0 };
        tokio::select! {
            ready = ready => ready?,
            exit = local.next_exit() => bail!(exit),
        }
        Ok(local)
    }

    async fn next_exit(&mut self) -> String {
        let (_, index, _) = select_all(self.nodes.iter_mut().map(|(_, _, child)| Box::pin(child.wait()))).await;
        let (id, log, _) = self.nodes.remove(index);
        let log = fs::read_to_string(log).unwrap_or_default();
        format!("{id} exited: {}", log.lines().last().unwrap_or("its log is empty"))
    }

    /// The others carry on when one exits: watching that is much of the point of a local cluster.
    pub async fn report_exits(&mut self) {
        while !self.nodes.is_empty() {
            eprintln!("{}", self.next_exit().await);
        }
    }

    pub async fn stop(mut self) {
        for pid in self.nodes.iter().filter_map(|(_, _, child)| child.id()) {
            let _ = kill(nix::unistd::Pid::from_raw(pid as i32), Signal::SIGTERM);
        }
        for (_, _, child) in &mut self.nodes {
            let _ = tokio::time::timeout(Duration::from_secs(5), child.wait()).await;
        }
    }
}
