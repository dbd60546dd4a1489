//! Moves nodes from one version to the next, one at a time, as an operator's rolling upgrade does.

use super::repair::until_ready;
use crate::{Act, Downgrade, Node, NodeVersion, Variant};
use anyhow::{Result, ensure};
use std::ops::Range;
use std::time::{Duration, Instant};
use tokio::sync::MutexGuard;

/// An upgrade is not held, but takes as long as it takes.
pub(super) const VARIANTS: &[Variant] = &[
    Variant::new("node", 0.0, 0.0),
    Variant::new("leader", 0.0, 0.0),
    Variant::new("rolling", 0.0, 0.0),
    Variant::new("back", 0.0, 0.0),
];

const BETWEEN_NODES_MILLISECONDS: Range<u64> = 500..1500;
const BETWEEN_ATTEMPTS_MILLISECONDS: u64 = 250;
/// How long a step waits for a node that it can move.
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Forward,
    Back,
}

struct Move {
    node: Node,
    from: NodeVersion,
    direction: Direction,
}

/// The nodes that have versions, and that the fault may hit.
struct Fleet(Vec<(Node, NodeVersion)>);

impl Fleet {
    fn of(act: &Act) -> Result<Fleet> {
        let versions = act.scene.system.versions()?;
        let nodes = act.scene.system.nodes().into_iter().filter(|node| act.may_hit(node));
        Ok(Fleet(nodes.filter_map(|node| versions.of(&node.name).map(|version| (node, version))).collect()))
    }

    /// A group never runs more than two versions at once, and never gets ahead of a group that it comes after.
    fn can_move(&self, node: &Node, own: &NodeVersion, direction: Direction) -> bool {
        let peers = || self.0.iter().filter(|(peer, _)| peer.group == node.group).map(|(_, version)| version.current);
        let is_last = |version: &NodeVersion| version.current + 1 >= version.names.len();
        match direction {
            Direction::Forward => {
                let mut earlier = self.0.iter().filter(|(other, _)| own.after.contains(&other.group));
                let is_due = earlier.all(|(_, version)| version.current > own.current || is_last(version));
                !is_last(own) && is_due && peers().all(|current| current >= own.current)
            }
            Direction::Back => {
                let is_allowed = match own.downgrade {
                    Downgrade::Never => false,
                    Downgrade::WhileMixed => peers().any(|current| current < own.current),
                    Downgrade::Always => own.current > 0,
                };
                let mut later = self.0.iter().filter(|(_, version)| version.after.contains(&node.group));
                let is_due = later.all(|(_, version)| version.current < own.current);
                is_allowed && is_due && peers().all(|current| current <= own.current)
            }
        }
    }

    fn movable(&self, direction: Direction) -> impl Iterator<Item = &(Node, NodeVersion)> {
        self.0.iter().filter(move |(node, version)| self.can_move(node, version, direction))
    }
}

pub(super) async fn run(act: &mut Act<'_>) -> Result<()> {
    let mut last = None;
    loop {
        let (next, turn) = match wait_for_move(act, last.as_ref()).await {
            Ok(Some(found)) => found,
            // The nodes that a rolling upgrade has moved count, although it could not go on.
            Err(error) if last.is_none() => return Err(error),
            _ => return Ok(()),
        };
        switch(act, &next).await?;
        drop(turn);
        if act.step.variant != "rolling" || act.step.node.is_some() {
            return Ok(());
        }
        last = Some(next);
        let pause = act.draw(BETWEEN_NODES_MILLISECONDS);
        act.wait(pause).await;
    }
}

/// Many systems promise an upgrade only from a clean shutdown, so the node must first recover from other faults. Only
/// one node is away at a time, be that for an upgrade or for a change of members, so the move comes with its turn.
async fn wait_for_move<'a>(act: &mut Act<'a>, last: Option<&Move>) -> Result<Option<(Move, MutexGuard<'a, ()>)>> {
    let (scene, deadline) = (act.scene, Instant::now() + TIMEOUT);
    loop {
        let turn = act.take_turn(&scene.member_changes).await?;
        let load = scene.pace.extend_load();
        let Some(next) = choose(act, last).await? else { return Ok(None) };
        let node = &next.node.name;
        if scene.processes.is_running(node) && scene.system.is_ready(node).await {
            return Ok((!scene.stop.is_set()).then_some((next, turn)));
        }
        // While the turn is held, no other step waits for a failover.
        drop((turn, load));
        until_ready(act, node, || scene.stop.is_set()).await;
        act.wait(BETWEEN_ATTEMPTS_MILLISECONDS).await;
        ensure!(!scene.stop.is_set() && Instant::now() < deadline, "{node} was not ready until the step was given up");
    }
}

