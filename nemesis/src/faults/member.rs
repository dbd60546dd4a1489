//! Changes a group's members while it serves.

use super::{Fault, variant};
use crate::act::Act;
use anyhow::{Context, Result, ensure};

pub(super) const FAULT: Fault = Fault {
    name: "member",
    variants: &[
        variant("replace", 0.0, 0.0).sharp().slight(),
        variant("transfer", 0.0, 0.0),
        variant("grow", 1.5, 3.0),
        variant("shrink", 1.5, 3.0),
    ],
    run: |act| Box::pin(run(act)),
};

/// A step that another fault interrupts leaves the group a different size, which is no harm.
async fn run(act: &mut Act<'_>) -> Result<()> {
    let members = act.stage.system.members().context("the target's members cannot be changed")?;
    let _turn = act.turns.members.try_lock().context("another change of members is under way")?;
    let group = act.replica_group(false).await;
    let old = act.choose(&group.nodes[..group.voters]);
    let add = async |act: &mut Act<'_>| {
        let new = [members.add(group.id).await?];
        act.announce(format!("added {} as an observer", new[0]), &new);
        members.promote(new[0].clone()).await?;
        act.announce(format!("promoted {}", new[0]), &new);
        anyhow::Ok(())
    };
    let remove = async |act: &mut Act<'_>| {
        members.remove(old.clone()).await?;
        act.announce(format!("removed {old}"), std::slice::from_ref(&old));
        anyhow::Ok(())
    };
    ensure!(group.voters > 1 || matches!(&*act.step.variant, "replace" | "grow"), "the group has only one voter");
    match &*act.step.variant {
        "transfer" => {
            let heir = act.choose(&group.nodes[1..group.voters]);
            members.transfer(heir.clone()).await?;
            act.announce(format!("handed leadership to {heir}"), &[heir]);
        }
        "shrink" => {
            remove(act).await?;
            act.hold().await;
            add(act).await?;
        }
        _ => {
            add(act).await?;
            act.hold().await;
            remove(act).await?;
        }
    }
    Ok(())
}
