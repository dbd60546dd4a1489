//! Applies committed entries to the state machine, and saves and loads its snapshots.

use super::machine::Machine;
use crate::group::MigrationStep;
use crate::instruments::trace::{self, Origin, TraceEvent};
use crate::instruments::{Bug, Mark, Point};
use crate::protocol::raft::{LogId, Membership, Snapshot, SnapshotMeta, Types};
use crate::protocol::{Applied, Command};
use crate::storage::{DataFolder, SnapshotFile};
use anyhow::Result;
use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, RaftSnapshotBuilder};
use serde::{Deserialize, Serialize};
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use tokio::sync::Notify;

/// Everything that a snapshot holds.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct State {
    pub applied: Option<LogId>,
    pub membership: Membership,
    /// The index of the last entry that deleted a shard. Files up to it may still hold that shard.
    pub freed_at: Option<u64>,
    pub machine: Machine,
}

impl State {
    fn meta(&self) -> SnapshotMeta {
        SnapshotMeta { last_log_id: self.applied, last_membership: self.membership.clone() }
    }

    fn report(&self, origin: Origin) {
        if let Some(applied) = self.applied {
            let hash = || trace::hash(&(format!("{:?}", self.membership), self.freed_at, &self.machine));
            trace::emit(|| TraceEvent::State { index: applied.index, hash: hash(), origin });
        }
    }

    /// Replicas with the same state report at the same indexes, and more seldom as hashing it costs more.
    fn report_now_and_then(&self, index: u64) {
        if trace::is_on() && index.is_multiple_of((32 + self.machine.size() / 16).next_power_of_two()) {
            self.report(Origin::Log);
        }
    }
}

pub(super) struct Shared {
    state: Mutex<State>,
    snapshot: Mutex<Option<Snapshot>>,
    /// Held while the snapshot file is replaced.
    saving: Mutex<()>,
    /// Fires on every change but a client's write.
    pub changed: Notify,
    pub snapshots_installed: AtomicU64,
    pub folder: DataFolder,
    bug: Option<Bug>,
}

pub(super) type Raft = openraft::Raft<Types, StateStore>;

#[derive(Clone)]
pub(super) struct StateStore(pub Arc<Shared>);

impl StateStore {
    pub fn open(folder: DataFolder, empty: Machine, bug: Option<Bug>) -> Result<StateStore> {
        let file = SnapshotFile::current(&folder)?;
        let mut state = match &file {
            Some(file) => file.load()?,
            None => State { applied: None, membership: Membership::default(), freed_at: None, machine: empty },
        };
        state.machine.plant(bug);
        state.report(Origin::OwnSnapshot);
        Mark::SnapshotLoaded.reach_if(file.is_some());
        Ok(StateStore(Arc::new(Shared {
            snapshot: Mutex::new(file.map(|snapshot| Snapshot { meta: state.meta(), snapshot })),
            state: Mutex::new(state),
            saving: Mutex::default(),
            changed: Notify::new(),
            snapshots_installed: AtomicU64::new(0),
            folder,
            bug,
        })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap()
    }

    pub fn snapshot(&self) -> Option<Snapshot> {
        self.0.snapshot.lock().unwrap().clone()
    }

    /// A slow build can finish after a newer snapshot has arrived from the leader, and must not
    /// replace it.
    fn save(&self, state: &State) -> Result<Snapshot> {
        let _saving = self.0.saving.lock().unwrap();
        if let Some(newer) = self.snapshot().filter(|current| current.meta.last_log_id > state.applied) {
            return Ok(newer);
        }
        let snapshot = Snapshot { meta: state.meta(), snapshot: SnapshotFile::save(&self.0.folder, state)? };
        let old = self.0.snapshot.lock().unwrap().replace(snapshot.clone());
        old.into_iter().for_each(|old| old.snapshot.retire());
        Ok(snapshot)
    }
}

pub(super) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?.map_err(|error| io::Error::other(format!("{error:#}")))
}

impl RaftSnapshotBuilder<Types> for StateStore {
    type SnapshotData = SnapshotFile;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let copy = {
            let state = self.state();
            state.report(Origin::Log);
            State { machine: state.machine.to_snapshot(), ..state.clone() }
        };
        let store = self.clone();
        blocking(move || store.save(&copy)).await
    }
}

impl RaftStateMachine<Types> for StateStore {
    type SnapshotData = SnapshotFile;
    type SnapshotBuilder = StateStore;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, Membership)> {
        let state = self.state();
        Ok((state.applied, state.membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let mut state = self.state();
            state.applied = Some(entry.log_id);
            let applied = match entry.payload {
                EntryPayload::Blank => Applied::Nothing,
                EntryPayload::Membership(membership) => {
                    state.membership = Membership::new(Some(entry.log_id), membership);
                    Applied::Nothing
                }
                EntryPayload::Normal(command) => {
                    if matches!(command, Command::Step(MigrationStep::Delete(_))) {
                        state.freed_at = Some(entry.log_id.index);
                    }
                    state.machine.apply(command)
                }
            };
            state.report_now_and_then(entry.log_id.index);
            drop(state);
            if !matches!(applied, Applied::Wrote(_)) {
                self.0.changed.notify_waiters();
            }
            if let Some(responder) = responder {
                responder.send(applied);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> StateStore {
        self.clone()
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, file: SnapshotFile) -> io::Result<()> {
        let store = self.clone();
        let mut state = blocking(move || {
            let state: State = file.load()?;
            Point::InstallBeforeSave.pass_blocking();
            store.save(&state)?;
            Point::InstallSaved.pass_blocking();
            Ok(state)
        })
        .await?;
        state.machine.plant(self.0.bug);
        state.report(Origin::LeadersSnapshot);
        Mark::SnapshotInstalled.reach();
        *self.state() = state;
        self.0.snapshots_installed.fetch_add(1, Ordering::Relaxed);
        self.0.changed.notify_waiters();
        tracing::info!(index = meta.last_log_id.map(|id| id.index), "installed a snapshot");
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(self.snapshot())
    }
}
