//! What a client asks, and what comes of it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What a client asks of the system.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Request {
    /// The kind of operation, such as `read`.
    pub f: String,
    /// What it is about, in a system with keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Its argument, or null.
    #[serde(default)]
    pub value: Value,
    /// Whether it is made after the load, with every fault healed. The harness sets this in the history.
    #[serde(skip)]
    pub is_final: bool,
}

impl Request {
    /// A request with no key. `()` stands for no argument.
    pub fn new(f: &str, value: impl Into<Value>) -> Request {
        Request { f: f.into(), key: None, value: value.into(), is_final: false }
    }

    /// The same request about a key.
    pub fn on(self, key: impl Into<String>) -> Request {
        Request { key: Some(key.into()), ..self }
    }

    /// Whether it is known to write nothing.
    pub fn is_read(&self) -> bool {
        match &*self.f {
            "read" | "get" | "poll" | "assign" | "watch" | "next" => true,
            "txn" => self.value.as_array().is_some_and(|steps| steps.iter().all(|step| step[0] == "r")),
            _ => false,
        }
    }
}

/// How an operation ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// It was done, with this result.
    Ok(Value),
    /// It was certainly not done, for this reason.
    Fail(String),
    /// It was perhaps done, or may be yet. When in doubt, say this.
    Info(String),
}

/// Where an answer came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Source {
    /// The node that answered, or was asked last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// The key's shard.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<u32>,
    /// The group of each attempt at a write that was not refused.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<u32>,
    /// Whether it came from a duplicate table.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub repeat: bool,
    /// Whether a `fail` was for want of an answer in time.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub timeout: bool,
    /// Set if the outcome is unknown through the client's own fault.
    #[serde(rename = "mishap", skip_serializing_if = "Option::is_none")]
    pub client_error: Option<ClientError>,
}

impl Source {
    /// Whether a duplicate table answered in a group that no earlier attempt had reached.
    pub fn is_repeat_after_move(&self) -> bool {
        self.repeat
            && self.groups.split_last().is_some_and(|(last, earlier)| !earlier.is_empty() && !earlier.contains(last))
    }
}

/// Why a client, and not the system, left the outcome of an operation unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ClientError {
    /// Its answer broke the protocol, so its other answers cannot be trusted either.
    Malformed,
    /// Its process ended.
    Died,
    /// Its process could not be started.
    NotStarted,
}
