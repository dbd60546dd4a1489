//! What an operator does for a node that has stopped itself, or is to be replaced.

use crate::{Act, Excuse, Roster};
use anyhow::{Result, anyhow};
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// Other faults can be in the way for a long time, and none of this stops when the load does.
const PATIENCE: Duration = Duration::from_secs(60);
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(250);
/// A node that stops itself this often will not start.
const MOST_EXITS: usize = 2;

/// Whether the node serves again, or at least no longer stops itself.
pub(super) async fn comes_back(act: &Act<'_>, node: &str) -> bool {
    let excuse = act.scene.processes.excuse(node);
    until_ready(act, node, || excuse.exits() >= MOST_EXITS).await;
    excuse.exits() < MOST_EXITS
}

pub(super) async fn until_ready(act: &Act<'_>, node: &str, is_hopeless: impl Fn() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !is_hopeless() && Instant::now() < deadline && !act.scene.system.is_ready(node).await {
        sleep(BETWEEN_ATTEMPTS).await;
    }
}

/// An attempt that fails may have worked, so there is no way back.
async fn insist(roster: &dyn Roster, what: String, attempt: impl AsyncFn() -> Result<()>) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while let Err(error) = attempt().await {
        if Instant::now() > deadline {
            let reason = format!("could not {what} within {} s: {error:#}", PATIENCE.as_secs());
            roster.give_up(reason.clone());
            return Err(anyhow!(reason));
        }
        sleep(BETWEEN_ATTEMPTS).await;
    }
    Ok(())
}

/// Takes the node out, and when the step is over brings it back with an empty disk.
pub(super) async fn replace(act: &mut Act<'_>, roster: &dyn Roster, node: &str) -> Result<()> {
    let nodes = [node.to_string()];
    // A new member may refuse to start while it cannot reach the others.
    let _excuse: Excuse = act.scene.processes.excuse(node);
    let down = act.scene.processes.kill(&nodes);
    act.announce(format!("stopped {node}"), &nodes);
    insist(roster, format!("remove {node}"), async || roster.remove(node).await).await?;
    act.announce(format!("removed {node}"), &nodes);
    act.hold().await;
    roster.wipe(node)?;
    insist(roster, format!("add {node}"), async || roster.add(node).await).await?;
    act.announce(format!("added {node} again, with an empty disk"), &nodes);
    drop(down);
    until_ready(act, node, || false).await;
    Ok(())
}
