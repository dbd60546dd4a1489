//! Configurations and status.

use super::globals::Globals;
use crate::controller::unknown_group;
use crate::{Client, Config, ConfigNum, Error, GroupId, NodeStatus, Progress, ShardId, ShardState};
use anyhow::Result;
use itertools::Itertools;
use serde_json::json;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{Write, stdout};
use std::time::{Duration, Instant};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Give running groups a share of the shards
    Join {
        #[arg(required = true)]
        groups: Vec<GroupId>,
    },
    /// Take all shards from groups; keep them running until `status` says they are drained
    Leave {
        #[arg(required = true)]
        groups: Vec<GroupId>,
    },
    /// Give one shard to a joined group
    Move { shard: ShardId, group: GroupId },
    /// Print which group owns each shard
    Query {
        /// A configuration's number; the newest if left out
        number: Option<ConfigNum>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show each node's role, term, applied index and shards
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

impl Command {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let mut client = globals.client()?;
        match self {
            Self::Join { groups } => print_config(&join(client, &groups, globals.timeout).await?),
            Self::Leave { groups } => print_config(&client.leave(&groups).await?),
            Self::Move { shard, group } => print_config(&client.move_shards(&[(shard, group)]).await?),
            Self::Query { number, json: false } => print_config(&client.query(number).await?),
            Self::Query { number, json: true } => Ok(writeln!(stdout(), "{}", json!(client.query(number).await?))?),
            Self::Status { json } => status(client, json).await,
        }
    }
}

/// Nodes that were started a moment ago have yet to report to the controller, so they get some time.
async fn join(mut client: Client, groups: &[GroupId], patience: Duration) -> Result<Config> {
    let deadline = Instant::now() + patience;
    let is_unknown = |reason: &str| groups.iter().any(|&group| reason == unknown_group(group));
    loop {
        match client.join(groups).await {
            Err(Error::Refused(reason)) if is_unknown(&reason) && Instant::now() < deadline => {
                tokio::time::sleep(Duration::from_millis(100)).await
            }
            outcome => return Ok(outcome?),
        }
    }
}

fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let list = items.into_iter().join(" ");
    if list.is_empty() { "none".into() } else { list }
}

fn print_config(config: &Config) -> Result<()> {
    let remark = if config.groups.is_empty() { ": no group is joined" } else { "" };
    writeln!(stdout(), "configuration {}{remark}", config.num)?;
    for &group in &config.groups {
        let shards = config.owners.iter().positions(|&owner| owner == Some(group));
        writeln!(stdout(), "  group {group}: shards {}", listed(shards))?;
    }
    Ok(())
}

fn columns(NodeStatus { role, term, applied, config, shards, .. }: &NodeStatus) -> String {
    let mut by_state = BTreeMap::<(bool, String), Vec<ShardId>>::new();
    for held in shards {
        by_state.entry((held.state != ShardState::Normal, held.state.to_string())).or_default().push(held.shard);
    }
    let shards = by_state.into_iter().map(|((_, state), shards)| format!("{state}: {}", listed(shards))).join("; ");
    format!("{:<9} {term:>5} {applied:>9} {config:>6}  {shards}", role.to_string())
}

async fn status(client: Client, json: bool) -> Result<()> {
    let mut second = client.fork();
    let (nodes, progress) = tokio::join!(client.status(), second.progress());
    let mut out = stdout();
    if json {
        let nodes =
            nodes.iter().map(|(node, status)| json!({"id": node.id, "address": node.address, "status": status}));
        writeln!(out, "{}", json!({"nodes": nodes.collect_vec(), "progress": progress.as_ref().ok()}))?;
        return Ok(progress.map(drop)?);
    }
    writeln!(out, "node    address               role       term   applied config  shards")?;
    for (member, status) in &nodes {
        let report = status.as_ref().map_or("no answer".into(), columns);
        writeln!(out, "{:<7} {:<21} {}", member.id, member.address, report.trim_end())?;
    }
    let Progress { config, moving, drained } = progress?;
    writeln!(out, "\nconfiguration {}; joined groups: {}", config.num, listed(config.groups))?;
    writeln!(out, "groups still moving shards: {}", listed(moving))?;
    Ok(writeln!(out, "groups that are not joined and hold no shard (drained), safe to stop: {}", listed(drained))?)
}
