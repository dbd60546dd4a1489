//! Polls every node, and notes in the history who leads and who serves each shard.

use super::RunningStore;
use futures_util::future::join_all;
use serde_json::json;
use std::collections::BTreeMap;
use std::time::Duration;
use system::{ConfigNum, GroupId, Member, NodeId, NodeStatus, Role, ShardId, harness};

impl RunningStore {
    pub(super) async fn poll(&self) {
        let running = |member: &Member| self.site.processes.is_running(&member.id.to_string());
        let members: Vec<Member> = self.nodes.borrow().values().map(|(member, _)| *member).filter(running).collect();
        let ask = async |member: Member| {
            let status = harness::status(&self.admin, member, Duration::from_millis(200)).await?;
            let mut nodes = self.nodes.borrow_mut();
            let before =
                nodes.get_mut(&member.id)?.1.replace(status.clone()).map_or(0, |before| before.snapshots_installed);
            // The count starts again when the process does, which can only make ours too low.
            if status.snapshots_installed > before {
                self.site.recorder.note(
                    "monitor",
                    "snapshot",
                    json!({"node": member.id,  "count": status.snapshots_installed - before}),
                );
            }
            Some(())
        };
        join_all(members.into_iter().map(ask)).await;
    }

    /// The report of the group's node that has applied the most.
    pub(super) fn furthest(&self, group: GroupId) -> Option<NodeStatus> {
        self.nodes
            .borrow()
            .values()
            .filter_map(|(_, status)| status.as_ref())
            .filter(|status| status.id.group == group)
            .max_by_key(|status| status.applied)
            .cloned()
    }

    /// Of the nodes that last claimed to lead, the one with the latest term.
    pub(super) fn last_leader(&self, group: GroupId) -> Option<(u64, NodeId)> {
        let nodes = self.nodes.borrow();
        let claims = nodes
            .values()
            .filter_map(|(_, status)| status.as_ref())
            .filter(|status| status.id.group == group && status.role == Role::Leader);
        claims.map(|status| (status.term, status.id)).max()
    }

    pub(super) async fn keep_polling(&self) {
        let (mut leaders, mut owners) =
            (BTreeMap::<GroupId, (u64, NodeId)>::new(), BTreeMap::<ShardId, (ConfigNum, GroupId)>::new());
        let note = |f, value| self.site.recorder.note("monitor", f, value);
        loop {
            for group in (0..=self.shape.groups).map(GroupId) {
                if let Some((term, node)) = self.last_leader(group).filter(|claim| Some(claim) > leaders.get(&group)) {
                    let was = leaders.insert(group, (term, node)).map(|(_, node)| node);
                    if was != Some(node) {
                        note("leader", json!({"group": group, "node": node, "term": term, "was": was}));
                    }
                }
                let Some(NodeStatus { config, shards, .. }) = self.furthest(group) else { continue };
                for shard in shards.iter().filter(|held| held.state.serves()).map(|held| held.shard) {
                    if owners.get(&shard).is_none_or(|&(known, _)| known < config) {
                        let was = owners.insert(shard, (config, group)).map(|(_, group)| group);
                        if was != Some(group) {
                            note("owner", json!({"shard": shard, "group": group, "config": config, "was": was}));
                        }
                    }
                }
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
            self.poll().await;
        }
    }
}
