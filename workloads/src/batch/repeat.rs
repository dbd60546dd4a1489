//! `--repeat` and `--until-invalid`.

use super::job::Job;
use super::queue::Queue;
use super::summary::conclude;
use crate::describe::{Suite, TestOptions};
use crate::support::exit::Exit;
use anyhow::Result;
use reports::Batch;
use std::path::PathBuf;

pub struct Repetition {
    pub count: Option<u32>,
    pub until_invalid: bool,
    pub out: Option<PathBuf>,
    pub json: bool,
}

/// With no seed in the options, each run draws its own.
pub fn repeat(
    options: &TestOptions,
    suite: &Suite,
    Repetition { count, until_invalid, out, json }: Repetition,
) -> Result<Exit> {
    let queue = Queue { name: "repeat", out, budget: None, at_once: 1, until_invalid, part_of: None };
    let job = |number: u32| Job::new(&format!("run-{number}"), format!("run-{number}"), options, suite);
    let batch = Batch { breadth: 1, ..Batch::default() };
    let finished = match count {
        Some(count) => queue.run(batch, (1..=count).map(job))?,
        None => queue.run(batch, (1..).map(job))?,
    };
    conclude(&finished, json)
}
