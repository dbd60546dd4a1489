//! What a benchmark measures of one target.

use hdrhistogram::Histogram;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::time::Duration;

/// One target with one number of clients, summed over its turns. Latencies are in nanoseconds.
pub struct Measurement {
    /// The target's name.
    pub target: String,
    /// The number of clients.
    pub concurrency: usize,
    /// The number of processes that the clients were spread over.
    pub processes: usize,
    /// The number of the target's nodes.
    pub nodes: usize,
    /// The target's turn in each round.
    pub rounds: Vec<Round>,
    /// Every second that was measured, in order.
    pub intervals: Vec<Interval>,
    /// Operations that succeeded.
    pub ok: u64,
    /// Operations that failed or timed out, and reads of the wrong value.
    pub errors: u64,
    /// At a fixed rate, operations that were due and still waiting for a client at the end.
    pub unsent: u64,
    /// How long each operation had waited that was unsent or under way at the end.
    pub unanswered: Histogram<u64>,
    /// The nodes' and the harness's processor time, where it can be measured.
    pub cpu: Option<(Duration, Duration)>,
    /// Each kind of fault, with how long each one kept writes from succeeding.
    pub outages: Vec<(&'static str, Duration)>,
    /// The latencies while no fault was in force, in a benchmark with faults.
    pub calm: Histogram<u64>,
    /// The latencies of the other shards while a shard was moving.
    pub moving: Histogram<u64>,
}

/// About a second of a measurement.
pub struct Interval {
    /// When the interval began, from the start of the benchmark.
    pub start: Duration,
    /// How long it lasted.
    pub length: Duration,
    /// The latencies of the operations that ended in it, failed ones included.
    pub latency: Histogram<u64>,
    /// The resident memory of the largest node, in bytes.
    pub node_memory: Option<u64>,
}

/// Latencies in milliseconds.
#[derive(Serialize)]
#[allow(missing_docs, reason = "their names say it")]
pub struct Percentiles {
    pub p50: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

impl Percentiles {
    pub(crate) fn of(histogram: &Histogram<u64>) -> Percentiles {
        let [p50, p99, p999, max] = [0.5, 0.99, 0.999, 1.0].map(|at| histogram.value_at_quantile(at) as f64 / 1e6);
        Percentiles { p50, p99, p999, max }
    }
}

/// One turn of a measurement.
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
    /// A measurement with nothing in it yet.
    pub fn new(target: &str, concurrency: usize) -> Measurement {
        Measurement {
            target: target.into(),
            concurrency,
            processes: 1,
            nodes: 0,
            rounds: Vec::new(),
            intervals: Vec::new(),
            ok: 0,
            errors: 0,
            unsent: 0,
            unanswered: Self::histogram(),
            cpu: None,
            outages: Vec::new(),
            calm: Self::histogram(),
            moving: Self::histogram(),
        }
    }

    /// An empty histogram of the precision that reports use.
    pub fn histogram() -> Histogram<u64> {
        Histogram::new(3).expect("3 digits are allowed")
    }

    pub(crate) fn latency(&self) -> Histogram<u64> {
        self.intervals.iter().fold(Self::histogram(), |sum, interval| sum + &interval.latency)
    }

    /// What is measured, in words such as "etcd with 64 clients".
    pub fn subject(&self) -> String {
        let processes = if self.processes > 1 { format!(" in {} processes", self.processes) } else { String::new() };
        format!("{} with {} clients{processes}", self.target, self.concurrency)
    }

    /// The target's name, with the number of client processes if that is not one.
    pub(crate) fn series(&self) -> String {
        if self.processes > 1 {
            format!("{} from {} processes", self.target, self.processes)
        } else {
            self.target.clone()
        }
    }

    /// The longest wait of an operation that was cut off.
    pub fn longest_unanswered_ms(&self) -> f64 {
        Percentiles::of(&self.unanswered).max
    }

    /// The latencies of the operations that ended.
    pub fn percentiles(&self) -> Percentiles {
        Percentiles::of(&self.latency())
    }

    /// The throughput, counting only the operations that succeeded.
    pub fn ops_per_second(&self) -> f64 {
        self.ok as f64 / self.seconds()
    }

    /// For how long the target was measured.
    pub fn seconds(&self) -> f64 {
        self.intervals.iter().map(|interval| interval.length.as_secs_f64()).sum()
    }

    pub(crate) fn cpu_microseconds_per_op(&self) -> Option<[f64; 2]> {
        let (nodes, harness) = self.cpu.filter(|_| self.ok > 0)?;
        Some([nodes, harness].map(|time| time.as_secs_f64() * 1e6 / self.ok as f64))
    }

    pub(crate) fn node_megabytes(&self) -> Vec<u64> {
        self.intervals.iter().filter_map(|interval| Some(interval.node_memory? / 1_000_000)).collect()
    }

    /// Each kind of fault with its outages in milliseconds, shortest first.
    pub fn outages_by_kind(&self) -> BTreeMap<&'static str, Vec<f64>> {
        let mut kinds = BTreeMap::<_, Vec<f64>>::new();
        for (kind, time) in &self.outages {
            kinds.entry(*kind).or_default().push(time.as_secs_f64() * 1e3);
        }
        kinds.values_mut().for_each(|times| times.sort_by(f64::total_cmp));
        kinds
    }

    pub(crate) fn json(&self) -> Value {
        let if_any = |histogram: &Histogram<u64>| (!histogram.is_empty()).then(|| Percentiles::of(histogram));
        let cpu = self.cpu_microseconds_per_op().map(|[nodes, harness]| json!({"nodes": nodes, "harness": harness}));
        json!({
            "target": self.target,
            "concurrency": self.concurrency,
            "client_processes": self.processes,
            "nodes": self.nodes,
            "ops": self.ok,
            "ops_per_second": self.ops_per_second(),
            "ops_per_second_by_round": self.rounds.iter().map(Round::ops_per_second).collect::<Vec<_>>(),
            "errors": self.errors,
            "unsent": self.unsent,
            "cut_off": {"ops": self.unanswered.len(), "longest_wait_ms": self.longest_unanswered_ms()},
            "latency_ms": self.percentiles(),
            "cpu_us_per_op": cpu,
            "node_memory_mb": self.node_megabytes(),
            "without_service_ms": self.outages_by_kind(),
            "calm_latency_ms": if_any(&self.calm),
            "moving_latency_ms": if_any(&self.moving),
        })
    }
}
