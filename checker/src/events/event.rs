//! One event of a run.

use super::note::Note;
use super::request::{Outcome, Request, Source};

/// One line of `history.jsonl`, to and from which it serialises.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// Its place in the file, from 0.
    pub index: u64,
    /// Nanoseconds from the start of the run.
    pub time: u64,
    /// What happened.
    pub kind: EventKind,
}

/// What happened.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "each field is described by its type")]
pub enum EventKind {
    /// A client is about to send a request.
    Invoke { process: i64, request: Request },
    /// A client has an answer, or has given up. After a success, the request's value is not kept in the file.
    Complete { process: i64, request: Request, outcome: Outcome, source: Source },
    /// The nemesis, the monitor or the harness has something to record.
    Note(Note),
}
