//! Makes a group do what it seldom does, so that it passes the failpoints there.

use super::cuts::both_ways;
use crate::{Effect, Group, Reconfiguration, Scene};
use anyhow::{Context, Result};
use futures_util::future::{LocalBoxFuture, join_all};
use std::time::Duration;
use tokio::time::Instant;

/// Long enough for the others to elect a leader and write past the old one.
const ISOLATION: Duration = Duration::from_millis(1000);
const ABSENCE: Duration = Duration::from_millis(150);

/// What is done for an area's points, in words that can end a sentence, and the doing of it.
pub(super) fn provoke<'a>(area: &str, scene: &'a Scene, group: &'a Group) -> (String, LocalBoxFuture<'a, Result<()>>) {
    let (leader, followers) = group.nodes.split_at(1);
    let (others, last) = group.nodes.split_at(followers.len());
    let isolate = async move |node: &[String], rest: &[String], time, compacting: &[String]| {
        let _cut = scene.links.impose(&both_ways(node, rest), Effect::CUT);
        scene.stop.until(Instant::now() + time).await;
        compact(scene, compacting).await
    };
    match area {
        "vote" | "truncation" => (
            format!(", and isolated {} for a second", leader[0]),
            Box::pin(async move { isolate(leader, followers, ISOLATION, &[]).await }),
        ),
        "snapshot" => (", and asked for snapshots".into(), Box::pin(compact(scene, &group.nodes))),
        "install" => (
            format!(", and cut {} off until it needed a snapshot", last[0]),
            Box::pin(async move { isolate(last, others, ABSENCE, others).await }),
        ),
        "move" => (", and swapped one of its shards".into(), Box::pin(swap(scene, group.id))),
        // The clients do enough.
        _ => (String::new(), Box::pin(async { Ok(()) })),
    }
}

async fn compact(scene: &Scene<'_>, nodes: &[String]) -> Result<()> {
    // A node that is struck meanwhile does not answer.
    join_all(nodes.iter().map(|node| scene.system.compact(node))).await;
    Ok(())
}

/// The group is then the source of one move and the destination of another.
async fn swap(scene: &Scene<'_>, group: u32) -> Result<()> {
    let shards = scene.system.shards()?;
    let _turn = scene.shard_changes.try_lock().context("another move is under way")?;
    let map = shards.map().await?;
    let other = map.joined.iter().copied().find(|&other| other != group).context("no other group is joined")?;
    let first_of = |owner| map.owners.iter().position(|&known| known == Some(owner)).map(|shard| shard as u32);
    let moves =
        first_of(group).map(|shard| (shard, other)).into_iter().chain(first_of(other).map(|shard| (shard, group)));
    shards.change(Reconfiguration::Move(moves.collect())).await
}
