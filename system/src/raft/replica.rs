//! One member of a Raft group.

use super::instruments::rehearsal;
use super::log::Log;
use super::machine::Machine;
use super::network::Network;
use super::pacing::Pacer;
use super::proposal::propose;
use super::reads::ReadBarrier;
use super::recovery::Recovered;
use super::state_store::{Raft, StateStore};
use super::writes::WriteQueue;
use crate::instruments::{Bug, Knob, promises, trace};
use crate::protocol::raft::{Entry, LogId, founding};
use crate::protocol::{Applied, Command, Refusal};
use crate::rpc::Endpoint;
use crate::storage::DataFolder;
use crate::timing::Timing;
use crate::{Member, NodeId, Role};
use anyhow::{Result, anyhow};
use openraft::async_runtime::WatchReceiver;
use openraft::{EntryPayload, ServerState, SnapshotPolicy};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use tokio::sync::{Mutex, watch};

pub(crate) struct Settings {
    pub id: NodeId,
    pub shards: usize,
    pub snapshot_after_bytes: u64,
    pub bug: Option<Bug>,
}

/// A node's role, its term, and the number of the leader that it knows.
type Standing = (Role, u64, Option<u64>);

pub(crate) struct Replica {
    pub(super) settings: Settings,
    pub(super) timing: Timing,
    pub(super) raft: Raft,
    pub(super) log: Log,
    pub(super) store: StateStore,
    pub(super) receiving: Mutex<()>,
    pub(super) disk_failure: watch::Sender<Option<String>>,
    standing: watch::Receiver<Standing>,
    barrier: ReadBarrier,
    pub writes: WriteQueue,
}

/// Writes a new node's log. Founders all start from the same first entry, so none has to be told
/// to initialise the group, and none can do so twice. A node added later has no `founders`.
pub(crate) fn provision(folder: &DataFolder, founders: &[Member]) -> Result<()> {
    let first = || Entry {
        log_id: LogId::new(openraft::vote::RaftLeaderId::new(0, 0), 0),
        payload: EntryPayload::Membership(founding(founders)),
    };
    Log::create(folder, (!founders.is_empty()).then(first))
}

/// The time between heartbeats, which is also how long the leader waits for the answer to one.
pub(super) fn heartbeat_interval(timing: Timing) -> Duration {
    timing.allow(Duration::from_millis(50), 2)
}

fn raft_config(timing: Timing, bug: Option<Bug>) -> Result<openraft::Config> {
    let election = timing.allow(Knob::ElectionMs.time(), 6).as_millis() as u64;
    let config = openraft::Config {
        heartbeat_interval: heartbeat_interval(timing).as_millis() as u64,
        election_timeout_min: election * 3 / 5,
        election_timeout_max: election,
        enable_pre_vote: Some(true),
        // Any shorter, and a leader that can send but not receive keeps the others from electing.
        quorum_loss_probe_interval: Some(election * 12 / 5),
        // The commit index is not stored, so a restarted leader must win an election before it reads.
        enable_leader_restore: Some(false),
        backoff: Some("20ms 50ms 100ms".into()),
        // These are allocated whole, and writes reach Raft already in batches.
        api_channel_size: Some(1024),
        notification_channel_size: Some(1024),
        // `compaction` decides, by bytes.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        // Otherwise openraft's own assertion stops the node before a client sees either bug.
        allow_log_reversion: Some(matches!(bug, Some(Bug::QuorumOfLiving | Bug::AckBeforeSync))),
        ..Default::default()
    };
    Ok(config.validate()?)
}

fn standing(raft: &Raft) -> Standing {
    let metrics = raft.server_metrics();
    let metrics = metrics.borrow_watched();
    let role = match metrics.state {
        ServerState::Leader => Role::Leader,
        ServerState::Follower => Role::Follower,
        ServerState::Candidate => Role::Candidate,
        ServerState::Learner | ServerState::Shutdown => Role::Observer,
    };
    (role, metrics.vote.leader_id.term, metrics.current_leader)
}

/// openraft's metrics change with every message from the leader, which must not wake all of a node's background work.
fn follow_standing(raft: Raft) -> watch::Receiver<Standing> {
    let mut metrics = raft.server_metrics();
    let (sender, receiver) = watch::channel(standing(&raft));
    tokio::spawn(async move {
        while metrics.changed().await.is_ok() {
            let now = standing(&raft);
            sender.send_if_modified(|known| std::mem::replace(known, now) != now);
        }
    });
    receiver
}

