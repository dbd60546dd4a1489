//! What a group's leader does in the background: reports to the controller, takes each new
//! configuration, and pulls and releases shards. Every step is idempotent, so a new leader just
//! carries on from the replicated state.

use super::instruments::Replay;
use super::state::Node;
use crate::controller::Registration;
use crate::group::{GroupState, Handover, MigrationStep, MigrationTask};
use crate::ids::Key;
use crate::instruments::{Bug, Point};
use crate::protocol::{Answer, Command, Request};
use crate::router::{Attempts, Destination, Error};
use crate::{GroupId, ShardId};
use futures_util::future::join_all;
use std::convert::Infallible;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

const CALL_DEADLINE: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// The old owner is asked to slow the writers after this many rounds in which catching up has not gained on them.
const STALLED_ROUNDS: u32 = 8;
/// The longest pause between two chunks.
const PACE: Duration = Duration::from_millis(20);

/// How catching up is going. A new leader starts this afresh.
struct CatchUpProgress {
    least_behind: u64,
    stalled_rounds: u32,
}

impl Node {
    pub(super) async fn migrate_while_leading(&self) -> Infallible {
        if self.id.group == GroupId::CONTROLLER {
            return std::future::pending().await;
        }
        loop {
            self.replica.until_leading_is(true).await;
            tokio::select! {
                () = self.replica.until_leading_is(false) => {}
                never = self.lead() => match never {},
            }
        }
    }

    fn state<T>(&self, read: impl FnOnce(&GroupState) -> T) -> T {
        self.group(read).expect("only groups migrate")
    }

    /// Returns whether the step is known to have been applied.
    async fn propose_step(&self, step: MigrationStep) -> bool {
        use MigrationStep::{CatchUp, Install, Settle};
        if let Install(handover, _) | CatchUp(handover, _) | Settle(handover) = &step {
            self.replays.keep(handover.shard, || Replay::Step(step.clone()));
        }
        let applied = self.replica.propose(Command::Step(step)).await.is_ok();
        if !applied {
            sleep(RETRY_PAUSE).await;
        }
        applied
    }

    async fn call_quietly(&self, group: GroupId, request: Request) -> Result<Answer, Error> {
        let deadline = Instant::now() + self.router.endpoint().timing.allow(CALL_DEADLINE, 20);
        self.router.call(Destination::Leader(group), &request, deadline, &mut Attempts::default()).await
    }

    async fn call(&self, group: GroupId, request: Request) -> Result<Answer, Error> {
        let answer = self.call_quietly(group, request).await;
        if let Err(Error::Refused(reason)) = &answer {
            tracing::error!(%group, %reason, "refused");
            sleep(CALL_DEADLINE).await;
        }
        answer
    }

    async fn lead(&self) -> Infallible {
        // Committing an entry also brings a restarted leader's state up to date.
        while !self.propose_step(MigrationStep::Found(rand::random())).await {}
        tokio::select! {
            never = self.keep_registered() => never,
            never = self.follow_configurations() => never,
            never = self.start_keeping_events() => never,
        }
    }

    fn registration(&self) -> Option<Registration> {
        let (incarnation, settled) = self.state(|group| (group.incarnation(), group.settled()));
        Some(Registration { group: self.id.group, incarnation: incarnation?, members: self.replica.members(), settled })
    }

    pub(super) async fn register(&self) -> Result<Registration, Error> {
        let registration = self.registration().ok_or(Error::NotDone("the group is still starting".into()))?;
        self.call(GroupId::CONTROLLER, Request::Register(registration.clone())).await.map(|_| registration)
    }

    async fn keep_registered(&self) -> Infallible {
        loop {
            if let Ok(sent) = self.register().await {
                self.replica.wait_for(|| self.registration().filter(|now| *now != sent)).await;
            }
        }
    }

    async fn follow_configurations(&self) -> Infallible {
        loop {
            let moves: Vec<_> = self.state(|group| group.migration_tasks().map(|(handover, _)| handover).collect());
            join_all(moves.into_iter().map(|handover| self.finish(handover))).await;

            let (incarnation, next) =
                self.state(|group| (group.incarnation().unwrap_or_default(), group.config().num.next()));
            let follow = Request::Follow { group: self.id.group, incarnation, next };
            if let Ok(Answer::Config(config)) = self.call(GroupId::CONTROLLER, follow).await
                && self.propose_step(MigrationStep::Adopt(config)).await
            {
                let moving = self.state(|group| group.migration_tasks().count());
                tracing::info!(config = %next, shards_moving = moving, "took a configuration");
                if moving > 0 {
                    Point::MoveConfigured.pass().await;
                }
            }
        }
    }

