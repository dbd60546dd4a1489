//! What a replica finds in its data folder.

use super::instruments::promises::promise_of;
use super::log::Log;
use super::machine::Machine;
use super::state_store::StateStore;
use crate::instruments::Bug;
use crate::instruments::trace::Promises;
use crate::storage::{DataFolder, Syncing};
use anyhow::{Result, ensure};

pub(super) struct Recovered {
    pub log: Log,
    pub store: StateStore,
}

impl Recovered {
    pub fn from(folder: &DataFolder, empty: Machine, bug: Option<Bug>) -> Result<Recovered> {
        let syncing = if bug == Some(Bug::AckBeforeSync) { Syncing::Lazily } else { Syncing::BeforeAck };
        let log = Log::open(folder, syncing)?;
        let store = StateStore::open(folder.clone(), empty, bug)?;
        ensure!(store.state().applied >= log.purged(), "{} has lost its snapshot", folder.path.display());
        Ok(Recovered { log, store })
    }

    /// The promises that it could keep.
    pub fn holds(&self) -> Promises {
        let snapshot = self.store.state().applied;
        Promises { snapshot: snapshot.map(|id| id.index), ..promise_of(self.log.vote(), self.log.last().max(snapshot)) }
    }
}
