//! Strikes nodes at the few moments that matter, which random faults seldom hit.

use super::process::lose_unsynced;
use super::provocations::provoke;
use crate::{Act, Arming, Failpoints, Hold, Variant};
use anyhow::{Result, ensure};
use std::time::Duration;
use tokio::time::Instant;

/// Long enough for the harness to hear of a hold and act, also on a busy machine.
const FREEZE: Duration = Duration::from_millis(400);
const POINTS_PER_STEP: usize = 2;

/// What is done to a node that is held at a point.
#[derive(Clone, Copy, PartialEq)]
enum Action {
    Power,
    Crash,
    Stall,
    Delay,
}

pub(super) const VARIANTS: &[Variant] = &[
    area("log", 0.8),
    area("vote", 1.8),
    area("truncation", 2.5),
    area("snapshot", 1.0),
    area("install", 2.0),
    area("move", 1.5).only_with("reconfig"),
];

const fn area(name: &'static str, seconds: f64) -> Variant {
    Variant::new(name, seconds, seconds).always_planned().brief()
}

pub(super) async fn run(act: &mut Act<'_>) -> Result<()> {
    let scene = act.scene;
    let failpoints = scene.system.failpoints()?;
    let area = &act.step.variant;
    let holding_data = area == "move" || act.chance(0.85);
    let group = act.replica_group(holding_data).await;
    let mut trap = Trap::set(act, failpoints, &group.nodes)?;
    let (words, provocation) = provoke(area, scene, &group);
    act.announce(format!("armed {} on {}{words}", trap.points.join(" and "), trap.nodes.join(" ")), &trap.nodes);
    let (provoked, struck) = tokio::join!(provocation, trap.watch(act));
    if struck? == 0 {
        provoked?;
        anyhow::bail!("no node passed those points");
    }
    Ok(())
}

struct Trap<'a> {
    failpoints: &'a dyn Failpoints,
    points: Vec<String>,
    nodes: Vec<String>,
    action: Action,
    /// The nodes that are down or paused, each until when.
    held: Vec<(Hold, Instant)>,
}

impl<'a> Trap<'a> {
    fn set(act: &mut Act, failpoints: &'a dyn Failpoints, group: &[String]) -> Result<Trap<'a>> {
        let known = failpoints.points(&act.step.variant);
        ensure!(!known.is_empty(), "the target has no failpoints there");
        let mut points: Vec<String> = (0..POINTS_PER_STEP).map(|_| act.choose(&known)).collect();
        points.dedup();
        // Cutting the power shows all that a crash does, and more.
        let action = act.choose(&[&[Action::Power; 5][..], &[Action::Crash, Action::Stall, Action::Delay]].concat());
        let freezes = action != Action::Delay;
        let hold = if freezes { FREEZE } else { Duration::from_millis(act.draw(30..700)) };
        let arming = Arming { within: Duration::from_secs_f64(act.step.lasts), hold, freezes };
        let wanted = group.iter().filter(|&node| act.step.node.as_ref().is_none_or(|named| named == node));
        let nodes: Vec<String> = wanted.filter(|node| failpoints.arm(node, &points, arming).is_ok()).cloned().collect();
        ensure!(!nodes.is_empty(), "the group is down");
        Ok(Trap { failpoints, points, nodes, action, held: Vec::new() })
    }

    /// Returns how many nodes it struck.
    async fn watch(&mut self, act: &mut Act<'_>) -> Result<usize> {
        let mut struck = 0;
        while !act.scene.stop.is_set() && (!act.is_over() || !self.held.is_empty()) {
            act.wait(10).await;
            self.held.retain(|(_, until)| Instant::now() < *until);
            for node in self.nodes.clone() {
                if let Some(point) = self.failpoints.take_hold(&node, &self.points) {
                    self.strike(act, node, &point).await?;
                    struck += 1;
                }
            }
        }
        Ok(struck)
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
