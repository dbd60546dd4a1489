//! The figures of a run whose every message passes through the harness, by Maelstrom's names.

use serde::{Deserialize, Serialize};

/// What the messages of a run came to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Traffic {
    /// Every message.
    pub all: MessageCounts,
    /// The messages with a client at either end.
    pub clients: MessageCounts,
    /// The messages between servers, with those to and from services.
    pub servers: MessageCounts,
    /// The share of the operations that were answered with no error.
    pub ok_fraction: f64,
    /// How long an element took to be in every read, in a workload that has elements.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stable_latencies: Option<Quantiles>,
}

/// How many messages of one kind there were.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct MessageCounts {
    /// Those that were sent, whether they arrived or not.
    pub msg_count: u64,
    /// Those that arrived.
    pub recv_count: u64,
    /// Those that were sent, for each operation.
    pub msgs_per_op: f64,
}

/// The quantiles of a latency, in whole milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "their names say it")]
pub struct Quantiles {
    #[serde(rename = "0")]
    pub min: u64,
    #[serde(rename = "0.5")]
    pub median: u64,
    #[serde(rename = "0.95")]
    pub p95: u64,
    #[serde(rename = "0.99")]
    pub p99: u64,
    #[serde(rename = "1")]
    pub max: u64,
}

impl Traffic {
    /// The figures as lines of text, each with a label.
    pub fn lines(&self) -> Vec<(&'static str, String)> {
        let Traffic { all, servers, .. } = self;
        let messages = format!(
            "{:.2} msgs-per-op between servers ({} messages), {:.2} with the clients' ({})",
            servers.msgs_per_op, servers.msg_count, all.msgs_per_op, all.msg_count
        );
        let latencies = self.stable_latencies.map(|Quantiles { median, p95, p99, max, .. }| {
            ("stable in", format!("{median} ms at the median, p95 {p95} ms, p99 {p99} ms, at most {max} ms"))
        });
        let availability = ("available", format!("ok-fraction {:.4}", self.ok_fraction));
        [("messages", messages)].into_iter().chain(latencies).chain([availability]).collect()
    }
}
