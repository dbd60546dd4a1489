//! When each operation of a run began and ended. A long run has too many for memory, so they wait in a
//! temporary file for the figures that are made of them.

use anyhow::{Context, Result};
use checker::events::{Outcome, Request, Source};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fs::File;
use std::hash::BuildHasher;
use std::io::{Read, Seek, Write};
use std::path::PathBuf;

/// This many timings are written to the file at once.
const BATCH: usize = 16_384;

/// `timeline.js` knows these by their numbers, and `style.css` by their names.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, derive_more::Display)]
pub enum End {
    #[display("ok")]
    Ok,
    #[display("failed")]
    Fail,
    #[display("unknown")]
    Info,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Timing {
    pub index: u64,
    pub start: u64,
    /// `None` if it never ended.
    pub latency: Option<u64>,
    pub outcome: End,
    /// The function's place among [`Timings::functions`].
    pub f: usize,
    pub shard: Option<u32>,
    pub timeout: bool,
    /// The group of each attempt at a write that was not refused, and whether the last was taken for a repeat.
    pub groups: Vec<u32>,
    pub is_repeat: bool,
}

impl Timing {
    pub fn is_ok(&self) -> bool {
        self.outcome == End::Ok
    }

    pub fn end(&self) -> Option<u64> {
        Some(self.start + self.latency?)
    }

    /// When it ended, or else when it began.
    pub fn last_seen(&self) -> u64 {
        self.end().unwrap_or(self.start)
    }
}

#[derive(Default)]
pub struct Timings {
    pub functions: IndexSet<String>,
    folder: PathBuf,
    file: Option<File>,
    /// The length of each batch in the file.
    batches: Vec<usize>,
    recent: Vec<Timing>,
    /// The operation that each process has under way, with the hash of its key.
    open: HashMap<i64, (Timing, u64)>,
    /// Each key's shard, by the key's hash. Only a completion names its shard, and a run that is killed leaves some without one.
    shards: HashMap<u64, u32>,
}

impl Timings {
    pub fn spooling_in(folder: PathBuf) -> Timings {
        Timings { folder, ..Timings::default() }
    }

    pub fn begin(&mut self, process: i64, index: u64, start: u64, request: &Request) {
        let f = self
            .functions
            .get_index_of(&*request.f)
            .unwrap_or_else(|| self.functions.insert_full(request.f.to_string()).0);
        let key = self.shards.hasher().hash_one(&request.key);
        let shard = self.shards.get(&key).copied().filter(|_| request.key.is_some());
        let (timeout, groups, is_repeat) = Default::default();
        let timing = Timing { index, start, latency: None, outcome: End::Info, f, shard, timeout, groups, is_repeat };
        self.open.insert(process, (timing, key));
    }

    pub fn complete(&mut self, process: i64, time: u64, outcome: &Outcome, source: &Source) -> Result<()> {
        let Some((begun, key)) = self.open.remove(&process) else { return Ok(()) };
        self.shards.extend(source.shard.map(|shard| (key, shard)));
        let outcome = match outcome {
            Outcome::Ok(_) => End::Ok,
            Outcome::Fail(_) => End::Fail,
            Outcome::Info(_) => End::Info,
        };
        let latency = Some(time.saturating_sub(begun.start));
        let shard = source.shard.or(begun.shard);
        let (timeout, groups, is_repeat) = (source.timeout, source.groups.clone(), source.repeat);
        self.recent.push(Timing { latency, outcome, shard, timeout, groups, is_repeat, ..begun });
        if self.recent.len() == BATCH {
            self.spool().with_context(|| format!("cannot write a temporary file in {}", self.folder.display()))?;
        }
        Ok(())
    }

    fn spool(&mut self) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile_in(&self.folder)?),
        };
        let batch = postcard::to_stdvec(&self.recent)?;
        file.write_all(&batch)?;
        self.batches.push(batch.len());
        self.recent.clear();
        Ok(())
    }

    /// One figure for each of the operations with these indices, which is 0 for any that is not found.
    pub fn look_up(&self, indices: impl Iterator<Item = u64>, figure: fn(&Timing) -> u64) -> Result<HashMap<u64, u64>> {
        let mut figures: HashMap<u64, u64> = indices.map(|index| (index, 0)).collect();
        if !figures.is_empty() {
            self.each(|timing| figures.get_mut(&timing.index).into_iter().for_each(|found| *found = figure(timing)))?;
        }
        Ok(figures)
    }

    /// Visits the operations in the order in which they ended, and then those that never did.
    pub fn each(&self, mut visit: impl FnMut(&Timing)) -> Result<()> {
        if let Some(mut file) = self.file.as_ref() {
            file.rewind()?;
            let mut batch = Vec::new();
            for &length in &self.batches {
                batch.resize(length, 0);
                file.read_exact(&mut batch)?;
                postcard::from_bytes::<Vec<Timing>>(&batch)?.iter().for_each(&mut visit);
            }
        }
        self.recent.iter().chain(self.open.values().map(|(timing, _)| timing)).for_each(visit);
        Ok(())
    }
}
