use super::log::Log;
use super::machine::Machine;
use super::state_store::StateStore;
use crate::group::{MigrationStep, MigrationTask, Watched};
use crate::instruments::trace;
use crate::protocol::raft::Types;
use crate::storage::{DataFolder, Syncing};
use crate::{GroupId, ShardState};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{EntryPayload, RaftLogReader, StorageError};
use tempfile::TempDir;

struct Builder;

impl StoreBuilder<Types, Log, StateStore, TempDir> for Builder {
    async fn build(&self) -> Result<(TempDir, Log, StateStore), StorageError<Types>> {
        let root = tempfile::tempdir().unwrap();
        let folder = DataFolder::create(&root.path().join("data")).unwrap();
        Log::create(&folder, None).unwrap();
        let log = Log::open(&folder, Syncing::BeforeAck).unwrap();
        Ok((root, log, StateStore::open(folder, Machine::new(GroupId(1), 4), None).unwrap()))
    }
}

#[tokio::test]
async fn passes_openrafts_storage_suite() {
    Suite::test_all(Builder).await.unwrap();
}

/// `tests/format-1` and `tests/format-2` hold data folders as earlier releases wrote them. Never regenerate them.
fn copy_of(node: &str) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for file in std::fs::read_dir(format!("{}/tests/{node}", env!("CARGO_MANIFEST_DIR"))).unwrap().flatten() {
        std::fs::copy(file.path(), root.path().join(file.file_name())).unwrap();
    }
    root
}

async fn replay(folder: &DataFolder, group: GroupId) -> Machine {
    let mut log = Log::open(folder, Syncing::BeforeAck).unwrap();
    let store = StateStore::open(folder.clone(), Machine::new(group, 4), None).unwrap();
    let applied = store.state().applied.map_or(0, |id| id.index + 1);
    let mut machine = store.state().machine.clone();
    for entry in log.try_get_log_entries(applied..).await.unwrap() {
        if let EntryPayload::Normal(command) = entry.payload {
            machine.apply(command);
        }
    }
    machine
}

/// The upgrade is one write, so a power cut leaves the folder in one of the two states that this opens.
async fn recover(node: &str, group: GroupId) -> Machine {
    let root = copy_of(node);
    let folder = DataFolder::open(root.path()).unwrap();
    let before = replay(&folder, group).await;
    folder.upgrade().unwrap();
    assert_eq!(std::fs::read_to_string(root.path().join("format")).unwrap(), "3\n");
    let after = replay(&folder, group).await;
    assert_eq!(trace::hash(&before), trace::hash(&after));
    after
}

#[tokio::test]
async fn opens_data_folders_of_format_1() {
    assert_eq!(recover("format-1/c1", GroupId::CONTROLLER).await.config().owners, [Some(GroupId(1)); 4]);
    let group = recover("format-1/g1n1", GroupId(1)).await;
    let values = ["a", "b", "c", "d", "e"].map(|key| group.group().unwrap().read(key).unwrap());
    assert_eq!(values, [Some("1+".into()), Some("swapped".into()), None, Some("4".into()), Some("5".into())]);
}

/// The old owner has the frozen shard in its log, and the new one a part of it in its snapshot.
#[tokio::test]
async fn finishes_a_move_that_format_1_left_halfway() {
    let mut old = recover("format-1/moving-out", GroupId(1)).await.group().unwrap().clone();
    let mut new = recover("format-1/moving-in", GroupId(2)).await.group().unwrap().clone();
    let Some((handover, MigrationTask::Pull { after: Some(_), .. })) = new.migration_tasks().next() else {
        panic!("not halfway")
    };
    assert_eq!(old.state_of(handover.shard), Some(ShardState::MoveOut(GroupId(2))));
    loop {
        let step = match new.migration_tasks().next().unwrap().1 {
            MigrationTask::Pull { after, .. } => {
                MigrationStep::Install(handover, old.chunk(handover, after, 1).unwrap())
            }
            MigrationTask::CatchUp { after, .. } => {
                MigrationStep::CatchUp(handover, old.changes(handover, after, 1).unwrap())
            }
            _ => break,
        };
        new.step(step);
    }
    assert_eq!(new.hash_of(handover.shard), old.hash_of(handover.shard));
    assert_eq!(new.shards().find(|(shard, ..)| *shard == handover.shard).unwrap().2, 8);
    old.step(MigrationStep::Delete(handover));
    assert!(old.has_released(handover));
}

/// Group 1 has given shards away and has a snapshot, and group 2 has their arrival in its log.
#[tokio::test]
async fn opens_data_folders_of_format_2_and_begins_to_keep_events() {
    let config = recover("format-2/c1", GroupId::CONTROLLER).await.config().clone();
    let mut groups = Vec::new();
    for number in [1, 2] {
        groups.push(recover(&format!("format-2/g{number}n1"), GroupId(number)).await.group().unwrap().clone());
    }
    for key in ["a", "b", "c", "d", "e", "f", "g", "h"] {
        let group = &mut groups[config.owner(config.shard_of(key)).unwrap().0 as usize - 1];
        assert_eq!(group.read(key), Ok(Some(format!("{key}+").into())));
        group.step(MigrationStep::KeepEvents);
        assert!(matches!(group.watch(key, 0, 1), Ok(Some(Watched::Compacted(_)))));
    }
}

/// A member of the older version must be able to read the snapshots of a group that keeps no events yet.
#[test]
fn a_snapshot_without_events_has_the_bytes_of_format_2() {
    let root = copy_of("format-2/g1n1");
    let store = StateStore::open(DataFolder::open(root.path()).unwrap(), Machine::new(GroupId(1), 4), None).unwrap();
    assert!(store.state().machine.size() > 0);
    let machine = rmp_serde::to_vec(&store.state().machine).unwrap();
    let file = std::fs::read(root.path().join("snapshot")).unwrap();
    assert!(file.windows(machine.len()).any(|bytes| bytes == machine));
}
