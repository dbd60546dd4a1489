//! Verdicts and their evidence.

use crate::Summary;
use crate::edge::{self, Edge};
use crate::exercise::Exercise;
use crate::history::{Compact, End, History, Operation, Outcome, Witness, key_name};
use serde::{Deserialize, Serialize};
use std::fmt;

/// An anomaly names no more operations than a reader can hold in mind, unless a cycle has more.
pub(crate) const MOST_OPS: usize = 8;
/// Where one history can have any number of anomalies of a kind, this many are explained, and the rest counted.
pub(crate) const MOST_OF_A_KIND: usize = 200;

/// Ordered so that the verdict on several keys or runs is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// An order was found, and replayed, that explains every operation.
    Valid,
    /// Nothing was proved.
    Unknown,
    /// No order explains the operations.
    Invalid,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// The result of a check.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The verdict on the whole history.
    pub verdict: Verdict,
    /// How its operations ended.
    pub ops: Counts,
    /// Losses first, and otherwise the earliest first. A linearizability model gives one for each invalid key.
    pub anomalies: Vec<Anomaly>,
    /// The verdict on each key.
    pub keys: Vec<KeyReport>,
    /// How the history was read, and why a verdict is unknown.
    pub notes: Vec<String>,
    /// What was measured.
    #[serde(flatten)]
    pub summary: Summary,
    /// Whether some operation that succeeded shows anything of the state.
    #[serde(skip)]
    pub(crate) has_observation: bool,
    /// Under a model of linearizability, what succeeded on all the keys together.
    #[serde(skip)]
    pub(crate) exercise: Exercise,
}

impl Report {
    /// Where a [`Checker`](crate::Checker) of your own starts: valid, or unknown if nothing succeeded.
    pub fn of<I, O>(history: &History<I, O>) -> Report {
        let mut report = Report::of_operations(history);
        if report.ops.ok == 0 {
            report.doubt("no operation succeeded, so the history proves nothing");
        }
        report
    }

    pub(crate) fn of_operations<I, O>(history: &History<I, O>) -> Report {
        let mut ops = Counts::default();
        history.operations().iter().for_each(|op| ops.add(&op.outcome));
        Report::counting(ops)
    }

    pub(crate) fn counting(ops: Counts) -> Report {
        Report {
            verdict: Verdict::Valid,
            ops,
            anomalies: Vec::new(),
            keys: Vec::new(),
            notes: Vec::new(),
            summary: Summary::default(),
            has_observation: false,
            exercise: Exercise::default(),
        }
    }

    pub(crate) fn of_compact(history: Compact) -> Report {
        let mut ops = Counts::default();
        for entry in history.entries {
            match entry.end {
                End::Ok(_) => ops.ok += 1,
                End::Fail => ops.fail += 1,
                End::Info => ops.info += 1,
            }
        }
        Report::counting(ops)
    }

    /// Takes in what succeeded on one key.
    pub(crate) fn note_exercise(&mut self, exercise: Exercise) {
        self.has_observation |= exercise.proves_something();
        self.exercise = self.exercise.with(exercise);
    }

    pub(crate) fn demand_observation(&mut self) {
        if !self.has_observation && self.verdict != Verdict::Invalid {
            let lack = match self.ops.ok {
                0 => "no operation succeeded",
                _ if self.exercise.has_read => "every read found the initial value, and no write to its key succeeded",
                _ => "no read succeeded with a value",
            };
            self.doubt(format!("{lack}, so the history proves nothing"));
        }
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
        self.note(reason.into());
    }

    /// Takes in another report on the same history. The worse verdict stands.
    pub fn merge(&mut self, other: Report) {
        self.verdict = self.verdict.max(other.verdict);
        if self.summary.checked.is_none() {
            self.summary = other.summary;
        }
        if self.keys.is_empty() {
            let own = std::mem::replace(&mut self.anomalies, other.anomalies);
            self.keys = other.keys;
            own.into_iter().for_each(|anomaly| self.add(anomaly));
        } else {
            other.anomalies.into_iter().for_each(|anomaly| self.add(anomaly));
        }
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

    pub(crate) fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Took effect.
    pub ok: u64,
    /// Certainly did not.
    pub fail: u64,
    /// May have. Those that never completed are counted here.
    pub info: u64,
}

impl Counts {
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

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ok, {} failed, {} unknown", self.ok, self.fail, self.info)
    }
}