    async fn replay_old_step(&self, shard: ShardId) {
        match self.replays.pick(&shard) {
            Some(Replay::Step(step)) => drop(self.replica.propose(Command::Step(step)).await),
            Some(Replay::Release { from, handover }) => {
                // That group may be out of reach, and this move need not involve it.
                drop(timeout(RETRY_PAUSE, self.call(from, Request::Release(handover))).await);
            }
            None => {}
        }
    }

    async fn finish(&self, handover: Handover) {
        let task =
            || self.state(|group| group.migration_tasks().find(|(other, _)| *other == handover)).map(|(_, task)| task);
        self.replays
            .keep(handover.shard, || Replay::Step(MigrationStep::Adopt(self.state(|group| group.config().clone()))));
        let mut progress = CatchUpProgress { least_behind: u64::MAX, stalled_rounds: 0 };
        while let Some(next) = task() {
            self.replay_old_step(handover.shard).await;
            match next {
                MigrationTask::Pull { from, after } => self.pull(handover, from, after).await,
                MigrationTask::CatchUp { from, after } => self.catch_up(handover, from, after, &mut progress).await,
                MigrationTask::Release { from } => self.request_release(handover, from).await,
                MigrationTask::AwaitRelease => {
                    self.await_release(handover, self.replica.wait_for(|| task().is_none().then_some(()))).await
                }
            }
        }
    }

    async fn pull(&self, handover: Handover, from: GroupId, after: Option<Key>) {
        let began = Instant::now();
        let Ok(Answer::Chunk(chunk)) = self.call(from, Request::Pull(handover, after)).await else { return };
        let is_last = chunk.is_last;
        Point::MoveChunkPulled.pass().await;
        self.propose_step(MigrationStep::Install(handover, chunk)).await;
        Point::MoveChunkInstalled.pass().await;
        if !is_last {
            // Leaves the disk and the processor to the shards that are serving.
            sleep(began.elapsed().min(PACE)).await;
        }
    }

    /// A group with a member that is too old to give events has none to give.
    async fn pull_changes(
        &self,
        handover: Handover,
        from: GroupId,
        after: u64,
        is_stalled: bool,
    ) -> Result<Answer, Error> {
        if let Some(revision) = self.state(|group| group.events_pulled(handover.shard)) {
            let request = Request::CatchUpWithEvents { handover, after, is_stalled, revision };
            match self.call_quietly(from, request).await {
                Err(Error::Refused(_)) => {}
                answer => return answer,
            }
        }
        self.call(from, Request::CatchUp { handover, after, is_stalled }).await
    }

    async fn catch_up(&self, handover: Handover, from: GroupId, after: u64, progress: &mut CatchUpProgress) {
        let is_stalled = progress.stalled_rounds >= STALLED_ROUNDS;
        let Ok(Answer::Changes(changes)) = self.pull_changes(handover, from, after, is_stalled).await else { return };
        let behind = changes.behind;
        let is_last = changes.duplicates.is_some();
        Point::MoveChangesPulled.pass().await;
        let is_installed = self.propose_step(MigrationStep::CatchUp(handover, changes)).await;
        Point::MoveChangesInstalled.pass().await;
        if !is_installed {
            // A leader that cannot commit must not have the old owner freeze a shard that it serves.
            while self.replica.confirm().await.is_err() {
                sleep(RETRY_PAUSE).await;
            }
            return;
        }
        progress.stalled_rounds = if behind < progress.least_behind { 0 } else { progress.stalled_rounds + 1 };
        progress.least_behind = progress.least_behind.min(behind);
        if is_last {
            tracing::info!(shard = %handover.shard, config = %handover.config, %from, "a shard arrived");
        }
    }

    async fn request_release(&self, handover: Handover, from: GroupId) {
        self.replays.keep(handover.shard, || Replay::Release { from, handover });
        if self.call(from, Request::Release(handover)).await.is_ok() {
            Point::MoveBeforeSettle.pass().await;
            self.propose_step(MigrationStep::Settle(handover)).await;
        }
    }

    async fn await_release(&self, handover: Handover, released: impl Future<Output = ()>) {
        if timeout(Duration::from_secs(5), released).await.is_ok() {
            self.replays.keep(handover.shard, || Replay::Step(MigrationStep::Freeze(handover)));
            self.replays.keep(handover.shard, || Replay::Step(MigrationStep::Delete(handover)));
            return;
        }
        tracing::info!(shard = %handover.shard, config = %handover.config, "still waiting for the new owner");
        if self.bug == Some(Bug::GcOnTimeout) {
            self.propose_step(MigrationStep::Freeze(handover)).await;
            self.propose_step(MigrationStep::Delete(handover)).await;
        }
    }
}
