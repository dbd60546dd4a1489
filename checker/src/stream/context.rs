//! What the work on every key draws on.

use super::spool::Spool;
use crate::history::{Datum, Entry, Names, in_order};
use crate::model::{Piecemeal, Proof};
use crate::{Anomaly, Error, History, Limits, Method, Report, Verdict};
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// For one key in one look. What takes longer waits for the end, or until the key has doubled.
const LOOK_TIMEOUT: Duration = Duration::from_secs(1);

/// These trade time for memory, and no verdict depends on them.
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
}

impl Tuning {
    pub const USUAL: Tuning = Tuning {
        short_weight: 32 << 20,
        look_weight: 16 << 20,
        rest_after: 20_000,
        patience: 200_000,
        recent_unknowns: 256,
        many_ops: 300_000,
    };

    /// Takes a few operations down every path that a billion would.
    pub const LEAST_MEMORY: Tuning =
        Tuning { short_weight: 0, look_weight: 0, rest_after: 6, patience: 6, recent_unknowns: 1, many_ops: 12 };
}

/// Why a key could not be looked at.
pub(super) enum Setback {
    /// The rest of the history decides how one of its operations is to be read.
    NeedsWhole,
    /// The model does not take the operation on `line`, which is in `part`.
    Refused {
        line: usize,
        part: Box<History>,
    },
    Failed(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Setback {
        Setback::Failed(error)
    }
}

pub(super) struct Context<'a> {
    pub model: &'a Piecemeal,
    pub names: &'a Names,
    pub spool: &'a Spool,
    pub tuning: Tuning,
    /// The time left for looks that decide nothing.
    pub spare_time: &'a Mutex<Duration>,
}

/// Some of a key's operations, in order, and what the check says of them.
pub(super) struct Trial<'e> {
    pub entries: Vec<&'e Entry>,
    pub method: Method,
    pub finding: Finding,
}

pub(super) enum Finding {
    Valid(Proof),
    Unknown,
    Invalid { anomaly: Box<Anomaly>, notes: Vec<String> },
}

impl Finding {
    /// From the report on one key.
    fn of(mut report: Report) -> Finding {
        match report.anomalies.pop() {
            Some(anomaly) => Finding::Invalid { anomaly: Box::new(anomaly), notes: report.notes },
            None if report.verdict == Verdict::Valid => Finding::Valid(Proof {
                order: std::mem::take(&mut report.keys[0].linearization),
                exercise: report.exercise,
            }),
            None => Finding::Unknown,
        }
    }
}

impl Context<'_> {
    fn part(&self, entries: &[&Entry]) -> Result<History, Setback> {
        let part = self.model.part(self.names.operations(entries.iter().copied()));
        if part.operations.iter().all(|op| self.model.reads_alike(op)) { Ok(part) } else { Err(Setback::NeedsWhole) }
    }

    /// For operations that need no verdict, but that a whole check might refuse.
    pub fn vet(&self, entries: &[&Entry]) -> Result<(), Setback> {
        let part = self.part(entries)?;
        self.model.vet(&part).map_err(|error| setback(error, part))
    }

    /// Judges operations that follow the moment at which the key held `start`.
    pub fn try_from<'e>(
        &self,
        start: &Datum,
        entries: impl IntoIterator<Item = &'e Entry>,
    ) -> Result<Trial<'e>, Setback> {
        let entries = in_order(entries);
        if let Some(proof) = self.model.prove(&entries, start) {
            return Ok(Trial { entries, method: Method::Graph, finding: Finding::Valid(proof) });
        }
        let part = self.part(&entries)?;
        self.judge(entries, part, start)
    }

    /// Judges operations from the key's beginning, with the annotations that help to explain an anomaly.
    pub fn try_to_refute<'e>(&self, entries: impl IntoIterator<Item = &'e Entry>) -> Result<Trial<'e>, Setback> {
        let entries = in_order(entries);
        let mut part = self.part(&entries)?;
        part.annotations = self.spool.resends_since(entries[0].call)?;
        self.judge(entries, part, &self.model.initial())
    }

    fn judge<'e>(&self, entries: Vec<&'e Entry>, part: History, start: &Datum) -> Result<Trial<'e>, Setback> {
        let spare_time = || self.spare_time.lock().expect("no holder panics");
        let timeout = LOOK_TIMEOUT.min(*spare_time());
        let memory = self.model.options().limits.memory / rayon::current_num_threads();
        let began = Instant::now();
        let report = match self.model.check(&part, start, Limits { timeout, memory, ..Limits::default() }) {
            Ok(report) => report,
            Err(error) => return Err(setback(error, part)),
        };
        if report.verdict == Verdict::Unknown {
            let mut left = spare_time();
            *left = left.saturating_sub(began.elapsed());
        }
        Ok(Trial { entries, method: report.keys[0].method, finding: Finding::of(report) })
    }
}

fn setback(error: Error, part: History) -> Setback {
    match error {
        Error::Line { line, .. } => Setback::Refused { line, part: Box::new(part) },
        Error::Input(_) => Setback::Refused { line: 0, part: Box::new(part) },
        Error::Internal(_) => Setback::Failed(error),
    }
}
