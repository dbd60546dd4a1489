//! A run's folder, and what is known before the run starts.

use crate::Results;
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub(crate) const FORMAT: u32 = 1;

/// `run.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunInfo {
    format: u32,
    /// UTC, in RFC 3339. It is time 0 of the history.
    pub started: String,
    /// As it was typed.
    pub command: String,
    /// A command that runs the same test with the same seed.
    pub repeat: String,
    /// Shardquake's.
    pub version: String,
    /// What was asked for.
    pub settings: Settings,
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
    pub groups: u32,
    pub replicas: u64,
    pub observers: u64,
    pub shards: u32,
    pub plant: Option<String>,
}

impl RunInfo {
    /// For a run that starts at `started`.
    pub fn new(started: SystemTime, command: String, repeat: String, settings: Settings) -> RunInfo {
        let started = humantime::format_rfc3339_micros(started).to_string();
        RunInfo { format: FORMAT, started, command, repeat, version: env!("CARGO_PKG_VERSION").into(), settings }
    }
}

/// The folder of one run.
#[derive(Clone, Debug)]
pub struct RunFolder {
    /// Where it is.
    pub path: PathBuf,
    /// Its `run.json`.
    pub info: RunInfo,
}

impl RunFolder {
    /// Claims a folder by writing `run.json`. One that already holds a run is refused.
    pub fn create(path: &Path, info: RunInfo) -> Result<RunFolder> {
        fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))?;
        let taken = ["history.jsonl", "results.json", "plan.json", "report.html", "data", "nodes"]
            .into_iter()
            .find(|name| path.join(name).exists());
        if let Some(name) = taken {
            bail!("{} already holds a run, or at least its {name}; choose another --out", path.display());
        }
        match File::create_new(path.join("run.json")) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                bail!("{} already holds a run; choose another --out", path.display())
            }
            file => writeln!(
                file.with_context(|| format!("cannot write in {}", path.display()))?,
                "{}",
                serde_json::to_string_pretty(&info)?
            )?,
        }
        Ok(RunFolder { path: path.into(), info })
    }

    /// Opens the folder of a run, finished or not.
    pub fn open(path: &Path) -> Result<RunFolder> {
        let info: RunInfo = read_json(&path.join("run.json"))?;
        ensure!(
            info.format == FORMAT,
            "{} has format {}, and this version reads {FORMAT}",
            path.display(),
            info.format
        );
        Ok(RunFolder { path: path.into(), info })
    }

    /// The path of `history.jsonl`.
    pub fn history(&self) -> PathBuf {
        self.path.join("history.jsonl")
    }

    /// The path of `report.html`.
    pub fn report(&self) -> PathBuf {
        self.path.join("report.html")
    }

    /// The folder of the nodes' logs.
    pub fn logs(&self) -> PathBuf {
        self.path.join("nodes")
    }

    /// Reads `results.json`.
    pub fn results(&self) -> Result<Results> {
        read_json(&self.path.join("results.json"))
    }

    /// Writes one of the folder's JSON files.
    pub fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.write(name, serde_json::to_string_pretty(value)? + "\n")
    }

    /// Writes one of the folder's files.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let path = self.path.join(name);
        fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))
    }
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}
