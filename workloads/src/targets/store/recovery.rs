//! Before the load and after the last healing, every shard must serve. Each voter gets a turn at the final reads.

use super::running::RunningStore;
use checker::events::Notice;
use futures_util::future::{join_all, try_join_all};
use std::time::{Duration, Instant};
use system::{GroupId, ShardId};

const START_TIMEOUT: Duration = Duration::from_secs(60);

impl RunningStore {
    /// Otherwise the first operations would wait for elections, handshakes and routes.
    pub async fn until_every_host_is_served(&self, has_shards: bool) -> anyhow::Result<()> {
        let shards = if has_shards { self.shape.shards } else { 0 };
        let keys: Vec<String> = (0..shards).map(|shard| self.probe_key(ShardId(shard))).collect();
        for host in self.clients.iter().chain([&self.readers]) {
            let client = || host.fork().with_timeout(START_TIMEOUT);
            client().query(None).await?;
            try_join_all(keys.iter().map(async |key| client().get(key).await)).await?;
        }
        Ok(())
    }

    pub async fn until_everything_serves(&self, deadline: Instant) -> Result<(), String> {
        while let Some(problem) = self.what_is_stuck().await {
            if Instant::now() >= deadline {
                return Err(problem);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    async fn what_is_stuck(&self) -> Option<String> {
        let progress = self.admin(2).progress().await;
        if progress.as_ref().is_ok_and(|progress| progress.config.groups.is_empty()) {
            // The nemesis was stopped between every group's leaving and one's joining.
            let _ = self.admin(2).join(&self.groups()).await;
        }
        let probe =
            async |shard| self.admin(2).get(&self.probe_key(ShardId(shard))).await.err().map(|error| (shard, error));
        let stuck: Vec<_> = join_all((0..self.shape.shards).map(probe)).await.into_iter().flatten().collect();
        if let Some((first, error)) = stuck.first() {
            let shards: Vec<u32> = stuck.iter().map(|&(shard, _)| shard).collect();
            return Some(format!("shards {shards:?} did not serve (shard {first}: {error})"));
        }
        match progress {
            Err(error) => Some(format!("the controller did not serve ({error})")),
            Ok(progress) if progress.moving.is_empty() => None,
            Ok(progress) => {
                let groups: Vec<u32> = progress.moving.iter().map(|group| group.0).collect();
                Some(format!("groups {groups:?} had not finished moving shards"))
            }
        }
    }

    /// Returns whether any group has a new leader.
    pub async fn hand_over_everywhere(&self) -> bool {
        if self.have_led.borrow().is_empty() {
            self.poll().await;
            self.site.note(Notice::Rotation {});
            let leaders = self.groups_and_controller().filter_map(|group| self.last_leader(group));
            self.have_led.borrow_mut().extend(leaders.map(|claim| claim.node));
        }
        join_all(self.groups_and_controller().map(|group| self.hand_over(group))).await.contains(&true)
    }

    async fn hand_over(&self, group: GroupId) -> bool {
        for heir in self.voters(group).into_iter().filter(|&voter| self.have_led.borrow_mut().insert(voter)) {
            match self.admin(5).transfer_leadership(heir).await {
                Ok(()) => return true,
                Err(error) => {
                    let explanation =
                        format!("{heir} could not be made to lead, so its copy was not read at the end: {error}");
                    self.site.note(Notice::Remark { explanation });
                }
            }
        }
        false
    }
}