/// The verdict on one key.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KeyReport {
    /// `None` if the history has no keys.
    pub key: Option<String>,
    /// The verdict.
    pub verdict: Verdict,
    /// How it was reached.
    pub method: Method,
    /// Why it is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// For a valid key, its operations in an order that explains them, as positions in
    /// [`History::operations`](crate::History::operations). A [`Stream`](crate::Stream) that has forgotten
    /// operations leaves it empty.
    #[serde(skip)]
    pub linearization: Vec<u32>,
}

/// How a key was judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Method {
    /// From the order that uniquely written values force.
    Graph,
    /// By searching the possible orders.
    Search,
}

/// Something that cannot have happened.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Anomaly {
    /// Such as `stale-read` or `lost-write`.
    pub kind: String,
    /// The key, if the history has keys.
    pub key: Option<String>,
    /// What is wrong, in plain words.
    pub explanation: String,
    /// The `index` of each invocation involved, in order. There are at most 8, unless transactions need more.
    pub ops: Vec<u64>,
    /// The one among them that shows the problem.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub culprit: Option<u64>,
    /// Whether it is about acknowledged effects that are gone in the end. Reports put these first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_loss: bool,
    /// A cycle of operations that must each come before the next.
    #[serde(flatten, with = "edge::cycle_fields")]
    pub cycle: Vec<Edge>,
    /// What is known of the order, where the contradiction is not a cycle.
    #[serde(default, skip_serializing_if = "Vec::is_empty", serialize_with = "edge::serialize_spelled_out")]
    pub links: Vec<Edge>,
    /// From a search: the last possible states, none of which allows the culprit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub states: Vec<String>,
    /// A small part of the history that is invalid for the same reason.
    #[serde(skip)]
    pub witness: Witness,
}

impl Anomaly {
    /// An anomaly found by other means than this crate's.
    pub fn new(kind: &str, explanation: String) -> Anomaly {
        Anomaly { kind: kind.into(), explanation, ..Anomaly::default() }
    }

    /// Whether its cycle is among transactions, so that each edge has an explanation of its own.
    pub fn has_explained_cycle(&self) -> bool {
        edge::are_explained(&self.cycle)
    }

    /// The last of the positions is that of the operation that went wrong.
    pub(crate) fn at(history: Compact, kind: &str, explanation: String, positions: &[u32]) -> Anomaly {
        let index = |&position: &u32| history.entry(position).index;
        let mut in_order = positions.to_vec();
        in_order.sort_unstable();
        in_order.dedup();
        Anomaly {
            culprit: positions.last().map(index),
            ops: in_order.iter().map(index).collect(),
            witness: Witness::keeping(in_order.iter().map(|&position| position as usize)),
            ..Anomaly::new(kind, explanation)
        }
    }

    /// Names the operations of `history` that show it, of which the last is the one that went wrong.
    /// They become its witness, and give it its key if they share one.
    pub fn involving<'h>(mut self, history: &History, ops: impl IntoIterator<Item = &'h Operation>) -> Anomaly {
        let mut ops: Vec<&Operation> = ops.into_iter().collect();
        self.culprit = ops.last().map(|op| op.index);
        let key = ops.first().and_then(|op| op.input.key.as_deref());
        if ops.iter().all(|op| op.input.key.as_deref() == key) {
            self.key = key.map(key_name);
        }
        ops.sort_by_key(|op| op.call);
        ops.dedup_by_key(|op| op.call);
        let position = |op: &&Operation| history.operations().binary_search_by_key(&op.call, |op| op.call).ok();
        self.witness = Witness::keeping(ops.iter().filter_map(position));
        let others = ops.iter().map(|op| op.index).filter(|&index| Some(index) != self.culprit);
        self.ops = others.take(MOST_OPS - 1).chain(self.culprit).collect();
        self.ops.sort_unstable();
        self
    }
}

/// An operation as an explanation cites it, with its node if the history names one.
pub(crate) fn located(index: u64, node: Option<&str>) -> String {
    node.map_or_else(|| format!("#{index}"), |node| format!("#{index} on {}", node.escape_debug()))
}

impl Operation {
    pub(crate) fn located(&self) -> String {
        located(self.index, self.node())
    }
}

impl fmt::Display for Anomaly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.key {
            Some(key) => write!(f, "{} on key {}: {}", self.kind, key.escape_debug(), self.explanation),
            None => write!(f, "{}: {}", self.kind, self.explanation),
        }
    }
}
