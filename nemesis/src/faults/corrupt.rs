//! Damages a file of a stopped node. The node may refuse to start, but must not serve wrong data.

use super::repair::{comes_back, replace};
use crate::{Ability, Act, Damage, Group, Machine, Variant};
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};

const AGE_OF_OLD_COPY_MILLISECONDS: u64 = 1000;

pub(super) const VARIANTS: &[Variant] =
    &[Variant::new("flip", 2.0, 3.5), Variant::new("cut", 2.0, 3.5), Variant::new("old-copy", 2.0, 3.5)];

pub(super) async fn run(act: &mut Act<'_>) -> Result<()> {
    let _turn = act.take_turn(act.scene.disk_changes()).await?;
    let group = act.replica_group(false).await;
    let node = choose_victim(act, group)?;
    let (machine, processes) = (act.machine(&node)?, act.scene.processes);
    if act.step.variant == "old-copy" {
        machine.recent_files().await?;
        act.wait(AGE_OF_OLD_COPY_MILLISECONDS).await;
    }

    let nodes = [node.clone()];
    let exits = processes.allow_exits(&node);
    let down = processes.kill(&nodes);
    let (file, damage, words) = choose_damage(act, &machine).await?;
    machine.damage(&file, damage).await?;
    processes.mark_damaged(&node, true);
    act.announce(format!("{words} {} on {node}", name(&file)), &nodes);
    drop(down);

    if comes_back(act, &node).await {
        act.hold().await;
    }
    let has_stopped = exits.count() > 0;
    if has_stopped {
        act.announce(format!("{node} stopped itself"), &[]);
    }
    if act.scene.allows(Ability::Rejoin, &node) {
        return replace(act, &node).await;
    }
    if has_stopped {
        let down = processes.kill(&nodes);
        machine.mend().await?;
        // What the node has made of the damage may still stop it, but only its exits from now on count against it.
        processes.mark_damaged(&node, true);
        act.announce(format!("mended {}", name(&file)), &[]);
        drop(down);
        comes_back(act, &node).await;
    }
    Ok(())
}

fn name(file: &Path) -> String {
    file.file_name().unwrap_or_default().display().to_string()
}

/// Damage stays unless the node can be replaced, so then only one and the same minority is ever hit.
fn choose_victim(act: &mut Act, group: Group) -> Result<String> {
    let minority = group.voters - group.majority();
    ensure!(
        minority > 0 || act.step.variant == "flip",
        "with under three nodes, no system could make up for lost data"
    );
    let mut voters = group.nodes[..group.voters].to_vec();
    if !act.scene.allows(Ability::Rejoin, &voters[0]) && act.step.node.is_none() {
        voters.sort_unstable();
        voters.truncate(minority.max(1));
    }
    Ok(act.choose_node(&voters))
}

/// Gives a file, what to do to it, and that in words which the file's name can follow.
async fn choose_damage(act: &mut Act<'_>, machine: &Machine) -> Result<(PathBuf, Damage, String)> {
    let variant = &*act.step.variant;
    let files = if variant == "old-copy" { machine.outdated_copies().await? } else { machine.recent_files().await? };
    ensure!(!files.is_empty(), "the node has not been writing");
    let file = &files[act.draw(0..files.len() as u64) as usize];
    let (damage, words) = match (variant, act.draw(0..file.used)) {
        ("old-copy", _) => (Damage::OldCopy, "put in a copy from a second earlier of".into()),
        ("cut", at) => (Damage::Truncate(at), format!("left {at} of the {} bytes of", file.used)),
        (_, byte) => (Damage::Flip { byte, bit: act.draw(0..8) as u8 }, format!("flipped a bit in byte {byte} of")),
    };
    Ok((file.path.clone(), damage, words))
}
