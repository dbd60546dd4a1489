//! Slows the writers of a shard whose move cannot catch up with them. Each answer to the new owner lets them write half
//! as much as it took away, so what is left shrinks until it fits in the last answer.
//!
//! None of this is replicated, and only the length of the shard's outage depends on it.

use crate::ShardId;
use crate::group::Handover;
use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

pub(super) struct Throttle {
    /// How long writers wait for a new owner that has stopped asking, the first time in a move.
    patience: Duration,
    shards: Mutex<BTreeMap<ShardId, Allowance>>,
}

struct Allowance {
    handover: Handover,
    /// A permit is a byte, and writers get theirs in the order in which they came.
    bytes: Arc<Semaphore>,
    patience: Duration,
    lapses: Instant,
}

impl Throttle {
    pub fn new(patience: Duration) -> Throttle {
        Throttle { patience, shards: Mutex::default() }
    }

    /// Notes that the new owner has taken this many bytes of changes. If it is stalled, the writers are slowed from now on.
    pub fn note_taken(&self, handover: Handover, bytes: usize, is_stalled: bool) {
        let (mut shards, now) = (self.shards.lock().unwrap(), Instant::now());
        let current = shards.get(&handover.shard).filter(|allowance| allowance.handover == handover);
        let (permits, patience) = match current {
            Some(allowance) if now < allowance.lapses => (allowance.bytes.clone(), allowance.patience),
            _ if !is_stalled => return,
            // Otherwise a move whose rounds take longer than the patience would never end.
            Some(lapsed) => (Arc::new(Semaphore::new(0)), 2 * lapsed.patience),
            None => {
                tracing::info!(shard = %handover.shard, config = %handover.config, "slowing a shard's writers");
                (Arc::new(Semaphore::new(0)), self.patience)
            }
        };
        // What was not used is not saved up, or a burst could undo many rounds.
        permits.add_permits((bytes / 2).saturating_sub(permits.available_permits()));
        shards.insert(handover.shard, Allowance { handover, bytes: permits, patience, lapses: now + patience });
    }

    /// Lets the writers go, once the shard is frozen.
    pub fn end(&self, shard: ShardId) {
        self.shards.lock().unwrap().remove(&shard).inspect(|allowance| allowance.bytes.close());
    }

    fn allowance(&self, shard: ShardId) -> Option<(Arc<Semaphore>, Instant)> {
        let shards = self.shards.lock().unwrap();
        let allowance = shards.get(&shard).filter(|allowance| Instant::now() < allowance.lapses)?;
        Some((allowance.bytes.clone(), allowance.lapses))
    }

    /// Whether a write may go ahead at once.
    pub fn admits(&self, shard: ShardId, bytes: impl FnOnce() -> u32) -> bool {
        self.allowance(shard).is_none_or(|(permits, _)| permits.try_acquire_many(bytes()).map(|it| it.forget()).is_ok())
    }

    /// Waits until a write may go ahead.
    pub async fn wait(&self, shard: ShardId, bytes: u32) {
        let Some((permits, _)) = self.allowance(shard) else { return };
        let mut turn = pin!(permits.acquire_many(bytes));
        while let Some((_, lapses)) = self.allowance(shard).filter(|(current, _)| Arc::ptr_eq(current, &permits)) {
            if let Ok(taken) = timeout_at(lapses, &mut turn).await {
                return taken.into_iter().for_each(|taken| taken.forget());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ConfigNum;
    use futures_util::FutureExt;

    const MOVE: Handover = Handover { config: ConfigNum(2), shard: ShardId(0) };

    fn is_done(waiting: &mut (impl Future + Unpin)) -> bool {
        waiting.now_or_never().is_some()
    }

    #[tokio::test]
    async fn writers_take_turns_at_half_of_what_a_stalled_move_takes() {
        let throttle = Throttle::new(Duration::from_secs(3600));
        throttle.note_taken(MOVE, 100, false);
        assert!(throttle.admits(MOVE.shard, || 1000), "a move that gains slows nobody");

        (0..3).for_each(|_| throttle.note_taken(MOVE, 100, true));
        assert!(throttle.admits(ShardId(1), || 1000) && !throttle.admits(MOVE.shard, || 51));
        let [mut large, mut small, mut late] = [120, 10, 1000].map(|bytes| Box::pin(throttle.wait(MOVE.shard, bytes)));
        for _ in 0..2 {
            assert!(!is_done(&mut large) && !is_done(&mut small) && !is_done(&mut late));
            throttle.note_taken(MOVE, 100, false);
        }
        assert!(is_done(&mut large) && is_done(&mut small) && !is_done(&mut late));
        throttle.end(MOVE.shard);
        assert!(is_done(&mut late));
    }

    #[tokio::test]
    async fn writers_go_on_when_the_new_owner_stops_asking_and_wait_longer_the_next_time() {
        let throttle = Throttle::new(Duration::from_millis(1));
        throttle.note_taken(MOVE, 100, true);
        throttle.wait(MOVE.shard, 1000).await;
        assert!(throttle.admits(MOVE.shard, || 1000));
        throttle.note_taken(MOVE, 100, true);
        assert_eq!(throttle.shards.lock().unwrap()[&MOVE.shard].patience, Duration::from_millis(2));
    }
}
