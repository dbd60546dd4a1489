//! What a group's leader does in the background: reports to the controller, takes each new
//! configuration, and pulls and releases shards. Every step is idempotent, so a new leader just
//! carries on from the replicated state.

use super::Node;
use super::echo::Echo;
use crate::bug::Bug;
use crate::controller::Registration;
use crate::group::{Chore, GroupState, Handover, Step};
use crate::instruments::Point;
use crate::protocol::{Answer, Request};
use crate::raft::Command;
use crate::router::{Destination, Failure, Trace};
use crate::{GroupId, ShardId};
use futures_util::future::join_all;
use std::convert::Infallible;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

const CALL_DEADLINE: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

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

    fn state<T>(&self, look: impl FnOnce(&GroupState) -> T) -> T {
        self.group(look).expect("only groups migrate")
    }

    /// Returns whether the step is known to have been applied.
    async fn take(&self, step: Step) -> bool {
        if let Step::Install(handover, _) | Step::Settle(handover) = &step {
            self.echoes.keep(handover.shard, || Echo::Step(step.clone()));
        }
        let applied = self.replica.propose(Command::Step(step)).await.is_ok();
        if !applied {
            sleep(RETRY_PAUSE).await;
        }
        applied
    }

    async fn call(&self, group: GroupId, request: Request) -> Result<Answer, String> {
        let deadline = Instant::now() + CALL_DEADLINE;
        match self.router.call(Destination::Leader(group), &request, deadline, &mut Trace::default()).await {
            Ok(answer) => Ok(answer),
            Err(Failure::TimedOut(reason)) => Err(reason),
            Err(Failure::Invalid(reason)) => {
                tracing::error!(%group, %reason, "refused");
                sleep(CALL_DEADLINE).await;
                Err(reason)
            }
        }
    }

    async fn lead(&self) -> Infallible {
        // Committing an entry also brings a restarted leader's state up to date.
        while !self.take(Step::Found(rand::random())).await {}
        tokio::select! {
            never = self.keep_registered() => never,
            never = self.follow_configurations() => never,
        }
    }

    fn registration(&self) -> Option<Registration> {
        let (incarnation, settled) = self.state(|group| (group.incarnation(), group.settled()));
        Some(Registration { group: self.id.group, incarnation: incarnation?, members: self.replica.members(), settled })
    }

    pub(super) async fn register(&self) -> Result<Registration, String> {
        let registration = self.registration().ok_or("the group is still starting")?;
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
            let moves: Vec<Handover> = self.state(|group| group.chores().map(|(handover, _)| handover).collect());
            join_all(moves.into_iter().map(|handover| self.finish(handover))).await;

            let (incarnation, next) =
                self.state(|group| (group.incarnation().unwrap_or_default(), group.config().num.next()));
            let follow = Request::Follow { group: self.id.group, incarnation, next };
            if let Ok(Answer::Config(config)) = self.call(GroupId::CONTROLLER, follow).await
                && self.take(Step::Configure(config)).await
            {
                let moving = self.state(|group| group.chores().count());
                tracing::info!(config = %next, shards_moving = moving, "took a configuration");
                if moving > 0 {
                    Point::MoveConfigured.pass().await;
                }
            }
        }
    }

    async fn echo(&self, shard: ShardId) {
        match self.echoes.recall(&shard) {
            Some(Echo::Step(step)) => drop(self.replica.propose(Command::Step(step)).await),
            Some(Echo::Release { from, handover }) => {
                // That group may be out of reach, and this move need not involve it.
                drop(timeout(RETRY_PAUSE, self.call(from, Request::Release(handover))).await);
            }
            None => {}
        }
    }

    async fn finish(&self, handover: Handover) {
        let chore = || self.state(|group| group.chores().find(|(other, _)| *other == handover)).map(|(_, chore)| chore);
        self.echoes.keep(handover.shard, || Echo::Step(Step::Configure(self.state(|group| group.config().clone()))));
        while let Some(next) = chore() {
            self.echo(handover.shard).await;
            if let Chore::Release { from } = next {
                self.echoes.keep(handover.shard, || Echo::Release { from, handover });
            }
            match next {
                Chore::Pull { from, after } => {
                    let began = Instant::now();
                    if let Ok(Answer::Chunk(chunk)) = self.call(from, Request::Pull(handover, after)).await {
                        let last = chunk.duplicates.is_some();
                        Point::MoveChunkPulled.pass().await;
                        let installed = self.take(Step::Install(handover, chunk)).await;
                        Point::MoveChunkInstalled.pass().await;
                        if installed && last {
                            tracing::info!(shard = %handover.shard, config = %handover.config, %from, "a shard arrived");
                        } else {
                            // Leaves the disk and the processor to the shards that are serving.
                            sleep(began.elapsed().min(Duration::from_millis(20))).await;
                        }
                    }
                }
                Chore::Release { from } => {
                    if self.call(from, Request::Release(handover)).await.is_ok() {
                        Point::MoveBeforeSettle.pass().await;
                        self.take(Step::Settle(handover)).await;
                    }
                }
                Chore::AwaitRelease => {
                    let released = self.replica.wait_for(|| chore().is_none().then_some(()));
                    if timeout(Duration::from_secs(5), released).await.is_err() {
                        tracing::info!(shard = %handover.shard, config = %handover.config, "still waiting for the new owner");
                        if self.bug == Some(Bug::GcOnTimeout) {
                            self.take(Step::Delete(handover)).await;
                        }
                    } else {
                        self.echoes.keep(handover.shard, || Echo::Step(Step::Delete(handover)));
                    }
                }
            }
        }
    }
}
