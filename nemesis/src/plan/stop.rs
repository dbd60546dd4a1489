//! The signal to wind up.

use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

/// Tells everything in a run to wind up. Clones share one signal.
#[derive(Clone, Default)]
pub struct Stop(CancellationToken);

impl Stop {
    /// A signal that is given with this one, and can also be given alone.
    pub fn child(&self) -> Stop {
        Stop(self.0.child_token())
    }

    /// Gives the signal.
    pub fn now(&self) {
        self.0.cancel();
    }

    /// Whether it has been given.
    pub fn is_set(&self) -> bool {
        self.0.is_cancelled()
    }

    /// Waits for it.
    pub async fn wait(&self) {
        self.0.cancelled().await;
    }

    /// Waits until a time, and returns false at once if the signal comes first.
    pub async fn until(&self, time: Instant) -> bool {
        tokio::select! {
            biased;
            () = self.wait() => false,
            () = sleep_until(time) => true,
        }
    }
}
