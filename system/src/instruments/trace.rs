//! What a node tells the harness, as JSON lines in its folder. The node only reports, and the harness
//! judges. Each line is written at once and outside the data folder, so no fault loses it.

use super::points::Point;
use super::rare_paths::Mark;
use crate::{ConfigNum, ShardId, ShardState};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::hash::{Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TraceEvent {
    /// A rare path has been taken this many more times.
    Reached { mark: Mark, count: u64 },
    /// The node is being held at a failpoint.
    Held { point: Point },
    /// A hash of the whole state machine, as of a log entry.
    State { index: u64, hash: u64, origin: Origin },
    /// What the node had told others before it started again, and what it then found on its disk.
    Restarted { promised: Promises, found: Promises },
    /// What the node had told others at this point, and what it found in a copy of what a power cut there
    /// would have left, or why it could not start from that.
    Rehearsed { point: Point, promised: Promises, found: Result<Promises, String> },
    /// A step of a move, with a hash of the shard's keys, values and duplicate table.
    Moved { shard: ShardId, config: ConfigNum, step: MoveStep, hash: u64, keys: usize },
    /// The node has read or written a key of the shard. It says so once for each configuration and state.
    Served { shard: ShardId, config: ConfigNum, state: Option<ShardState> },
}

/// How a node came by its state.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    Log,
    OwnSnapshot,
    LeadersSnapshot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MoveStep {
    Frozen,
    Arrived,
    Deleted,
}

/// What a node must still have after any crash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Promises {
    pub vote: Ballot,
    pub log: Option<EntryId>,
    /// The index of the last entry in a snapshot from the leader.
    pub snapshot: Option<u64>,
}

/// Later votes are greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ballot {
    pub term: u64,
    pub node: u64,
}

/// Later entries are greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EntryId {
    pub leader: Ballot,
    pub index: u64,
}

static TRACE: OnceLock<File> = OnceLock::new();

/// The trace of the node in this folder.
pub fn trace_path(node_folder: &Path) -> PathBuf {
    node_folder.join("trace.jsonl")
}

pub(crate) fn start(node_folder: &Path) -> io::Result<()> {
    let _ = TRACE.set(File::options().create(true).append(true).open(trace_path(node_folder))?);
    Ok(())
}

/// Whether this node is under test.
pub(crate) fn is_on() -> bool {
    TRACE.get().is_some()
}

pub(crate) fn emit(event: impl FnOnce() -> TraceEvent) {
    if let Some(mut file) = TRACE.get() {
        let line = serde_json::to_string(&event()).expect("events are plain data") + "\n";
        file.write_all(line.as_bytes()).expect("the trace can be written");
    }
}

/// A hash that is the same in every process.
pub(crate) fn hash(value: &impl Hash) -> u64 {
    let mut hasher = crc32fast::Hasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
