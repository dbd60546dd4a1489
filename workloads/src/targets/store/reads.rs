//! Reads a rising counter at every node of a group while its leader or its members change, for the invariants to judge.
//! A client waits for each answer and follows the leader, so it seldom asks the wrong node at the wrong moment.

use super::invariants::Read;
use super::running::RunningStore;
use futures_util::{StreamExt, stream};
use nemesis::Stop;
use std::cell::Cell;
use std::time::Duration;
use system::{GroupId, Member, NodeId, NodeStatus, ShardState};
use tokio::time::sleep;

/// From one read at a node to the next, answered or not, and from one write to the next.
const GAP: Duration = Duration::from_millis(20);
const STATUS_TIMEOUT: Duration = Duration::from_millis(500);

impl RunningStore {
    /// Each call needs a `number` of its own, since a late write of an earlier call could set a shared counter back.
    pub async fn read_everywhere(&self, group: GroupId, number: u64, until: &Stop) {
        let held = self.furthest(group).map(|status| status.shards).unwrap_or_default();
        let Some(held) =
            held.iter().filter(|held| held.state.serves()).max_by_key(|held| held.state == ShardState::Normal)
        else {
            return;
        };
        let key = self.key_in(held.shard, &format!("counter{number}-"));
        let (mut writer, acknowledged) = (self.admin(2), Cell::new(0));
        let writing = async {
            for value in 1u64.. {
                if writer.put(&key, value.to_string()).await.is_ok() {
                    acknowledged.set(value);
                }
                sleep(GAP).await;
            }
        };
        let rounds = stream::repeat(()).then(|()| sleep(GAP));
        let members = rounds.flat_map(|()| stream::iter(self.started_nodes(group)));
        let reading = members.for_each_concurrent(None, |member| self.read_at(member, &key, acknowledged.get()));
        tokio::select! {
            () = writing => {}
            () = reading => {}
            () = until.wait() => {}
        }
        tokio::task::spawn_local(async move { writer.delete(&key).await });
    }

    /// One that is paused is among them, since it finds the reads waiting when it wakes.
    fn started_nodes(&self, group: GroupId) -> Vec<Member> {
        let is_started = |member: &Member| self.site.processes.id(&member.id.to_string()).is_some();
        let nodes = self.nodes.borrow();
        nodes.values().map(|node| node.member).filter(|member| member.id.group == group).filter(is_started).collect()
    }

    async fn read_at(&self, member: Member, key: &str, acknowledged: u64) {
        let (node, name) = (member.id, member.id.to_string());
        let (began, process) = (self.site.links.data_packets(), self.site.processes.id(&name));
        let Ok(value) = self.admin.get_at(member, key).await else { return };
        let found = value.and_then(|value| String::from_utf8_lossy(&value).parse().ok()).unwrap_or(0);
        let is_cut_off = |other: &NodeId| {
            let (links, other) = (&self.site.links, other.to_string());
            other != name && (links.is_cut_since(&name, &other, began) || links.is_cut_since(&other, &name, began))
        };
        let read_given = |status: Option<&NodeStatus>| {
            let members = status.iter().flat_map(|status| &status.members);
            let voters: Vec<NodeId> = members.filter(|member| member.voter).map(|member| member.id).collect();
            Read {
                node,
                found,
                acknowledged,
                voters: voters.len(),
                cut_off: voters.into_iter().filter(is_cut_off).collect(),
            }
        };
        let mut read = read_given(self.nodes.borrow().get(&node).and_then(|node| node.status.as_ref()));
        if read.lacks_quorum() {
            // The node's last report may be older than a change of members, and so may the state of a new process.
            let status = self.admin.status_of(member, STATUS_TIMEOUT).await;
            read = read_given(status.as_ref().filter(|_| self.site.processes.id(&name) == process));
        }
        self.audit.borrow_mut().invariants.take_read(&read);
    }
}
