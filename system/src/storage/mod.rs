//! A node's data folder: the write-ahead log and the snapshot file. It knows nothing of Raft.

mod disk;
mod durable;
mod folder;
mod owner;
mod power;
mod reclaim;
mod record;
mod shadow;
mod snapshot;
mod wal;

pub(crate) use disk::{NoDisk, RealDisk, replace_file, write_private};
pub(crate) use durable::{durable_image, follow_syncs, sync_parent};
pub(crate) use folder::DataFolder;
pub(crate) use owner::Owner;
pub use power::{PowerLoss, cut_power};
pub(crate) use shadow::Image;
pub(crate) use snapshot::{Incoming, SnapshotFile, SnapshotTag};
pub(crate) use wal::{SegmentId, Syncing, Wal};
