//! Moves shards with a fault aimed at one step of the move. Random faults seldom hit one.

use super::cuts::{Link, both_ways, cut_replies, delay, one_way};
use super::focus::BETWEEN_GROUPS;
use crate::{Act, Load, Reconfiguration, Shards, Variant};
use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;
use std::time::Duration;
use tokio::sync::MutexGuard;

pub(super) const VARIANTS: &[Variant] = &[
    // Longer than any timeout that a store might be tempted to give up after.
    Variant::new("stall", 6.3, 7.0).always_planned().undisturbed().only_with("partition"),
    // Long enough for connections to die, and short enough for the client still to be trying.
    Variant::new("retry", 2.3, 3.2).always_planned(),
    Variant::new("slow", 1.2, 1.8).always_planned().only_with("packet"),
    Variant::new("flood", 6.0, 6.0).brief().with_extra_steps(3).only_with("packet"),
    Variant::new("cut-midway", 1.0, 2.5).only_with("partition"),
    Variant::new("kill-source", 0.5, 1.5).only_with("kill"),
    Variant::new("kill-destination", 0.5, 1.5).only_with("kill"),
    Variant::new("pause-midway", 0.8, 2.0).only_with("pause"),
];

pub(super) async fn run(act: &mut Act<'_>) -> Result<()> {
    let shards = act.scene.system.shards()?;
    let turn = tokio::time::timeout(Duration::from_secs(1), act.scene.shard_changes.lock()).await;
    let turn = turn.ok().context("another move is under way")?;
    let moves = rotation(shards).await?;
    match &*act.step.variant {
        "retry" => retry(act, shards, &moves).await,
        "stall" => stall(act, shards, moves).await,
        "slow" => slow(act, shards).await,
        "flood" => flood(act, shards, &moves, turn).await,
        _ => midway(act, shards, &moves, turn).await,
    }
}

#[derive(Clone, Copy, derive_more::Display)]
#[display("shard {shard} from group {from} to group {to}")]
struct Move {
    shard: u32,
    from: u32,
    to: u32,
}

/// Every shard goes to the next group.
async fn rotation(shards: &dyn Shards) -> Result<Vec<Move>> {
    let mut map = shards.map().await?;
    if !map.absent().is_empty() {
        shards.change(Reconfiguration::Join(map.absent())).await?;
        map = shards.map().await?;
    }
    let next = |owner| map.joined.iter().copied().find(|&group| group > owner).or(map.joined.first().copied());
    let onward = |(shard, &owner): (u32, &Option<u32>)| Some(Move { shard, from: owner?, to: next(owner?)? });
    let moves: Vec<Move> = (0..).zip(&map.owners).filter_map(onward).collect();
    ensure!(map.joined.len() > 1 && !moves.is_empty(), "fewer than two groups are joined");
    Ok(moves)
}

async fn start(shards: &dyn Shards, moves: &[Move]) -> Result<()> {
    shards.change(Reconfiguration::Move(moves.iter().map(|one| (one.shard, one.to)).collect())).await
}

fn members(act: &Act, group: u32) -> Vec<String> {
    act.nodes(|node| node.group == group)
}

async fn retry(act: &mut Act<'_>, shards: &dyn Shards, moves: &[Move]) -> Result<()> {
    // Any join that was needed gets time to finish.
    act.wait(100).await;
    let (_cut, host) = cut_replies(act, 2)?;
    act.announce(format!("cut the replies to {host} and moved every shard, so that retries land on new owners"), &[]);
    act.wait(120).await;
    start(shards, moves).await?;
    act.hold().await;
    Ok(())
}

