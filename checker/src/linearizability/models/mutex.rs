//! A lock that anyone may release.

use super::custom::BySearch;
use super::keys::Keys;
use crate::history::{Error, Operation, Result};
use crate::linearizability::search::StateMachine;
use crate::linearizability::subhistory::Describe;
use crate::report::{Report, Verdict};

struct Mutex;

/// A state says whether the lock is held, and an operation is the state that it leads to.
impl StateMachine<bool> for Mutex {
    type State = bool;

    fn initial(&self) -> bool {
        false
    }

    fn step(&self, held: &bool, acquires: &bool) -> impl IntoIterator<Item = bool> {
        (held != acquires).then_some(*acquires)
    }

    fn interchangeable(&self, one: &bool, other: &bool) -> bool {
        one == other
    }

    fn show(&self, held: &bool) -> String {
        if *held { "held" } else { "free" }.into()
    }
}

pub(super) fn check(keys: &Keys, describe: Describe) -> Result<Report> {
    if !keys.options.initial.is_null() {
        return Err(Error::Input("a mutex starts free, and takes no initial value".into()));
    }
    let report = check_locks(keys, describe)?;
    if let Some(op) = second_name(keys)
        && let Ok(by_name) = check_locks(&Keys { paired: true, ..*keys }, describe)
        && by_name.verdict != report.verdict
        && (by_name.verdict == Verdict::Valid || by_name.keys.len() < keys.history.operations.len())
    {
        return Err(op.input_error(
            "this value could name a second lock, and the verdict depends on it; \
             say which with --independent or --independent=false",
        ));
    }
    Ok(report)
}

fn check_locks(keys: &Keys, describe: Describe) -> Result<Report> {
    let split = keys.split(|view| view.not_refused().map(|()| Some(view.f == "acquire")))?;
    let mut report = keys.check(&split, &BySearch { machine: Mutex, describe })?;
    if !keys.options.allow_empty {
        let was_held = split.iter().flat_map(|key| &key.ops).any(|op| op.is_ok() && op.op);
        report.doubt_as_vacuous((!was_held).then_some("no acquire succeeded"));
    }
    Ok(report)
}

/// The first operation with another value than the first, if values could be the names of locks and nobody has said.
fn second_name<'h>(keys: &Keys<'h>) -> Option<&'h Operation> {
    let operations = &keys.history.operations;
    let is_settled = keys.paired || keys.options.independent.or(keys.history.conventions.independent).is_some();
    let could_be_names = operations.iter().all(|op| op.input.key.is_none() && !op.input.value.is_null());
    let names_holders = operations.iter().all(|op| op.input.value == op.process);
    let second = operations.iter().find(|op| op.input.value != operations[0].input.value);
    second.filter(|_| !is_settled && could_be_names && !names_holders)
}
