//! Strikes nodes at the few moments that matter, which random faults seldom hit.

use super::cuts::{delay, one_way};
use super::focus::{calm_group, under_load};
use super::process::lose_unsynced;
use super::provocations::provoke;
use crate::{Act, Arming, Failpoints, Hold, Load, Variant};
use anyhow::{Result, ensure};
use std::time::Duration;
use tokio::time::Instant;

/// Long enough for the harness to hear of a hold and act, also on a busy machine.
const FREEZE: Duration = Duration::from_millis(400);
/// The nodes that pass a point within this time of the first are struck with it.
const TOGETHER: Duration = Duration::from_millis(60);
/// The milliseconds in which a group that has lost its leader gets another, also over slow links.
const ELECTION: u64 = 900;
/// The milliseconds by which a group's links are slowed, so that reads reach a new leader before it has caught up.
const WITHIN_GROUP: u64 = 15;

/// What is done to a node that is held at a point.
#[derive(Clone, Copy, PartialEq)]
enum Action {
    Power,
    Crash,
    Stall,
    Delay,
}

/// An area has about as many steps a minute as it has points. A step ends sooner once it has struck.
pub(super) const VARIANTS: &[Variant] = &[
    area("log", 2.0, 6),
    area("vote", 1.8, 3),
    area("truncation", 2.5, 2),
    area("snapshot", 2.0, 5),
    area("install", 3.5, 4),
    area("move", 5.0, 11).only_with("reconfig"),
];

const fn area(name: &'static str, seconds: f64, steps_a_minute: usize) -> Variant {
    Variant::new(name, seconds, seconds).brief().with_extra_steps(steps_a_minute)
}

pub(super) async fn run(act: &mut Act<'_>) -> Result<()> {
    let scene = act.scene;
    let failpoints = scene.system.failpoints()?;
    let holding_data = act.step.variant == "move" || act.chance(0.85);
    let group = calm_group(act, holding_data).await;
    let mut trap = Trap::set(act, failpoints, &group.nodes)?;
    let done = scene.stop.child();
    let (words, provocation) = provoke(act, &group, &done);
    act.announce(format!("armed {} on {}{words}", trap.point[0], trap.nodes.join(" ")), &trap.nodes);
    let watching = async {
        let _done = scopeguard::guard(&done, |done| done.now());
        if !act.chance(0.3) {
            return trap.watch(act).await;
        }
        let _slow = scene.links.impose(&one_way(&group.nodes, &group.nodes), delay(WITHIN_GROUP));
        let through_election = async {
            let struck = trap.watch(act).await;
            act.wait(ELECTION).await;
            struck
        };
        under_load(scene, Load::Reads(group.id), through_election).await
    };
    let (provoked, struck) = tokio::join!(provocation, watching);
    if !struck? {
        provoked?;
        anyhow::bail!("no node passed that point");
    }
    Ok(())
}

struct Trap<'a> {
    failpoints: &'a dyn Failpoints,
    point: [String; 1],
    nodes: Vec<String>,
    action: Action,
    /// Whether it stays armed after the first strike, so that each new leader is struck at the same point.
    persists: bool,
    /// The nodes that are down or paused, each until when.
    held: Vec<(Hold, Instant)>,
}

impl<'a> Trap<'a> {
    fn set(act: &mut Act, failpoints: &'a dyn Failpoints, group: &[String]) -> Result<Trap<'a>> {
        let known = failpoints.points(&act.step.variant);
        ensure!(!known.is_empty(), "the target has no failpoints there");
        let point = [act.choose_point(&known)];
        // Cutting the power shows all that a crash does, and more. A move is also at risk from a leader that wakes late.
        let stalls = if act.step.variant == "move" { 3 } else { 1 };
        let actions = [vec![Action::Power; 5], vec![Action::Stall; stalls], vec![Action::Crash, Action::Delay]];
        let action = act.choose(&actions.concat());
        let freezes = action != Action::Delay;
        let hold = if freezes { FREEZE } else { Duration::from_millis(act.draw(30..700)) };
        let arming = Arming { within: Duration::from_secs_f64(act.step.lasts), hold, freezes };
        let wanted = group.iter().filter(|&node| act.step.node.as_ref().is_none_or(|named| named == node));
        let nodes: Vec<String> = wanted.filter(|node| failpoints.arm(node, &point, arming).is_ok()).cloned().collect();
        ensure!(!nodes.is_empty(), "the group is down");
        Ok(Trap { failpoints, point, nodes, action, persists: act.chance(0.2), held: Vec::new() })
    }

    /// Returns whether it struck any node.
    async fn watch(&mut self, act: &mut Act<'_>) -> Result<bool> {
        let (mut first_strike, mut is_armed) = (None::<Instant>, true);
        while !act.scene.stop.is_set() && (is_armed || !self.held.is_empty()) {
            let has_done_enough = !self.persists && first_strike.is_some_and(|first| first.elapsed() >= TOGETHER);
            if is_armed && (has_done_enough || act.is_over()) {
                self.nodes.iter().for_each(|node| self.failpoints.disarm(node, &self.point));
                is_armed = false;
            }
            act.wait(10).await;
            self.held.retain(|(_, until)| Instant::now() < *until);
            for node in self.nodes.clone() {
                if let Some(point) = self.failpoints.take_hold(&node, &self.point) {
                    if first_strike.is_none() {
                        first_strike = Some(Instant::now());
                        act.scene.sites.note_failpoint_strike(&point);
                    }
                    self.strike(act, node, &point).await?;
                }
            }
        }
        Ok(first_strike.is_some())
    }

    async fn strike(&mut self, act: &mut Act<'_>, node: String, point: &str) -> Result<()> {
        let victim = std::slice::from_ref(&node);
        let milliseconds = if self.action == Action::Stall { act.draw(500..1200) } else { act.draw(20..300) };
        let until = Instant::now() + Duration::from_millis(milliseconds);
        let (hold, verb) = match self.action {
            Action::Delay => (None, "delayed"),
            Action::Stall => (Some(act.pause(victim)), "stalled"),
            Action::Crash => (Some(act.kill(victim)), "killed"),
            Action::Power => (Some(act.kill(victim)), "cut the power to"),
        };
        self.held.extend(hold.map(|hold| (hold, until)));
        let mut summary = format!("{verb} {node} at {point}");
        if self.action == Action::Power {
            summary += &format!(", losing {}", lose_unsynced(act, victim).await?);
        }
        act.announce(summary, victim);
        Ok(())
    }
}