async fn stall(act: &mut Act<'_>, shards: &dyn Shards, mut moves: Vec<Move>) -> Result<()> {
    // Two sources, so that a change of leader at one does not blunt the fault.
    moves.sort_by_key(|one| one.from);
    moves.dedup_by_key(|one| one.from);
    moves.truncate(2);
    // A group that is cut off in the middle of an earlier move would never begin this one.
    for _ in 0..20 {
        if act.is_over() || shards.map().await.is_ok_and(|map| map.settled) {
            break;
        }
        act.wait(100).await;
    }
    let links: Vec<Link> =
        moves.iter().flat_map(|one| both_ways(&members(act, one.from), &members(act, one.to))).collect();
    let _cut = act.cut(&links);
    let stalled: Vec<String> = moves.iter().map(Move::to_string).collect();
    let nodes = act.nodes(|node| moves.iter().any(|one| [one.from, one.to].contains(&node.group)));
    act.announce(format!("stalled the move of {} before the pull", stalled.join(" and ")), &nodes);
    start(shards, &moves).await?;
    // The length is the point of this fault, so the waits above do not come out of it.
    act.wait((act.step.lasts * 1e3) as u64).await;
    Ok(())
}

async fn slow(act: &mut Act<'_>, shards: &dyn Shards) -> Result<()> {
    let holders = act.scene.system.nodes().into_iter().filter(|node| node.group != 0);
    let links: Vec<Link> = holders.flat_map(|node| one_way(&[node.name], &members(act, node.group))).collect();
    let _slow = act.impose(&links, delay(12));
    act.announce("slowed replication inside each group, and kept every shard moving", &[]);
    while !act.is_over() {
        start(shards, &rotation(shards).await?).await?;
        act.wait(450).await;
    }
    Ok(())
}

/// The new owner falls behind the writes, so the old one must slow them before it can freeze the shard.
async fn flood(act: &mut Act<'_>, shards: &dyn Shards, moves: &[Move], turn: MutexGuard<'_, ()>) -> Result<()> {
    let (scene, chosen) = (act.scene, act.choose(moves));
    let (source, destination) = (members(act, chosen.from), members(act, chosen.to));
    let _slow = act.impose(&both_ways(&source, &destination), delay(BETWEEN_GROUPS));
    let nodes = [source, destination].concat();
    let until_snapshots = act.draw(100..900);
    let flood_end = scene.stop.child();
    let flooding = async {
        scene.system.add_load(Load::Writes(chosen.shard), &flood_end).await;
        flood_end.now();
    };
    let moving = async {
        let _end = scopeguard::guard(&flood_end, |end| end.now());
        // Only a key that has been copied can show a delete that was missed.
        act.wait(150).await;
        start(shards, &[chosen]).await?;
        drop(turn);
        act.announce(format!("moved {chosen} under a flood of writes"), &nodes);
        // A snapshot from the middle of a move must hold how far that has got.
        act.wait(until_snapshots).await;
        join_all(nodes.iter().map(|node| scene.system.compact(node))).await;
        tokio::select! {
            () = flood_end.wait() => Ok(()),
            () = act.hold() => Ok(()),
        }
    };
    tokio::join!(flooding, moving).1
}

async fn midway(act: &mut Act<'_>, shards: &dyn Shards, moves: &[Move], turn: MutexGuard<'_, ()>) -> Result<()> {
    let chosen = act.choose(moves);
    let source = act.group(chosen.from).await.nodes;
    let destination = act.group(chosen.to).await.nodes;
    // With 20 ms between the groups, each step of the move gets a window that can be hit.
    let between = both_ways(&source, &destination);
    let slow = act.impose(&between, delay(20));
    start(shards, &[chosen]).await?;
    let after = act.draw(0..110);
    act.wait(after).await;

    let either_leader = if act.chance(0.5) { &source[..1] } else { &destination[..1] };
    let (nodes, what) = match &*act.step.variant {
        "cut-midway" => (&[][..], "cut the two groups apart".into()),
        "kill-source" => (&source[..], format!("killed group {}", chosen.from)),
        "kill-destination" => (&destination[..], format!("killed group {}", chosen.to)),
        _ => (either_leader, format!("paused {}", either_leader[0])),
    };
    let _cut = nodes.is_empty().then(|| act.cut(&between));
    let _hold = if act.step.variant == "pause-midway" { act.pause(nodes) } else { act.kill(nodes) };
    drop(slow);
    drop(turn);
    act.announce(format!("{what} {after} ms into the move of {chosen}"), nodes);
    act.hold().await;
    Ok(())
}
