//! One disk: what is wrong with it, and so how each call is answered.

use super::call::{Call, Write};
use super::record::Record;
use crate::machine::disk::DiskError;
use crate::machine::seccomp::Answer;
use nix::errno::Errno;
use std::collections::BTreeSet;

#[derive(Default)]
pub(super) struct State {
    pub error: Option<DiskError>,
    /// The power is about to go, so no sync gets done.
    pub is_dying: bool,
    /// The calls that an error has hit.
    pub hits: u64,
    /// The interfaces that the program has asked for in vain.
    pub refused: BTreeSet<&'static str>,
    /// `None` if it never loses power.
    pub record: Option<Record>,
}

impl State {
    pub fn must_wait(&self, call: &Call) -> bool {
        call.syncs() && (self.is_dying || self.error == Some(DiskError::Stalled))
    }

    fn error_for(&mut self, call: &Call) -> Option<Errno> {
        if let (Call::Sync(sync), Some(record)) = (call, &mut self.record) {
            return record.sync_fails(sync, self.error == Some(DiskError::FailingSyncs)).then_some(Errno::EIO);
        }
        match (self.error?, call) {
            // Without a record no page can be given up, so a retry must fail as well.
            (DiskError::FailingSyncs, _) if call.syncs() => Some(Errno::EIO),
            (DiskError::FailingWrites, Call::Write(_)) => Some(Errno::EIO),
            (DiskError::Full, Call::Write(Write { file, range, .. })) if range.end > file.length => Some(Errno::ENOSPC),
            (DiskError::Full, Call::Allocate { needs_space: true, .. }) => Some(Errno::ENOSPC),
            _ => None,
        }
    }

    pub fn answer(&mut self, thread: u32, call: &Call) -> Answer {
        if let Some(errno) = self.error_for(call) {
            self.hits += 1;
            return Answer::Fail(errno);
        }
        self.record.iter_mut().for_each(|record| record.take(thread, call));
        match call {
            // The record stands in for the real disk, whose syncs would only cost time.
            Call::Sync(_) if self.record.is_some() => Answer::Done,
            Call::Unfollowable(interface) => {
                self.refused.insert(interface);
                Answer::Fail(Errno::ENOSYS)
            }
            _ => Answer::Proceed,
        }
    }
}
