//! Kills and pauses processes, and cuts their power.

use super::{Fault, Variant, variant};
use crate::act::Act;
use anyhow::{Context, Result};
use rand::RngExt;
use std::fs::File;

const TARGETS: &[Variant] = &[
    variant("node", 1.0, 3.0),
    variant("leader", 1.0, 3.0),
    variant("minority", 1.0, 3.0),
    variant("majority", 1.0, 2.5),
    variant("all", 0.5, 1.5),
];

pub(super) const KILL: Fault = Fault { name: "kill", variants: TARGETS, run: |act| Box::pin(kill(act)) };
pub(super) const PAUSE: Fault = Fault { name: "pause", variants: TARGETS, run: |act| Box::pin(pause(act)) };
pub(super) const POWER: Fault = Fault {
    name: "power",
    variants: &[
        variant("group", 0.3, 1.0).sharp(),
        variant("leader", 0.5, 2.0),
        variant("majority", 0.5, 1.5),
        variant("all", 0.3, 1.0),
    ],
    run: |act| Box::pin(power(act)),
};

async fn victims(act: &mut Act<'_>) -> (Vec<String>, String) {
    let group = if act.step.fault == "power" {
        act.replica_group(act.step.variant == "group").await
    } else {
        act.any_group().await
    };
    let victims = match &*act.step.variant {
        "leader" => return (group.nodes[..1].into(), group.first()),
        "all" => return (act.nodes(|_| true), "every node".into()),
        "node" => vec![act.choose(&group.nodes)],
        "minority" => {
            let (count, skip) = ((group.voters - group.majority()).max(1), act.rng.random_range(0..group.voters));
            group.nodes[..group.voters].iter().cycle().skip(skip).take(count).cloned().collect()
        }
        "majority" => group.nodes[..group.majority()].into(),
        _ => group.nodes,
    };
    let words = victims.join(" ");
    (victims, words)
}

async fn kill(act: &mut Act<'_>) -> Result<()> {
    let (victims, words) = victims(act).await;
    let _down = act.stage.processes.kill(&victims);
    act.announce(format!("killed {words}"), &victims);
    act.hold().await;
    Ok(())
}

async fn pause(act: &mut Act<'_>) -> Result<()> {
    let (victims, words) = victims(act).await;
    let _paused = act.stage.processes.pause(&victims);
    act.announce(format!("paused {words}"), &victims);
    act.hold().await;
    Ok(())
}

async fn power(act: &mut Act<'_>) -> Result<()> {
    let disks = act.stage.system.disks().context("the target does not say what it has synced")?;
    let (victims, words) = victims(act).await;
    let _down = act.stage.processes.kill(&victims);
    let mut lost = 0;
    for node in &victims {
        for (path, synced) in disks.unsynced(node)? {
            let file = File::options().write(true).open(&path)?;
            let length = file.metadata()?.len();
            // Mostly all of it goes. Sometimes the cut falls inside a record.
            let kept = if act.rng.random_bool(0.6) { synced } else { act.rng.random_range(synced..length) };
            file.set_len(kept)?;
            lost += length - kept;
        }
    }
    act.announce(format!("cut the power to {words}, losing {lost} unsynced bytes"), &victims);
    act.hold().await;
    Ok(())
}
