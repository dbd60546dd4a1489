//! Polls every node, and notes in the history who leads and who serves each shard.

use super::running::{Claim, RunningStore};
use checker::events::Observation;
use futures_util::future::join_all;
use std::collections::BTreeMap;
use std::time::Duration;
use system::{ConfigNum, GroupId, Member, ShardId, ShardState, ShardStatus};

impl RunningStore {
    pub async fn poll(&self) {
        let running = |member: &Member| self.site.processes.is_running(&member.id.to_string());
        let members: Vec<Member> = self.nodes.borrow().values().map(|node| node.member).filter(running).collect();
        join_all(members.into_iter().map(|member| self.ask(member))).await;
    }

    async fn ask(&self, member: Member) -> Option<()> {
        let status = self.admin.status_of(member, Duration::from_millis(200)).await?;
        let installed = status.snapshots_installed;
        let before = self.nodes.borrow_mut().get_mut(&member.id)?.status.replace(status);
        // The count starts again when the process does, which can only make ours too low.
        let count = installed.saturating_sub(before.map_or(0, |before| before.snapshots_installed));
        (count > 0).then(|| self.site.note(Observation::Snapshot { node: member.id.to_string(), count }))
    }

    pub async fn keep_polling(&self) {
        let mut leaders = BTreeMap::new();
        let mut owners = BTreeMap::new();
        for round in 0u64.. {
            self.audit.borrow_mut().look(&self.site);
            if round.is_multiple_of(20) {
                self.audit.borrow_mut().note_marks(&self.site);
            }
            for group in self.groups_and_controller() {
                self.note_leader(group, &mut leaders);
                self.note_shards(group, &mut owners);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
            self.poll().await;
        }
    }

    fn note_leader(&self, group: GroupId, known: &mut BTreeMap<GroupId, Claim>) {
        let Some(claim) = self.last_leader(group).filter(|claim| Some(claim) > known.get(&group)) else { return };
        let was = known.insert(group, claim).map(|old| old.node);
        if was != Some(claim.node) {
            let (node, was) = (claim.node.to_string(), was.map(|node| node.to_string()));
            self.site.note(Observation::Leader { group: group.0, node, term: Some(claim.term), was });
        }
    }

    /// `known` has each shard's owner, and since which configuration.
    fn note_shards(&self, group: GroupId, known: &mut BTreeMap<ShardId, (GroupId, ConfigNum)>) {
        let Some(status) = self.furthest(group) else { return };
        for &ShardStatus { shard, state, .. } in status.shards.iter().filter(|held| held.state.serves()) {
            // One that is being copied out is still served as of the configuration before.
            let since = ConfigNum(status.config.0 - u64::from(matches!(state, ShardState::CopyOut(_))));
            if known.get(&shard).is_none_or(|&(_, known_since)| known_since < since) {
                let was = known.insert(shard, (group, since)).map(|(old, _)| old.0);
                if was != Some(group.0) {
                    self.site.note(Observation::Owner { shard: shard.0, group: group.0, config: since.0, was });
                }
            }
        }
    }
}
