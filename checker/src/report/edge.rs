//! Why one operation must take effect before another.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The operation `from` must take effect before the operation `to`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Edge {
    /// The `index` of the earlier operation's invocation.
    pub from: u64,
    /// The `index` of the later operation's invocation.
    pub to: u64,
    /// What orders them.
    #[serde(rename = "type")]
    pub relation: Relation,
    /// Between transactions, the key that orders them, if one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Between transactions, the reason with its keys and values. Otherwise it is empty.
    #[serde(default)]
    pub explanation: String,
}

impl Edge {
    /// An edge with no key and no explanation.
    pub fn new(from: u64, to: u64, relation: Relation) -> Edge {
        Edge { from, to, relation, key: None, explanation: String::new() }
    }
}

/// The kinds of dependency between two operations, by Elle's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Relation {
    /// The second extended or replaced what the first had written.
    #[serde(alias = "write-write")]
    Ww,
    /// The second read what the first had written.
    #[serde(alias = "write-read")]
    Wr,
    /// The first read a version that the second replaced.
    #[serde(alias = "read-write")]
    Rw,
    /// The second read by a predicate, and did not find a row that the first had deleted or changed.
    Wrp,
    /// The first read by a predicate, and did not find a row that the second made match.
    Rwp,
    /// One client ran the first, and later the second.
    Process,
    /// The first had ended when the second began.
    #[serde(alias = "real-time")]
    Realtime,
}

impl Relation {
    /// Whether the first missed what the second wrote.
    pub(crate) fn is_anti_dependency(self) -> bool {
        matches!(self, Relation::Rw | Relation::Rwp)
    }
}

pub(crate) fn are_explained(edges: &[Edge]) -> bool {
    edges.iter().any(|edge| !edge.explanation.is_empty())
}

/// Writes edges as the JSON fields `edges` and `links` have them: with no reason, and with the relation spelled out.
pub(crate) fn serialize_spelled_out<S: Serializer>(edges: &[Edge], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(edges.iter().map(|edge| {
        let relation = match edge.relation {
            Relation::Ww => "write-write",
            Relation::Wr | Relation::Wrp => "write-read",
            Relation::Rw | Relation::Rwp => "read-write",
            Relation::Process | Relation::Realtime => "real-time",
        };
        serde_json::json!({"from": edge.from, "to": edge.to, "type": relation})
    }))
}

/// In JSON every cycle is under `edges`, and a cycle of transactions is also under `cycle`, with its reasons.
pub(crate) mod cycle_fields {
    use super::*;

    #[derive(Default, Serialize, Deserialize)]
    #[serde(default)]
    struct Fields {
        #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "serialize_spelled_out")]
        edges: Vec<Edge>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        cycle: Vec<Edge>,
    }

    pub fn serialize<S: Serializer>(edges: &[Edge], serializer: S) -> Result<S::Ok, S::Error> {
        let cycle = if are_explained(edges) { edges.to_vec() } else { Vec::new() };
        Fields { edges: edges.to_vec(), cycle }.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Edge>, D::Error> {
        let Fields { edges, cycle } = Fields::deserialize(deserializer)?;
        Ok(if cycle.is_empty() { edges } else { cycle })
    }
}
