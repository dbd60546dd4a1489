//! Proves that this node still leads, by asking as few followers as make a quorum. No clock is trusted.
//!
//! A later leader commits nothing until a quorum has put its vote in their logs. So if a quorum still
//! has no higher vote than ours after a read began, no write that ended before the read is unknown here.

use super::log::Log;
use super::network::{Link, Network};
use super::state_store::{Raft, StateStore};
use crate::instruments::{Bug, Mark};
use crate::protocol::raft::{LogId, Vote};
use crate::timing::Timing;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use openraft::ReadPolicy;
use openraft::async_runtime::WatchReceiver;
use std::time::Duration;

/// If the followers that answered last have not answered in this time, the others are asked too.
const PREFERRED_TIMEOUT: Duration = Duration::from_millis(5);

pub(super) struct ReadQuorum {
    own_number: u64,
    raft: Raft,
    log: Log,
    store: StateStore,
    network: Network,
    /// The other voters, with those that answered last in front, and the membership that they are from.
    followers: Vec<Link>,
    membership: Option<LogId>,
}

/// What a round must show.
struct Claim {
    vote: Vote,
    followers_needed: usize,
}

impl ReadQuorum {
    pub fn new(own_number: u64, raft: Raft, log: Log, store: StateStore, network: Network) -> ReadQuorum {
        ReadQuorum { own_number, raft, log, store, network, followers: Vec::new(), membership: None }
    }

    pub fn timing(&self) -> Timing {
        self.network.endpoint.timing
    }

    /// Whether this node led at some moment after the call, and has applied all that anyone could have seen by then.
    pub async fn confirm(&mut self) -> bool {
        match self.claim() {
            Some(claim) => self.ask_followers(claim).await,
            // Never `LeaseRead`: a restarted node forgets the lease that it granted.
            None => self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await.is_ok(),
        }
    }

    /// `None` unless all that is not yet applied here is clients' writes of our own term. Nobody hears
    /// of those until we apply them, whereas a follower may tell another group of a step of a move before we apply it.
    fn claim(&mut self) -> Option<Claim> {
        let vote = self.raft.server_metrics().borrow_watched().vote;
        let state = self.store.state();
        let applied = state.applied?;
        let is_ours = vote.leader_id.node_id == self.own_number && applied.leader_id == vote.leader_id;
        let is_current = self.log.vote()?.leader_id == vote.leader_id && self.log.has_only_writes_after(applied.index);
        let [voters] = &state.membership.membership().get_joint_config()[..] else { return None };
        if !is_ours
            || !is_current
            || !voters.contains(&self.own_number)
            || self.network.bug == Some(Bug::QuorumOfLiving)
        {
            return None;
        }
        if self.membership != *state.membership.log_id() {
            self.membership = *state.membership.log_id();
            let others =
                state.membership.nodes().filter(|(number, _)| voters.contains(number) && **number != self.own_number);
            self.followers = others.map(|(&number, node)| self.network.link(number, node)).collect();
        }
        Some(Claim { vote, followers_needed: voters.len() / 2 })
    }

    async fn ask_followers(&mut self, claim: Claim) -> bool {
        let Some(agreed) = self.first_to_agree(&claim).await else { return false };
        let preferred = &self.followers[..claim.followers_needed];
        if Mark::WitnessReplaced.reach_if(preferred.iter().any(|link| !agreed.contains(&link.number))) {
            self.followers.sort_by_key(|link| !agreed.contains(&link.number));
        }
        true
    }

    async fn first_to_agree(&self, &Claim { vote, followers_needed }: &Claim) -> Option<Vec<u64>> {
        let ask = async |(place, link): (usize, &Link)| {
            if place >= followers_needed {
                tokio::time::sleep(PREFERRED_TIMEOUT).await;
            }
            link.highest_vote().await.filter(|theirs| theirs.leader_id <= vote.leader_id).map(|_| link.number)
        };
        let mut answers = FuturesUnordered::new();
        for follower in self.followers.iter().enumerate() {
            answers.push(ask(follower));
        }
        let mut agreed = Vec::with_capacity(followers_needed);
        while agreed.len() < followers_needed {
            agreed.extend(answers.next().await?);
        }
        Some(agreed)
    }
}
