//! Moves shards with a fault aimed at one step of the move. Random faults seldom hit one.

use super::{Fault, variant};
use crate::act::{Act, both_ways, one_way};
use crate::{Effect, Reconfiguration, Shards};
use anyhow::{Context, Result, ensure};
use rand::RngExt;
use std::time::Duration;

pub(super) const FAULT: Fault = Fault {
    name: "migration",
    variants: &[
        // Long enough for connections to die, and short enough for the client still to be trying.
        variant("retry", 2.3, 3.2).sharp(),
        // Longer than any timeout that a store might be tempted to give up after.
        variant("stall", 6.3, 7.0).sharp().with("partition"),
        variant("slow", 1.2, 1.8).sharp().with("packet"),
        variant("cut-midway", 1.0, 2.5).with("partition"),
        variant("kill-source", 0.5, 1.5).with("kill"),
        variant("kill-destination", 0.5, 1.5).with("kill"),
        variant("pause-midway", 0.8, 2.0).with("pause"),
    ],
    run: |act| Box::pin(run(act)),
};

/// A shard, its owner, and the group that it is to go to.
type Handover = (u32, u32, u32);

/// Every shard goes to the next group.
async fn rotation(shards: &dyn Shards) -> Result<Vec<Handover>> {
    let mut map = shards.map().await?;
    if map.joined.len() < map.groups.len() {
        shards
            .change(Reconfiguration::Join(
                map.groups.iter().copied().filter(|group| !map.joined.contains(group)).collect(),
            ))
            .await?;
        map = shards.map().await?;
    }
    let next = |owner| map.joined.iter().copied().find(|&group| group > owner).or(map.joined.first().copied());
    let moves: Vec<_> =
        (0..).zip(&map.owners).filter_map(|(shard, &owner)| Some((shard, owner?, next(owner?)?))).collect();
    ensure!(map.joined.len() > 1 && !moves.is_empty(), "fewer than two groups are joined");
    Ok(moves)
}

async fn start(shards: &dyn Shards, moves: &[Handover]) -> Result<()> {
    shards.change(Reconfiguration::Move(moves.iter().map(|&(shard, _, to)| (shard, to)).collect())).await
}

async fn run(act: &mut Act<'_>) -> Result<()> {
    let shards = act.stage.system.shards().context("the target has no shards")?;
    let Ok(turn) = tokio::time::timeout(Duration::from_secs(1), act.turns.shards.lock()).await else {
        anyhow::bail!("another move is under way");
    };
    let mut moves = rotation(shards).await?;
    let members = |act: &Act, group| act.nodes(|node| node.group == group);
    match &*act.step.variant {
        "retry" => {
            // Any join that was needed gets time to finish.
            act.wait(100).await;
            let (_cut, host) = act.cut_replies(2);
            act.announce(
                format!("cut the replies to {host} and moved every shard, so that retries land on new owners"),
                &[],
            );
            act.wait(120).await;
            start(shards, &moves).await?;
            act.hold().await;
        }
        "stall" => {
            // Two sources, so that a change of leader at one does not blunt the fault.
            moves.sort_by_key(|&(_, from, _)| from);
            moves.dedup_by_key(|(_, from, _)| *from);
            moves.truncate(2);
            // A group that is cut off in the middle of an earlier move would never begin this one.
            for _ in 0..20 {
                if act.is_over() || shards.map().await.is_ok_and(|map| map.settled) {
                    break;
                }
                act.wait(100).await;
            }
            let links: Vec<_> =
                moves.iter().flat_map(|&(_, from, to)| both_ways(&members(act, from), &members(act, to))).collect();
            let _cut = act.cut(&links);
            let stalled: Vec<String> = moves
                .iter()
                .map(|(shard, from, to)| format!("shard {shard} from group {from} to group {to}"))
                .collect();
            act.announce(format!("stalled the move of {} before the pull", stalled.join(" and ")), &[]);
            start(shards, &moves).await?;
            // The length is the point of this fault, so the waits above do not come out of it.
            act.wait((act.step.lasts * 1e3) as u64).await;
        }
        "slow" => {
            let links: Vec<_> = act
                .stage
                .system
                .nodes()
                .iter()
                .filter(|node| node.group != 0)
                .flat_map(|node| one_way(std::slice::from_ref(&node.name), &members(act, node.group)))
                .collect();
            let _slow =
                act.stage.links.impose(&links, Effect { delay: Duration::from_millis(12), ..Effect::default() });
            act.announce("slowed replication inside each group, and kept every shard moving".into(), &[]);
            while !act.is_over() {
                start(shards, &rotation(shards).await?).await?;
                act.wait(450).await;
            }
        }
        variant => {
            let (shard, from, to) = act.choose(&moves);
            let (source, destination) = (act.group(from).await.nodes, act.group(to).await.nodes);
            // With 20 ms between the groups, each step of the move gets a window that can be hit.
            let between = both_ways(&source, &destination);
            let slow =
                act.stage.links.impose(&between, Effect { delay: Duration::from_millis(20), ..Effect::default() });
            start(shards, &[(shard, from, to)]).await?;
            let after = act.rng.random_range(0..110);
            act.wait(after).await;
            let (processes, either) =
                (act.stage.processes, if act.rng.random() { &source[..1] } else { &destination[..1] });
            let (_cut, _hold, what, nodes) = match variant {
                "cut-midway" => (Some(act.cut(&between)), None, "cut the two groups apart".into(), &[][..]),
                "kill-source" => (None, Some(processes.kill(&source)), format!("killed group {from}"), &source[..]),
                "kill-destination" => {
                    (None, Some(processes.kill(&destination)), format!("killed group {to}"), &destination[..])
                }
                _ => (None, Some(processes.pause(either)), format!("paused {}", either[0]), either),
            };
            drop((slow, turn));
            act.announce(
                format!("{what} {after} ms into the move of shard {shard} from group {from} to group {to}"),
                nodes,
            );
            act.hold().await;
        }
    }
    Ok(())
}
