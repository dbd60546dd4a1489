//! What workers and the coordinator say to each other.

use super::input::Split;
use super::job::Program;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, derive_more::Display)]
pub(super) enum TaskId {
    #[display("map-{_0}")]
    Map(u32),
    #[display("reduce-{_0}")]
    Reduce(u32),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Attempt {
    pub job: String,
    pub task: TaskId,
    pub number: u32,
}

/// A worker asks for work, and says how its last attempt ended. Asking twice does no harm.
#[derive(Serialize, Deserialize)]
pub(super) struct TaskRequest {
    pub worker: String,
    pub finished: Option<(Attempt, Result<(), String>)>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Instruction {
    Run(Box<Assignment>),
    Wait,
    Exit,
    /// The coordinator has not recorded what the worker reported.
    AskAgain,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Assignment {
    pub attempt: Attempt,
    pub program: Program,
    /// For a map task.
    pub split: Option<Split>,
    pub maps: u32,
    pub reduces: u32,
    pub output: PathBuf,
}
