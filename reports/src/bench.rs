//! The results of a benchmark.

use hdrhistogram::Histogram;
use serde::Serialize;
use serde_json::{Value, json};
use std::time::{Duration, SystemTime};

/// A whole benchmark.
pub struct Bench {
    /// When it began.
    pub started: SystemTime,
    /// The command line.
    pub command: String,
    /// The load, in words.
    pub load: String,
    /// The cores that the nodes and the clients shared.
    pub cores: usize,
    /// What a reader must know to trust the figures.
    pub notes: Vec<String>,
    /// One for each target and number of clients.
    pub measurements: Vec<Measurement>,
}

/// One target with one number of clients, summed over its turns. Latencies are in nanoseconds.
pub struct Measurement {
    /// The target's name.
    pub target: String,
    /// Clients.
    pub concurrency: usize,
    /// Every second that was measured, in order.
    pub intervals: Vec<Interval>,
    /// Operations that succeeded.
    pub ok: u64,
    /// Operations that failed or timed out, and reads of the wrong value.
    pub errors: u64,
    /// At a fixed rate, operations that were due and still waiting for a client at the end.
    pub unsent: u64,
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
    /// From the start of the benchmark.
    pub start: Duration,
    /// How long it lasted.
    pub length: Duration,
    /// Of the operations that ended in it, failed ones included.
    pub latency: Histogram<u64>,
    /// The resident memory of the largest node, in bytes.
    pub node_memory: Option<u64>,
}

