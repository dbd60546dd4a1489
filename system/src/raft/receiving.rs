//! Answers Raft's messages. Each answer that promises something is also told to a test harness.

use super::instruments::promises::promise_of;
use super::replica::Replica;
use super::state_store::blocking;
use crate::instruments::Point;
use crate::instruments::promises::LogEpoch;
use crate::instruments::trace::Promises;
use crate::protocol::Refusal;
use crate::protocol::raft::{Appended, Candidacy, RaftAnswer, RaftMessage, Snapshot, SnapshotChunk, Types, Vote};
use crate::storage::Incoming;
use openraft::async_runtime::WatchReceiver;
use openraft::raft::{AppendEntriesRequest, AppendError, SnapshotResponse, VoteRequest, VoteResponse};

impl Replica {
    pub async fn receive(&self, message: RaftMessage) -> Result<RaftAnswer, Refusal> {
        let answer = async {
            anyhow::Ok(match message {
                RaftMessage::Append(request) => RaftAnswer::Appended(self.receive_entries(request).await?),
                RaftMessage::Vote(request) => RaftAnswer::Voted(self.receive_vote(request).await?),
                RaftMessage::PreVote(request) => {
                    RaftAnswer::Voted(self.raft.pre_vote(self.vote_request(request)).await?)
                }
                RaftMessage::Transfer(request) => {
                    RaftAnswer::Transferred(self.raft.handle_transfer_leader(request).await?)
                }
                RaftMessage::HighestVote => RaftAnswer::HighestVote(self.log.vote().unwrap_or(Vote::new(0, 0))),
                RaftMessage::Snapshot(chunk) => Box::pin(self.receive_chunk(chunk)).await?,
            })
        };
        answer.await.map_err(|_| Refusal::Unknown)
    }

    async fn receive_entries(&self, request: AppendEntriesRequest<Types>) -> anyhow::Result<Appended> {
        let epoch = LogEpoch::current();
        let last = request.entries.last().map(|entry| entry.log_id);
        let promise = promise_of(Some(request.vote), last);
        let response = self.raft.append_entries(request).await?;
        if last.is_some() && response.is_ok() {
            epoch.promise(promise);
            Point::LogBeforeAnswer.pass().await;
        }
        Ok(match response {
            Ok(_) => Appended::Success,
            Err(AppendError::Conflict { .. }) => Appended::Conflict,
            Err(AppendError::HigherVote(vote)) => Appended::HigherVote(vote),
        })
    }

    /// A transfer overrides the lease of whichever leader this node follows, which is safe as no read rests on a lease.
    fn vote_request(&self, Candidacy { vote, last_log_id, is_transfer }: Candidacy) -> VoteRequest<Types> {
        let leadership_transfer_from = is_transfer.then(|| self.raft.server_metrics().borrow_watched().vote);
        VoteRequest { vote, last_log_id, leadership_transfer_from }
    }

    async fn receive_vote(&self, candidacy: Candidacy) -> anyhow::Result<VoteResponse<Types>> {
        let response = self.raft.vote(self.vote_request(candidacy)).await?;
        if response.vote_granted {
            LogEpoch::current().promise(promise_of(Some(response.vote), None));
            Point::VoteBeforeAnswer.pass().await;
        }
        Ok(response)
    }

    async fn install(&self, vote: Vote, snapshot: Snapshot) -> anyhow::Result<SnapshotResponse<Types>> {
        let index = snapshot.meta.last_log_id.map(|id| id.index);
        let installed = self.snapshots_installed();
        let response = self.raft.install_full_snapshot(vote, snapshot).await?;
        // One that brings nothing new is not installed.
        if self.snapshots_installed() > installed && self.store.state().applied.map(|id| id.index) >= index {
            LogEpoch::current().promise(Promises { snapshot: index, ..Promises::default() });
            Point::InstallBeforeAnswer.pass().await;
        }
        Ok(response)
    }

    async fn receive_chunk(&self, chunk: SnapshotChunk) -> anyhow::Result<RaftAnswer> {
        let SnapshotChunk { vote, meta, tag, offset, bytes } = chunk;
        let _one_at_a_time = self.receiving.lock().await;
        let ours = self.raft.server_metrics().borrow_watched().vote;
        if ours > vote {
            // A deposed leader must not displace its successor's transfer.
            return Ok(RaftAnswer::Installed(SnapshotResponse::new(ours)));
        }
        if offset == 0 {
            tracing::info!(bytes = tag.length, "receiving a snapshot");
        }
        let folder = self.store.0.folder.clone();
        match blocking(move || Incoming::receive(&folder, tag, offset, &bytes)).await {
            Ok(Incoming::Partial(held)) => Ok(RaftAnswer::Holding(held)),
            Ok(Incoming::Whole(snapshot)) => {
                Ok(RaftAnswer::Installed(self.install(vote, Snapshot { meta, snapshot }).await?))
            }
            Err(error) => {
                self.disk_failure.send_replace(Some(error.to_string()));
                Err(error.into())
            }
        }
    }
}
