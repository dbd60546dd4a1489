//! Whether a key's operations could have shown anything to be wrong.

/// What succeeded on a key. Writes that nobody reads prove nothing, and neither do reads of a key that never
/// held anything but its initial value: a system that stores nothing would give the same answers.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Coverage {
    pub has_read: bool,
    /// Some operation wrote or found another value than the initial one.
    pub has_change: bool,
}

impl Coverage {
    pub const FULL: Coverage = Coverage { has_read: true, has_change: true };

    /// The coverage of one operation that succeeded, given the value that it found and the one that it wrote.
    pub fn of<V: PartialEq>(found: Option<V>, written: Option<V>, initial: V) -> Coverage {
        let has_read = found.is_some();
        Coverage { has_read, has_change: found.into_iter().chain(written).any(|value| value != initial) }
    }

    /// The coverage of all of a key's operations. It stops as soon as they prove something.
    pub fn of_all(ops: impl IntoIterator<Item = Coverage>) -> Coverage {
        let mut all = Coverage::default();
        for op in ops {
            all = all.with(op);
            if all.proves_something() {
                break;
            }
        }
        all
    }

    pub fn with(self, other: Coverage) -> Coverage {
        Coverage { has_read: self.has_read || other.has_read, has_change: self.has_change || other.has_change }
    }

    pub fn proves_something(self) -> bool {
        self.has_read && self.has_change
    }
}
