//! What the completion of an operation on a log says beyond its outcome.

use super::datum::Datum;
use super::packed::Packed;
use serde::{Deserialize, Serialize};

/// Few operations have either field, so they are kept in a box.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LogFields {
    /// The value of a `fail` or an `info`, if it shows offsets or polled messages. Otherwise it is nil.
    pub partial: Datum,
    /// Jepsen's `rebalance-log`, a list of maps whose `keys` were given to the consumer or taken from it.
    pub rebalances: Datum,
}

impl LogFields {
    /// Whether a value starts with a log's step, as `[["poll"], ["send", key, message]]` does.
    pub fn has_steps(value: &Datum) -> bool {
        let first_name = || value.as_packed()?.items()?.next()?.items()?.next().and_then(Packed::as_str);
        matches!(first_name(), Some("send" | "poll"))
    }
}
