//! One message of a log, as one operation showed it.

use serde::{Deserialize, Serialize};

/// One message of a log, as one operation showed it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sighting {
    /// The `index` of the operation's invocation.
    pub op: u64,
    /// What the operation did with the message.
    pub seen: Seen,
    /// Where the message was, if that is known.
    pub offset: Option<i64>,
    /// The message as JSON, which is cut if it is long.
    pub message: String,
}

/// What an operation did with a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Seen {
    /// It sent it.
    Sent,
    /// It polled it.
    Polled,
    /// It should have polled it, and did not.
    Missed,
}
