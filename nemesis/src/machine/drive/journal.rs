//! When changes to names and lengths become durable.
//!
//! ext4 gathers them in one transaction. A sync of a file commits that only if the file's own inode is part of it,
//! and `fdatasync` only if its length or its blocks are. A sync of a folder always does. See `ext4_fsync_journal`.

use super::call::{Subject, SyncKind};
use super::names::Names;
use std::collections::{HashMap, HashSet};

/// The transaction that has not been committed yet.
#[derive(Default)]
pub(super) struct Transaction {
    pub names: Names,
    /// The inodes that are part of it, each with the weakest kind of sync that must commit it.
    inodes: HashMap<u64, SyncKind>,
    pub truncated: HashSet<u64>,
}

impl Transaction {
    /// For a change to an inode that a sync of this kind, or a stronger one, has to make durable.
    pub fn join(&mut self, inode: u64, kind: SyncKind) {
        self.inodes.entry(inode).and_modify(|weakest| *weakest = kind.min(*weakest)).or_insert(kind);
    }

    pub fn is_committed_by(&self, file: &Subject, kind: SyncKind) -> bool {
        // A rename changes only the inode's time of change, but a new inode is needed to read the data.
        self.inodes.get(&file.inode).is_some_and(|&weakest| kind >= weakest)
            || self.names.is_unsynced(&file.path, file.inode)
                && (kind == SyncKind::Full || !self.names.has_moved(file.inode))
    }
}
