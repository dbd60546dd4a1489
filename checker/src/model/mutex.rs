//! A lock that anyone may release.

use super::{custom::BySearch, keys::Keys};
use crate::judge::{Describe, judge};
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
    let split = keys.split(&["acquire", "release"], |view| view.not_refused().map(|()| Some(view.f == "acquire")))?;
    judge(keys.history, &split, &BySearch { machine: Mutex, describe }, &keys.options.limits)
}
