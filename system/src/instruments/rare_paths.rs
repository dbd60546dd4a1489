//! The names of the rare paths.

super::named::named! {
    /// A path that ordinary use seldom takes. Each replica counts it, also when it replays its log.
    Mark {
        DuplicateRepeated = "duplicate-repeated",
        DuplicateSuperseded = "duplicate-superseded",
        DuplicateEvicted = "duplicate-evicted",
        DuplicateForgotten = "duplicate-forgotten",
        WriteRefusedOnApply = "write-refused-on-apply",
        KeyDeleted = "key-deleted",
        CasRefused = "cas-refused",
        WriteBatchFull = "write-batch-full",
        AppendBatchFull = "append-batch-full",
        ReadBatchFull = "read-batch-full",
        CommitTimedOut = "commit-timed-out",
        AnswerWithheld = "answer-withheld",
        WitnessReplaced = "witness-replaced",
        LaterChunk = "later-chunk",
        WriteDuringCopy = "write-during-copy",
        LaterChanges = "later-changes",
        DeleteCaughtUp = "delete-caught-up",
        FrozenBehind = "frozen-behind",
        StaleStep = "stale-step",
        ShardParked = "shard-parked",
        LogTruncated = "log-truncated",
        SegmentRolled = "segment-rolled",
        SegmentRemoved = "segment-removed",
        TornTail = "torn-tail",
        SnapshotLoaded = "snapshot-loaded",
        SnapshotInstalled = "snapshot-installed",
        LaterSnapshotChunk = "later-snapshot-chunk",
        SnapshotResumed = "snapshot-resumed",
        PowerCutRehearsed = "power-cut-rehearsed",
    }
}
