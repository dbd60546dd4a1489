//! What a job is, and where its files go.

use super::input::{self, Split};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(Clone, Copy, Debug, Serialize, Deserialize, clap::ValueEnum)]
pub(super) enum Builtin {
    /// Each word, and how often it occurs
    WordCount,
    /// Each word, and the files that hold it
    InvertedIndex,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Program {
    Builtin(Builtin),
    Commands { map: String, reduce: String },
}

/// A job, as the command line gives it.
#[derive(Clone, clap::Args)]
pub struct JobArgs {
    /// Text files, or folders of them
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// A folder that is missing or empty, and that every worker can write to under the same path
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
    /// A built-in job
    #[arg(long, default_value = "word-count", conflicts_with = "map")]
    job: Builtin,
    /// A shell command that turns input lines into `key<TAB>value` lines
    #[arg(long, value_name = "COMMAND", requires = "reduce")]
    map: Option<String>,
    /// A shell command that turns those lines, sorted by key, into output
    #[arg(long, value_name = "COMMAND", requires = "map")]
    reduce: Option<String>,
    /// Reduce tasks, and so output files
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=1000))]
    reduces: u32,
    /// About how much input each map task gets
    #[arg(long, value_name = "BYTES", default_value_t = 8 << 20, value_parser = clap::value_parser!(u64).range(1..=1 << 30))]
    split_bytes: u64,
    /// Hand a task out again if it is not done in this time
    #[arg(long, value_name = "T", default_value = "10s", value_parser = crate::timing::parse_duration)]
    task_timeout: Duration,
    /// Fail the job when one task has failed this often, or has been tried ten times as often
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=1000))]
    max_failures: u32,
}

/// A job whose input has been found and split.
pub struct Job {
    /// The start of its keys in the store.
    pub(super) name: String,
    pub(super) program: Program,
    pub(super) splits: Vec<Split>,
    pub(super) reduces: u32,
    pub(super) output: PathBuf,
    pub(super) task_timeout: Duration,
    pub(super) max_failures: u32,
}

impl JobArgs {
    /// Finds the input. It changes nothing.
    pub fn plan(&self) -> Result<Job> {
        let commands = self.map.clone().zip(self.reduce.clone());
        let program = commands.map_or(Program::Builtin(self.job), |(map, reduce)| Program::Commands { map, reduce });
        let output = std::path::absolute(&self.output).context("the output folder")?;
        let (splits, reduces) = (input::split(&self.inputs, self.split_bytes)?, self.reduces);
        // The same command on the same files gives the same name, and so carries the same job on.
        let digest =
            ring::digest::digest(&ring::digest::SHA256, &rmp_serde::to_vec(&(&program, &splits, reduces, &output))?);
        let name = digest.as_ref()[..6].iter().map(|byte| format!("{byte:02x}")).collect();
        let task_timeout = self.task_timeout;
        Ok(Job { name, program, splits, reduces, output, task_timeout, max_failures: self.max_failures })
    }
}

/// Holds the map outputs and all unfinished files. Only the coordinator makes it, and it is gone
/// once the job is done, so a worker that comes later has nowhere to write.
pub(super) fn work_folder(output: &Path) -> PathBuf {
    output.join("_work")
}

pub(super) fn map_file(output: &Path, map: u32) -> PathBuf {
    work_folder(output).join(format!("map-{map:05}"))
}

pub(super) fn part_file(output: &Path, reduce: u32) -> PathBuf {
    output.join(format!("part-{reduce:05}"))
}

impl Job {
    /// Gives it another name in the store.
    pub fn named(self, name: String) -> Job {
        Job { name, ..self }
    }

    fn mark(&self) -> PathBuf {
        self.output.join(format!("_job-{}", self.name))
    }

    /// Marks the output folder as this job's, and returns whether it already was. Another job's
    /// files must never pass for ours.
    pub(super) fn claim_output(&self) -> Result<bool> {
        if self.mark().exists() {
            return Ok(true);
        }
        self.require_empty_output()?;
        let mark = std::fs::create_dir_all(&self.output).and_then(|()| std::fs::write(self.mark(), ""));
        mark.and_then(|()| crate::storage::sync_parent(&self.mark()))
            .with_context(|| format!("cannot write in {}", self.output.display()))?;
        if std::fs::read_dir(&self.output)?.count() > 1 {
            self.release_output();
            anyhow::bail!("another job has just taken the output folder {}", self.output.display());
        }
        Ok(false)
    }

    pub(super) fn release_output(&self) {
        let _ = std::fs::remove_file(self.mark());
    }

    pub(crate) fn require_empty_output(&self) -> Result<()> {
        match std::fs::read_dir(&self.output).map(|mut entries| entries.next()) {
            Ok(Some(_)) => anyhow::bail!("the output folder {} is not empty", self.output.display()),
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                Err(error).with_context(|| format!("cannot use {}", self.output.display()))
            }
            _ => Ok(()),
        }
    }

    /// The folder is moved aside first, so that a late worker cannot add to it while it is being emptied.
    pub(crate) fn discard_work(&self) {
        if !self.mark().exists() {
            return;
        }
        let discarded = self.output.join("_discarded");
        let _ = std::fs::rename(work_folder(&self.output), &discarded);
        let _ = std::fs::remove_dir_all(discarded);
    }
}

impl std::fmt::Display for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let tasks = |count: usize, kind| format!("{count} {kind} task{}", if count == 1 { "" } else { "s" });
        let (maps, reduces) = (tasks(self.splits.len(), "map"), tasks(self.reduces as usize, "reduce"));
        write!(f, "{maps} and {reduces}; the output is in {}", self.output.display())
    }
}
