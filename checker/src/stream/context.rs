//! What the work on every key draws on.

use crate::history::{Annotation, Datum, Entry, Error, History, Names, in_order};
use crate::linearizability::{Incremental, RESEND};
use crate::options::Limits;
use crate::report::{Anomaly, Method, Verdict};
use crate::spool::Spool;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// One key gets this long in one look. What takes longer waits for the end, or until the key has doubled.
const LOOK_TIMEOUT: Duration = Duration::from_secs(1);

/// Settings that trade time for memory. No verdict depends on them.
#[derive(Clone, Copy)]
pub(super) struct Tuning {
    /// A history that weighs no more is checked whole at its end.
    pub short_weight: u64,
    /// A longer one is looked at each time that it has gained this much.
    pub look_weight: u64,
    /// The events after which an idle key's window goes to the spool.
    pub rest_after: u32,
    /// The operations that may wait for one on their key that is still open. The keys in use share it.
    pub patience: usize,
    /// The old operations of unknown outcome that a window tries first.
    pub recent_unknowns: usize,
    /// The operations that are worth holding in memory at once.
    pub many_ops: usize,
    /// Where operations are spooled in order, the bytes that they may take until then, and so may each of the checker's
    /// own lists.
    pub room: usize,
}

impl Tuning {
    pub const USUAL: Tuning = Tuning {
        short_weight: 32 << 20,
        look_weight: 16 << 20,
        rest_after: 20_000,
        patience: 200_000,
        recent_unknowns: 256,
        many_ops: 300_000,
        room: 4 << 20,
    };

    /// Takes a few operations down every path that a billion would.
    pub const LEAST_MEMORY: Tuning = Tuning {
        short_weight: 0,
        look_weight: 0,
        rest_after: 6,
        patience: 6,
        recent_unknowns: 1,
        many_ops: 12,
        room: 600,
    };
}

/// Why a key could not be looked at.
#[derive(derive_more::From)]
pub(super) enum LookError {
    /// The rest of the history decides how one of its operations is to be read.
    NeedsWhole,
    /// The model does not take the operation on `line`, which is in `part`.
    Refused { line: usize, part: Box<History> },
    /// The check itself went wrong.
    #[from]
    Failed(Error),
}

pub(super) struct Context<'a> {
    pub model: &'a Incremental,
    pub names: &'a Names,
    pub spool: &'a Spool,
    pub tuning: Tuning,
    /// The time left for looks that decide nothing.
    pub spare_time: &'a Mutex<Duration>,
}

/// Some of a key's operations, in order, and what the check says of them.
pub(super) struct Attempt<'e> {
    pub entries: Vec<&'e Entry>,
    pub method: Method,
    pub conclusion: Conclusion,
}

pub(super) enum Conclusion {
    /// A linearization, as positions among the entries.
    Valid(Vec<u32>),
    Unknown,
    Invalid {
        anomaly: Box<Anomaly>,
        notes: Vec<String>,
    },
}

impl Context<'_> {
    fn part(&self, entries: &[&Entry]) -> Result<History, LookError> {
        let part = self.model.part(self.names.operations(entries.iter().copied()));
        if part.operations.iter().all(|op| self.model.reads_alike(op)) { Ok(part) } else { Err(LookError::NeedsWhole) }
    }

    /// Refuses what a whole check would refuse, among operations that need no verdict.
    pub fn validate(&self, entries: &[&Entry]) -> Result<(), LookError> {
        let part = self.part(entries)?;
        self.model.validate(&part).map_err(|error| look_error(error, part))
    }

    /// Judges operations that follow the moment at which the key held `start`.
    pub fn try_from<'e>(&self, start: &Datum, entries: Vec<&'e Entry>) -> Result<Attempt<'e>, LookError> {
        let entries = in_order(entries);
        if let Some((method, order)) = self.model.prove(&entries, start) {
            return Ok(Attempt { entries, method, conclusion: Conclusion::Valid(order) });
        }
        let part = self.part(&entries)?;
        self.judge(entries, part, start)
    }

    /// Judges operations from the key's beginning, with the annotations that help to explain an anomaly.
    pub fn try_to_refute<'e>(&self, entries: impl IntoIterator<Item = &'e Entry>) -> Result<Attempt<'e>, LookError> {
        let entries = in_order(entries);
        let mut part = self.part(&entries)?;
        part.annotations = resends_since(self.spool, entries[0].call)?;
        self.judge(entries, part, &self.model.initial())
    }

    fn judge<'e>(&self, entries: Vec<&'e Entry>, part: History, start: &Datum) -> Result<Attempt<'e>, LookError> {
        let spare_time = || self.spare_time.lock().expect("no holder panics");
        let timeout = LOOK_TIMEOUT.min(*spare_time());
        let memory = self.model.options.limits.memory / rayon::current_num_threads();
        let began = Instant::now();
        let report = self.model.check(&part, start, Limits { timeout, memory, ..Limits::default() });
        let mut report = report.map_err(|error| look_error(error, part))?;
        if report.verdict == Verdict::Unknown {
            let mut left = spare_time();
            *left = left.saturating_sub(began.elapsed());
        }
        let conclusion = match report.anomalies.pop() {
            Some(anomaly) => Conclusion::Invalid { anomaly: Box::new(anomaly), notes: report.notes },
            None if report.verdict == Verdict::Valid => {
                Conclusion::Valid(std::mem::take(&mut report.keys[0].linearization))
            }
            None => Conclusion::Unknown,
        };
        Ok(Attempt { entries, method: report.keys[0].method, conclusion })
    }
}

/// The only annotations that an explanation draws on.
pub(super) fn resends_since(spool: &Spool, position: u32) -> Result<Vec<Annotation>, Error> {
    spool.annotations(position, |f| f == RESEND)
}

fn look_error(error: Error, part: History) -> LookError {
    match error {
        Error::Line { line, .. } => LookError::Refused { line, part: Box::new(part) },
        Error::Input(_) => LookError::Refused { line: 0, part: Box::new(part) },
        Error::Internal(_) => LookError::Failed(error),
    }
}
