//! What a stopped system call is about to do to a node's files.

use crate::machine::site::Verb;
use nix::unistd::Pid;
use std::fs;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// The range of a sync that covers a whole file.
pub(super) const WHOLE_FILE: Range<u64> = 0..u64::MAX;

/// The file or folder that a call acts on.
#[derive(Clone)]
pub(super) struct Subject {
    /// It leads there for as long as the call is stopped, even if the name has gone.
    pub link: PathBuf,
    /// The name that it has now.
    pub path: PathBuf,
    pub inode: u64,
    pub length: u64,
    pub is_folder: bool,
    pub has_name: bool,
}

impl Subject {
    /// `None` for anything but a regular file or a folder.
    pub fn at(link: PathBuf, path: PathBuf) -> Option<Subject> {
        let metadata = fs::metadata(&link).ok().filter(|metadata| metadata.is_file() || metadata.is_dir())?;
        let (is_folder, has_name) = (metadata.is_dir(), metadata.nlink() > 0);
        Some(Subject { link, path, inode: metadata.ino(), length: metadata.len(), is_folder, has_name })
    }
}

/// How much of an inode a sync covers beside its data.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SyncKind {
    /// Only what is needed to read the data back, as `fdatasync`, `msync` and `O_DSYNC` do.
    Data,
    /// Its times too, as `fsync` and `O_SYNC` do.
    Full,
}

pub(super) struct Write {
    pub file: Subject,
    pub range: Range<u64>,
    /// The kernel chooses the offset, so `range` is too early if another append gets there first.
    pub appends: bool,
    pub sync: Option<SyncKind>,
}

pub(super) enum Synced {
    /// A range of each of these files.
    Files(Vec<(Subject, Range<u64>)>, SyncKind),
    Folder(Subject),
    /// `syncfs` reports errors, and `sync` cannot.
    Everything {
        reports_errors: bool,
    },
}

pub(super) struct SyncCall {
    pub thread: Pid,
    /// The file descriptor that it goes through, if it names one.
    pub descriptor: Option<i32>,
    pub synced: Synced,
}

/// What is done to a regular file outside the node's folder.
#[derive(Clone, Copy)]
pub(super) enum Use {
    Write { is_synchronous: bool },
    Map,
    Empty,
}

pub(super) enum Call {
    Write(Write),
    Truncate {
        file: Subject,
        length: u64,
    },
    /// `rewritten` has the bytes that it zeroes or moves. If there are none, it needs space.
    Allocate {
        file: Subject,
        rewritten: Range<u64>,
    },
    /// A shared mapping. One that is not writable yet can be made so by `mprotect`, which is not stopped.
    Map {
        file: Subject,
        is_writable: bool,
    },
    /// It creates, replaces or removes these directory entries.
    ChangeNames {
        entries: Vec<PathBuf>,
        verb: Verb,
        /// It creates a file that only its owner may use, and fails if there is one, as `mkstemp` does.
        is_private: bool,
        /// A file from outside the folder that it gives a name in there.
        moved_in: Option<Subject>,
    },
    Sync(SyncCall),
    /// Outside the folder, on the same filesystem. It may be another name of a file in there, or a parent folder.
    SyncOutside(Subject, SyncKind),
    UseOutside(Subject, Use),
    /// It writes this line to standard error, or to a standard output that leads to the same place.
    Log(String),
    /// It would write and sync with no call for us to see.
    Unfollowable(&'static str),
    /// The kernel does not let us look at the caller's descriptors or memory.
    Hidden,
    /// That of a program for another kind of machine.
    Foreign,
}

impl Call {
    pub fn syncs(&self) -> bool {
        matches!(self, Call::Sync(_) | Call::Write(Write { sync: Some(_), .. }))
    }
}
