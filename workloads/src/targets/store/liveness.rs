//! The store must make progress: during faults wherever it has what it needs, and everywhere after them.

use super::RunningStore;
use futures_util::future::join_all;
use nemesis::Effect;
use std::cell::Cell;
use std::time::Duration;
use system::{GroupId, ShardId, harness};
use tokio::time::{Instant, sleep};

const PATIENCE: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(100);

/// Whether some `size` of the nodes are all connected to each other.
fn has_clique(nodes: &[String], size: usize, connected: &impl Fn(&str, &str) -> bool) -> bool {
    size == 0
        || (0..nodes.len()).any(|first| {
            let neighbours: Vec<String> =
                nodes[first + 1..].iter().filter(|other| connected(&nodes[first], other)).cloned().collect();
            has_clique(&neighbours, size - 1, connected)
        })
}

impl RunningStore {
    /// A key in the shard that no workload uses.
    fn probe_key(&self, shard: ShardId) -> String {
        (0..)
            .map(|number| format!("probe{number}"))
            .find(|key| ShardId::of(key, self.shape.shards as usize) == shard)
            .expect("some key has every hash")
    }

    /// A running majority connected both ways, no packet fault, and no move pending.
    fn ought_to_serve(&self, group: GroupId) -> bool {
        let Some(status) = self.furthest(group) else { return false };
        let newest = (0..=self.shape.groups).filter_map(|group| Some(self.furthest(GroupId(group))?.config)).max();
        let has_work = group == GroupId::CONTROLLER || status.shards.iter().any(|held| held.state.serves());
        let settled = Some(status.config) == newest && !status.shards.iter().any(|held| held.state.is_moving());
        let voters: Vec<String> =
            status.members.iter().filter(|member| member.voter).map(|member| member.id.to_string()).collect();
        let effect = |from: &str, to: &str| self.site.links.effect(from, to);
        let no_packet_fault = voters
            .iter()
            .all(|from| voters.iter().all(|to| [Effect::default(), Effect::CUT].contains(&effect(from, to))));
        let running: Vec<String> = voters.iter().filter(|node| self.site.processes.is_running(node)).cloned().collect();
        let connected = |one: &str, other: &str| effect(one, other).loss == 0.0 && effect(other, one).loss == 0.0;
        has_work && settled && no_packet_fault && has_clique(&running, voters.len() / 2 + 1, &connected)
    }

    /// Probes from a host that reaches every node.
    pub(super) async fn demand_progress(&self) {
        let of_group = async |group: GroupId| {
            let starved = Cell::new(Duration::ZERO);
            let probe = async {
                let mut client = self.admin.fork().with_timeout(Duration::from_secs(3));
                loop {
                    sleep(5 * TICK).await;
                    let shard = self
                        .furthest(group)
                        .and_then(|status| status.shards.into_iter().find(|held| held.state.serves()));
                    let served = match shard {
                        Some(held) => client.put(&self.probe_key(held.shard), "").await.is_ok(),
                        None => group == GroupId::CONTROLLER && client.query(None).await.is_ok(),
                    };
                    if served && harness::trace(&client).node.is_some_and(|node| node.id.group == group) {
                        starved.set(Duration::ZERO);
                    }
                }
            };
            // Ticks are counted and not timed, so a stall of the harness adds nothing.
            let count = async {
                while starved.get() < PATIENCE {
                    sleep(TICK).await;
                    starved.set(if self.ought_to_serve(group) { starved.get() + TICK } else { Duration::ZERO });
                }
            };
            tokio::select! {
                () = probe => {}
                () = count => {}
            }
            let name = if group == GroupId::CONTROLLER { "The controller".into() } else { format!("Group {group}") };
            let explanation = format!(
                "{name} served nothing for {} s, although a majority was running and connected and no move was pending.",
                PATIENCE.as_secs()
            );
            self.site.recorder.finding("no-progress", explanation);
        };
        join_all((0..=self.shape.groups).map(GroupId).map(of_group)).await;
    }

    pub(super) async fn until_everything_serves(&self, deadline: Instant) -> Result<(), String> {
        let client = || self.admin.fork().with_timeout(Duration::from_secs(2));
        loop {
            let progress = client().progress().await;
            if progress.as_ref().is_ok_and(|progress| progress.config.groups.is_empty()) {
                // The nemesis was stopped between every group's leaving and one's joining.
                let _ = client().join(&self.groups()).await;
            }
            let stuck =
                async |shard| client().get(&self.probe_key(ShardId(shard))).await.err().map(|error| (shard, error));
            let stuck: Vec<_> = join_all((0..self.shape.shards).map(stuck)).await.into_iter().flatten().collect();
            let problem = match (stuck.first(), progress) {
                (Some((first, error)), _) => format!(
                    "shards {:?} did not serve (shard {first}: {error})",
                    stuck.iter().map(|(shard, _)| shard).collect::<Vec<_>>()
                ),
                (None, Err(error)) => format!("the controller did not serve ({error})"),
                (None, Ok(progress)) if progress.moving.is_empty() => return Ok(()),
                (None, Ok(progress)) => format!(
                    "groups {:?} had not finished moving shards",
                    progress.moving.iter().map(|group| group.0).collect::<Vec<_>>()
                ),
            };
            if Instant::now() >= deadline {
                return Err(problem);
            }
            sleep(TICK).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_majority_must_be_connected_pairwise() {
        let nodes = ["a", "b", "c", "d", "e"].map(String::from);
        let ring = |one: &str, other: &str| ["ab", "bc", "cd", "de", "ae"].contains(&&*format!("{one}{other}"));
        assert!(has_clique(&nodes, 2, &ring) && !has_clique(&nodes, 3, &ring));
        assert!(has_clique(&nodes, 3, &|one, other| one > "b" && other > "b"));
    }
}
