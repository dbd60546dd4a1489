//! Answers requests.

use super::state::Node;
use crate::controller::ControllerState;
use crate::group::{GroupState, KeyWrite};
use crate::ids::Key;
use crate::instruments::{Bug, Knob, Mark, buggify};
use crate::protocol::{Answer, Applied, Command, LONG_POLL, Location, MemberChange, Refusal, Reply, Request};
use crate::raft::Machine;
use crate::rpc::{Identity, PeerCertificate, Service};
use crate::{Config, ConfigNum, Error, GroupId, NodeStatus, Progress, Role, ShardStatus, limits};
use futures_util::future::join_all;

pub(super) struct Caller {
    certificate: PeerCertificate,
    is_node: bool,
    is_fellow_member: bool,
}

impl Service for Node {
    type Request = Request;
    type Reply = Reply;
    type Caller = Caller;

    fn identify(&self, certificate: PeerCertificate) -> Caller {
        let is_fellow_member = certificate.is(Identity::MemberOf(self.id.group));
        Caller { is_node: certificate.is(Identity::AnyNode), is_fellow_member, certificate }
    }

    async fn answer(&self, caller: &Caller, request: Request) -> Reply {
        let allowed = match &request {
            Request::Raft(_) => caller.is_fellow_member,
            Request::Pull(..) | Request::CatchUp { .. } | Request::Release(_) | Request::Follow { .. } => {
                caller.is_node
            }
            Request::CatchUpWithEvents { .. } => caller.is_node,
            Request::Register(registration) => caller.certificate.is(Identity::MemberOf(registration.group)),
            Request::Announce(_) => caller.certificate.is(Identity::MemberOf(GroupId::CONTROLLER)),
            _ => true,
        };
        if !allowed {
            return Err(Refusal::Invalid("this certificate may not send that message".into()));
        }
        let operations = request.operations();
        if !(1..=limits::BATCH_OPERATIONS).contains(&operations) {
            return Err(Refusal::Invalid(format!("a request may hold 1 to {} operations", limits::BATCH_OPERATIONS)));
        }
        // Clients must not be able to crowd out replication.
        let pool = if let Request::Watch { .. } = request { &self.watches } else { &self.in_flight };
        let slots = (!caller.is_node).then(|| pool.try_acquire_many(operations as u32));
        let _slots = slots.transpose().map_err(|_| Refusal::Busy)?;
        match request {
            Request::Get(key) => self.get(&[key]).await?.remove(0),
            Request::Gets(keys) => self.get(&keys).await.map(Answer::Each),
            Request::Writes(writes) => {
                Ok(Answer::Each(join_all(writes.into_iter().map(|write| self.write(write, false))).await))
            }
            Request::Write(write) => self.write(write, true).await,
            Request::Raft(message) => self.replica.receive(*message).await.map(Answer::Raft),
            // Boxed, so that the common requests' tasks stay small.
            request => Box::pin(self.answer_rare(request)).await,
        }
    }
}

impl Node {
    pub(super) fn group<T>(&self, read: impl FnOnce(&GroupState) -> T) -> Result<T, Refusal> {
        let found = self.replica.read_state(|machine| machine.group().map(read));
        found.ok_or_else(|| Refusal::Invalid(format!("{} is a controller node and holds no shard", self.id)))
    }

    fn controller<T>(&self, read: impl FnOnce(&ControllerState) -> T) -> Result<T, Refusal> {
        let found = self.replica.read_state(|machine| machine.controller().map(read));
        found.ok_or_else(|| Refusal::Invalid(format!("{} is not a controller node", self.id)))
    }

    /// Reads the first key, and as many more as fit in one answer.
    async fn get(&self, keys: &[Key]) -> Result<Vec<Reply>, Refusal> {
        if !(self.bug == Some(Bug::StaleRead) && self.replica.leads()) {
            self.replica.confirm().await?;
        }
        self.group(|group| {
            let (mut replies, mut bytes) = (Vec::with_capacity(keys.len()), 0);
            for key in keys {
                // Ownership and value are taken together.
                let found = group.read(key);
                found.iter().for_each(|_| group.report_served(key));
                bytes += found.iter().flatten().map(|value| value.len()).sum::<usize>();
                replies.push(found.map(Answer::Value).map_err(Refusal::NotServing));
                if bytes >= Knob::ReadBatchBytes.size() {
                    Mark::ReadBatchFull.reach_if(replies.len() < keys.len());
                    break;
                }
            }
            replies
        })
    }

    /// A write that shares its request may not wait for a move, since other shards' writes would wait with it.
    pub(super) async fn write(&self, write: KeyWrite, may_wait: bool) -> Reply {
        limits::check(&write.key, write.change.values()).map_err(Refusal::Invalid)?;
        // This only keeps hopeless writes out of the log. The check that counts is made on applying.
        let shard = match self.group(|group| group.serving(&write.key))? {
            Ok(shard) => shard,
            Err(reason) => return self.replica.confirm().await.and(Err(Refusal::NotServing(reason))),
        };
        let bytes = || self.group(|group| group.bytes_to_move(&write) as u32).unwrap_or(0);
        if Mark::WriterSlowed.reach_if(!self.throttle.admits(shard, bytes)) {
            if !may_wait {
                return Err(Refusal::NotYet("the shard takes fewer writes until its move has caught up".into()));
            }
            Box::pin(self.throttle.wait(shard, bytes())).await;
        }
        let reply = self.replica.writes.write(write).await.map(Answer::Wrote);
        if buggify::withholds_answer().await { Err(Refusal::Unknown) } else { reply }
    }

