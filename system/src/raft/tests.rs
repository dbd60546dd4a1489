use super::log::Log;
use super::state_store::StateStore;
use super::{Machine, Types};
use crate::GroupId;
use crate::storage::{DataFolder, RealDisk, Syncing};
use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};
use std::sync::Arc;
use tempfile::TempDir;

struct Builder;

impl StoreBuilder<Types, Log, StateStore, TempDir> for Builder {
    async fn build(&self) -> Result<(TempDir, Log, StateStore), StorageError<Types>> {
        let root = tempfile::tempdir().unwrap();
        let folder = DataFolder::create(&root.path().join("data"), Arc::new(RealDisk { note_syncs: false })).unwrap();
        Log::create(&folder, None).unwrap();
        let log = Log::open(&folder, Syncing::BeforeAck).unwrap();
        Ok((root, log, StateStore::open(folder, Machine::new(GroupId(1), 4), None).unwrap()))
    }
}

#[tokio::test]
async fn passes_openrafts_storage_suite() {
    Suite::test_all(Builder).await.unwrap();
}