/// `None` if no node is left to move. A rolling upgrade keeps to the group and the versions of its `last` move.
async fn choose(act: &mut Act<'_>, last: Option<&Move>) -> Result<Option<Move>> {
    let fleet = Fleet::of(act)?;
    let [own_way, other_way] = match &*act.step.variant {
        "back" => [Direction::Back, Direction::Forward],
        _ => [Direction::Forward, Direction::Back],
    };
    // A plan is drawn blind, so a step that cannot go its own way goes the other, and a long run keeps moving.
    let is_exact = act.scene.is_interactive || act.step.node.is_some();
    let directions = match last {
        Some(last) => vec![last.direction],
        None if is_exact => vec![own_way],
        None => vec![own_way, other_way],
    };
    for direction in directions {
        let is_wanted = |(node, version): &&(Node, NodeVersion)| {
            act.step.node.as_ref().is_none_or(|named| *named == node.name)
                && (!is_exact || act.named_group().is_none_or(|group| group == node.group))
                && last.is_none_or(|last| (node.group, version.current) == (last.node.group, last.from.current))
        };
        let mut movable: Vec<&(Node, NodeVersion)> = fleet.movable(direction).filter(is_wanted).collect();
        if movable.is_empty() {
            continue;
        }
        let named = act.named_group().filter(|&group| movable.iter().any(|(node, _)| node.group == group));
        let group = named.unwrap_or_else(|| act.choose(&movable).0.group);
        movable.retain(|(node, _)| node.group == group);
        let leader = act.scene.system.leader(group).await.filter(|_| act.step.variant == "leader");
        let leader = movable.iter().copied().find(|(node, _)| Some(&node.name) == leader.as_ref());
        let (node, from) = leader.unwrap_or_else(|| act.choose(&movable)).clone();
        return Ok(Some(Move { node, from, direction }));
    }
    let way = if own_way == Direction::Back { "go back to" } else { "move on to" };
    ensure!(!is_exact, "there is no version that {} may {way} now", act.step.node.as_deref().unwrap_or("a node"));
    Ok(None)
}

/// A version that cannot start ends unasked, which is a crash like any other.
async fn switch(act: &mut Act<'_>, Move { node, from, direction }: &Move) -> Result<()> {
    let (scene, name, nodes) = (act.scene, &node.name, [node.name.clone()]);
    let (verb, next) = match direction {
        Direction::Forward => ("upgrade", from.current + 1),
        Direction::Back => ("downgrade", from.current - 1),
    };
    let [old, new] = [from.current, next].map(|version| &from.names[version]);
    // The load goes on until the new version can take some of it.
    let _load = scene.pace.extend_load();
    act.announce(format!("stopped {name}, to {verb} it from {old} to {new}"), &nodes);
    let down = scene.processes.stop(name).await;
    scene.system.versions()?.switch(name, next).await?;
    scene.versions_reached.borrow_mut().insert((node.group, next));
    act.announce(format!("{verb}d {name} to {new}"), &nodes);
    drop(down);
    until_ready(act, name, || scene.stop.is_set() || scene.processes.has_given_up(name)).await;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each group is the versions that its nodes run, of three, and comes after the group before it.
    fn movable(groups: &[&[usize]], downgrade: Downgrade, direction: Direction) -> String {
        let mut fleet = Fleet(Vec::new());
        for (group, versions) in (1..).zip(groups) {
            for &current in *versions {
                let node = Node { name: char::from(b'a' + fleet.0.len() as u8).into(), group, voter: true };
                let names = ["1", "2", "3"].map(String::from).into();
                fleet.0.push((node, NodeVersion { names, current, downgrade, after: vec![group - 1] }));
            }
        }
        fleet.movable(direction).map(|(node, _)| &*node.name).collect()
    }

    #[test]
    fn a_group_runs_at_most_two_versions_and_waits_for_the_one_before() {
        let forward = |groups| movable(groups, Downgrade::Never, Direction::Forward);
        assert_eq!(forward(&[&[0, 1, 0]]), "ac");
        assert_eq!(forward(&[&[2, 2]]), "");
        assert_eq!(forward(&[&[0, 1], &[0]]), "a");
        assert_eq!(forward(&[&[1, 1], &[0]]), "abc");
    }

    #[test]
    fn nodes_go_back_only_where_that_is_allowed() {
        let back = |groups, downgrade| movable(groups, downgrade, Direction::Back);
        assert_eq!(back(&[&[0, 1]], Downgrade::Never), "");
        assert_eq!(back(&[&[1, 2]], Downgrade::WhileMixed), "b");
        assert_eq!(back(&[&[1, 1]], Downgrade::WhileMixed), "");
        assert_eq!(back(&[&[1, 1]], Downgrade::Always), "ab");
        assert_eq!(back(&[&[0, 0]], Downgrade::Always), "");
        assert_eq!(back(&[&[1, 1], &[1]], Downgrade::Always), "c");
    }
}
