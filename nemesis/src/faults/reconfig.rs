//! Joins, leaves, moves and swaps.

use crate::{Ability, Act, Fault, Reconfiguration, ShardMap, Shards, Variant};
use anyhow::Result;
use async_trait::async_trait;

const BURST: usize = 5;

pub(super) struct Reconfig;

#[async_trait(?Send)]
impl Fault for Reconfig {
    fn name(&self) -> &str {
        "reconfig"
    }

    fn needs(&self) -> &[Ability] {
        &[Ability::Shards]
    }

    fn variants(&self) -> Vec<Variant> {
        vec![
            Variant::new("move", 0.0, 0.0).always_planned(),
            Variant::new("burst", 0.0, 0.0),
            Variant::new("swap", 0.0, 0.0),
            Variant::new("leave", 0.0, 0.0),
            Variant::new("leave-all", 0.1, 0.9),
        ]
    }

    async fn run(&self, act: &mut Act<'_>) -> Result<()> {
        let shards = act.scene.system.shards()?;
        let Ok(_turn) = act.scene.shard_changes.try_lock() else { return Ok(()) };
        let map = shards.map().await?;
        let absent = map.absent();
        match &*act.step.variant {
            _ if !absent.is_empty() => {
                change(act, shards, format!("joined groups {absent:?}"), Reconfiguration::Join(absent)).await
            }
            "leave-all" => {
                change(act, shards, "every group left".into(), Reconfiguration::Leave(map.joined.clone())).await?;
                act.hold().await;
                let group = act.choose(&map.joined);
                change(act, shards, format!("joined group {group}"), Reconfiguration::Join(vec![group])).await
            }
            "leave" => {
                let group = act.choose(&map.joined);
                change(act, shards, format!("group {group} left"), Reconfiguration::Leave(vec![group])).await
            }
            "burst" => burst(act, shards, &map).await,
            _ => move_or_swap(act, shards, &map).await,
        }
    }
}

async fn change(act: &mut Act<'_>, shards: &dyn Shards, summary: String, change: Reconfiguration) -> Result<()> {
    shards.change(change).await?;
    act.announce(summary, &[]);
    Ok(())
}

async fn move_or_swap(act: &mut Act<'_>, shards: &dyn Shards, map: &ShardMap) -> Result<()> {
    let shard = act.draw(0..map.owners.len() as u64) as u32;
    let from = map.owners[shard as usize];
    let elsewhere: Vec<u32> = map.joined.iter().copied().filter(|&group| Some(group) != from).collect();
    if elsewhere.is_empty() {
        return Ok(());
    }
    let to = act.choose(&elsewhere);
    let in_return = map.owners.iter().position(|&owner| owner == Some(to)).filter(|_| act.step.variant == "swap");
    match in_return.zip(from) {
        Some((other, from)) => {
            let swap = Reconfiguration::Move(vec![(shard, to), (other as u32, from)]);
            change(act, shards, format!("swapped shards {shard} and {other}"), swap).await
        }
        None => {
            change(act, shards, format!("moved shard {shard} to group {to}"), Reconfiguration::Move(vec![(shard, to)]))
                .await
        }
    }
}

/// Moves one shard again and again without waiting, so that groups are at different moves of it at once.
async fn burst(act: &mut Act<'_>, shards: &dyn Shards, map: &ShardMap) -> Result<()> {
    let shard = act.draw(0..map.owners.len() as u64) as u32;
    let mut owner = map.owners[shard as usize];
    for _ in 0..BURST {
        let elsewhere: Vec<u32> = map.joined.iter().copied().filter(|&group| Some(group) != owner).collect();
        if elsewhere.is_empty() {
            break;
        }
        let to = *owner.insert(act.choose(&elsewhere));
        change(act, shards, format!("moved shard {shard} to group {to}"), Reconfiguration::Move(vec![(shard, to)]))
            .await?;
    }
    Ok(())
}
