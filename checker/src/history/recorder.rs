//! Records a history from any number of threads or tasks.

use super::operation::{Call, NEVER, Operation, Outcome};
use super::whole::History;
use serde_json::Value;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Call [`Recorder::invoke`] just before each operation starts, and complete it just after it ends.
pub struct Recorder<I = Call, O = Value>(Mutex<Recording<I, O>>);

/// The operations, and the number of events.
type Recording<I, O> = (Vec<Operation<I, O>>, u32);

impl<I, O> Default for Recorder<I, O> {
    fn default() -> Self {
        Recorder(Mutex::default())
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
        recording.1 += 1;
        recording
    }

    /// Notes that `process` is about to start an operation.
    pub fn invoke(&self, process: i64, input: I) -> Pending<'_, I, O> {
        let (operations, events) = &mut *self.next_event();
        let (call, ret, line, index, outcome) = (*events, NEVER, *events, u64::from(*events) - 1, Outcome::Info);
        let (detail, is_final, has_set) = Default::default();
        operations.push(Operation { input, outcome, process, index, line, call, ret, detail, is_final, has_set });
        Pending { recorder: self, position: operations.len() - 1 }
    }

    /// The history so far.
    pub fn finish(self) -> History<I, O> {
        let (operations, _) = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        History { operations, ..History::default() }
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
        let (operations, events) = &mut *self.recorder.next_event();
        (operations[self.position].outcome, operations[self.position].ret) = (outcome, *events);
    }
}
