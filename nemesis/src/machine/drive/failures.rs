//! Who has been told that a file's pages could not be written, and who is still to be told.

use super::call::SyncCall;
use crate::machine::procfs::{numbers_in, process_of};
use nix::unistd::Pid;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// A process, and one of its file descriptors.
type Descriptor = (Pid, i32);

#[derive(Default)]
struct Failure {
    /// The process that was told, and the one that had written last.
    witnesses: Vec<Pid>,
    /// Linux reports the error once to each descriptor that was open when it happened.
    untold: HashSet<Descriptor>,
    is_retried: bool,
}

#[derive(Default)]
pub(super) struct Failures {
    /// By inode.
    failures: HashMap<u64, Failure>,
    /// The thread that last wrote each file since it was synced, by inode.
    writers: HashMap<u64, Pid>,
}

fn descriptor_of(sync: &SyncCall) -> Option<Descriptor> {
    process_of(sync.thread).ok().zip(sync.descriptor)
}

/// Every descriptor that is open on this file.
fn descriptors_on(device: u64, inode: u64) -> HashSet<Descriptor> {
    let list = |folder: &str| numbers_in(folder).unwrap_or_default().into_iter();
    let of_process = |process| list(&format!("/proc/{process}/fd")).map(move |number| (process, number));
    let is_on_file = |(process, number): &Descriptor| {
        fs::metadata(format!("/proc/{process}/fd/{number}"))
            .is_ok_and(|file| (file.dev(), file.ino()) == (device, inode))
    };
    list("/proc").map(Pid::from_raw).flat_map(of_process).filter(is_on_file).collect()
}

impl Failures {
    pub fn note_write(&mut self, inode: u64, thread: Pid) {
        self.writers.insert(inode, thread);
    }

    /// For a sync that is about to fail.
    pub fn note_failure(&mut self, device: u64, inode: u64, sync: &SyncCall) {
        let threads = self.writers.get(&inode).into_iter().chain([&sync.thread]);
        let failure = self.failures.entry(inode).or_default();
        failure.witnesses = threads.filter_map(|&thread| process_of(thread).ok()).collect();
        failure.untold = descriptors_on(device, inode);
        descriptor_of(sync).map(|told| failure.untold.remove(&told));
    }

    /// Whether this sync is the first to hear of an earlier failure through its descriptor.
    pub fn tell(&mut self, inode: u64, sync: &SyncCall) -> bool {
        let failure = self.failures.get_mut(&inode).filter(|failure| !failure.untold.is_empty());
        failure.is_some_and(|failure| descriptor_of(sync).is_some_and(|told| failure.untold.remove(&told)))
    }

    /// For a sync that is about to succeed.
    pub fn note_success(&mut self, inode: u64) {
        self.writers.remove(&inode);
        self.failures.entry(inode).and_modify(|failure| failure.is_retried = true);
    }

    /// Whether a sync has failed, and none has succeeded on any file whose sync did.
    pub fn awaits_retry(&self) -> bool {
        !self.failures.is_empty() && self.failures.values().all(|failure| !failure.is_retried)
    }

    /// Forgets a failure after which the program stopped itself, and says whether there was one.
    ///
    /// On Linux its successor could still read the failed pages from the cache, and trust them. Hardly any system
    /// guards against that, and stopping is the accepted answer to a failed sync, so the pages get another chance.
    pub fn forgive(&mut self, inode: u64) -> bool {
        let has_ended = |process: &Pid| !Path::new(&format!("/proc/{process}")).exists();
        let is_forgiven = |failure: &Failure| !failure.is_retried && failure.witnesses.iter().all(has_ended);
        self.failures.get(&inode).is_some_and(is_forgiven) && self.failures.remove(&inode).is_some()
    }
}
