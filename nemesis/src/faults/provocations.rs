//! Makes a group do what it seldom does, so that it passes the failpoints there.

use super::cuts::both_ways;
use crate::{Effect, Group, Reconfiguration, Scene};
use anyhow::{Context, Result};
use futures_util::future::join_all;
use std::time::Duration;
use tokio::time::Instant;

/// Long enough for the others to elect a leader and write past the old one.
const ISOLATION: Duration = Duration::from_millis(1000);
const ABSENCE: Duration = Duration::from_millis(150);

#[derive(Clone, Copy)]
pub(super) enum Provocation {
    /// The clients do enough.
    Nothing,
    IsolateLeader,
    Compact,
    LeaveFollowerBehind,
    SwapShards,
}

impl Provocation {
    pub fn of(area: &str) -> Provocation {
        match area {
            "vote" | "truncation" => Provocation::IsolateLeader,
            "snapshot" => Provocation::Compact,
            "install" => Provocation::LeaveFollowerBehind,
            "move" => Provocation::SwapShards,
            _ => Provocation::Nothing,
        }
    }

    /// As the end of a sentence.
    pub fn describe(self, group: &Group) -> String {
        match self {
            Provocation::Nothing => String::new(),
            Provocation::IsolateLeader => format!(", and isolated {} for a second", group.nodes[0]),
            Provocation::Compact => ", and asked for snapshots".into(),
            Provocation::LeaveFollowerBehind => {
                format!(", and cut {} off until it needed a snapshot", group.nodes[group.nodes.len() - 1])
            }
            Provocation::SwapShards => ", and swapped one of its shards".into(),
        }
    }

    pub async fn make(self, scene: &Scene<'_>, group: &Group) -> Result<()> {
        let nodes = &group.nodes[..];
        match self {
            Provocation::Nothing => {}
            Provocation::IsolateLeader => {
                let _cut = scene.links.impose(&both_ways(&nodes[..1], &nodes[1..]), Effect::CUT);
                scene.stop.until(Instant::now() + ISOLATION).await;
            }
            Provocation::Compact => compact(scene, nodes).await,
            Provocation::LeaveFollowerBehind => {
                let (others, follower) = nodes.split_at(nodes.len() - 1);
                let _cut = scene.links.impose(&both_ways(follower, others), Effect::CUT);
                scene.stop.until(Instant::now() + ABSENCE).await;
                compact(scene, others).await;
            }
            Provocation::SwapShards => swap(scene, group.id).await?,
        }
        Ok(())
    }
}

async fn compact(scene: &Scene<'_>, nodes: &[String]) {
    // A node that is struck meanwhile does not answer.
    join_all(nodes.iter().map(|node| scene.system.compact(node))).await;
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
