//! `run.json`: what is known before the run starts.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::SystemTime;

/// The version of the run folder's format. The default is the one that is written and read.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Format(pub u32);

impl Default for Format {
    fn default() -> Format {
        Format(1)
    }
}

/// `run.json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunInfo {
    pub(crate) format: Format,
    /// When the run began, in UTC and RFC 3339. It is time 0 of the history.
    pub started: String,
    /// The command line, as it was typed.
    pub command: String,
    /// A command that runs the same test with the same seed.
    pub repeat: String,
    /// Shardquake's version.
    pub version: String,
    /// What was asked for.
    pub settings: Settings,
    /// The first release wrote no scope. [`RunFolder::scope`](crate::RunFolder::scope) gives one for its folders too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<Scope>,
    /// The limits and shares that the seed drew, or `--knob` fixed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub knobs: BTreeMap<String, u64>,
}

/// What a run set out to exercise, beyond its settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Scope {
    /// The kinds of operation that must each succeed. If there are none, each kind that was tried must.
    pub functions: Vec<String>,
    /// The model that judges the history, if that is one which `check --model` knows.
    pub model: Option<String>,
    /// The level that transactions are held to, if one was given or promised.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consistency: Option<checker::Levels>,
    /// Whether a lock's holders may never overlap.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exclusive: bool,
    /// Whether the load follows `--rate`.
    pub paced: bool,
    /// Whether the target moves shards, and suppresses duplicates across a move.
    pub sharded: bool,
    /// The rare paths that the target counts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<String>,
    /// The faults that the target can take, asked for or not.
    pub faults: Vec<String>,
    /// The faults that the target cannot take.
    pub impossible_faults: Vec<String>,
    /// The faults that came with `all`, and that the target may turn out not to take.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tentative_faults: Vec<String>,
    /// The knobs that are small faults in themselves.
    pub fault_knobs: Vec<String>,
    /// What the target checks of itself, in words.
    pub invariants: Vec<String>,
}

/// A run's settings, with every default filled in.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs, reason = "each is the flag of the same name")]
pub struct Settings {
    pub target: String,
    pub workload: String,
    pub nemesis: Vec<String>,
    pub reconfig: bool,
    pub seed: u64,
    pub time_limit_seconds: f64,
    pub nemesis_interval_seconds: f64,
    pub concurrency: usize,
    pub rate: f64,
    /// The sizes that the target was built with, such as `groups` and `shards`, by the names of their flags.
    #[serde(flatten)]
    pub shape: BTreeMap<String, serde_json::Value>,
    pub plant: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub simulate: bool,
}

impl RunInfo {
    /// Describes a run that starts at `started`.
    pub fn new(started: SystemTime, command: String, repeat: String, settings: Settings) -> RunInfo {
        let started = humantime::format_rfc3339_micros(started).to_string();
        RunInfo { started, command, repeat, version: env!("CARGO_PKG_VERSION").into(), settings, ..RunInfo::default() }
    }
}
