//! What a run finds out about how long its system takes to replace a leader.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant};

/// The longest wait for a new leader. The slowest defaults in common use are 30 s.
const TIMEOUT: Duration = Duration::from_secs(45);
/// The longest wait for writes to succeed again, under a new leader or where the system names none.
const TIMEOUT_FOR_WRITES: Duration = Duration::from_secs(20);

/// The failovers of one run. Clones share everything.
#[derive(Clone, Default)]
pub struct Failovers(Rc<Shared>);

#[derive(Default)]
struct Shared {
    /// By fault, since a system may notice a dead leader at once and a silent one only after a timeout.
    records: RefCell<BTreeMap<String, Record>>,
    /// For each node, when the latest write that it acknowledged was invoked.
    writes: RefCell<HashMap<String, Instant>>,
    /// Set once a new leader has been given no write, as happens when clients keep to the old one.
    lacks_first_write: Cell<bool>,
}

#[derive(Default)]
struct Record {
    longest: Option<Duration>,
    /// Set once a wait has been in vain.
    missed: Option<Miss>,
}

/// A fault under which the system never failed over.
#[derive(Clone, Copy)]
pub struct Miss {
    /// Whether the system names its leader. If not, all that was seen is that writes did not succeed again.
    pub names_leader: bool,
    /// The longest that the run waited.
    pub waited: Duration,
}

impl Failovers {
    /// Hears that a node has acknowledged a write. Where no leader is named, that is how a failover shows.
    pub fn note_write(&self, node: &str, invoked: Instant) {
        let mut writes = self.0.writes.borrow_mut();
        match writes.get_mut(node) {
            Some(latest) => *latest = invoked.max(*latest),
            None => drop(writes.insert(node.into(), invoked)),
        }
    }

    /// The faults that waited for a failover and never saw one.
    pub fn misses(&self) -> Vec<(String, Miss)> {
        let records = self.0.records.borrow();
        let never = records.iter().filter(|(_, record)| record.longest.is_none());
        never.filter_map(|(fault, record)| Some((fault.clone(), record.missed?))).collect()
    }

    /// The longest failover under any fault.
    pub fn longest(&self) -> Option<Duration> {
        self.0.records.borrow().values().filter_map(|record| record.longest).max()
    }

    pub(crate) fn longest_under(&self, fault: &str) -> Option<Duration> {
        self.0.records.borrow().get(fault)?.longest
    }

    pub(crate) fn has_seen_writes(&self) -> bool {
        !self.0.writes.borrow().is_empty()
    }

    /// Whether this node has acknowledged a write that began after `since`.
    pub(crate) fn has_written_at(&self, node: &str, since: Instant) -> bool {
        self.0.writes.borrow().get(node).is_some_and(|&invoked| invoked > since)
    }

    /// Whether a node other than these has acknowledged a write that began after `since`.
    pub(crate) fn has_written_without(&self, away: &[String], since: Instant) -> bool {
        self.0.writes.borrow().iter().any(|(node, &invoked)| invoked > since && !away.contains(node))
    }

    /// How long a step of this fault waits. The whole wait is spent in vain at most once.
    pub(crate) fn timeout(&self, fault: &str, names_leader: bool) -> Duration {
        let records = self.0.records.borrow();
        let has_missed = |record: &Record| record.missed.is_some();
        let never_fails_over = records.values().any(has_missed) && self.longest().is_none();
        if never_fails_over || records.get(fault).is_some_and(has_missed) {
            return 2 * self.longest_under(fault).unwrap_or_default();
        }
        if names_leader { TIMEOUT } else { TIMEOUT_FOR_WRITES }
    }

    /// How long a new leader gets to acknowledge a write. This wait too is spent in vain at most once.
    pub(crate) fn timeout_for_first_write(&self) -> Duration {
        if self.has_seen_writes() && !self.0.lacks_first_write.get() { TIMEOUT_FOR_WRITES } else { Duration::ZERO }
    }

    pub(crate) fn note_no_first_write(&self) {
        self.0.lacks_first_write.set(self.has_seen_writes());
    }

    pub(crate) fn note_failover(&self, fault: &str, took: Duration) {
        let mut records = self.0.records.borrow_mut();
        let record = records.entry(fault.into()).or_default();
        record.longest = record.longest.max(Some(took));
    }

    pub(crate) fn note_miss(&self, fault: &str, miss: Miss) {
        let mut records = self.0.records.borrow_mut();
        let waited = records.values().filter_map(|record| Some(record.missed?.waited)).fold(miss.waited, Duration::max);
        records.entry(fault.into()).or_default().missed = Some(Miss { waited, ..miss });
    }
}
