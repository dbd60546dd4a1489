//! What the short steps that are aimed at one group share: the choice of that group, and more load on it.

use super::cuts::one_way;
use crate::{Act, Group, Load, Scene};

/// The milliseconds by which links between groups are slowed, so that a flood of writes outruns a move.
pub(super) const BETWEEN_GROUPS: u64 = 10;
const DRAWS: usize = 6;

/// As [`Act::replica_group`], but one that another step has disturbed only if draw after draw finds no other.
pub(super) async fn calm_group(act: &mut Act<'_>, holding_data: bool) -> Group {
    let Scene { processes, links, .. } = act.scene;
    for _ in 1..DRAWS {
        let group = act.replica_group(holding_data).await;
        let is_whole = one_way(&group.nodes, &group.nodes).iter().all(|(from, to)| links.effect(from, to).loss == 0.0);
        let has_bad_disk =
            |node: &String| processes.machine(node).is_some_and(|machine| machine.disk_error().is_some());
        if is_whole && group.nodes.iter().all(|node| processes.is_running(node) && !has_bad_disk(node)) {
            return group;
        }
    }
    act.replica_group(holding_data).await
}

/// Has the system add a load for as long as the work takes.
pub(super) async fn under_load<T>(scene: &Scene<'_>, load: Load, work: impl Future<Output = T>) -> T {
    let done = scene.stop.child();
    let work = async {
        let _done = scopeguard::guard(&done, |done| done.now());
        work.await
    };
    tokio::join!(scene.system.add_load(load, &done), work).1
}
