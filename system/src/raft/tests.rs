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
        let folder = DataFolder::create(&root.path().join("data"), Arc::new(RealDisk)).unwrap();
        Log::create(&folder, None).unwrap();
        let log = Log::open(&folder, Syncing::BeforeAck).unwrap();
        Ok((root, log, StateStore::open(folder, Machine::new(GroupId(1), 4), None).unwrap()))
    }
}

#[tokio::test]
async fn passes_openrafts_storage_suite() {
    Suite::test_all(Builder).await.unwrap();
}

impl super::RaftMessage {
    pub(crate) fn sample() -> Self {
        Self::Vote(openraft::raft::VoteRequest::new(super::Vote::new(9, 9), None))
    }
}

/// `tests/format-1` holds two nodes' data folders as the first release wrote them. Never regenerate it.
#[tokio::test]
async fn opens_data_folders_of_format_1() {
    use openraft::{EntryPayload, RaftLogReader};
    let recover = async |node: &str, group| {
        let root = tempfile::tempdir().unwrap();
        for file in
            std::fs::read_dir(format!("{}/tests/format-1/{node}", env!("CARGO_MANIFEST_DIR"))).unwrap().flatten()
        {
            std::fs::copy(file.path(), root.path().join(file.file_name())).unwrap();
        }
        let folder = DataFolder::open(root.path(), Arc::new(RealDisk)).unwrap();
        let mut log = Log::open(&folder, Syncing::BeforeAck).unwrap();
        let store = StateStore::open(folder, Machine::new(group, 4), None).unwrap();
        let applied = store.state().applied.map_or(0, |id| id.index + 1);
        let mut machine = store.state().machine.clone();
        for entry in log.try_get_log_entries(applied..).await.unwrap() {
            if let EntryPayload::Normal(command) = entry.payload {
                machine.apply(command);
            }
        }
        machine
    };
    assert_eq!(recover("c1", GroupId::CONTROLLER).await.config().owners, [Some(GroupId(1)); 4]);
    let group = recover("g1n1", GroupId(1)).await;
    let values = ["a", "b", "c", "d", "e"].map(|key| group.group().unwrap().read(key).unwrap());
    assert_eq!(values, [Some("1+".into()), Some("swapped".into()), None, Some("4".into()), Some("5".into())]);
}
