//! How much time and memory a check may use.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// Past a limit, the keys still undecided get the verdict "unknown".
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// For the whole check. The default is 60 seconds.
    pub timeout: Duration,
    /// Bytes for the states that searches remember, beyond the history itself. The default is 2 GiB.
    pub memory: usize,
    /// Keep a clone to watch the check from another thread.
    pub progress: Progress,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { timeout: Duration::from_secs(60), memory: 2 << 30, progress: Progress::default() }
    }
}

/// How far a check has got.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<[AtomicUsize; 2]>);

impl Progress {
    /// The keys decided, and the keys in all.
    pub fn keys(&self) -> (usize, usize) {
        (self.0[0].load(Ordering::Relaxed), self.0[1].load(Ordering::Relaxed))
    }

    pub(crate) fn start(&self, keys: usize) {
        self.0[0].store(0, Ordering::Relaxed);
        self.0[1].store(keys, Ordering::Relaxed);
    }

    pub(crate) fn advance(&self) {
        self.0[0].fetch_add(1, Ordering::Relaxed);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exhausted {
    Time,
    Memory,
    /// Only the steps allowed to one attempt. The caller tries something else.
    Steps,
}

/// One key's share of the limits.
#[derive(Clone)]
pub(crate) struct Budget {
    deadline: Instant,
    memory: usize,
    steps_left: u64,
}

impl Budget {
    pub fn new(deadline: Instant, memory: usize) -> Budget {
        Budget { deadline, memory, steps_left: u64::MAX }
    }

    pub fn with_steps(&self, steps: u64) -> Budget {
        Budget { steps_left: steps, ..*self }
    }

    /// For shrinking a witness, which must not hold up a verdict that is already certain.
    pub fn for_evidence(&self) -> Budget {
        Budget::new(Instant::now() + Duration::from_millis(500), self.memory)
    }

    pub fn check_time(&self) -> Result<(), Exhausted> {
        if Instant::now() > self.deadline { Err(Exhausted::Time) } else { Ok(()) }
    }

    /// Counts one step of a search that now holds about `bytes`.
    pub fn step(&mut self, bytes: usize) -> Result<(), Exhausted> {
        self.steps_left = self.steps_left.checked_sub(1).ok_or(Exhausted::Steps)?;
        if bytes > self.memory {
            return Err(Exhausted::Memory);
        }
        if self.steps_left.is_multiple_of(1024) { self.check_time() } else { Ok(()) }
    }
}
