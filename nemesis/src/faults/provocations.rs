//! Makes a group do what it seldom does, so that it passes the failpoints there.

use super::cuts::{both_ways, delay};
use super::focus::{BETWEEN_GROUPS, under_load};
use crate::{Act, Effect, Group, Load, Reconfiguration, Scene, Stop};
use anyhow::{Context, Result, bail};
use futures_util::future::{LocalBoxFuture, join_all};
use std::time::Duration;
use tokio::time::Instant;

/// Long enough for the others to elect a leader and write past the old one.
const ISOLATION: Duration = Duration::from_millis(1000);
/// A leader keeps its log for a follower until a call to it has timed out, which takes a second. After a shorter
/// absence the follower needs no snapshot.
const ABSENCE: Duration = Duration::from_millis(1300);
const BEFORE_SNAPSHOTS: Duration = Duration::from_millis(200);
/// A point that has not been passed within this time needs another push.
const PATIENCE: Duration = Duration::from_millis(400);

/// What is done for an area's points, in words that can end a sentence, and the doing of it. `done` is given when
/// the points are no longer watched.
pub(super) fn provoke<'a, 'scene: 'a>(
    act: &mut Act<'scene>,
    group: &'a Group,
    done: &'a Stop,
) -> (String, LocalBoxFuture<'a, Result<()>>) {
    let scene = act.scene;
    let (leader, followers) = group.nodes.split_at(1);
    let (others, last) = group.nodes.split_at(followers.len());
    let floods = act.chance(0.4);
    match &*act.step.variant {
        "vote" | "truncation" => {
            (format!(", and isolated {} for a second", leader[0]), Box::pin(isolate(scene, leader, followers)))
        }
        "snapshot" => {
            (", and asked for snapshots".into(), Box::pin(repeat(done, move || compact(scene, &group.nodes))))
        }
        "install" => {
            // The counter's writes see to it that the node misses something, however few the clients' are.
            let absence = under_load(scene, Load::Reads(group.id), hold_back(scene, last, others));
            (format!(", and cut {} off until it needed a snapshot", last[0]), Box::pin(absence))
        }
        "move" if floods => (
            ", and swapped one of its shards under a flood of writes".into(),
            Box::pin(swap_flooded(scene, group, done)),
        ),
        "move" => {
            (", and swapped one of its shards".into(), Box::pin(async { swap(scene, group.id, done).await.map(drop) }))
        }
        _ => (String::new(), Box::pin(begin_segments(scene, &group.nodes, done))),
    }
}

async fn isolate(scene: &Scene<'_>, node: &[String], rest: &[String]) -> Result<()> {
    let _cut = scene.links.impose(&both_ways(node, rest), Effect::CUT);
    scene.stop.until(Instant::now() + ISOLATION).await;
    Ok(())
}

async fn hold_back(scene: &Scene<'_>, node: &[String], rest: &[String]) -> Result<()> {
    let (_cut, began) = (scene.links.impose(&both_ways(node, rest), Effect::CUT), Instant::now());
    scene.stop.until(began + BEFORE_SNAPSHOTS).await;
    compact(scene, rest).await?;
    scene.stop.until(began + ABSENCE).await;
    Ok(())
}

async fn compact(scene: &Scene<'_>, nodes: &[String]) -> Result<()> {
    // A node that is struck meanwhile does not answer.
    join_all(nodes.iter().map(|node| scene.system.compact(node))).await;
    Ok(())
}

/// Another fault may keep the group from answering the first time.
async fn repeat<F: Future<Output = Result<()>>>(done: &Stop, push: impl Fn() -> F) -> Result<()> {
    push().await?;
    while done.until(Instant::now() + PATIENCE).await {
        push().await?;
    }
    Ok(())
}

/// The clients can take seconds to fill a log file, and a snapshot begins a new one at once.
async fn begin_segments(scene: &Scene<'_>, nodes: &[String], done: &Stop) -> Result<()> {
    if done.until(Instant::now() + PATIENCE).await { compact(scene, nodes).await } else { Ok(()) }
}

/// The group is then the source of one move and the destination of another. Returns each shard with its new owner.
async fn swap(scene: &Scene<'_>, group: u32, done: &Stop) -> Result<Vec<(u32, u32)>> {
    let shards = scene.system.shards()?;
    let _turn = tokio::select! {
        turn = scene.shard_changes.lock() => turn,
        () = done.wait() => bail!("another move was under way"),
    };
    let mut map = shards.map().await?;
    if !map.absent().is_empty() {
        shards.change(Reconfiguration::Join(map.absent())).await?;
        map = shards.map().await?;
    }
    let other = map.joined.iter().copied().find(|&other| other != group).context("no other group is joined")?;
    let first_of = |owner| map.owners.iter().position(|&known| known == Some(owner)).map(|shard| shard as u32);
    let moves =
        first_of(group).map(|shard| (shard, other)).into_iter().chain(first_of(other).map(|shard| (shard, group)));
    let moves: Vec<(u32, u32)> = moves.collect();
    shards.change(Reconfiguration::Move(moves.clone())).await.map(|()| moves)
}

async fn swap_flooded(scene: &Scene<'_>, group: &Group, done: &Stop) -> Result<()> {
    let others = scene.system.nodes().into_iter().filter(|node| ![0, group.id].contains(&node.group));
    let others: Vec<String> = others.map(|node| node.name).collect();
    let _slow = scene.links.impose(&both_ways(&group.nodes, &others), delay(BETWEEN_GROUPS));
    let moves = swap(scene, group.id, done).await?;
    join_all(moves.into_iter().map(|(shard, _)| under_load(scene, Load::Writes(shard), done.wait()))).await;
    Ok(())
}
