//! Makes nodes depend on snapshots, at bad moments.

use super::cuts::{both_ways, cut_replies, delay};
use crate::{Act, Variant};
use anyhow::{Result, ensure};
use futures_util::future::join_all;

pub(super) const VARIANTS: &[Variant] =
    &[Variant::new("restart", 2.5, 3.2).always_planned(), Variant::new("transfer", 2.5, 3.5)];

pub(super) async fn run(act: &mut Act<'_>) -> Result<()> {
    if act.step.variant == "restart" { restart(act).await } else { transfer(act).await }
}

async fn compact(act: &Act<'_>, nodes: &[String]) -> Result<()> {
    let outcomes = join_all(nodes.iter().map(|node| act.scene.system.compact(node))).await;
    ensure!(outcomes.iter().any(Result::is_ok), "no node took a snapshot");
    Ok(())
}

/// Retries arrive at nodes that know of the first attempt only from a snapshot.
async fn restart(act: &mut Act<'_>) -> Result<()> {
    let nodes = act.nodes(|node| node.group != 0);
    let cut = cut_replies(act, 2).ok();
    if let Some((_, host)) = &cut {
        act.announce(format!("cut the replies to {host}"), &[]);
    }
    act.wait(150).await;
    compact(act, &nodes).await?;
    act.announce("restarted every group from a fresh snapshot", &nodes);
    drop(act.kill(&nodes));
    act.hold().await;
    Ok(())
}

/// A follower misses log that is then dropped, and one side dies while the snapshot is on its way.
async fn transfer(act: &mut Act<'_>) -> Result<()> {
    let mut group = act.replica_group(true).await;
    ensure!(group.nodes.len() > 1, "the group has no follower");
    if act.step.node.is_some() {
        group.nodes.rotate_left(1);
    }
    let (others, follower) = group.nodes.split_at(group.nodes.len() - 1);
    let down = act.kill(follower);
    act.announce(format!("held {} back until it needed a snapshot", follower[0]), follower);
    act.wait(500).await;
    compact(act, others).await?;
    // Slow links stretch the transfer, so that the kill can land inside it.
    let _slow = act.impose(&both_ways(follower, others), delay(20));
    drop(down);
    let pause = act.draw(150..700);
    let victim = if act.chance(0.5) { follower } else { &others[..1] };
    act.wait(pause).await;
    drop(act.kill(victim));
    act.announce(format!("restarted {} {pause} ms into the catch-up", victim[0]), victim);
    act.hold().await;
    Ok(())
}
