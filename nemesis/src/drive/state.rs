//! One disk: what ails it, and so how each call is answered.

use super::calls::Call;
use super::record::Record;
use crate::seccomp::Answer;
use crate::system::Ailment;
use nix::errno::Errno;
use std::collections::BTreeSet;

#[derive(Default)]
pub(super) struct State {
    pub ailment: Option<Ailment>,
    /// The power is about to go, so no sync gets done.
    pub is_dying: bool,
    /// The calls that an ailment has hit.
    pub hits: u64,
    /// The interfaces that the program has asked for in vain.
    pub refused: BTreeSet<&'static str>,
    /// `None` if it never loses power.
    pub record: Option<Record>,
}

impl State {
    pub fn must_wait(&self, call: &Call) -> bool {
        let syncs = matches!(call, Call::Sync(_) | Call::Write { is_synchronous: true, .. });
        syncs && (self.is_dying || self.ailment == Some(Ailment::Stalled))
    }

    fn error_for(&self, call: &Call) -> Option<Errno> {
        match (self.ailment?, call) {
            (Ailment::FailingSyncs, Call::Sync(_) | Call::Write { is_synchronous: true, .. }) => Some(Errno::EIO),
            (Ailment::FailingWrites, Call::Write { .. }) => Some(Errno::EIO),
            (Ailment::Full, Call::Write { file, range, .. }) if range.end > file.length => Some(Errno::ENOSPC),
            (Ailment::Full, Call::Allocate { rewrites: false, .. }) => Some(Errno::ENOSPC),
            _ => None,
        }
    }

    pub fn answer(&mut self, call: &Call) -> Answer {
        if let Some(errno) = self.error_for(call) {
            self.hits += 1;
            return Answer::Fail(errno);
        }
        self.record.iter_mut().for_each(|record| record.take(call));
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
