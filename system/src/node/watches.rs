//! Answers watches, and has the group keep events as soon as all its members can.

use super::state::Node;
use crate::duplicates::WriteId;
use crate::group::{GroupState, MigrationStep, Watched};
use crate::instruments::Knob;
use crate::protocol::{Answer, Command, LONG_POLL, Refusal, Reply, Request};
use crate::{Member, limits};
use futures_util::future::join_all;
use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tokio::time::{sleep, timeout};

const SURVEY_TIMEOUT: Duration = Duration::from_millis(500);
const SURVEY_PAUSE: Duration = Duration::from_millis(200);

impl Node {
    fn events(&self, key: &str, after: u64) -> Result<Watched, Refusal> {
        let found = self.group(|group| group.watch(key, after, Knob::ReadBatchBytes.size()))?;
        let is_off = "the group serves watches only once each of its members has run a version that has them";
        found.map_err(Refusal::NotServing)?.ok_or_else(|| Refusal::NotYet(is_off.into()))
    }

    /// Whatever has been applied is committed, so any node may answer with events. Only a leader may say that there
    /// are none, or a watcher could wait for ever at a node that is cut off.
    pub(super) async fn watch(&self, key: &str, after: Option<u64>) -> Reply {
        limits::check(key, []).map_err(Refusal::Invalid)?;
        // Moving on past other keys' events spares a second scan, and keeps their compaction from ending the watch.
        let reached = AtomicU64::new(after.unwrap_or(u64::MAX));
        let news = || match self.events(key, reached.load(Relaxed)) {
            Ok(Watched::Events { events, upto }) if events.is_empty() => {
                reached.fetch_max(upto, Relaxed);
                None
            }
            news => Some(news),
        };
        if after.is_some()
            && let Ok(Ok(watched)) = timeout(LONG_POLL, self.replica.wait_for(news)).await
        {
            return Ok(Answer::Watched(watched));
        }
        self.replica.confirm().await?;
        self.events(key, reached.load(Relaxed)).map(Answer::Watched)
    }

    pub(super) async fn revision_of(&self, key: &str, write_id: WriteId) -> Reply {
        self.replica.confirm().await?;
        self.group(|group| group.revision_of(key, write_id))?.map(Answer::Revision).map_err(Refusal::NotServing)
    }

    async fn knows_watches(&self, member: Member) -> bool {
        let endpoint = self.router.endpoint();
        let patience = endpoint.timing.allow(SURVEY_TIMEOUT, 6);
        member.id == self.id
            || matches!(endpoint.call::<Reply>(member.into(), &Request::KnowsWatches, patience).await, Ok(Ok(_)))
    }

    /// A member of an older version could read neither the step nor the snapshots after it. One that has answered
    /// cannot go back, since it has marked its folder with the new format.
    pub(super) async fn start_keeping_events(&self) -> Infallible {
        let mut ready = Vec::new();
        while self.group(GroupState::keeps_events) == Ok(false) {
            let members = self.replica.members().nodes;
            let unsure: Vec<Member> = members.into_iter().filter(|member| !ready.contains(&member.id)).collect();
            let is_done = if unsure.is_empty() {
                self.replica.propose(Command::Step(MigrationStep::KeepEvents)).await.is_ok()
            } else {
                let answers = join_all(unsure.iter().map(|&member| self.knows_watches(member))).await;
                ready.extend(unsure.iter().zip(&answers).filter(|&(_, &knows)| knows).map(|(member, _)| member.id));
                !answers.contains(&false)
            };
            if !is_done {
                sleep(SURVEY_PAUSE).await;
            }
        }
        std::future::pending().await
    }
}
