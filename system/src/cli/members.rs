//! Changing who is in a group.

use super::globals::Globals;
use crate::cluster::Cluster;
use crate::{Error, GroupId, Member, NodeId};
use anyhow::{Context, Result};
use std::net::SocketAddr;
use std::time::Duration;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Make a new node's folder, and add the node as an observer
    Add {
        /// A group's number, or 0 for the controller
        group: GroupId,
        /// Where the node will listen
        address: SocketAddr,
    },
    /// Make a running observer a voter
    Promote { node: NodeId },
    /// Remove a node for good
    Remove { node: NodeId },
    /// Replace a node that lost or damaged its data: remove it, add a new one, wait for you to start that, and promote it
    Replace {
        node: NodeId,
        /// Where the new node will listen; the old node's address if left out
        address: Option<SocketAddr>,
    },
    /// Make a voter its group's leader
    Lead { node: NodeId },
}

impl Command {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        match self {
            Self::Add { group, address } => drop(add(globals, group, address).await?),
            Self::Promote { node } => globals.client()?.promote(node).await?,
            Self::Remove { node } => remove(globals, node).await?,
            Self::Replace { node, address } => replace(globals, node, address).await?,
            Self::Lead { node } => globals.client()?.transfer_leadership(node).await?,
        }
        Ok(())
    }
}

async fn add(globals: &Globals, group: GroupId, address: SocketAddr) -> Result<Member> {
    let mut cluster = Cluster::open(&globals.cluster)?;
    let node = cluster.add_node(group, address)?;
    if let Err(error) = globals.client()?.add_observer(node.id, address).await {
        if matches!(error, Error::Unknown(_)) {
            return Err(error).context(format!("{} may have been added; see `shardkv status`", node.id));
        }
        cluster.forget(node.id)?;
        return Err(error.into());
    }
    println!("{} is an observer. Start it with: shardkv node {}", node.id, cluster.node_folder(node.id).display());
    Ok(node)
}

async fn remove(globals: &Globals, node: NodeId) -> Result<()> {
    let mut cluster = Cluster::open(&globals.cluster)?;
    let was_member = globals.client()?.remove_if_member(node).await?;
    // An earlier command may have removed it, or failed to add it, without learning so.
    let is_listed = cluster.nodes().iter().any(|listed| listed.id == node);
    anyhow::ensure!(was_member || is_listed, node.not_a_member());
    cluster.forget(node)?;
    println!("{node} is removed. Stop it, and delete its folder when you wish.");
    Ok(())
}

/// The old node goes first: it is no help to a quorum, and its address may be needed.
async fn replace(globals: &Globals, node: NodeId, address: Option<SocketAddr>) -> Result<()> {
    let members = globals.client()?.status().await;
    let (old, _) =
        members.iter().find(|(member, _)| member.id == node).with_context(|| format!("{node} is not a member"))?;
    let taken = members.iter().find(|(member, _)| member.id != node && Some(member.address) == address);
    anyhow::ensure!(taken.is_none(), "another node has that address");
    remove(globals, node).await?;
    let new = add(globals, node.group, address.unwrap_or(old.address)).await?.id;
    if old.voter {
        println!("Waiting up to 10 minutes for {new} to start and catch up.");
        let promoted = globals.client()?.with_timeout(Duration::from_secs(600)).promote(new).await;
        promoted.with_context(|| format!("finish with `shardkv member promote {new}`"))?;
        println!("{new} is a voter.");
    }
    Ok(())
}
