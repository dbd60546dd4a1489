//! The verdict on a history, and on each of its keys.

use super::anomaly::Anomaly;
use super::summary::Summary;
use crate::history::{Compact, History, Outcome};
use serde::{Deserialize, Serialize};
use std::fmt;

/// Where one history can have any number of anomalies of a kind, this many are explained, and the rest counted.
pub(crate) const MOST_OF_A_KIND: usize = 200;

/// Ordered so that the verdict on several keys or runs is the greatest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    /// An order was found, and replayed, that explains every operation.
    Valid,
    /// Nothing was proved.
    #[default]
    Unknown,
    /// No order explains the operations.
    Invalid,
}

/// The result of a check.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The verdict on the whole history.
    pub verdict: Verdict,
    /// How its operations ended.
    pub ops: Counts,
    /// Losses first, and otherwise the earliest first. A linearizability model gives one for each invalid key.
    pub anomalies: Vec<Anomaly>,
    /// The verdict on each key. A report that is read back from JSON has none.
    #[serde(skip_deserializing)]
    pub keys: Vec<KeyReport>,
    /// How the history was read, and why a verdict is unknown.
    pub notes: Vec<String>,
    /// What was measured.
    #[serde(flatten)]
    pub summary: Summary,
}

impl Report {
    /// Starts the report of a [`Checker`](crate::Checker) of your own. It is valid, or unknown if nothing succeeded.
    pub fn of<I, O>(history: &History<I, O>) -> Report {
        let mut report = Report::of_operations(history);
        report.doubt_as_vacuous(None);
        report
    }

    pub(crate) fn of_operations<I, O>(history: &History<I, O>) -> Report {
        Report::counting(Counts::of(history.operations().iter().map(|op| &op.outcome)))
    }

    pub(crate) fn of_compact(history: Compact) -> Report {
        Report::counting(Counts::of(history.entries.iter().map(|entry| &entry.outcome)))
    }

    pub(crate) fn counting(ops: Counts) -> Report {
        Report { verdict: Verdict::Valid, ops, ..Report::default() }
    }

    /// Adds an anomaly, which makes the verdict invalid.
    pub fn add(&mut self, anomaly: Anomaly) {
        self.verdict = Verdict::Invalid;
        if let Some(key) = self.keys.iter_mut().find(|key| key.key == anomaly.key) {
            key.verdict = Verdict::Invalid;
            key.linearization.clear();
        }
        self.anomalies.push(anomaly);
    }

    /// Says why nothing was proved, which makes a valid verdict unknown.
    pub fn doubt(&mut self, reason: impl Into<String>) {
        self.verdict = self.verdict.max(Verdict::Unknown);
        self.note(reason);
    }

    /// Makes a history with no anomaly unknown if nothing in it succeeded, or if `lack` names the operations that it
    /// would need to show an anomaly.
    pub(crate) fn doubt_as_vacuous(&mut self, lack: Option<&str>) {
        let lack = if self.ops.ok == 0 { Some("no operation succeeded") } else { lack };
        if let Some(lack) = lack.filter(|_| self.verdict != Verdict::Invalid) {
            self.doubt(format!("{lack}, so the history proves nothing"));
        }
    }

    /// Takes in another report on the same history. The worse verdict stands.
    pub fn merge(&mut self, mut other: Report) {
        self.verdict = self.verdict.max(other.verdict);
        if self.summary.checked.is_none() {
            self.summary = other.summary;
        }
        if self.keys.is_empty() {
            std::mem::swap(&mut self.anomalies, &mut other.anomalies);
            self.keys = other.keys;
        }
        other.anomalies.into_iter().for_each(|anomaly| self.add(anomaly));
        self.sort_anomalies();
        other.notes.into_iter().for_each(|note| self.note(note));
    }

    /// Lost data comes first, because the other anomalies are often only its consequences.
    pub(crate) fn sort_anomalies(&mut self) {
        self.anomalies.sort_by_key(|anomaly| (!anomaly.is_loss, anomaly.culprit));
    }

    pub(crate) fn note_unlisted(&mut self, what: &str, count: usize) {
        if count > MOST_OF_A_KIND {
            self.note(format!("{what}: there are {count}, and the first {MOST_OF_A_KIND} are listed"));
        }
    }

    pub(crate) fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        self.notes.extend((!self.notes.contains(&note)).then_some(note));
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.verdict, self.ops)?;
        self.anomalies.iter().try_for_each(|anomaly| write!(f, "\n{anomaly}"))?;
        self.summary.lines().iter().try_for_each(|(label, line)| write!(f, "\n{label}: {line}"))?;
        self.notes.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}

/// Operations by outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[display("{ok} ok, {fail} failed, {info} unknown")]
pub struct Counts {
    /// These took effect.
    pub ok: u64,
    /// These certainly did not take effect.
    pub fail: u64,
    /// May have. Those that never completed are counted here.
    pub info: u64,
}

impl Counts {
    pub(crate) fn of<'o, O: 'o>(outcomes: impl Iterator<Item = &'o Outcome<O>>) -> Counts {
        let mut counts = Counts::default();
        outcomes.for_each(|outcome| counts.add(outcome));
        counts
    }

    /// The number of operations, however they ended.
    pub fn total(&self) -> u64 {
        self.ok + self.fail + self.info
    }

    pub(crate) fn merge(&mut self, other: Counts) {
        *self = Counts { ok: self.ok + other.ok, fail: self.fail + other.fail, info: self.info + other.info };
    }

    pub(crate) fn add<O>(&mut self, outcome: &Outcome<O>) {
        match outcome {
            Outcome::Ok(_) => self.ok += 1,
            Outcome::Fail => self.fail += 1,
            Outcome::Info => self.info += 1,
        }
    }
}

/// The verdict on one key.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KeyReport {
    /// The key, or `None` if the history has no keys.
    pub key: Option<String>,
    /// The verdict.
    pub verdict: Verdict,
    /// How the verdict was reached.
    pub method: Method,
    /// Why the verdict is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// For a valid key, its operations in an order that explains them, as positions in
    /// [`History::operations`](crate::History::operations). A [`Stream`](crate::Stream) that has forgotten
    /// operations leaves it empty.
    #[serde(skip)]
    pub linearization: Vec<u32>,
}

impl KeyReport {
    pub(crate) fn new(key: Option<String>, verdict: Verdict, method: Method) -> KeyReport {
        KeyReport { key, verdict, method, reason: None, linearization: Vec::new() }
    }
}

/// How a key was judged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Method {
    /// It was judged from the order that uniquely written values force.
    #[default]
    Graph,
    /// It was judged by searching the possible orders.
    Search,
}
