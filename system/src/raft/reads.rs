//! The barrier that makes a read linearizable. It proves that this node still leads, by asking as few followers as
//! make a quorum, and trusts no clock. One round of messages serves every read that was waiting when it began.
//!
//! A later leader commits nothing until a quorum has put its vote in their logs. So if a quorum still
//! has no higher vote than ours after a read began, no write that ended before the read is unknown here.

use super::log::Log;
use super::network::{Link, Network};
use super::state_store::{Raft, StateStore};
use crate::instruments::{Bug, Mark};
use crate::protocol::raft::{LogId, Vote};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use openraft::ReadPolicy;
use openraft::async_runtime::WatchReceiver;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};

/// If the followers that answered last have not answered in this time, the others are asked too.
const PREFERRED_TIMEOUT: Duration = Duration::from_millis(5);

/// A leader without a quorum does not step down, so the wait needs a bound of our own.
const TIMEOUT: Duration = Duration::from_millis(500);

/// The queue is bounded by the node's limit on requests in flight.
pub(super) struct ReadBarrier(mpsc::UnboundedSender<oneshot::Sender<bool>>);

impl ReadBarrier {
    pub fn start(own_number: u64, raft: Raft, log: Log, store: StateStore, network: Network) -> ReadBarrier {
        let timeout = network.endpoint.timing.allow(TIMEOUT, 4);
        let mut quorum = ReadQuorum { own_number, raft, log, store, network, followers: Vec::new(), membership: None };
        let (sender, mut queue) = mpsc::unbounded_channel::<oneshot::Sender<bool>>();
        tokio::spawn(async move {
            let mut round = Vec::new();
            while queue.recv_many(&mut round, usize::MAX).await > 0 {
                let confirmed = tokio::time::timeout(timeout, quorum.confirm()).await;
                for reader in round.drain(..) {
                    let _ = reader.send(confirmed == Ok(true));
                }
            }
        });
        ReadBarrier(sender)
    }

    /// Whether this node led at some moment after the call, and has applied all that anyone could have seen by then.
    pub async fn pass(&self) -> bool {
        let (reader, confirmed) = oneshot::channel();
        self.0.send(reader).is_ok() && confirmed.await == Ok(true)
    }
}

struct ReadQuorum {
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
    async fn confirm(&mut self) -> bool {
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
        let forges_answers = self.network.bug == Some(Bug::QuorumOfLiving);
        if !is_ours || !is_current || !voters.contains(&self.own_number) || forges_answers {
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
