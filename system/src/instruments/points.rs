//! The failpoints' names.

super::named::named! {
    /// A place at which the harness can stop a node. The first word of its name is its area.
    Point {
        VoteBeforeSave = "vote-before-save",
        VoteAfterSave = "vote-after-save",
        VoteBeforeAnswer = "vote-before-answer",
        LogBeforeWrite = "log-before-write",
        LogBeforeSync = "log-before-sync",
        LogAfterSync = "log-after-sync",
        LogSegmentCreated = "log-segment-created",
        LogBeforeAnswer = "log-before-answer",
        LogAfterCommit = "log-after-commit",
        TruncationBefore = "truncation-before",
        TruncationAfter = "truncation-after",
        SnapshotBeforeSync = "snapshot-before-sync",
        SnapshotBeforeRename = "snapshot-before-rename",
        SnapshotSaved = "snapshot-saved",
        SnapshotBeforePurge = "snapshot-before-purge",
        SnapshotAfterPurge = "snapshot-after-purge",
        InstallChunk = "install-chunk",
        InstallBeforeSave = "install-before-save",
        InstallSaved = "install-saved",
        InstallBeforeAnswer = "install-before-answer",
        MoveConfigured = "move-configured",
        MoveChunkRead = "move-chunk-read",
        MoveChunkPulled = "move-chunk-pulled",
        MoveChunkInstalled = "move-chunk-installed",
        MoveChangesPulled = "move-changes-pulled",
        MoveBeforeFreeze = "move-before-freeze",
        MoveFrozen = "move-frozen",
        MoveChangesInstalled = "move-changes-installed",
        MoveBeforeDelete = "move-before-delete",
        MoveDeleted = "move-deleted",
        MoveBeforeSettle = "move-before-settle",
    }
}

impl Point {
    /// Such as `vote` or `move`.
    pub fn area(self) -> &'static str {
        self.name().split('-').next().unwrap_or_default()
    }
}
