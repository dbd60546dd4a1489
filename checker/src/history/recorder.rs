//! Records a history from any number of threads or tasks.

use super::operation::{Call, NEVER, Operation, Outcome};
use super::whole::History;
use serde_json::Value;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Call [`Recorder::invoke`] just before each operation starts, and complete it just after it ends.
pub struct Recorder<I = Call, O = Value>(Mutex<Recording<I, O>>);

struct Recording<I, O> {
    operations: Vec<Operation<I, O>>,
    events: u32,
}

impl<I, O> Default for Recorder<I, O> {
    fn default() -> Self {
        Recorder(Mutex::new(Recording { operations: Vec::new(), events: 0 }))
    }
}

impl<I, O> Recorder<I, O> {
    /// An empty recording.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the lock and counts an event.
    fn next_event(&self) -> MutexGuard<'_, Recording<I, O>> {
        let mut recording = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        recording.events += 1;
        recording
    }

    /// Notes that `process` is about to start an operation.
    pub fn invoke(&self, process: i64, input: I) -> Pending<'_, I, O> {
        let mut recording = self.next_event();
        let (call, position) = (recording.events, recording.operations.len());
        let index = u64::from(call) - 1;
        recording.operations.push(Operation {
            input,
            outcome: Outcome::Info,
            process,
            index,
            line: call,
            call,
            ret: NEVER,
            detail: None,
            is_final: false,
            has_set: false,
        });
        Pending { recorder: self, position }
    }

    /// The history so far.
    pub fn finish(self) -> History<I, O> {
        History {
            operations: self.0.into_inner().unwrap_or_else(PoisonError::into_inner).operations,
            ..History::default()
        }
    }
}

/// An operation in progress. If it is dropped, its outcome is unknown.
#[must_use = "an operation that is never completed has an unknown outcome"]
pub struct Pending<'a, I, O> {
    recorder: &'a Recorder<I, O>,
    position: usize,
}

impl<I, O> Pending<'_, I, O> {
    /// It took effect, with this result.
    pub fn ok(self, output: O) {
        self.complete(Outcome::Ok(output));
    }

    /// It certainly did not take effect, and never will.
    pub fn fail(self) {
        self.complete(Outcome::Fail);
    }

    /// It may have taken effect, or may yet.
    pub fn info(self) {
        self.complete(Outcome::Info);
    }

    fn complete(self, outcome: Outcome<O>) {
        let Recording { operations, events } = &mut *self.recorder.next_event();
        (operations[self.position].outcome, operations[self.position].ret) = (outcome, *events);
    }
}