    async fn answer_rare(&self, request: Request) -> Reply {
        match request {
            Request::Locate => Ok(Answer::Located(self.location())),
            Request::Status => Ok(Answer::Status(self.status())),
            Request::Announce(directory) => {
                self.router.routes().directory.merge(directory);
                Ok(Answer::Done)
            }
            Request::Compact => {
                self.replica.compact().await;
                Ok(Answer::Done)
            }
            Request::Query(num) => self.query(num).await,
            Request::Change(write_id, change) => self.propose_to_controller(Command::Change(write_id, change)).await,
            Request::Register(registration) => self.propose_to_controller(Command::Register(registration)).await,
            Request::Progress => {
                self.replica.confirm().await?;
                let progress = |state: &ControllerState| Progress {
                    config: Config::clone(state.newest()),
                    moving: state.moving(),
                    drained: state.drained(),
                };
                self.controller(progress).map(Answer::Progress)
            }
            Request::Member(change) => self.change_members(change).await,
            Request::Follow { group, incarnation, next } => self.follow(group, incarnation, next).await,
            Request::Pull(handover, after) => self.give_chunk(handover, after).await,
            Request::CatchUp { handover, after, is_stalled } => {
                self.give_changes(handover, after, None, is_stalled).await
            }
            Request::CatchUpWithEvents { handover, after, is_stalled, revision } => {
                self.give_changes(handover, after, Some(revision), is_stalled).await
            }
            Request::KnowsWatches => Ok(Answer::Done),
            Request::Watch { key, after } => self.watch(&key, after).await,
            Request::RevisionOf(key, write_id) => self.revision_of(&key, write_id).await,
            Request::Release(handover) => self.release(handover).await,
            Request::Get(_) | Request::Gets(_) | Request::Write(..) | Request::Writes(_) | Request::Raft(_) => {
                unreachable!("answered directly")
            }
        }
    }

    async fn query(&self, num: Option<ConfigNum>) -> Reply {
        if self.bug != Some(Bug::LocalConfigQuery) {
            self.replica.confirm().await?;
        }
        self.controller(|state| {
            let num = num.unwrap_or(state.newest().num);
            let missing = || format!("there is no configuration {num}: the newest is {}", state.newest().num);
            state.config(num).cloned().map(Answer::Config).ok_or_else(|| Refusal::Invalid(missing()))
        })?
    }

    async fn propose_to_controller(&self, command: Command) -> Reply {
        self.controller(|_| ())?;
        match self.replica.propose(command).await? {
            Applied::Changed(_) if buggify::withholds_answer().await => Err(Refusal::Unknown),
            Applied::Changed(receipt) => Ok(Answer::Changed(receipt)),
            Applied::Registered(result) => result.map(|()| Answer::Done).map_err(Refusal::Invalid),
            _ => unreachable!("a controller's command applies as one"),
        }
    }

    async fn follow(&self, group: GroupId, incarnation: u64, next: ConfigNum) -> Reply {
        let config = |machine: &Machine| {
            machine.controller().filter(|state| state.recognises(group, incarnation))?.config(next).cloned()
        };
        self.long_poll(config, "there is no newer configuration").await.map(Answer::Config)
    }

    /// Waits a little for a fact. Whatever has been applied is committed, so any node may answer
    /// with it, but only a leader may say that the fact is not there yet.
    pub(super) async fn long_poll<T>(&self, find: impl Fn(&Machine) -> Option<T>, not_yet: &str) -> Result<T, Refusal> {
        let waiting = self.replica.wait_for(|| self.replica.read_state(&find));
        if let Ok(found) = tokio::time::timeout(LONG_POLL, waiting).await {
            return Ok(found);
        }
        self.replica.confirm().await?;
        Err(Refusal::NotYet(not_yet.into()))
    }

    async fn change_members(&self, change: MemberChange) -> Reply {
        self.replica.confirm().await?;
        match change {
            MemberChange::AddObserver(id, address) => self.replica.add_observer(id, address).await?,
            MemberChange::Promote(id) => self.replica.promote(id).await?,
            MemberChange::Transfer(id) => self.replica.transfer_leadership(id).await?,
            MemberChange::Remove(id) => {
                // The directory must name the members that stay before it loses one.
                if self.id.group != GroupId::CONTROLLER {
                    let not_yet =
                        |error: Error| Refusal::NotYet(format!("cannot update the directory: {}", error.reason()));
                    self.register().await.map_err(not_yet)?;
                }
                return self.replica.remove(id).await.map(Answer::Removed);
            }
        }
        Ok(Answer::Done)
    }

    fn location(&self) -> Location {
        let (role, term) = self.replica.role();
        let config = self.replica.read_state(|machine| machine.config().clone());
        Location { leads: role == Role::Leader, term, config, directory: self.directory() }
    }

    fn status(&self) -> NodeStatus {
        let (role, term) = self.replica.role();
        let shards =
            self.group(|group| group.shards().map(|(shard, state, keys)| ShardStatus { shard, state, keys }).collect());
        NodeStatus {
            id: self.id,
            role,
            term,
            applied: self.replica.applied_index(),
            config: self.replica.read_state(|machine| machine.config().num),
            shards: shards.unwrap_or_default(),
            members: self.replica.members().nodes,
            snapshots_installed: self.replica.snapshots_installed(),
        }
    }
}
