//! A lock that anyone may release.

use super::{custom::BySearch, keys::Keys};
use crate::finding::Describe;
use crate::judge::judge;
use crate::search::Machine;
use crate::{Error, Report};

struct Mutex;

/// Both the state and an operation are "held": an operation is the state that it leads to.
impl Machine<bool> for Mutex {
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

pub(super) fn check(keys: &Keys, describe: Describe) -> Result<Report, Error> {
    if !keys.options.initial.is_null() {
        return Err(Error::Input("a mutex starts free, and takes no initial value".into()));
    }
    let split = keys.split(|view| view.not_refused().map(|()| Some(view.f == "acquire")))?;
    let operations = &keys.history.operations;
    let by_search = BySearch { machine: Mutex, describe };
    let mut report = judge(operations, &split, &by_search, &keys.options.limits, keys.options.allow_empty)?;
    let values_differ = operations.iter().any(|op| op.input.value != operations[0].input.value);
    let could_be_keys = operations.iter().all(|op| op.input.key.is_none() && !op.input.value.is_null());
    if !keys.paired && values_differ && could_be_keys {
        report
            .notes
            .push("all operations were taken to be on one lock; if their values name locks, use --independent".into());
    }
    Ok(report)
}
