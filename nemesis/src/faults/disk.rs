//! Makes disks stall, fail or fill up. A node may stop itself, but must not serve wrong data.

use super::process::lose_unsynced;
use super::repair::{comes_back, replace};
use crate::{Ability, Act, AllowedExits, DiskError, Group, Hold, Machine, Variant};
use anyhow::{Result, ensure};
use futures_util::future::join_all;
use std::time::Duration;
use tokio::time::Instant;

/// How long a node that has seen a sync fail may take to try it again.
const RETRY_TIMEOUT: Duration = Duration::from_secs(6);
/// How much longer than planned an error waits for a call to run into it.
const FIRST_CALL_TIMEOUT: Duration = Duration::from_secs(6);
/// How long a node gets to acknowledge once it has tried again, or has met an error late.
const GRACE: Duration = Duration::from_millis(500);
const POLL_MILLISECONDS: u64 = 10;
/// How long a system that is back gets to serve before a disk fails again.
const SERVICE_MILLISECONDS: u64 = 1000;

pub(super) const VARIANTS: &[Variant] = &[
    Variant::new("sync-error", 1.0, 2.0).always_planned(),
    Variant::new("stall", 1.0, 2.5),
    Variant::new("sync-glitch", 1.0, 2.5),
    Variant::new("write-error", 1.0, 2.5),
    Variant::new("full", 1.0, 2.5),
    Variant::new("call", 1.0, 2.5).needing_held_call(),
];

pub(super) async fn run(act: &mut Act<'_>) -> Result<()> {
    let later_steps = put_off_later_steps(act);
    let _turn = act.take_turn(act.scene.disk_changes()).await?;
    drop(later_steps);
    let group = act.replica_group(act.step.variant == "sync-error").await;
    match &*act.step.variant {
        "sync-error" | "sync-glitch" => fail_syncs(act, group).await?,
        "call" => fail_call(act, &group.nodes[0]).await?,
        "stall" => harm_one(act, group, DiskError::Stalled, "stalled the syncs").await?,
        "write-error" => harm_one(act, group, DiskError::FailingWrites, "failed the writes").await?,
        _ => harm_one(act, group, DiskError::Full, "filled the disk").await?,
    }
    act.wait(SERVICE_MILLISECONDS).await;
    Ok(())
}

/// Steps that kept to the plan could leave a system that recovers slowly no time to serve.
fn put_off_later_steps<'a>(act: &Act<'a>) -> Option<impl Sized + use<'a>> {
    act.scene.recovers_slowly().then(|| act.scene.pace.stop_clock())
}

async fn harm_one(act: &mut Act<'_>, group: Group, error: DiskError, words: &str) -> Result<()> {
    let node = if act.chance(0.6) { group.nodes[0].clone() } else { act.choose_node(&group.nodes) };
    let nodes = std::slice::from_ref(&node);
    let machine = act.machine(&node)?;
    let exits = act.scene.processes.allow_exits(&node);
    machine.set_disk_error(Some(error)).await?;
    act.announce(format!("{words} of {node}"), nodes);
    act.hold().await;
    let hits = wait_for_a_call(act, &machine, error).await? + machine.set_disk_error(None).await?;
    ensure!(hits > 0, "{node} made no call that this would hit");
    if error != DiskError::Stalled {
        return restart(act, &node, &exits).await;
    }
    if exits.count() > 0 {
        act.announce(format!("{node} stopped itself"), &[]);
    }
    recover(act, &node).await
}

/// Keeps the error in force until a call has run into it, and gives how many have. A node with a preallocated log
/// lengthens a file only now and then, and one that has just restarted may not be writing yet.
async fn wait_for_a_call(act: &Act<'_>, machine: &Machine, error: DiskError) -> Result<u64> {
    let mut hits = machine.set_disk_error(Some(error)).await?;
    if hits > 0 {
        return Ok(hits);
    }
    let _later_steps = act.scene.pace.stop_clock();
    let deadline = Instant::now() + FIRST_CALL_TIMEOUT;
    while hits == 0 && Instant::now() < deadline && !act.scene.stop.is_set() {
        act.wait(POLL_MILLISECONDS).await;
        hits = machine.set_disk_error(Some(error)).await?;
    }
    if hits > 0 {
        act.scene.stop.until(Instant::now() + GRACE).await;
    }
    Ok(hits)
}

