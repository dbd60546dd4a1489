//! How long the commands that move data between shards keep at it.

use anyhow::Result;
use std::time::{Duration, Instant};

/// Less than the time that a `reconfigure` command is given, so that the reason for a failure is told.
const PATIENCE: Duration = Duration::from_secs(25);
/// One move is over too soon to meet many operations.
const KEEP_MOVING: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Moves {
    began: Instant,
}

impl Moves {
    /// Succeeds if at least one move did.
    pub async fn make(mut move_one: impl AsyncFnMut(&Moves) -> Result<()>) -> Result<()> {
        let moves = Moves { began: Instant::now() };
        moves.insist(async || move_one(&moves).await).await?;
        let more = async {
            while moves.began.elapsed() < KEEP_MOVING && move_one(&moves).await.is_ok() {
                tokio::time::sleep(PAUSE).await;
            }
        };
        // A later move that a fault holds up must not hide that the first was made.
        _ = tokio::time::timeout_at((moves.began + PATIENCE).into(), more).await;
        Ok(())
    }

    /// Repeats a step that does no harm when it is repeated, since a fault may be in its way.
    pub async fn insist<T>(&self, mut step: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        loop {
            match step().await {
                Err(_) if self.began.elapsed() < PATIENCE => tokio::time::sleep(PAUSE).await,
                outcome => return outcome,
            }
        }
    }
}
