//! Second looks at a key that is known to be invalid, which only make its anomaly shorter or its name truer.

mod failed;
pub(crate) mod initial;
mod loss;
mod repeat;
mod stale;
pub(crate) mod trim;
mod twice;
mod versioned;

pub(crate) use loss::lost_for_good;
pub(crate) use versioned::{Context, RESEND, Versioned};

use super::subhistory::{Subhistory, Violation};

/// Whether a violation is one of those that losing a write leads to, and so says less than the loss itself.
pub(crate) fn may_follow_from_loss(found: &Violation) -> bool {
    !matches!(found.kind, "duplicate-append" | "duplicate-write")
}

/// A better explanation of what happened to a register or a string, if there is one.
pub(crate) fn rename<T: Versioned>(
    key: &Subhistory<T>,
    found: &Violation,
    context: &Context,
    linearize: repeat::Linearize<T>,
) -> Option<Violation> {
    let is_exact = matches!(found.kind, "duplicate-append" | "failed-write-seen" | "unwritten-value");
    if is_exact {
        return None;
    }
    twice::applied_twice(key, found, context)
        .or_else(|| failed::failed_write_seen(key, found, context))
        .or_else(|| repeat::applied_again(key, found, context, linearize))
        .or_else(|| stale::stale_read(key, found, context))
}