#[derive(Serialize)]
pub(crate) struct Percentiles {
    pub p50: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

impl Percentiles {
    fn of(histogram: &Histogram<u64>) -> Percentiles {
        let [p50, p99, p999, max] = [0.5, 0.99, 0.999, 1.0].map(|at| histogram.value_at_quantile(at) as f64 / 1e6);
        Percentiles { p50, p99, p999, max }
    }
}

/// A heading row, and then the others. The first column is text and the rest are figures.
pub(crate) type Table = Vec<Vec<String>>;

impl Measurement {
    /// With nothing measured yet.
    pub fn new(target: &str, concurrency: usize) -> Measurement {
        Measurement {
            target: target.into(),
            concurrency,
            intervals: Vec::new(),
            ok: 0,
            errors: 0,
            unsent: 0,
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

    pub(crate) fn percentiles(&self) -> Percentiles {
        Percentiles::of(&self.latency())
    }

    pub(crate) fn ops_per_second(&self) -> f64 {
        self.ok as f64 / self.intervals.iter().map(|interval| interval.length.as_secs_f64()).sum::<f64>()
    }

    fn cpu_microseconds_per_op(&self) -> Option<[f64; 2]> {
        let (nodes, harness) = self.cpu.filter(|_| self.ok > 0)?;
        Some([nodes, harness].map(|time| time.as_secs_f64() * 1e6 / self.ok as f64))
    }

    fn node_megabytes(&self) -> Vec<u64> {
        self.intervals.iter().filter_map(|interval| Some(interval.node_memory? / 1_000_000)).collect()
    }

    /// Each kind of fault with its outages in milliseconds, shortest first.
    fn outages_by_kind(&self) -> std::collections::BTreeMap<&str, Vec<f64>> {
        let mut kinds = std::collections::BTreeMap::<_, Vec<f64>>::new();
        for (kind, time) in &self.outages {
            kinds.entry(*kind).or_default().push(time.as_secs_f64() * 1e3);
        }
        kinds.values_mut().for_each(|times| times.sort_by(f64::total_cmp));
        kinds
    }

    fn json(&self) -> Value {
        let if_any = |histogram: &Histogram<u64>| (!histogram.is_empty()).then(|| Percentiles::of(histogram));
        let cpu = self.cpu_microseconds_per_op().map(|[nodes, harness]| json!({"nodes": nodes, "harness": harness}));
        json!({
            "target": self.target,
            "concurrency": self.concurrency,
            "ops": self.ok,
            "ops_per_second": self.ops_per_second(),
            "errors": self.errors,
            "unsent": self.unsent,
            "latency_ms": self.percentiles(),
            "cpu_us_per_op": cpu,
            "node_memory_mb": self.node_megabytes(),
            "without_service_ms": self.outages_by_kind(),
            "calm_latency_ms": if_any(&self.calm),
            "moving_latency_ms": if_any(&self.moving),
        })
    }
}

impl Bench {
    /// `results.json`. With one number of clients, the first target's figures are at the top level too.
    pub fn json(&self) -> Value {
        let first = self.measurements.first();
        let single = first.filter(|first| self.measurements.iter().all(|other| other.concurrency == first.concurrency));
        let mut all = single.map_or(json!({}), Measurement::json);
        all["format"] = 1.into();
        all["command"] = self.command.clone().into();
        all["cores"] = self.cores.into();
        all["notes"] = self.notes.clone().into();
        all["results"] = self.measurements.iter().map(Measurement::json).collect();
        all
    }

    /// The tables that have rows.
    pub(crate) fn tables(&self) -> Vec<Table> {
        let heading = |names: &str| vec![names.split('|').map(String::from).collect::<Vec<_>>()];
        let mut speed = heading("Target|Clients|Ops/s|Errors|p50 ms|p99 ms|p99.9 ms|Max ms|Node CPU µs/op|Node MB");
        let mut outages = heading("Time without service|Clients|Times|Median ms|Max ms");
        let mut moves = heading("Other shards during a move|Clients|Calm p99 ms|Moving p99 ms|Ratio");
        let or_dash = |figure: Option<String>| figure.unwrap_or("-".into());
        for measured in &self.measurements {
            let row = |name: String, figures: &[String]| [&[name, measured.concurrency.to_string()], figures].concat();
            let Percentiles { p50, p99, p999, max } = measured.percentiles();
            let mut figures = vec![format!("{:.0}", measured.ops_per_second()), measured.errors.to_string()];
            figures.extend([p50, p99, p999, max].map(|time| format!("{time:.2}")));
            figures.push(or_dash(measured.cpu_microseconds_per_op().map(|[nodes, _]| format!("{nodes:.1}"))));
            figures.push(or_dash(measured.node_megabytes().iter().max().map(u64::to_string)));
            speed.push(row(measured.target.clone(), &figures));

            for (kind, times) in measured.outages_by_kind() {
                let median = times[times.len() / 2].midpoint(times[(times.len() - 1) / 2]);
                let figures = [times.len() as f64, median, times[times.len() - 1]].map(|figure| format!("{figure:.0}"));
                outages.push(row(format!("{}, {}", measured.target, kind.replace('_', " ")), &figures));
            }
            if !measured.moving.is_empty() {
                let [calm, moving] = [&measured.calm, &measured.moving].map(|latency| Percentiles::of(latency).p99);
                let figures = [calm, moving, moving / calm].map(|figure| format!("{figure:.2}"));
                moves.push(row(measured.target.clone(), &figures));
            }
        }
        [speed, outages, moves].into_iter().filter(|table| table.len() > 1).collect()
    }

    /// The tables and the notes, for a terminal.
    pub fn text(&self) -> String {
        let mut lines = vec![format!("{}; {} cores", self.load, self.cores)];
        for table in self.tables() {
            let width = |column: usize| table.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
            let cell = |(column, text): (usize, &String)| match column {
                0 => format!("{text:<0$}", width(column)),
                _ => format!("  {text:>0$}", width(column)),
            };
            lines.push(String::new());
            lines.extend(table.iter().map(|row| row.iter().enumerate().map(cell).collect()));
        }
        lines.push(String::new());
        lines.extend(self.notes.iter().map(|note| format!("note:   {note}")));
        lines.join("\n")
    }
}
