//! Changes a group's members while it serves. A step that another fault interrupts leaves the group
//! a different size, which is no harm.

use super::repair::replace;
use crate::{Ability, Act, Fault, Members, Variant};
use anyhow::{Result, ensure};
use async_trait::async_trait;

pub(super) const VARIANTS: &[Variant] = &[
    Variant::new("replace", 0.0, 0.0).always_planned().mild(),
    Variant::new("transfer", 0.0, 0.0),
    Variant::new("grow", 1.5, 3.0),
    Variant::new("shrink", 1.5, 3.0),
];

pub(super) async fn run(act: &mut Act<'_>) -> Result<()> {
    let members = act.scene.system.members()?;
    let _turn = act.take_turn(&act.scene.member_changes).await?;
    let group = act.replica_group(false).await;
    let old = act.choose_node(&group.nodes[..group.voters]);
    ensure!(group.voters > 1 || matches!(&*act.step.variant, "replace" | "grow"), "the group has only one voter");
    match &*act.step.variant {
        "transfer" => {
            let heir = act.step.node.clone().unwrap_or_else(|| act.choose(&group.nodes[1..group.voters]));
            members.transfer(&heir).await?;
            act.announce(format!("handed leadership to {heir}"), &[heir]);
            Ok(())
        }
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

async fn add(act: &mut Act<'_>, members: &dyn Members, group: u32) -> Result<()> {
    let new = members.add(group).await?;
    act.announce(format!("added {new} as an observer"), std::slice::from_ref(&new));
    members.promote(&new).await?;
    act.announce(format!("promoted {new}"), &[new]);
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
