//! A run's folder.

use super::files::{parse_json, read_json, write_file};
use super::info::{Format, RunInfo, Scope};
use super::messages::Message;
use super::older;
use super::results::Results;
use anyhow::{Context, Result, anyhow, ensure};
use checker::events::Event;
use serde::{Serialize, de::DeserializeOwned};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

/// All that a run may write in its folder. Anything else there is the user's, and is left alone.
const OWN_NAMES: [&str; 14] = [
    "run.json",
    "history.jsonl",
    "results.json",
    "plan.json",
    "test.json",
    "check.json",
    "environment.json",
    "frozen.json",
    "simulation.log",
    "report.html",
    "latency.hlog",
    Message::FILE,
    "data",
    "nodes",
];

/// The folder of one run.
#[derive(Clone, Debug)]
pub struct RunFolder {
    /// The folder's path.
    pub path: PathBuf,
    /// What `run.json` says.
    pub info: RunInfo,
}

impl RunFolder {
    /// Claims a folder by writing `run.json`. One that holds anything that the run could replace is refused.
    pub fn create(path: &Path, info: RunInfo) -> Result<RunFolder> {
        fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))?;
        let taken =
            |name| anyhow!("{} already holds a run, or at least its {name}; choose another --out", path.display());
        if let Some(name) = OWN_NAMES.into_iter().find(|name| path.join(name).symlink_metadata().is_ok()) {
            return Err(taken(name));
        }
        let mut file = match File::create_new(path.join("run.json")) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(taken("run.json")),
            file => file.with_context(|| format!("cannot write in {}", path.display()))?,
        };
        writeln!(file, "{}", serde_json::to_string_pretty(&info)?)?;
        Ok(RunFolder { path: path.into(), info })
    }

    /// Opens the folder of a run, finished or not.
    pub fn open(path: &Path) -> Result<RunFolder> {
        let info: RunInfo = read_json(&path.join("run.json"))?;
        let (Format(found), Format(known)) = (info.format, Format::default());
        ensure!(found == known, "{} has format {found}, and this version reads {known}", path.display());
        Ok(RunFolder { path: path.into(), info })
    }

    /// What the run set out to exercise.
    pub fn scope(&self) -> Scope {
        self.info.scope.clone().unwrap_or_else(|| older::scope(&self.info.settings))
    }

    /// Reads `history.jsonl` line by line. A last line that a crash cut short is left out.
    pub fn events(&self) -> Result<impl Iterator<Item = Result<Event>>> {
        let path = self.history();
        let file = checker::open_history(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(self.events_in(file))
    }

    /// Reads events from a history that is already open, such as one that is still being written.
    pub fn events_in(&self, file: impl Read) -> impl Iterator<Item = Result<Event>> {
        let path = self.history();
        let is_blank = |line: &std::io::Result<Vec<u8>>| line.as_ref().is_ok_and(|line| line.trim_ascii().is_empty());
        let mut lines = BufReader::new(file).split(b'\n').zip(1..).filter(move |(line, _)| !is_blank(line)).peekable();
        let upgrade = older::upgrade(&self.info);
        std::iter::from_fn(move || {
            let (line, number) = lines.next()?;
            match line.map_err(Into::into).and_then(|line| parse_json(&line)) {
                Ok(event) => Some(Ok(upgrade(event))),
                Err(_) if lines.peek().is_none() => None,
                Err(error) => Some(Err(error.context(format!("{}, line {number}", path.display())))),
            }
        })
    }

    /// The path of `history.jsonl`, or of what it has been compressed to.
    pub fn history(&self) -> PathBuf {
        let is_ours = |file: &PathBuf| file.file_name().is_some_and(|name| name.to_string_lossy().contains(".jsonl"));
        checker::history_file(&self.path).filter(is_ours).unwrap_or_else(|| self.path.join("history.jsonl"))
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
        self.read_json("results.json")
    }

    /// Reads one of the folder's JSON files.
    pub fn read_json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        read_json(&self.path.join(name))
    }

    /// Writes one of the folder's JSON files.
    pub fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.write(name, serde_json::to_string_pretty(value)? + "\n")
    }

    /// Writes one of the folder's files.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        ensure!(OWN_NAMES.contains(&name), "{name} is not one of a run folder's files");
        write_file(&self.path.join(name), contents)
    }
}
