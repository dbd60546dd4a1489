//! Kills and pauses processes, and cuts their power.

use super::failover::hold_through_failover;
use super::repair::until_ready;
use crate::{Act, Group, Hold, Loss, Machine, Variant};
use anyhow::{Context, Result};
use futures_util::future::join_all;
use std::time::Duration;
use tokio::time::Instant;

pub(super) const PAUSE_VARIANTS: &[Variant] = &[
    Variant::new("node", 1.0, 3.0).deposing(),
    Variant::new("leader", 1.0, 3.0).deposing(),
    Variant::new("minority", 1.0, 3.0).deposing(),
    Variant::new("majority", 1.0, 2.5),
    Variant::new("all", 0.5, 1.5),
    Variant::new("client", 1.0, 2.0).outlasting_lease().always_planned(),
];

/// All of those but `client`.
pub(super) const KILL_VARIANTS: &[Variant] =
    &[PAUSE_VARIANTS[0].crashing(), PAUSE_VARIANTS[1], PAUSE_VARIANTS[2], PAUSE_VARIANTS[3], PAUSE_VARIANTS[4]];

pub(super) const POWER_VARIANTS: &[Variant] = &[
    Variant::new("group", 0.3, 1.0).always_planned(),
    Variant::new("leader", 0.5, 2.0).deposing(),
    Variant::new("majority", 0.5, 1.5),
    Variant::new("all", 0.3, 1.0),
    Variant::new("node", 0.3, 1.0).crashing().never_drawn(),
];

/// How long syncs hang before the power goes.
const HUNG_SYNC_MILLISECONDS: u64 = 150;

/// How long the resets of a killed node's connections get to leave its host.
const RESET_MILLISECONDS: u64 = 10;

/// How long a system that has recovered gets to work before its next cut.
const SERVICE_MILLISECONDS: u64 = 1500;

/// Another fault may keep every client from getting a lock for a while.
const LONGEST_WAIT_FOR_A_CLIENT: Duration = Duration::from_secs(15);

struct Victims {
    nodes: Vec<String>,
    words: String,
}

impl Victims {
    fn among(group: &Group, act: &mut Act) -> Victims {
        let nodes = match &*act.step.variant {
            "leader" => return Victims { nodes: group.nodes[..1].into(), words: group.first() },
            "all" if act.nodes(|node| !act.may_hit(node)).is_empty() => {
                return Victims { nodes: act.nodes(|_| true), words: "every node".into() };
            }
            "all" => act.nodes(|node| act.may_hit(node)),
            "node" => vec![act.choose_node(&group.nodes)],
            "minority" => {
                let count = (group.voters - group.majority()).max(1);
                let skip = if act.step.node.is_some() { 0 } else { act.draw(0..group.voters as u64) };
                group.nodes[..group.voters].iter().cycle().skip(skip as usize).take(count).cloned().collect()
            }
            "majority" => group.nodes[..group.majority()].into(),
            _ => group.nodes.clone(),
        };
        Victims { words: nodes.join(" "), nodes }
    }

    /// Where the only victim is held, in words.
    fn moment(&self, act: &mut Act) -> Option<String> {
        if self.nodes.len() == 1 { act.take_moment() } else { None }
    }
}

/// `kill` and `pause`, which do no more than send a signal.
pub(super) async fn signal<'a>(act: &mut Act<'a>, send: fn(&Act<'a>, &[String]) -> Hold, verb: &str) -> Result<()> {
    let group = act.any_group().await;
    let victims = Victims::among(&group, act);
    act.wait_until_any_runs(&victims.nodes).await;
    let _hold = send(act, &victims.nodes);
    let summary = match victims.moment(act) {
        Some(moment) => format!("{} was {verb} {moment}", victims.nodes[0]),
        None => format!("{verb} {}", victims.words),
    };
    act.announce(summary, &victims.nodes);
    hold_through_failover(act, &group, &victims.nodes).await;
    Ok(())
}

