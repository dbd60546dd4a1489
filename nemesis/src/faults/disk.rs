//! Makes one node's disk stall, fail or fill up. The node may stop itself, but must not serve wrong data.

use super::repair::{comes_back, replace};
use crate::{Ability, Act, Ailment, Fault, Variant};
use anyhow::{Context, Result, ensure};
use async_trait::async_trait;

pub(super) struct Disk;

#[async_trait(?Send)]
impl Fault for Disk {
    fn name(&self) -> &str {
        "disk"
    }

    fn needs(&self) -> &[Ability] {
        &[Ability::Processes, Ability::FaultyDisks]
    }

    fn variants(&self) -> Vec<Variant> {
        ["stall", "sync-error", "write-error", "full"].map(|name| Variant::new(name, 1.0, 2.5)).into()
    }

    /// A system may keep nothing on disk.
    fn may_prove_impossible(&self) -> bool {
        true
    }

    async fn run(&self, act: &mut Act<'_>) -> Result<()> {
        let disks = act.scene.system.faulty_disks().context("the target's disks cannot fail")?;
        let (ailment, words) = match &*act.step.variant {
            "stall" => (Ailment::Stalled, "stalled the syncs"),
            "sync-error" => (Ailment::FailingSyncs, "failed the syncs"),
            "write-error" => (Ailment::FailingWrites, "failed the writes"),
            _ => (Ailment::Full, "filled the disk"),
        };
        let _turn = act.take_turn(act.scene.disk_changes()).await?;
        let group = act.replica_group(false).await;
        let node = if act.chance(0.6) { group.nodes[0].clone() } else { act.choose_node(&group.nodes) };
        let excuse = act.scene.processes.excuse(&node);
        disks.set_ailment(&node, Some(ailment))?;
        act.announce(format!("{words} of {node}"), std::slice::from_ref(&node));
        act.hold().await;
        let hits = disks.set_ailment(&node, None)?;
        ensure!(hits > 0, "{node} made no call that this would hit");
        if excuse.exits() > 0 {
            act.announce(format!("{node} stopped itself"), &[]);
        }
        if ailment != Ailment::Stalled {
            restart(act, &node, ailment)?;
        }
        let is_back = comes_back(act, &node).await;
        match act.scene.system.roster().filter(|_| !is_back) {
            Some(roster) => replace(act, roster, &node).await,
            None => Ok(()),
        }
    }
}

/// Some systems refuse all work after an error until they are restarted, and it takes a restart to show what
/// an error that was ignored has lost. For a sync it takes a power cut.
fn restart(act: &mut Act, node: &str, ailment: Ailment) -> Result<()> {
    let _down = act.scene.processes.kill(&[node.into()]);
    let words = match act.scene.system.disks().filter(|_| ailment == Ailment::FailingSyncs) {
        Some(disks) => format!("cut the power to {node}, losing {}", disks.cut_power(node, act.draw(0..u64::MAX))?),
        None => format!("restarted {node}"),
    };
    act.announce(words, &[]);
    Ok(())
}
