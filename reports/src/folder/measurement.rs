//! What a benchmark measures of one target.

use super::samples::{Samples, Times};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::time::Duration;

/// One target with one number of clients, summed over its turns.
#[derive(Default, Serialize, Deserialize)]
pub struct Measurement {
    /// The target's name.
    pub target: String,
    /// The number of clients.
    pub concurrency: usize,
    /// The number of processes that the clients were spread over.
    pub processes: usize,
    /// The number of the target's nodes.
    pub nodes: usize,
    /// Each of its groups, by name, with the number of nodes in it.
    pub groups: Vec<(String, usize)>,
    /// The target's turn in each round.
    pub rounds: Vec<Round>,
    /// Every second that was measured, in order.
    pub intervals: Vec<Interval>,
    /// What the clients did in all the intervals together.
    pub total: Samples,
    /// The nodes' and the harness's processor time, where it can be measured.
    pub cpu: Option<(Duration, Duration)>,
    /// Each kind of fault, with how long each one kept writes from succeeding.
    pub outages: Vec<(String, Duration)>,
}

/// About a second of a measurement.
#[derive(Serialize, Deserialize)]
pub struct Interval {
    /// When the interval began, from the start of the benchmark.
    pub start: Duration,
    /// How long it lasted.
    pub length: Duration,
    /// The latencies of the operations that ended in it, failed ones included. Only `latency.hlog` keeps them.
    #[serde(skip)]
    pub latency: Times,
    /// The resident memory of the largest node, in bytes.
    pub node_memory: Option<u64>,
}

/// One turn of a measurement.
#[derive(Serialize, Deserialize)]
pub struct Round {
    /// The round's number, from 1.
    pub number: u32,
    /// Operations that succeeded.
    pub ok: u64,
    /// How long it lasted.
    pub length: Duration,
}

impl Round {
    pub(crate) fn ops_per_second(&self) -> f64 {
        self.ok as f64 / self.length.as_secs_f64()
    }
}

/// The median of some figures, of which there must be at least one.
pub fn median(figures: &[f64]) -> f64 {
    let mut sorted = figures.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2].midpoint(sorted[(sorted.len() - 1) / 2])
}

impl Measurement {
    /// What is measured, in words such as "etcd with 64 clients".
    pub fn subject(&self) -> String {
        let processes = if self.processes > 1 { format!(" in {} processes", self.processes) } else { String::new() };
        format!("{} with {} clients{processes}", self.target, self.concurrency)
    }

    /// The target's name, with the number of client processes if that is not one.
    pub(crate) fn series(&self) -> String {
        let Measurement { target, processes, .. } = self;
        if *processes > 1 { format!("{target} from {processes} processes") } else { target.clone() }
    }

    /// The throughput, counting only the operations that succeeded.
    pub fn ops_per_second(&self) -> f64 {
        self.total.ok as f64 / self.seconds()
    }

    /// For how long the target was measured.
    pub fn seconds(&self) -> f64 {
        self.intervals.iter().map(|interval| interval.length.as_secs_f64()).sum()
    }

    pub(crate) fn cpu_microseconds_per_op(&self) -> Option<[f64; 2]> {
        let (nodes, harness) = self.cpu.filter(|_| self.total.ok > 0)?;
        Some([nodes, harness].map(|time| time.as_secs_f64() * 1e6 / self.total.ok as f64))
    }

    pub(crate) fn node_megabytes(&self) -> Vec<u64> {
        self.intervals.iter().filter_map(|interval| Some(interval.node_memory? / 1_000_000)).collect()
    }

    /// Each kind of fault with its outages in milliseconds, shortest first.
    pub fn outages_by_kind(&self) -> BTreeMap<&str, Vec<f64>> {
        let shortest_first = self.outages.iter().sorted().map(|(kind, time)| (&**kind, time.as_secs_f64() * 1e3));
        shortest_first.into_group_map().into_iter().collect()
    }

    pub(crate) fn json(&self) -> Value {
        let if_any = |times: &Times| (!times.0.is_empty()).then(|| times.percentiles());
        let cpu = self.cpu_microseconds_per_op().map(|[nodes, harness]| json!({"nodes": nodes, "harness": harness}));
        json!({
            "target": self.target,
            "concurrency": self.concurrency,
            "client_processes": self.processes,
            "nodes": self.nodes,
            "ops": self.total.ok,
            "ops_per_second": self.ops_per_second(),
            "ops_per_second_by_round": self.rounds.iter().map(Round::ops_per_second).collect::<Vec<_>>(),
            "errors": self.total.errors,
            "unsent": self.total.unsent,
            "cut_off": {"ops": self.total.unanswered.0.len(), "longest_wait_ms": self.total.unanswered.percentiles().max},
            "latency_ms": self.total.latency.percentiles(),
            "cpu_us_per_op": cpu,
            "node_memory_mb": self.node_megabytes(),
            "without_service_ms": self.outages_by_kind(),
            "calm_latency_ms": if_any(&self.total.calm),
            "moving_latency_ms": if_any(&self.total.moving),
        })
    }
}
