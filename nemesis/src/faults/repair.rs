//! What an operator does for a node that has stopped itself, or is to be replaced.

use crate::Act;
use anyhow::Result;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// Other faults can be in the way for a long time, and none of this stops when the load does.
const TIMEOUT: Duration = Duration::from_secs(60);
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(250);
/// A node that stops itself this often will not start.
const MOST_EXITS: usize = 2;

/// Whether the node serves again, or at least no longer stops itself.
pub(super) async fn comes_back(act: &Act<'_>, node: &str) -> bool {
    let exits = act.scene.processes.allow_exits(node);
    until_ready(act, node, || exits.count() >= MOST_EXITS).await;
    exits.count() < MOST_EXITS
}

pub(super) async fn until_ready(act: &Act<'_>, node: &str, is_hopeless: impl Fn() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    let is_hopeless = || is_hopeless() || act.scene.processes.lost_host().is_some();
    while !is_hopeless() && Instant::now() < deadline && !act.scene.system.is_ready(node).await {
        sleep(BETWEEN_ATTEMPTS).await;
    }
}

/// Takes the node out, and when the step is over brings it back with an empty disk.
pub(super) async fn replace(act: &mut Act<'_>, node: &str) -> Result<()> {
    let members = act.scene.system.members()?;
    let nodes = [node.to_string()];
    // A new member may refuse to start while it cannot reach the others.
    let _exits = act.scene.processes.allow_exits(node);
    let down = act.scene.processes.kill(&nodes);
    act.announce(format!("stopped {node}"), &nodes);
    members.remove(node).await?;
    act.announce(format!("removed {node}"), &nodes);
    act.hold().await;
    members.rejoin(node).await?;
    act.announce(format!("added {node} again, with an empty disk"), &nodes);
    drop(down);
    until_ready(act, node, || false).await;
    Ok(())
}
