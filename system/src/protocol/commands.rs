//! What a log entry holds, and what applying it gives.

use crate::controller::{Change, ChangeResult, Registration};
use crate::duplicates::{Receipt, WriteId};
use crate::group::{MigrationStep, NotServing, Write, WriteResult};
use crate::ids::Key;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    /// Shared, because each follower and the state machine take a copy of the entry.
    Writes(Arc<[(WriteId, Key, Write)]>),
    Step(MigrationStep),
    Change(WriteId, Change),
    Register(Registration),
}

/// openraft prints commands in its messages, and users' data does not belong in logs.
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("command")
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Applied {
    Nothing,
    Wrote(Vec<Result<Receipt<WriteResult>, NotServing>>),
    Changed(Receipt<ChangeResult>),
    Registered(Result<(), String>),
}
