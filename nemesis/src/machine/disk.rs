//! The terms in which faults speak of a node's disk.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::PathBuf;

/// When a create, a rename or a delete becomes durable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Filesystem {
    /// At the next sync that has to commit the journal.
    #[default]
    #[display("ext4")]
    Ext4,
    /// Only when its own folder is synced.
    #[display("POSIX")]
    Posix,
}

/// What is wrong with a disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DiskError {
    /// Syncs do not return.
    Stalled,
    /// A sync that has pages to write fails with EIO. As on Linux those are then marked clean, so the next sync
    /// succeeds without them.
    FailingSyncs,
    /// Writes fail with EIO.
    FailingWrites,
    /// What would make a file longer fails with ENOSPC.
    Full,
}

/// What a power cut leaves of the changes that were not synced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Keeps {
    /// None of them.
    Nothing,
    /// The creates, renames, deletes and truncations, but no bytes.
    Names,
    /// Those, and the pages of the latest write, which has overtaken the others.
    LastWrite,
    /// Those, some pages at random, and each appended tail up to some sector.
    Torn,
    /// All of them, as a kill does.
    Everything,
}

/// What a power cut took.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Loss {
    /// Bytes that were written and not synced.
    pub bytes: u64,
    /// Creates, renames and deletes that were undone.
    pub names: u64,
}

impl std::iter::Sum for Loss {
    fn sum<I: Iterator<Item = Loss>>(losses: I) -> Loss {
        losses.fold(Loss::default(), |all, loss| Loss { bytes: all.bytes + loss.bytes, names: all.names + loss.names })
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} unsynced bytes", self.bytes)?;
        if self.names > 0 { write!(f, " and {} unsynced changes of name", self.names) } else { Ok(()) }
    }
}

/// A file that a node has written lately.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DataFile {
    /// Where it is on its machine.
    pub path: PathBuf,
    /// Its length without the zeros at its end, since logs are often allocated in advance.
    pub used: u64,
}

/// What is done to a file behind its node's back.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Damage {
    /// One bit is inverted.
    Flip {
        /// The byte's offset.
        byte: u64,
        /// From 0 to 7.
        bit: u8,
    },
    /// Only this many bytes are left.
    Truncate(u64),
    /// It is replaced with the copy that [`Machine::recent_files`](crate::Machine::recent_files) took.
    OldCopy,
}

/// What a drive has noticed during a run. Each text is a clause that can follow the node's name.
#[derive(Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DriveReport {
    /// What the node was kept from doing.
    pub remarks: Vec<String>,
    /// Why a power cut may have missed a loss. A run that has any of these cannot be valid.
    pub doubts: Vec<String>,
}
