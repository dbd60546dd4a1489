//! Who is in the group, and changes to that.

use super::replica::Replica;
use crate::controller::Members;
use crate::protocol::Refusal;
use crate::protocol::raft::{Types, address};
use crate::{Member, NodeId};
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{ClientWriteError, RaftError};
use openraft::{BasicNode, ChangeMembers, RaftMetrics};
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;
use tokio::time::timeout;

const CHANGE_TIMEOUT: Duration = Duration::from_secs(3);

/// The index up to which a member is known to have the log.
fn matched(metrics: &RaftMetrics<Types>, id: NodeId) -> Option<u64> {
    Some((*metrics.replication.as_ref()?.get(&id.number)?)?.index)
}

impl Replica {
    /// The members as of the last applied change.
    pub fn members(&self) -> Members {
        let state = self.store.state();
        let voters: BTreeSet<u64> = state.membership.voter_ids().collect();
        let member = |(&number, node)| Member {
            id: NodeId { number, ..self.settings.id },
            address: address(node),
            voter: voters.contains(&number),
        };
        let version = state.membership.log_id().map_or(0, |id| id.index + 1);
        Members { version, nodes: state.membership.nodes().map(member).collect() }
    }

    fn member(&self, id: NodeId) -> Option<Member> {
        self.members().nodes.into_iter().find(|member| member.id == id)
    }

    fn require(&self, id: NodeId) -> Result<Member, Refusal> {
        self.member(id).ok_or_else(|| Refusal::Invalid(id.not_a_member()))
    }

    /// Waits until `needed` of the nodes have the log. A change that relied on one that is far
    /// behind, or down, could stop the group.
    async fn caught_up(&self, ids: &[NodeId], needed: usize) -> Result<(), Refusal> {
        // A fresh entry, so that a node which died when it was up to date does not pass.
        let writing = timeout(self.timing.allow(CHANGE_TIMEOUT, 8), self.raft.write_blank());
        let Ok(Ok(written)) = writing.await else { return Err(Refusal::NotLeader) };
        let wait = self.raft.wait(Some(self.timing.allow(Duration::from_millis(500), 2)));
        let behind = |metrics: &RaftMetrics<Types>| -> Vec<String> {
            let lacks = |id: &&NodeId| **id != self.settings.id && matched(metrics, **id) < Some(written.log_id.index);
            ids.iter().filter(lacks).map(NodeId::to_string).collect()
        };
        let reached = wait.metrics(|metrics| ids.len() - behind(metrics).len() >= needed, "catching up").await;
        reached.map(drop).map_err(|_| {
            let behind = behind(&self.raft.metrics().borrow_watched()).join(" and ");
            Refusal::NotYet(format!("the change needs {behind}, which has not caught up; is it running?"))
        })
    }

    async fn change(&self, change: ChangeMembers<u64, BasicNode>) -> Result<(), Refusal> {
        match timeout(self.timing.allow(CHANGE_TIMEOUT, 8), self.raft.change_membership(change, false)).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(RaftError::APIError(ClientWriteError::ChangeMembershipError(error)))) => {
                Err(Refusal::NotYet(error.to_string()))
            }
            // A change takes two entries, so even "not the leader" may come after the first.
            _ => Err(Refusal::Unknown),
        }
    }

    pub async fn add_observer(&self, id: NodeId, address: SocketAddr) -> Result<(), Refusal> {
        match self.member(id) {
            Some(member) if member.address == address => Ok(()),
            Some(member) => Err(Refusal::Invalid(format!("{id} is already a member, at {}", member.address))),
            None => self.change(ChangeMembers::AddNodes([(id.number, BasicNode::new(address))].into())).await,
        }
    }

    pub async fn promote(&self, id: NodeId) -> Result<(), Refusal> {
        if self.require(id)?.voter {
            return Ok(());
        }
        self.caught_up(&[id], 1).await?;
        self.change(ChangeMembers::AddVoterIds([id.number].into())).await
    }

    /// Returns whether the node was a member.
    pub async fn remove(&self, id: NodeId) -> Result<bool, Refusal> {
        let Some(member) = self.member(id) else { return Ok(false) };
        let voters = self.members().nodes.into_iter().filter(|other| other.voter);
        let staying: Vec<NodeId> = voters.map(|other| other.id).filter(|&other| other != id).collect();
        if id == self.settings.id {
            let successor = staying.iter().max_by_key(|&&other| matched(&self.raft.metrics().borrow_watched(), other));
            let is_last = || Refusal::Invalid(format!("{id} is the last voter of {}", id.group.describe()));
            self.transfer_leadership(*successor.ok_or_else(is_last)?).await?;
            return Err(Refusal::NotLeader);
        }
        if member.voter {
            self.caught_up(&staying, staying.len() / 2 + 1).await?;
        }
        let removal = if member.voter { ChangeMembers::RemoveVoters } else { ChangeMembers::RemoveNodes };
        self.change(removal([id.number].into())).await.map(|()| true)
    }

    /// Succeeds only at the node named, so a caller that retries learns when it has taken over.
    pub async fn transfer_leadership(&self, id: NodeId) -> Result<(), Refusal> {
        if !self.require(id)?.voter {
            return Err(Refusal::Invalid(format!("{id} is an observer and cannot lead")));
        }
        if id == self.settings.id {
            return Ok(());
        }
        self.caught_up(&[id], 1).await?;
        self.raft.trigger().transfer_leader(id.number).await.map_err(|_| Refusal::Unknown)?;
        let _ = timeout(self.timing.allow(Duration::from_millis(500), 4), self.until_leading_is(false)).await;
        Err(Refusal::Unknown)
    }

    /// A leader that dies between a change's two entries leaves the group needing both quorums.
    pub(super) async fn finish_member_changes(&self) -> Infallible {
        let joint = || (self.store.state().membership.membership().get_joint_config().len() > 1).then_some(());
        loop {
            self.wait_for(joint).await;
            tokio::time::sleep(Duration::from_millis(500)).await;
            if self.leads() && joint().is_some() {
                let _ = self.change(ChangeMembers::AddVoterIds(BTreeSet::new())).await;
            }
        }
    }
}
