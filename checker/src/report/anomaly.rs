//! What a check found to be impossible, and the evidence for it.

use super::edge::{self, Edge};
use super::sighting::Sighting;
use crate::history::{Compact, History, Operation, Value, Witness, key_name};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::fmt;

/// An anomaly names no more operations than a reader can hold in mind, unless a cycle has more.
pub(crate) const MOST_OPS: usize = 8;
/// The advice on an initial value quotes no longer one than this.
const LONGEST_QUOTED: usize = 48;

/// Something that cannot have happened.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Anomaly {
    /// Its name, such as `stale-read` or `lost-write`.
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
    /// The last possible states that a search reached, none of which allows the culprit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub states: Vec<String>,
    /// In a log, what each operation showed of the messages that matter.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sightings: Vec<Sighting>,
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

    /// The last of the positions is that of the operation that went wrong. The caller has yet to fill in the witness.
    pub(crate) fn at(history: Compact, kind: &str, explanation: String, positions: &[u32]) -> Anomaly {
        Anomaly::naming(
            kind,
            explanation,
            positions.iter().map(|&position| history.entry(position)).map(|entry| (entry.call, entry.index)),
        )
    }

    /// The same, given the position of each one's invocation and its `index`.
    pub(crate) fn naming(kind: &str, explanation: String, ops: impl Iterator<Item = (u32, u64)> + Clone) -> Anomaly {
        let culprit = ops.clone().last().map(|(_, index)| index);
        let (named, ops) = ops.sorted().dedup().unzip();
        Anomaly { culprit, ops, witness: Witness { named, ..Witness::default() }, ..Anomaly::new(kind, explanation) }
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
        self.witness = Witness::keeping(ops.iter().filter_map(|op| history.invoked_at(op.call)));
        let others = ops.iter().map(|op| op.index).filter(|&index| Some(index) != self.culprit);
        self.ops = others.take(MOST_OPS - 1).chain(self.culprit).sorted().collect();
        self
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

/// A sentence for the explanation, with the value as a shell would need it.
pub(crate) fn initial_value_advice(value: Option<&Value>) -> String {
    let json = value.map(Value::to_string);
    let is_plain = |json: &String| json.len() <= LONGEST_QUOTED && json.chars().all(|c| c != '\'' && !c.is_control());
    match json.filter(is_plain) {
        Some(json) if value.is_some_and(Value::is_number) => {
            format!(" If it starts with that value, check with --initial {json}.")
        }
        Some(json) => format!(" If it starts with that value, check with --initial '{json}'."),
        None => " If it does not start unset, give its first value with --initial.".into(),
    }
}
