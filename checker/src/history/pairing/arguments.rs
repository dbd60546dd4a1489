//! What a write wrote, when its invocation and its `ok` do not say the same.
//!
//! Some recorders learn part of the value, such as its version, only from the answer. They invoke
//! with nil in its place.

use crate::history::error::RepeatedWarning;
use crate::history::{Datum, Operation, Result, brief, fits};
use foldhash::HashSet;
use serde_json::Value;

/// Whether the completion adds nothing: it leaves parts out, says `true`, or drops the key.
fn only_confirms(invoked: &Value, completed: &Value) -> bool {
    let keyed = |value: &Value| value.as_array().is_some_and(|parts| parts.len() == 2);
    let says_true = *completed == true || (keyed(completed) && completed[0] == invoked[0] && completed[1] == true);
    fits(completed, invoked) || (says_true && !fits(invoked, completed)) || (keyed(invoked) && invoked[1] == *completed)
}

#[derive(Clone, Default)]
pub(super) struct Arguments {
    /// The positions of the writes whose completion says more than their invocation.
    unfilled: Vec<usize>,
    /// The positions of the writes that were invoked with no `value` field.
    pub valueless: Vec<usize>,
    /// What completed a write of something else, such as "OK". It is no write's value.
    acknowledgements: HashSet<Value>,
    pub disagreements: RepeatedWarning,
}

impl Arguments {
    /// Whether every write's value is that of its invocation.
    pub fn are_as_invoked(&self) -> bool {
        self.unfilled.is_empty() && self.valueless.is_empty()
    }

    /// Looks at an operation that has just succeeded on `line`, with another value than it was invoked with.
    pub fn compare(&mut self, position: usize, f: &str, invoked: &Datum, completed: &Datum, line: usize) {
        if !matches!(f, "write" | "cas" | "put" | "append") {
            return;
        }
        let invoked = &invoked.unpack();
        let completed = &completed.unpack();
        if fits(invoked, completed) {
            self.unfilled.push(position);
            return;
        }
        if !completed.is_array() && !completed.is_null() && self.acknowledgements.len() < 64 {
            self.acknowledgements.insert(completed.clone());
        }
        if !only_confirms(invoked, completed) {
            self.disagreements.add(line, || {
                let (invoked, completed) = (brief(invoked), brief(completed));
                format!("the {f} was invoked with {invoked} and completes with {completed}; {invoked} counts")
            });
        }
    }

    /// Fills in what the invocations left nil, and returns whether there was anything.
    pub fn fill_in(&self, operations: &mut [Operation]) -> Result<bool> {
        let mut filled = false;
        for &position in &self.unfilled {
            let op = &mut operations[position];
            if let Some(completed) = op.output().filter(|completed| !self.acknowledgements.contains(completed)) {
                op.input.value = completed.clone();
                filled = true;
            }
        }
        let lacks_value = |op: &&Operation| op.input.value.is_null() && (!filled || op.output().is_some());
        if let Some(op) = self.valueless.iter().map(|&position| &operations[position]).find(lacks_value) {
            return Err(op.input_error("the write has no value"));
        }
        Ok(filled)
    }
}
