//! How much time and memory a check may use.

use super::memory::MemoryUse;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// How often a search measures the process's memory. A search that ends sooner never does.
const MEASURE_PERIOD: Duration = Duration::from_millis(20);
/// A search that holds less is not what fills the memory, and would free little by giving up.
const SMALL_SEARCH: usize = 8 << 20;
/// This is more than the searches take between two measurements.
const LEAST_SPARE: usize = 96 << 20;

/// The time and memory that a check may use. Past a limit, the keys still undecided get the verdict "unknown".
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The time for the whole check. The default is 60 seconds.
    pub timeout: Duration,
    /// Bytes for the states that searches remember, beyond the history itself. The default is 2 GiB.
    /// A search gives up sooner if the machine, a cgroup or `ulimit` leaves the process too little.
    pub memory: usize,
    /// Keep a clone to watch the check from another thread.
    pub progress: Progress,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { timeout: Duration::from_secs(60), memory: 2 << 30, progress: Progress::default() }
    }
}

impl Limits {
    /// When a check that begins now must end. A timeout too long for the clock is cut to one that nobody waits for.
    pub(crate) fn deadline(&self) -> Instant {
        Instant::now() + self.timeout.min(Duration::from_secs(u32::MAX.into()))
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
    /// What the system lets the process have, which can be less than [`Limits::memory`].
    SystemMemory,
    /// One attempt has used up its steps, so the caller tries something else.
    Steps,
}

impl Exhausted {
    /// Names the limit that was reached.
    pub fn in_words(self, limits: &Limits) -> String {
        match self {
            Exhausted::Memory => format!("the memory limit of {} MiB", limits.memory >> 20),
            Exhausted::SystemMemory => "the memory limit that the system sets for this process".into(),
            Exhausted::Time | Exhausted::Steps => format!("the timeout of {:?}", limits.timeout),
        }
    }
}

/// One key's share of the limits.
#[derive(Clone)]
pub(crate) struct Budget {
    deadline: Option<Instant>,
    memory: usize,
    /// How many searches run at once, each with that much memory.
    searches: usize,
    steps_left: u64,
    next_measurement: Option<Instant>,
    /// The least that the process has held at any measurement.
    least_resident: usize,
}

impl Budget {
    /// The budget of one among so many searches that share the memory.
    pub fn new(searches: usize, deadline: Instant, memory: usize) -> Budget {
        let (deadline, memory) = (Some(deadline), memory / searches);
        Budget { deadline, memory, searches, steps_left: u64::MAX, next_measurement: None, least_resident: usize::MAX }
    }

    pub fn with_steps(&self, steps: u64) -> Budget {
        Budget { steps_left: steps, next_measurement: None, ..*self }
    }

    pub fn without_deadline(&self) -> Budget {
        Budget { deadline: None, ..self.with_steps(u64::MAX) }
    }

    /// A short budget for shrinking a witness, which must not hold up a verdict that is already certain.
    pub fn for_evidence(&self) -> Budget {
        Budget::new(self.searches, Instant::now() + Duration::from_millis(500), self.memory * self.searches)
    }

    pub fn check_time(&self) -> Result<(), Exhausted> {
        if self.deadline.is_some_and(|deadline| Instant::now() > deadline) { Err(Exhausted::Time) } else { Ok(()) }
    }

    pub fn spend(&mut self, steps: u64) -> Result<(), Exhausted> {
        self.steps_left = self.steps_left.checked_sub(steps).ok_or(Exhausted::Steps)?;
        Ok(())
    }

    /// Counts one step of a search that now holds about `bytes`.
    pub fn step(&mut self, bytes: usize) -> Result<(), Exhausted> {
        self.spend(1)?;
        if bytes > self.memory {
            return Err(Exhausted::Memory);
        }
        if self.steps_left.is_multiple_of(1024) { self.measure(bytes) } else { Ok(()) }
    }

    /// A search can only estimate what it holds, least well for a user's own model, so the process is measured too.
    #[cold]
    fn measure(&mut self, estimate: usize) -> Result<(), Exhausted> {
        self.check_time()?;
        let now = Instant::now();
        if now < *self.next_measurement.get_or_insert(now + MEASURE_PERIOD) {
            return Ok(());
        }
        self.next_measurement = Some(now + MEASURE_PERIOD);
        let Some(memory) = MemoryUse::now() else { return Ok(()) };
        self.least_resident = self.least_resident.min(memory.resident);
        let growth = memory.resident - self.least_resident;
        let held = estimate.max(growth);
        if growth > SMALL_SEARCH.max(self.memory * self.searches) {
            Err(Exhausted::Memory)
        } else if held > SMALL_SEARCH && memory.spare() < held.max(LEAST_SPARE) {
            // The room that is left would not let its tables double once more.
            Err(Exhausted::SystemMemory)
        } else {
            Ok(())
        }
    }
}

/// What a list takes on the heap, with an eighth more since allocators round sizes up.
pub(crate) fn bytes_of<T>(list: &Vec<T>) -> usize {
    let bytes = list.capacity() * size_of::<T>();
    bytes + bytes / 8
}

/// Adds what the list grows by to `bytes`.
pub(crate) fn push_counting<T>(list: &mut Vec<T>, item: T, bytes: &mut usize) {
    let before = bytes_of(list);
    list.push(item);
    *bytes += bytes_of(list) - before;
}
