//! Changes a group's members while it serves. A step that another fault interrupts leaves the group
//! a different size, which is no harm.

use super::cuts::{both_ways, delay, one_way};
use super::focus::{calm_group, under_load};
use super::repair::replace;
use crate::{Ability, Act, Fault, Group, Load, Members, Variant};
use anyhow::{Result, ensure};
use async_trait::async_trait;

pub(super) const VARIANTS: &[Variant] = &[
    Variant::new("replace", 0.0, 0.0).always_planned().mild(),
    Variant::new("transfer", 0.0, 0.0),
    Variant::new("grow", 1.5, 3.0),
    Variant::new("shrink", 1.5, 3.0),
    Variant::new("slow-transfer", 0.0, 0.0).brief().with_extra_steps(4).only_with("packet"),
    Variant::new("strand", 0.0, 0.0).brief().with_extra_steps(2).only_with("partition"),
];

/// Milliseconds in which a leader can serve reads as things stand, before a step changes them and after.
const READING: u64 = 200;

pub(super) async fn run(act: &mut Act<'_>) -> Result<()> {
    let members = act.scene.system.members()?;
    let _turn = act.take_turn(&act.scene.member_changes).await?;
    let is_about_reads = matches!(&*act.step.variant, "slow-transfer" | "strand");
    let group = if is_about_reads { calm_group(act, true).await } else { act.replica_group(false).await };
    let old = act.choose_node(&group.nodes[..group.voters]);
    ensure!(group.voters > 1 || matches!(&*act.step.variant, "replace" | "grow"), "the group has only one voter");
    match &*act.step.variant {
        "transfer" => {
            let heir = act.step.node.clone().unwrap_or_else(|| act.choose(&group.nodes[1..group.voters]));
            members.transfer(&heir).await?;
            act.announce(format!("handed leadership to {heir}"), &[heir]);
            Ok(())
        }
        "slow-transfer" => under_load(act.scene, Load::Reads(group.id), transfer_slowly(act, members, &group)).await,
        "strand" => strand(act, members, &group).await,
        "shrink" => {
            remove(act, members, old).await?;
            act.hold().await;
            add(act, members, group.id).await
        }
        _ => {
            add(act, members, group.id).await?;
            act.hold().await;
            remove(act, members, old).await
        }
    }
}

/// The old leader hears late that it has been replaced. No election timeout has passed, so a lease would still hold.
async fn transfer_slowly(act: &mut Act<'_>, members: &dyn Members, group: &Group) -> Result<()> {
    let leader = &[group.leader.clone().unwrap_or_else(|| group.nodes[0].clone())];
    let followers: Vec<String> =
        group.nodes[..group.voters].iter().filter(|node| **node != leader[0]).cloned().collect();
    let heir = act.choose_node(&followers);
    // If only the heir is late, the others tell the old leader at once, provided that it asks and listens.
    let late = if act.chance(0.5) { vec![heir.clone()] } else { followers };
    let milliseconds = act.draw(100..180);
    act.wait(READING).await;
    let _slow = act.impose(&one_way(&late, leader), delay(milliseconds));
    members.transfer(&heir).await?;
    let lateness = format!("{} heard {} {milliseconds} ms late", leader[0], late.join(" and "));
    act.announce(format!("handed leadership to {heir}, while {lateness}"), &[leader[0].clone(), heir]);
    act.wait(READING).await;
    Ok(())
}

/// Replaces a follower, and leaves the leader alone with each of the two nodes while that has no vote.
async fn strand(act: &mut Act<'_>, members: &dyn Members, group: &Group) -> Result<()> {
    let old = act.choose_node(&[&group.nodes[1..group.voters], act.step.node.as_slice()].concat());
    let new = add_observer(act, members, group.id).await?;
    leave_leader_with(act, group.id, &new, "an observer").await;
    promote(act, members, new).await?;
    if members.dismiss(&old).await.is_ok() {
        leave_leader_with(act, group.id, &old, "which is no member any more").await;
    }
    remove(act, members, old).await
}

/// The cut is too short for an election. It is enough to see whether the leader still answers reads.
async fn leave_leader_with(act: &mut Act<'_>, group: u32, companion: &str, words: &str) {
    let scene = act.scene;
    let cutting = async {
        act.wait(READING).await;
        let Some(leader) = scene.system.leader(group).await else { return };
        let pair = [leader, companion.into()];
        let _cut = act.cut(&both_ways(&pair, &act.nodes(|node| node.group == group && !pair.contains(&node.name))));
        act.announce(format!("left {}, the leader, alone with {companion}, {words}", pair[0]), &pair);
        act.wait(READING).await;
    };
    under_load(scene, Load::Reads(group), cutting).await
}

async fn add(act: &mut Act<'_>, members: &dyn Members, group: u32) -> Result<()> {
    let new = add_observer(act, members, group).await?;
    promote(act, members, new).await
}

async fn add_observer(act: &mut Act<'_>, members: &dyn Members, group: u32) -> Result<String> {
    let new = members.add(group).await?;
    act.announce(format!("added {new} as an observer"), std::slice::from_ref(&new));
    Ok(new)
}

async fn promote(act: &mut Act<'_>, members: &dyn Members, node: String) -> Result<()> {
    members.promote(&node).await?;
    act.announce(format!("promoted {node}"), &[node]);
    Ok(())
}

async fn remove(act: &mut Act<'_>, members: &dyn Members, node: String) -> Result<()> {
    members.remove(&node).await?;
    act.announce(format!("removed {node}"), &[node]);
    Ok(())
}

/// The `member` fault for a system whose nodes are a fixed list. It removes one, and has it rejoin with an empty disk.
pub struct Rejoin;

#[async_trait(?Send)]
impl Fault for Rejoin {
    fn name(&self) -> &str {
        "member"
    }

    fn needs(&self) -> &[Ability] {
        &[Ability::Processes, Ability::Rejoin]
    }

    async fn run(&self, act: &mut Act<'_>) -> Result<()> {
        let _turn = act.take_turn(&act.scene.member_changes).await?;
        let node = act.victim().await;
        replace(act, &node).await
    }
}
