//! Verdicts and their evidence.

use serde::{Deserialize, Serialize};
use std::fmt;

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
    /// One for each invalid key, the earliest first.
    pub anomalies: Vec<Anomaly>,
    /// The verdict on each key.
    pub keys: Vec<KeyReport>,
    /// How the history was read, and why a verdict is unknown.
    pub notes: Vec<String>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.verdict, self.ops)?;
        self.anomalies.iter().try_for_each(|anomaly| write!(f, "\n{anomaly}"))?;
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
    /// [`History::operations`](crate::History::operations).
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
    /// The `index` of each invocation involved, at most 8, in order.
    pub ops: Vec<u64>,
    /// The one among them that shows the problem.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub culprit: Option<u64>,
    /// A cycle of operations that must each come before the next.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edges: Vec<Edge>,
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
}

impl fmt::Display for Anomaly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.key {
            Some(key) => write!(f, "{} on key {}: {}", self.kind, key.escape_debug(), self.explanation),
            None => write!(f, "{}: {}", self.kind, self.explanation),
        }
    }
}

/// A choice of operations, for [`History::excerpt`](crate::History::excerpt).
#[derive(Clone, Debug, Default)]
pub struct Witness {
    /// Each operation's position, and whether its completion is kept.
    pub(crate) ops: Vec<(u32, bool)>,
}

impl Witness {
    /// For an anomaly of your own: the operations at these positions, in order.
    pub fn keeping(positions: impl IntoIterator<Item = usize>) -> Witness {
        Witness { ops: positions.into_iter().map(|position| (position as u32, true)).collect() }
    }
}

/// `from` must take effect before `to`. Both are the `index` of an invocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edge {
    /// The earlier operation.
    pub from: u64,
    /// The later one.
    pub to: u64,
    /// Why.
    #[serde(rename = "type")]
    pub dependency: Dependency,
}

/// Why one operation must take effect before another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Dependency {
    /// The second write extends or replaces the first.
    WriteWrite,
    /// The read saw the write.
    WriteRead,
    /// The read saw the state before the write.
    ReadWrite,
    /// The first had finished when the second began.
    RealTime,
}
