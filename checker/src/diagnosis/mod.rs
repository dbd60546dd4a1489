//! Second looks at a key that is known to be invalid, which only make its anomaly shorter or its name truer.

mod failed;
pub(crate) mod initial;
mod stale;
pub(crate) mod trim;
mod twice;
mod versioned;

pub(crate) use versioned::{RESEND, Surroundings, Versioned};

use crate::finding::{Key, Violation};

/// A better account of what happened to a register or a string, if there is one.
pub(crate) fn rename<T: Versioned>(key: &Key<T>, found: &Violation, around: &Surroundings) -> Option<Violation> {
    let is_exact = matches!(found.kind, "duplicate-append" | "failed-write-seen" | "unwritten-value");
    if is_exact {
        return None;
    }
    twice::applied_twice(key, found, around)
        .or_else(|| failed::failed_write_seen(key, found, around))
        .or_else(|| stale::stale_read(key, found, around))
}
