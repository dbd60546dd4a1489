//! What a subreaper tells the harness, one JSON value a datagram.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Report {
    /// The first process has ended, with this status as `waitpid` gives it.
    FirstEnded(i32),
    /// The first process has exited, and this daemon now stands for the tree.
    Daemon(i32),
    /// The tree's service has ended by itself, with this status as `waitpid` gives it.
    Ended(i32),
}
