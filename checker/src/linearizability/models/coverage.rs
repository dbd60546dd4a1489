//! Whether a history's operations could have shown anything to be wrong.

use crate::history::{NEVER, Value};
use foldhash::HashMap;
use std::hash::Hash;
use std::ops::Range;

/// What has succeeded so far. Writes that nobody reads prove nothing, and neither does a read of the initial value
/// that began before any write to its key was acknowledged: a system that stores nothing would give the same answers.
#[derive(Default)]
pub(crate) struct Coverage<K = Option<Value>> {
    pub proves_something: bool,
    /// For each key, when a write of another value than the initial one first ended, and when the last read began.
    keys: HashMap<K, (u32, u32)>,
}

impl<K: Eq + Hash> Coverage<K> {
    /// Takes in a success that ran during these moments. The flags say whether the value that it found, if it found
    /// one, and the value that it wrote differ from the initial one.
    pub fn add(&mut self, key: K, during: Range<u32>, finds_change: Option<bool>, writes_change: bool) {
        let (first_change, last_read) = self.keys.entry(key).or_insert((NEVER, 0));
        *first_change = if writes_change { during.end.min(*first_change) } else { *first_change };
        *last_read = if finds_change.is_some() { during.start.max(*last_read) } else { *last_read };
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
