//! A node's data folder: the write-ahead log and the snapshot file. It knows nothing of Raft.

mod disk;
mod folder;
mod owner;
mod reclaim;
mod record;
mod snapshot;
mod wal;

pub(crate) use disk::{NoDisk, read_text, read_toml, replace_file, sync_parent, write_private};
pub(crate) use folder::DataFolder;
pub(crate) use owner::Owner;
pub(crate) use snapshot::{Incoming, SnapshotFile, SnapshotTag};
pub(crate) use wal::{SegmentId, Syncing, Wal};
