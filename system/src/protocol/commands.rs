//! What a log entry holds, and what applying it gives.

use crate::controller::{Change, ChangeResult, Registration};
use crate::duplicates::{Receipt, WriteId};
use crate::group::{KeyWrite, MigrationStep, NotServing, WriteResult};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// openraft prints commands in its messages, and users' data does not belong in logs.
#[derive(Clone, Debug, Serialize, Deserialize, derive_more::Display)]
#[display("command")]
pub(crate) enum Command {
    /// Shared, because each follower and the state machine take a copy of the entry.
    Writes(Arc<[KeyWrite]>),
    Step(MigrationStep),
    Change(WriteId, Change),
    Register(Registration),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Applied {
    Nothing,
    Wrote(Vec<Result<Receipt<WriteResult>, NotServing>>),
    Changed(Receipt<ChangeResult>),
    Registered(Result<(), String>),
}
