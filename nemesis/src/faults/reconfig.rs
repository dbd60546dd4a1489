//! Joins, leaves, moves and swaps.

use super::{Fault, variant};
use crate::act::Act;
use crate::{Reconfiguration, ShardMap};
use anyhow::{Context, Result};
use rand::RngExt;

pub(super) const FAULT: Fault = Fault {
    name: "reconfig",
    variants: &[
        variant("move", 0.0, 0.0).sharp(),
        variant("swap", 0.0, 0.0),
        variant("leave", 0.0, 0.0),
        variant("leave-all", 0.1, 0.3),
    ],
    run: |act| Box::pin(run(act)),
};

async fn run(act: &mut Act<'_>) -> Result<()> {
    let shards = act.stage.system.shards().context("the target has no shards")?;
    let Ok(_turn) = act.turns.shards.try_lock() else { return Ok(()) };
    let ShardMap { groups, joined, owners, .. } = shards.map().await?;
    let absent: Vec<u32> = groups.into_iter().filter(|group| !joined.contains(group)).collect();
    let shard = act.rng.random_range(0..owners.len());
    let elsewhere: Vec<u32> = joined.iter().copied().filter(|&group| Some(group) != owners[shard]).collect();
    let (change, summary) = match &*act.step.variant {
        _ if !absent.is_empty() => (Reconfiguration::Join(absent.clone()), format!("joined groups {absent:?}")),
        "leave-all" => (Reconfiguration::Leave(joined.clone()), "every group left".into()),
        "leave" => {
            let group = act.choose(&joined);
            (Reconfiguration::Leave(vec![group]), format!("group {group} left"))
        }
        _ if elsewhere.is_empty() => return Ok(()),
        variant => {
            let to = act.choose(&elsewhere);
            let back =
                owners.iter().position(|&owner| owner == Some(to)).zip(owners[shard]).filter(|_| variant == "swap");
            let summary = back.map_or(format!("moved shard {shard} to group {to}"), |(other, _)| {
                format!("swapped shards {shard} and {other}")
            });
            (
                Reconfiguration::Move(
                    [(shard, to)].into_iter().chain(back).map(|(shard, to)| (shard as u32, to)).collect(),
                ),
                summary,
            )
        }
    };
    shards.change(change).await?;
    act.announce(summary, &[]);
    if act.step.variant == "leave-all" && absent.is_empty() {
        act.hold().await;
        let group = act.choose(&joined);
        shards.change(Reconfiguration::Join(vec![group])).await?;
        act.announce(format!("joined group {group}"), &[]);
    }
    Ok(())
}