impl Replica {
    pub async fn start(settings: Settings, folder: DataFolder, endpoint: Endpoint) -> Result<Replica> {
        let Settings { id, bug, .. } = settings;
        let empty = Machine::new(id.group, settings.shards);
        let recovered = Recovered::from(&folder, empty.clone(), bug)?;
        if trace::is_on() {
            promises::report_restart(recovered.holds());
            rehearsal::start(&folder.path, empty, bug)?;
        }
        folder.upgrade()?;
        let Recovered { log, store } = recovered;
        let timing = endpoint.timing;
        let pacer = Pacer { store: store.clone(), acknowledged: Arc::default() };
        let network = Network { endpoint, group: id.group, bug, silences: Arc::default(), pacer };
        let config = Arc::new(raft_config(timing, bug)?);
        let raft = Raft::new(id.number, config, network.clone(), log.clone(), store.clone()).await?;
        let barrier = ReadBarrier::start(id.number, raft.clone(), log.clone(), store.clone(), network);
        let writes = WriteQueue::start(raft.clone(), timing);
        let (receiving, disk_failure) = Default::default();
        let standing = follow_standing(raft.clone());
        Ok(Replica { settings, timing, raft, log, store, receiving, disk_failure, standing, barrier, writes })
    }

    /// Does the background work, and returns only if the replica cannot go on.
    pub async fn run(&self) -> anyhow::Error {
        let mut disk_failure = self.disk_failure.subscribe();
        tokio::select! {
            failure = self.log_roles_until_stopped() => failure,
            Ok(failure) = disk_failure.wait_for(Option::is_some) => anyhow!(failure.clone().unwrap_or_default()),
            never = self.compact_as_needed() => match never {},
            never = self.cover_late_heartbeats() => match never {},
            never = self.finish_member_changes() => match never {},
        }
    }

    async fn log_roles_until_stopped(&self) -> anyhow::Error {
        let mut standing = self.standing.clone();
        loop {
            let (role, term, leader) = *standing.borrow_and_update();
            let leader = leader.map(|number| NodeId { number, ..self.settings.id });
            tracing::info!(%role, term, leader = leader.map(tracing::field::display), "role");
            if standing.changed().await.is_err() {
                let cause = self.raft.is_initialized().await.err();
                return anyhow!("replication stopped: {}", cause.map_or("no reason given".into(), |e| e.to_string()));
            }
        }
    }

    pub async fn stop(&self) {
        let _ = self.raft.shutdown().await;
    }

    /// The role and the term.
    pub fn role(&self) -> (Role, u64) {
        let (role, term, _) = standing(&self.raft);
        (role, term)
    }

    /// A belief, which may be stale. Only [`Replica::confirm`] is proof.
    pub fn leads(&self) -> bool {
        self.role().0 == Role::Leader
    }

    pub async fn until_leading_is(&self, leading: bool) {
        if self.standing.clone().wait_for(|&(role, ..)| (role == Role::Leader) == leading).await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    pub async fn confirm(&self) -> Result<(), Refusal> {
        if self.leads() && self.barrier.pass().await { Ok(()) } else { Err(Refusal::NotLeader) }
    }

    pub async fn propose(&self, command: Command) -> Result<Applied, Refusal> {
        propose(&self.raft, command, self.timing).await
    }

    /// Reads what has been applied here, which is committed but perhaps not the latest.
    pub fn read_state<T>(&self, read: impl FnOnce(&Machine) -> T) -> T {
        read(&self.store.state().machine)
    }

    /// Waits until `find` finds something. Clients' writes do not wake it.
    pub async fn wait_for<T>(&self, find: impl Fn() -> Option<T>) -> T {
        loop {
            let changed = self.store.0.changed.notified();
            if let Some(found) = find() {
                return found;
            }
            changed.await;
        }
    }

    pub fn applied_index(&self) -> u64 {
        self.store.state().applied.map_or(0, |id| id.index)
    }

    /// Since this process started.
    pub fn snapshots_installed(&self) -> u64 {
        self.store.0.snapshots_installed.load(Ordering::Relaxed)
    }
}
