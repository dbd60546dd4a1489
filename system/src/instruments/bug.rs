//! Deliberate bugs, which measure the test suite. `shardkv` has no way to switch one on.
//!
//! Search for `Bug::` to find each one.

/// One deliberate mistake in the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum, derive_more::Display)]
#[display(rename_all = "kebab-case")]
pub enum Bug {
    /// A node that believes it leads reads without confirming
    StaleRead,
    /// The duplicate table does not move with the shard
    DedupLeftBehind,
    /// Snapshots omit the duplicate table
    DedupNotInSnapshot,
    /// The old owner deletes a shard after 5 s with no confirmation
    GcOnTimeout,
    /// A shard is served while it is still being pulled
    ServeBeforeArrival,
    /// Ownership is checked when proposing, not when applying
    UncheckedOwner,
    /// Any controller node answers a query from its own copy
    LocalConfigQuery,
    /// Unreachable voters count as agreeing
    QuorumOfLiving,
    /// The log acknowledges at once and syncs every 200 ms
    AckBeforeSync,
    /// The client reports an unknown outcome as certainly not done
    TimeoutAsFailure,
    /// MapReduce: a timer that was not cancelled puts a done task back to pending
    TimeoutOverwritesDone,
    /// MapReduce: workers write their output in place
    PartialOutput,
    /// A moving shard's last changes are read just before it is frozen, and not after
    ChangesBeforeFreeze,
    /// A moving shard's newest event does not move with it
    EventsLeftBehind,
}