pub(super) async fn pause(act: &mut Act<'_>) -> Result<()> {
    if act.step.variant != "client" {
        return signal(act, Act::pause, "paused").await;
    }
    let client = tokio::select! {
        client = act.scene.client_pauses.ask() => client.ok(),
        _ = act.scene.stop.until(Instant::now() + LONGEST_WAIT_FOR_A_CLIENT) => None,
    };
    let client = client.context("no client that could be stopped got an answer, or a lock, in time")?;
    act.start_afresh();
    act.announce(format!("paused {}", client.words), &[]);
    act.hold().await;
    Ok(())
}

pub(super) async fn cut_power(act: &mut Act<'_>) -> Result<()> {
    let mut turn = None;
    if act.scene.recovers_slowly() && !act.is_aimed() {
        let _later_steps = act.scene.pace.stop_clock();
        turn = Some(act.take_turn(&act.scene.power_cuts).await?);
    }
    let group = act.replica_group(act.step.variant == "group").await;
    let victims = Victims::among(&group, act);
    act.wait_until_any_runs(&victims.nodes).await;
    // Without the wait, a node that acknowledges just before it syncs would rarely be caught.
    let holds_syncs = !act.is_aimed() && (act.step.variant == "group" || act.step.pick.is_multiple_of(2));
    let drives: Vec<Machine> = victims.nodes.iter().filter_map(|node| with_drive(act, node)).collect();
    if holds_syncs && join_all(drives.iter().map(Machine::stop_syncing)).await.iter().any(Result::is_ok) {
        act.wait(HUNG_SYNC_MILLISECONDS).await;
    }
    // Clients whose connections fell silent would sit out their timeouts, and leave time for few aimed cuts.
    let killed = act.is_aimed().then(|| act.kill(&victims.nodes));
    if killed.is_some() {
        act.wait(RESET_MILLISECONDS).await;
    }
    let down = act.cut_power(&victims.nodes);
    drop(killed);
    let lost = lose_unsynced(act, &victims.nodes).await?;
    let summary = match victims.moment(act) {
        Some(moment) => format!("{} lost power {moment}, losing {lost}", victims.nodes[0]),
        None => format!("cut the power to {}, losing {lost}", victims.words),
    };
    act.announce(summary, &victims.nodes);
    hold_through_failover(act, &group, &victims.nodes).await;
    drop(down);
    if turn.is_some() {
        for node in &victims.nodes {
            until_ready(act, node, || act.scene.stop.is_set()).await;
        }
        act.wait(SERVICE_MILLISECONDS).await;
    }
    Ok(())
}

/// The node's machine, if that has a drive which can lose power.
fn with_drive(act: &Act, node: &str) -> Option<Machine> {
    act.machine(node).ok().filter(|machine| machine.filesystem().is_some())
}

/// Takes what a power cut could from nodes that are down, and says in words what that was.
pub(super) async fn lose_unsynced(act: &mut Act<'_>, nodes: &[String]) -> Result<String> {
    let seeds: Vec<u64> = nodes.iter().map(|_| act.draw(0..u64::MAX)).collect();
    let cut = async |(node, seed): (&String, u64)| {
        let Some(machine) = with_drive(act, node) else { return act.scene.system.lose_unsynced(node, seed) };
        machine.keep_only(act.keeps(node), seed).await.inspect_err(|error| {
            act.scene.processes.note_failure(node, format!("could not have its power cut: {error:#}"));
        })
    };
    // Every disk is cut, even after one that cannot be, since a cut is what lets its syncs return again.
    let lost: Loss = join_all(nodes.iter().zip(seeds).map(cut)).await.into_iter().sum::<Result<_>>()?;
    let filesystem = nodes.iter().find_map(|node| with_drive(act, node)?.filesystem());
    Ok(filesystem.map_or(lost.to_string(), |filesystem| format!("{lost}, as {filesystem} allows")))
}
