//! Recognises an anomaly that may only be a starting value which the check was not told.

use super::versioned::Versioned;
use crate::linearizability::subhistory::{Subhistory, Timed, Violation};

/// The culprit, if nothing is known of the value from before it began.
pub(crate) fn first_observer<'a, T: Versioned>(key: &'a Subhistory<T>, found: &Violation) -> Option<&'a Timed<T>> {
    let culprit = key.ops.iter().find(|op| op.id == found.culprit && op.op.is_observer())?;
    key.ops.iter().all(|op| op.ret > culprit.call).then_some(culprit)
}
