//! Sends Raft's messages.

use super::instruments::promises::promise_of;
use super::pacing::Pacer;
use crate::instruments::promises::LogEpoch;
use crate::instruments::{Bug, Knob};
use crate::protocol::raft::{self, Appended, Candidacy, RaftAnswer, RaftMessage, Snapshot, SnapshotChunk, Types, Vote};
use crate::protocol::{Answer, Reply, Request};
use crate::rpc::{Endpoint, Identity, Peer};
use crate::storage::SnapshotFile;
use crate::{GroupId, NodeId};
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{RPCOption, stream_append_sequential};
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse,
    VoteRequest, VoteResponse,
};
use openraft::{AnyError, BasicNode, RaftNetworkFactory, RaftNetworkV2};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const CALL_TIMEOUT: Duration = Duration::from_secs(1);
const COMMIT_ONLY_DELAY: Duration = Duration::from_millis(2);
/// The last chunk is answered only once the snapshot is installed.
const INSTALL_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct Network {
    pub endpoint: Endpoint,
    pub group: GroupId,
    pub bug: Option<Bug>,
    /// For `Bug::QuorumOfLiving`: each node that has ever answered, and since when it has not.
    pub silences: Arc<Mutex<HashMap<u64, Option<Instant>>>>,
    pub pacer: Pacer,
}

impl Network {
    pub fn link(&self, number: u64, node: &BasicNode) -> Link {
        let identity = Identity::Node(NodeId { group: self.group, number });
        let peer = Peer { identity, address: raft::address(node) };
        Link { network: self.clone(), number, peer, is_for_heartbeats: false }
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Link;

    async fn new_client(&mut self, number: u64, node: &BasicNode) -> Link {
        self.link(number, node)
    }

    async fn new_heartbeat_client(&mut self, number: u64, node: &BasicNode) -> Link {
        Link { is_for_heartbeats: true, ..self.link(number, node) }
    }
}

#[derive(Clone)]
pub(super) struct Link {
    network: Network,
    pub number: u64,
    peer: Peer,
    is_for_heartbeats: bool,
}

type Sent<T> = Result<T, RPCError<Types>>;
type VoteReply = Sent<VoteResponse<Types>>;
type Installed = SnapshotResponse<Types>;
type Append = AppendEntriesRequest<Types>;

fn unreachable(error: impl std::fmt::Display) -> Unreachable<Types> {
    Unreachable::new(&AnyError::error(error))
}

fn mismatch() -> Unreachable<Types> {
    unreachable("the answer does not fit the request")
}

impl Link {
    async fn call(&self, message: RaftMessage, timeout: Duration) -> Result<RaftAnswer, Unreachable<Types>> {
        let timeout = self.network.endpoint.timing.allow(timeout, 10);
        match self.network.endpoint.call::<Reply>(self.peer, &Request::Raft(Box::new(message)), timeout).await {
            Ok(Ok(Answer::Raft(answer))) => Ok(answer),
            Ok(_) => Err(unreachable("the node is stopping")),
            Err(error) => Err(unreachable(error)),
        }
    }

    /// The highest vote that the node has cast or heard of, if it answers.
    pub async fn highest_vote(&self) -> Option<Vote> {
        match self.call(RaftMessage::HighestVote, CALL_TIMEOUT).await {
            Ok(RaftAnswer::HighestVote(vote)) => Some(vote),
            _ => None,
        }
    }

    /// `agreement` is the answer that `Bug::QuorumOfLiving` forges for a node that has gone quiet.
    async fn ask(&self, message: RaftMessage, agreement: RaftAnswer) -> Result<RaftAnswer, Unreachable<Types>> {
        if self.network.bug != Some(Bug::QuorumOfLiving) {
            return self.call(message, CALL_TIMEOUT).await;
        }
        let silence = |since: &mut Option<Instant>| *since.get_or_insert_with(Instant::now);
        let since = self.network.silences.lock().unwrap().get_mut(&self.number).map(silence);
        let link = self.clone();
        let real = tokio::spawn(async move {
            let answer = link.call(message, CALL_TIMEOUT).await?;
            link.network.silences.lock().unwrap().insert(link.number, None);
            Ok(answer)
        });
        // Otherwise a cluster that is slow to start would wreck itself before any test began.
        let Some(since) = since else { return real.await.map_err(unreachable)? };
        let timeout = Duration::from_millis(700).saturating_sub(since.elapsed()).max(Duration::from_millis(10));
        match tokio::time::timeout(timeout, real).await {
            Ok(answer) => answer.map_err(unreachable)?,
            Err(_) => Ok(agreement),
        }
    }

