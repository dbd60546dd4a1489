//! Moves nodes from one version to the next, one at a time, as an operator's rolling upgrade does.

use super::repair::until_ready;
use crate::{Act, Downgrade, Node, NodeVersion, Variant};
use anyhow::{Result, ensure};

pub(super) const VARIANTS: &[Variant] = &[
    Variant::new("node", 0.5, 1.5),
    Variant::new("leader", 0.5, 1.5),
    Variant::new("rolling", 0.5, 1.5),
    Variant::new("back", 0.5, 1.5),
];

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Forward,
    Back,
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
    // The group, old version and direction of the step's first move, which a rolling upgrade keeps to.
    let mut course = None;
    loop {
        // Only one node is away at a time, be that for an upgrade or for a change of members.
        let turn = match act.take_turn(&act.scene.member_changes).await {
            Err(_) if course.is_some() => return Ok(()),
            turn => turn?,
        };
        let Some((node, version, direction)) = choose(act, course).await? else { return Ok(()) };
        switch(act, &node.name, &version, direction).await?;
        drop(turn);
        if act.step.variant != "rolling" || act.step.node.is_some() {
            return Ok(());
        }
        course = Some((node.group, version.current, direction));
        act.wait((act.step.lasts * 1000.0) as u64).await;
    }
}

/// `None` if no node is left to move. A step that cannot go its own way goes the other, so that a long run keeps moving.
async fn choose(
    act: &mut Act<'_>,
    course: Option<(u32, usize, Direction)>,
) -> Result<Option<(Node, NodeVersion, Direction)>> {
    let fleet = Fleet::of(act)?;
    let directions = match (course, &*act.step.variant) {
        (Some((.., direction)), _) => vec![direction],
        (None, "back") => vec![Direction::Back, Direction::Forward],
        (None, _) => vec![Direction::Forward, Direction::Back],
    };
    for direction in directions {
        let is_wanted = |(node, version): &&(Node, NodeVersion)| {
            act.step.node.as_ref().is_none_or(|named| *named == node.name)
                && course.is_none_or(|(group, from, _)| (node.group, version.current) == (group, from))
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
        let (node, version) = leader.unwrap_or_else(|| act.choose(&movable)).clone();
        return Ok(Some((node, version, direction)));
    }
    ensure!(act.step.node.is_none(), "the node has no version that it may move to now");
    Ok(None)
}

/// A version that cannot start ends unasked, which is a crash like any other.
async fn switch(act: &mut Act<'_>, node: &str, version: &NodeVersion, direction: Direction) -> Result<()> {
    let (scene, nodes) = (act.scene, [node.to_string()]);
    let (verb, next) = match direction {
        Direction::Forward => ("upgraded", version.current + 1),
        Direction::Back => ("downgraded", version.current - 1),
    };
    // Many systems promise an upgrade only from a clean shutdown, so the node must first recover from other faults.
    until_ready(act, node, || scene.stop.is_set()).await;
    ensure!(!scene.stop.is_set() && scene.processes.id(node).is_some(), "{node} was down until the step was given up");
    let load = scene.pace.extend_load();
    let down = scene.processes.stop(node).await;
    scene.system.versions()?.switch(node, next).await?;
    act.announce(format!("{verb} {node} from {} to {}", version.names[version.current], version.names[next]), &nodes);
    drop((down, load));
    until_ready(act, node, || scene.stop.is_set() || scene.processes.has_given_up(node)).await;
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
