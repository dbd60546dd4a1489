//! Joins, leaves, moves and swaps.

use crate::{Act, Reconfiguration, ShardMap, Shards, Variant};
use anyhow::Result;

const BURST: usize = 5;

pub(super) const VARIANTS: &[Variant] = &[
    Variant::new("move", 0.0, 0.0).always_planned(),
    Variant::new("burst", 0.0, 0.0),
    Variant::new("swap", 0.0, 0.0),
    Variant::new("leave", 0.0, 0.0),
    Variant::new("leave-all", 0.1, 0.9),
];

pub(super) async fn run(act: &mut Act<'_>) -> Result<()> {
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
        // It does not wait between the moves, so groups are at different moves of the shard at once.
        "burst" => move_one_shard(act, shards, &map, BURST).await,
        _ => move_one_shard(act, shards, &map, 1).await,
    }
}

async fn change(act: &mut Act<'_>, shards: &dyn Shards, summary: String, change: Reconfiguration) -> Result<()> {
    shards.change(change).await?;
    act.announce(summary, &[]);
    Ok(())
}

async fn move_one_shard(act: &mut Act<'_>, shards: &dyn Shards, map: &ShardMap, times: usize) -> Result<()> {
    let shard = act.draw(0..map.owners.len() as u64) as u32;
    let mut owner = map.owners[shard as usize];
    for _ in 0..times {
        let elsewhere: Vec<u32> = map.joined.iter().copied().filter(|&group| Some(group) != owner).collect();
        if elsewhere.is_empty() {
            break;
        }
        let to = act.choose(&elsewhere);
        let in_return = map.owners.iter().position(|&owner| owner == Some(to)).filter(|_| act.step.variant == "swap");
        let (summary, moves) = match in_return.zip(owner.replace(to)) {
            Some((other, from)) => {
                (format!("swapped shards {shard} and {other}"), vec![(shard, to), (other as u32, from)])
            }
            None => (format!("moved shard {shard} to group {to}"), vec![(shard, to)]),
        };
        change(act, shards, summary, Reconfiguration::Move(moves)).await?;
    }
    Ok(())
}
