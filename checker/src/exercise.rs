//! Whether a key's operations could have shown anything to be wrong.

/// What succeeded on a key. Writes that nobody reads prove nothing, and neither do reads of a key that never
/// held anything but its initial value: a system that stores nothing would give the same answers.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Exercise {
    pub has_read: bool,
    /// Some operation wrote or found another value than the initial one.
    pub has_change: bool,
}

impl Exercise {
    pub const FULL: Exercise = Exercise { has_read: true, has_change: true };

    /// Of an operation that succeeded, given the value that it found and the one that it wrote.
    pub fn of<V: PartialEq>(found: Option<V>, written: Option<V>, initial: V) -> Exercise {
        let has_read = found.is_some();
        Exercise { has_read, has_change: found.into_iter().chain(written).any(|value| value != initial) }
    }

    /// Of all of a key's operations. It looks no further than it must.
    pub fn of_all(ops: impl IntoIterator<Item = Exercise>) -> Exercise {
        let mut all = Exercise::default();
        for op in ops {
            all = all.with(op);
            if all.proves_something() {
                break;
            }
        }
        all
    }

    pub fn with(self, other: Exercise) -> Exercise {
        Exercise { has_read: self.has_read || other.has_read, has_change: self.has_change || other.has_change }
    }

    pub fn proves_something(self) -> bool {
        self.has_read && self.has_change
    }
}
