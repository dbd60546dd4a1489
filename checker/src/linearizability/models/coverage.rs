//! Whether a history's operations could have shown anything to be wrong.

use crate::history::{NEVER, Value};
use crate::linearizability::subhistory::Timed;
use foldhash::HashMap;
use std::hash::Hash;

/// What has succeeded so far. Writes that nobody reads prove nothing, and neither do reads of a key that never changed.
/// A read of an unset key must also have begun after a write to it was acknowledged, since a system that stores
/// nothing would otherwise give the same answers.
#[derive(Default)]
pub(crate) struct Coverage<K = Option<Value>> {
    pub proves_something: bool,
    /// For each key, when a write of another value than the initial one first ended, and when the last read began.
    keys: HashMap<K, (u32, u32)>,
}

impl<K: Eq + Hash> Coverage<K> {
    /// Takes in a success. `finds_change` says whether the value that it found, if it found one, differs from the
    /// initial one, and `writes_change` says so of the value that it wrote.
    pub fn add(&mut self, key: K, op: Timed<()>, starts_unset: bool, finds_change: Option<bool>, writes_change: bool) {
        let (first_change, last_read) = self.keys.entry(key).or_insert((NEVER, 0));
        if writes_change {
            *first_change = op.ret.min(*first_change);
        }
        if finds_change.is_some() {
            *last_read = if starts_unset { op.call.max(*last_read) } else { NEVER };
        }
        self.proves_something |= finds_change == Some(true) || last_read > first_change;
    }

    /// Why the history proves nothing, if it does not.
    pub fn lack(&self) -> Option<&'static str> {
        (!self.proves_something).then(|| match self.keys.values().any(|&(_, last_read)| last_read > 0) {
            true => "every read found the initial value, and none began after a write to its key had succeeded",
            false => "no read succeeded with a value",
        })
    }
}
