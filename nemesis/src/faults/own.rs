//! A fault that the system under test defines for itself.

use super::{Fault, variant};
use crate::act::Act;
use anyhow::Result;

pub(super) const FAULT: Fault = Fault {
    name: "own",
    variants: &[variant("node", 1.5, 3.5), variant("leader", 1.5, 3.5)],
    run: |act| Box::pin(run(act)),
};

async fn run(act: &mut Act<'_>) -> Result<()> {
    let (group, name) = (act.any_group().await, &act.step.fault);
    let node = if act.step.variant == "leader" { group.nodes[0].clone() } else { act.choose(&group.nodes) };
    let started = act.stage.system.own_fault(name, &node, false).await;
    if started.is_ok() {
        act.announce(format!("{name} on {node}"), std::slice::from_ref(&node));
        act.hold().await;
    }
    // A start that failed may have done half its work.
    started.and(act.stage.system.own_fault(name, &node, true).await)
}
