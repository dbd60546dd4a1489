//! A node's data folder: the write-ahead log and the snapshot file. It knows nothing of Raft.

mod disk;
mod durable;
mod folder;
mod owner;
mod reclaim;
mod record;
mod snapshot;
mod wal;

pub(crate) use disk::{NoDisk, RealDisk, replace_file, write_private};
pub(crate) use durable::sync_parent;
pub(crate) use folder::DataFolder;
pub(crate) use owner::Owner;
pub(crate) use snapshot::{Incoming, SnapshotFile, SnapshotTag};
pub(crate) use wal::{SegmentId, Syncing, Wal};