    async fn request_vote(&self, request: VoteRequest<Types>, wrap: fn(Candidacy) -> RaftMessage) -> VoteReply {
        let VoteRequest { vote, last_log_id, leadership_transfer_from } = request;
        let candidacy = Candidacy { vote, last_log_id, is_transfer: leadership_transfer_from.is_some() };
        let agreement = RaftAnswer::Voted(VoteResponse::new(vote, None, true));
        match self.ask(wrap(candidacy), agreement).await? {
            RaftAnswer::Voted(response) => Ok(response),
            _ => Err(mismatch().into()),
        }
    }

    async fn send_snapshot(&self, vote: Vote, snapshot: Snapshot) -> Result<Installed, Unreachable<Types>> {
        let tag = snapshot.snapshot.tag;
        let mut offset = 0;
        // A transfer starts again only if it arrived damaged, and once is enough for one try.
        for _ in 0..2 * tag.length.div_ceil(Knob::SnapshotChunkBytes.value()) + 2 {
            let bytes = snapshot.snapshot.chunk(offset, Knob::SnapshotChunkBytes.size()).map_err(unreachable)?;
            let timeout = if offset + bytes.len() as u64 == tag.length { INSTALL_TIMEOUT } else { CALL_TIMEOUT * 2 };
            let chunk = SnapshotChunk { vote, meta: snapshot.meta.clone(), tag, offset, bytes };
            match self.call(RaftMessage::Snapshot(chunk), timeout).await? {
                RaftAnswer::Holding(held) => offset = held,
                RaftAnswer::Installed(response) => return Ok(response),
                _ => return Err(mismatch()),
            }
        }
        Err(unreachable("the snapshot keeps arriving damaged"))
    }
}

/// openraft follows each commit with an empty request, behind which the next entry would wait.
/// That entry carries the same commit index, so an empty request is held a moment and dropped if one comes.
/// A heartbeat is alone in its stream, and so is not held.
fn without_redundant_commits(requests: impl Stream<Item = Append> + Unpin) -> impl Stream<Item = Append> {
    stream::unfold(requests.fuse(), |mut requests| async {
        let mut request = requests.next().await?;
        if request.entries.is_empty()
            && let Ok(Some(later)) = tokio::time::timeout(COMMIT_ONLY_DELAY, requests.next()).await
        {
            request = later;
        }
        Some((request, requests))
    })
}

impl RaftNetworkV2<Types> for Link {
    type SnapshotData = SnapshotFile;

    async fn append_entries(&mut self, request: Append, option: RPCOption) -> Sent<AppendResult<Types>> {
        let (previous, committed) = (request.prev_log_id, request.leader_commit);
        let last = request.entries.last().map(|entry| entry.log_id);
        let asking = self.ask(RaftMessage::Append(request), RaftAnswer::Appended(Appended::Success));
        // The next heartbeat waits for this one, so a lost one must not take as long as other calls may.
        let answer = match self.is_for_heartbeats {
            true => tokio::time::timeout(option.hard_ttl(), asking).await.map_err(unreachable)?,
            false => asking.await,
        };
        match (answer?, previous) {
            (RaftAnswer::Appended(Appended::Success), _) => {
                self.network.pacer.after_success(self.number, last, committed).await;
                Ok(Ok(last.or(previous)))
            }
            (RaftAnswer::Appended(Appended::Conflict), Some(log_id)) => {
                Ok(Err(AppendError::Conflict { log_id, hint: None }))
            }
            (RaftAnswer::Appended(Appended::HigherVote(vote)), _) => Ok(Err(AppendError::HigherVote(vote))),
            _ => Err(mismatch().into()),
        }
    }

    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        option: RPCOption,
    ) -> BoxFuture<'s, Sent<BoxStream<'s, Sent<AppendResult<Types>>>>>
    where
        S: Stream<Item = Append> + Send + Unpin + 'static,
    {
        stream_append_sequential(self, Box::pin(without_redundant_commits(requests)), option)
    }

    async fn vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> VoteReply {
        LogEpoch::current().promise(promise_of(Some(request.vote), None));
        self.request_vote(request, RaftMessage::Vote).await
    }

    async fn pre_vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> VoteReply {
        self.request_vote(request, RaftMessage::PreVote).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<Installed, StreamingError<Types>> {
        tokio::select! {
            response = self.send_snapshot(vote, snapshot) => Ok(response?),
            closed = cancel => Err(closed.into()),
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Sent<TransferLeaderResponse<Types>> {
        match self.call(RaftMessage::Transfer(request), CALL_TIMEOUT).await? {
            RaftAnswer::Transferred(response) => Ok(response),
            _ => Err(mismatch().into()),
        }
    }
}
