//! The clock that a plan's steps start by. It stands still while a step takes longer than was planned, so that
//! later steps are put off, and overlap only as the plan has them do.

use crate::plan::stop::Stop;
use std::cell::Cell;
use std::time::Duration;
use tokio::time::{Instant, sleep, sleep_until};

/// How often a waiting step looks whether the clock goes again.
const POLL: Duration = Duration::from_millis(20);

/// A plan's clock, and what the load must wait for before it ends.
pub struct Pace {
    start: Instant,
    /// How long the clock has stood still, apart from the present stop.
    delay: Cell<Duration>,
    stopped_since: Cell<Instant>,
    /// How many steps keep the clock stopped, and how many keep the load going.
    stops: Cell<usize>,
    extensions: Cell<usize>,
    /// Time that tested nothing, which the load makes up for.
    wasted: Cell<Duration>,
}

impl Pace {
    pub(crate) fn starting_now() -> Pace {
        let (start, (delay, stops, extensions, wasted)) = (Instant::now(), Default::default());
        Pace { start, delay, stopped_since: Cell::new(start), stops, extensions, wasted }
    }

    /// How far the plan has been put off.
    pub fn delay(&self) -> Duration {
        self.delay.get() + if self.stops.get() > 0 { self.stopped_since.get().elapsed() } else { Duration::ZERO }
    }

    /// The time that the plan has got to.
    pub(crate) fn now(&self) -> Duration {
        self.start.elapsed().saturating_sub(self.delay())
    }

    /// When a time of the plan comes, unless the plan is put off further.
    pub(crate) fn instant_of(&self, time: Duration) -> Instant {
        self.start + time + self.delay()
    }

    /// Whether a time of the plan would have come by now if nothing had been put off.
    pub(crate) fn was_due(&self, time: Duration) -> bool {
        self.start.elapsed() >= time
    }

    /// Waits for a time of the plan, and returns false at once if the signal comes first.
    pub(crate) async fn until(&self, time: Duration, stop: &Stop) -> bool {
        let mut due = self.instant_of(time);
        while stop.until(due).await {
            if self.instant_of(time) <= Instant::now() {
                return true;
            }
            due = self.instant_of(time).max(Instant::now() + POLL);
        }
        false
    }

    /// Waits until `limit` has passed and no step needs the load. While some fault has had no effect, the steps
    /// that were put off get their turn too.
    pub async fn until_load_may_end(&self, limit: Duration, is_any_fault_untested: impl Fn() -> bool) {
        sleep_until(self.start + limit).await;
        while self.extensions.get() > 0
            || self.start.elapsed() < limit + self.wasted.get()
            || (Instant::now() < self.instant_of(limit) && is_any_fault_untested())
        {
            sleep(POLL).await;
        }
    }

    /// Puts every later step off, until the guard is dropped.
    pub(crate) fn stop_clock(&self) -> impl Sized {
        if self.stops.replace(self.stops.get() + 1) == 0 {
            self.stopped_since.set(Instant::now());
        }
        scopeguard::guard((), |()| {
            if self.stops.replace(self.stops.get() - 1) == 1 {
                self.delay.update(|delay| delay + self.stopped_since.get().elapsed());
            }
        })
    }

    /// Keeps the load going past its time limit, until the guard is dropped.
    pub(crate) fn extend_load(&self) -> impl Sized {
        self.extensions.update(|count| count + 1);
        scopeguard::guard((), |()| self.extensions.update(|count| count - 1))
    }

    pub(crate) fn make_up_for(&self, time: Duration) {
        self.wasted.update(|wasted| wasted + time);
    }
}
