//! Brings a cluster up: starts the roles in their order, waits until they are ready, and runs the set-up commands.

use super::origin::Origin;
use super::running::Running;
use super::spec::{Line, Peer, Role, RoleImage};
use crate::support::terminal::shell_line;
use anyhow::{Context, Result, bail, ensure};
use checker::events::Notice;
use futures_util::future::try_join_all;
use nemesis::{Ability, ProcessGroup};
use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};
use tokio::sync::watch;
use tokio::time::{sleep, timeout_at};

const START_TIMEOUT: Duration = Duration::from_secs(60);
const SETUP_TIMEOUT: Duration = Duration::from_secs(60);
const BETWEEN_QUESTIONS: Duration = Duration::from_millis(200);
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(500);
const LINES_SHOWN: usize = 15;

/// One `setup` list.
struct Setup<'a> {
    lines: &'a [Line],
    origin: &'a Origin,
    /// For each command.
    timeout: Option<Duration>,
    /// The node that the templates are filled in for.
    node: &'a Peer,
    /// The name of the log that gets the commands' output.
    log: String,
}

impl Running {
    /// Returns when the cluster can take the load.
    pub async fn start(&self) -> Result<()> {
        let finished = watch::Sender::new(Vec::new());
        let start = async |(group, role): (u32, &Role)| {
            let is_due = |finished: &Vec<String>| role.after.iter().all(|name| finished.contains(name));
            finished.subscribe().wait_for(is_due).await?;
            self.start_role(group, role).await?;
            finished.send_modify(|finished| finished.push(role.name.clone()));
            anyhow::Ok(())
        };
        try_join_all(self.roles().map(start)).await?;
        let (spec, node) = (&self.spec, self.spec.front(&self.peers));
        let log = "setup.commands".into();
        self.set_up(Setup { lines: &spec.setup, origin: &spec.origin, timeout: spec.setup_timeout, node, log }).await?;
        self.peers.iter().for_each(|node| node.set_up.set(true));
        if !spec.setup.is_empty() || spec.roles.iter().any(|role| !role.setup.is_empty()) {
            self.until_ready(&Vec::from_iter(&*self.peers)).await?;
        }
        let remotes = self.peers.iter().filter_map(|node| self.machine(node).remote());
        try_join_all(remotes.filter(|_| self.site.needs(Ability::Processes)).map(|remote| remote.check_server()))
            .await?;
        let claimants = self.claimants().await.into_iter();
        self.leaders.replace(claimants.map(|(group, mut claims)| (group, claims.remove(0))).collect());
        Ok(())
    }

    async fn start_role(&self, group: u32, role: &Role) -> Result<()> {
        let nodes = Vec::from_iter(self.nodes_of(group));
        for RoleImage { name, image, .. } in role.versions().flat_map(|version| &version.fetched) {
            let explanation = format!("{} ran the image {name}, whose id is {}", role.name, image.id());
            self.site.note(Notice::Remark { explanation });
        }
        for together in nodes.chunks(if role.start_in_order { 1 } else { nodes.len() }) {
            together.iter().try_for_each(|node| self.start_node(node))?;
            self.until_ready(together).await?;
        }
        let (node, log) = (nodes[0], format!("setup.commands.{}", role.name));
        self.set_up(Setup { lines: &role.setup, origin: &role.origin, timeout: role.setup_timeout, node, log }).await
    }

    /// An entry point that needs another user is the likeliest reason why an image fails here and not in Docker.
    fn in_image(&self, node: &str) -> String {
        let container = self.site.processes.machine(node).and_then(|machine| machine.container());
        let remark = |user| format!(". In its image it is user {user} throughout; the key `user` chooses another");
        container.map(|container| remark(container.uid)).unwrap_or_default()
    }

    fn ensure_none_has_crashed(&self) -> Result<()> {
        let crash = self.site.processes.crashes().pop();
        self.site.note_restarts();
        if let Some(crash) = crash {
            let log = self.site.processes.log_tail(&crash.node, LINES_SHOWN);
            bail!("{} did not come up{}. Its log ends:\n{log}", crash.node, self.in_image(&crash.node));
        }
        self.site.ensure_no_harness_failure()
    }

    async fn until_ready(&self, nodes: &[&Peer]) -> Result<()> {
        let began = Instant::now();
        while let Some((node, reason)) = self.straggler(nodes).await {
            self.ensure_none_has_crashed()?;
            let timeout = self.spec.role(node).start_timeout.unwrap_or(START_TIMEOUT);
            ensure!(
                began.elapsed() < timeout,
                "{} was not ready within {timeout:?} ({reason:#}){}. Its log ends:\n{}",
                node.name,
                self.in_image(&node.name),
                self.site.processes.log_tail(&node.name, LINES_SHOWN)
            );
            sleep(BETWEEN_QUESTIONS).await;
        }
        Ok(())
    }

    async fn set_up(&self, setup: Setup<'_>) -> Result<()> {
        let timeout = setup.timeout.unwrap_or(SETUP_TIMEOUT);
        for (index, line) in setup.lines.iter().enumerate() {
            let deadline = Instant::now() + timeout;
            while let Err(error) = self.attempt(&setup, line, deadline).await {
                sleep(BETWEEN_ATTEMPTS).await;
                self.ensure_none_has_crashed()?;
                ensure!(
                    Instant::now() < deadline,
                    "{}: the command did not succeed within {timeout:?}; last time {error:#}. The output ends:\n{}",
                    setup.origin.at(&format!("setup.{index}")),
                    self.site.processes.log_tail(&setup.log, LINES_SHOWN)
                );
            }
        }
        Ok(())
    }

    async fn attempt(&self, setup: &Setup<'_>, line: &Line, deadline: Instant) -> Result<()> {
        let words = self.templates(setup.node).words(line)?;
        let mut log =
            File::options().create(true).append(true).open(self.site.logs.join(format!("{}.log", setup.log)))?;
        writeln!(log, "$ {}", shell_line(words.iter().map(String::as_str)))?;
        let mut command = self.command_about(&words, setup.node);
        command.stdout(log.try_clone()?).stderr(log);
        let mut group = ProcessGroup::start(command)?;
        let status = timeout_at(deadline.into(), group.child.wait()).await.ok().context("it was still running")??;
        ensure!(status.success(), "it ended with {status}");
        group.disown();
        Ok(())
    }
}