async fn fail_call(act: &mut Act<'_>, node: &str) -> Result<()> {
    let exits = act.scene.processes.allow_exits(node);
    let call = act.fail_held_call().await?;
    act.announce(format!("failed `{call}` on {node} with EIO"), &[node.into()]);
    act.hold().await;
    restart(act, node, &exits).await
}

/// Some systems refuse all work after an error until they are restarted, and it takes a restart to show what an error
/// that was ignored has lost.
async fn restart(act: &mut Act<'_>, node: &str, exits: &AllowedExits) -> Result<()> {
    if exits.count() > 0 {
        act.announce(format!("{node} stopped itself"), &[]);
    }
    drop(act.scene.processes.kill(&[node.into()]));
    act.announce(format!("restarted {node}"), &[]);
    recover(act, node).await
}

async fn recover(act: &mut Act<'_>, node: &str) -> Result<()> {
    if !comes_back(act, node).await && act.scene.allows(Ability::Rejoin, node) {
        replace(act, node).await
    } else {
        Ok(())
    }
}

/// A node whose syncs fail.
struct Victim {
    name: String,
    exits: AllowedExits,
    /// Once it has stopped itself it is kept down until its power is cut. If it started again sooner, it would find
    /// in the page cache what the disk never got.
    down: Option<Hold>,
}

async fn may_any_retry(act: &Act<'_>, victims: &[Victim]) -> bool {
    let may_retry = async |victim: &Victim| act.machine(&victim.name)?.awaits_retry().await;
    join_all(victims.iter().filter(|victim| victim.down.is_none()).map(may_retry))
        .await
        .into_iter()
        .flatten()
        .any(|may| may)
}

/// Fails the syncs of a whole group, since the other replicas would make up for what a single one loses. It then
/// takes a power cut to show what is not on the disks.
async fn fail_syncs(act: &mut Act<'_>, group: Group) -> Result<()> {
    let may_all_fail = act.step.node.is_none() && act.scene.allows(Ability::Power, &group.nodes[0]);
    let nodes = if may_all_fail { group.nodes } else { group.nodes[..1].to_vec() };
    // A node that has left the group meanwhile has no disk.
    let machines: Vec<Machine> = nodes.iter().filter_map(|node| act.machine(node).ok()).collect();
    let set_all = async |error| {
        join_all(machines.iter().map(|machine| machine.set_disk_error(error))).await.into_iter().flatten().sum::<u64>()
    };
    let victim =
        |name: &String| Victim { name: name.clone(), exits: act.scene.processes.allow_exits(name), down: None };
    let mut victims: Vec<Victim> = nodes.iter().map(victim).collect();
    set_all(Some(DiskError::FailingSyncs)).await;
    let names = nodes.join(" ");
    act.announce(format!("failed the syncs of {names}"), &nodes);

    // A later write to the same page would save what failed, so `sync-error` lasts right up to the cut. A glitch ends
    // early, to show whether a node goes on writing behind the gap.
    let mut error = Some(DiskError::FailingSyncs);
    let mut hits = 0;
    let start = Instant::now();
    let mut earliest_cut = start;
    let load = act.scene.pace.extend_load();
    let _later_steps = put_off_later_steps(act);
    let glitch = Duration::from_secs_f64(act.step.lasts / 2.0);
    while !act.scene.stop.is_set() && victims.iter().any(|victim| victim.down.is_none()) {
        let now = Instant::now();
        if act.step.variant == "sync-glitch" && now > start + glitch && error.take().is_some() {
            hits += set_all(None).await;
        }
        if error.is_some() && now < start + RETRY_TIMEOUT && may_any_retry(act, &victims).await {
            earliest_cut = now + GRACE;
        }
        if act.is_over() && now >= earliest_cut {
            break;
        }
        act.wait(POLL_MILLISECONDS).await;
        for victim in victims.iter_mut().filter(|victim| victim.down.is_none() && victim.exits.count() > 0) {
            victim.down = Some(act.scene.processes.kill(std::slice::from_ref(&victim.name)));
            act.announce(format!("{} stopped itself", victim.name), &[]);
        }
    }
    drop(load);
    hits += set_all(error).await;
    let down = (hits > 0).then(|| act.scene.processes.cut_power(&nodes));
    set_all(None).await;
    ensure!(hits > 0, "no sync had anything to write on {names}");
    let summary = format!("cut the power to {names}, losing {}", lose_unsynced(act, &nodes).await?);
    act.announce(summary, &[]);
    victims.iter_mut().for_each(|victim| victim.down = None);
    drop(down);
    for node in &nodes {
        recover(act, node).await?;
    }
    Ok(())
}
