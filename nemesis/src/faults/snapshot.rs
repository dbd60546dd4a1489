//! Makes nodes depend on snapshots, at bad moments.

use super::{Fault, variant};
use crate::Effect;
use crate::act::{Act, both_ways};
use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;
use rand::RngExt;
use std::time::Duration;

pub(super) const FAULT: Fault = Fault {
    name: "snapshot",
    variants: &[variant("restart", 2.5, 3.2).sharp(), variant("transfer", 2.5, 3.5)],
    run: |act| Box::pin(async { if act.step.variant == "restart" { restart(act).await } else { transfer(act).await } }),
};

async fn compact(act: &Act<'_>, nodes: &[String]) -> Result<()> {
    let disks = act.stage.system.disks().context("the target cannot be told to take a snapshot")?;
    let outcomes = join_all(nodes.iter().map(|node| disks.compact(node.clone()))).await;
    ensure!(outcomes.iter().any(Result::is_ok), "no node took a snapshot");
    Ok(())
}

/// Retries arrive at nodes that know of the first attempt only from a snapshot.
async fn restart(act: &mut Act<'_>) -> Result<()> {
    let nodes = act.nodes(|node| node.group != 0);
    let (_cut, host) = act.cut_replies(2);
    act.announce(format!("cut the replies to {host}"), &[]);
    act.wait(150).await;
    compact(act, &nodes).await?;
    act.announce("restarted every group from a fresh snapshot".into(), &nodes);
    drop(act.stage.processes.kill(&nodes));
    act.hold().await;
    Ok(())
}

/// A follower misses log that is then dropped, and one side dies while the snapshot is on its way.
async fn transfer(act: &mut Act<'_>) -> Result<()> {
    let group = act.replica_group(true).await;
    ensure!(group.nodes.len() > 1, "the group has no follower");
    let (others, follower) = group.nodes.split_at(group.nodes.len() - 1);
    let down = act.stage.processes.kill(follower);
    act.announce(format!("held {} back until it needed a snapshot", follower[0]), follower);
    act.wait(500).await;
    compact(act, others).await?;
    // Slow links stretch the transfer, so that the kill can land inside it.
    let _slow = act
        .stage
        .links
        .impose(&both_ways(follower, others), Effect { delay: Duration::from_millis(20), ..Effect::default() });
    drop(down);
    let (pause, victim) = (act.rng.random_range(150..700), if act.rng.random() { follower } else { &others[..1] });
    act.wait(pause).await;
    drop(act.stage.processes.kill(victim));
    act.announce(format!("restarted {} {pause} ms into the catch-up", victim[0]), victim);
    act.hold().await;
    Ok(())
}
