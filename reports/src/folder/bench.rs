//! The results of a benchmark.

use super::measurement::Measurement;
use serde::{Deserialize, Serialize};
use std::time::SystemTime;

/// A whole benchmark, as `measurements.json` keeps it for its page.
#[derive(Serialize, Deserialize)]
pub struct Bench {
    /// When the benchmark began.
    pub started: SystemTime,
    /// The command line.
    pub command: String,
    /// The load, in words.
    pub load: String,
    /// The cores that the nodes and the clients shared.
    pub cores: usize,
    /// The processor, the memory and the operating system, as far as they are known.
    pub machine: String,
    /// Each target, with how it syncs and reads, if it says.
    pub conditions: Vec<(String, Option<String>)>,
    /// What a reader must know to trust the figures.
    pub notes: Vec<String>,
    /// A measurement for each target and number of clients.
    pub measurements: Vec<Measurement>,
    /// How the figures differ from the baseline, if there is one.
    pub changes: Vec<Change>,
}

impl Bench {
    /// The file's name.
    pub const FILE: &'static str = "measurements.json";

    /// Whether any figure was judged to be worse than the baseline allows.
    pub fn has_regression(&self) -> bool {
        self.changes.iter().any(|change| change.regression)
    }
}

/// One figure of a measurement, in the baseline and now.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs, reason = "the first three fields name the measurement")]
pub struct Change {
    pub target: String,
    pub concurrency: usize,
    pub client_processes: usize,
    /// The figure's name, such as `ops_per_second`.
    pub figure: String,
    pub before: f64,
    pub now: f64,
    /// Whether it is worse than the tolerance allows.
    pub regression: bool,
}
