//! When each operation of a run began and ended. A long run has too many for memory, so they wait in a
//! temporary file for the figures that are made of them.

use anyhow::{Context, Result};
use checker::events::{Outcome, Request, Source};
use indexmap::IndexSet;
use std::collections::HashMap;
use std::fs::File;
use std::hash::BuildHasher;
use std::io::{Read, Seek, Write};
use std::path::PathBuf;

/// Timings go to the file when they come to this many bytes.
const BATCH_BYTES: usize = 512 << 10;

/// The unit of a packed timing.
type Word = [u8; 8];

/// `timeline.js` knows these by their numbers, and `style.css` by their names.
#[derive(Clone, Copy, PartialEq, derive_more::Display)]
pub enum End {
    #[display("ok")]
    Ok,
    #[display("failed")]
    Fail,
    #[display("unknown")]
    Info,
}

#[derive(Clone)]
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

    /// Packs one that has ended. A report goes through all of them six times, so they are plain words to read back.
    fn pack(&self, words: &mut Vec<Word>) {
        let [s0, s1, s2, s3] = self.shard.unwrap_or(0).to_ne_bytes();
        let small = [
            self.outcome as u8,
            self.timeout.into(),
            self.is_repeat.into(),
            self.shard.is_some().into(),
            s0,
            s1,
            s2,
            s3,
        ];
        let sizes = (self.f as u64) << 32 | self.groups.len() as u64;
        let [index, start, latency, sizes] =
            [self.index, self.start, self.latency.unwrap_or(0), sizes].map(u64::to_ne_bytes);
        words.extend_from_slice(&[index, start, latency, sizes, small]);
        words.extend(self.groups.iter().map(|&group| u64::from(group).to_ne_bytes()));
    }
}

/// Visits each of the timings that were packed into these words.
fn unpack(mut words: &[Word], visit: &mut impl FnMut(&Timing)) {
    while let &[index, start, latency, sizes, small, ref rest @ ..] = words {
        let [outcome, timeout, is_repeat, has_shard, shard @ ..] = small;
        let sizes = u64::from_ne_bytes(sizes);
        let mut groups = Vec::new();
        words = rest;
        if let count @ 1.. = sizes as u32 as usize {
            groups.extend(rest[..count].iter().map(|&group| u64::from_ne_bytes(group) as u32));
            words = &rest[count..];
        }
        visit(&Timing {
            index: u64::from_ne_bytes(index),
            start: u64::from_ne_bytes(start),
            latency: Some(u64::from_ne_bytes(latency)),
            outcome: [End::Ok, End::Fail, End::Info][outcome as usize],
            f: (sizes >> 32) as usize,
            shard: if has_shard == 1 { Some(u32::from_ne_bytes(shard)) } else { None },
            timeout: timeout == 1,
            groups,
            is_repeat: is_repeat == 1,
        });
    }
}

#[derive(Default)]
pub struct Timings {
    pub functions: IndexSet<String>,
    folder: PathBuf,
    file: Option<File>,
    /// The number of words in each batch in the file.
    batches: Vec<usize>,
    /// The operations that have ended since the last batch.
    recent: Vec<Word>,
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
        Timing { latency, outcome, shard, timeout, groups, is_repeat, ..begun }.pack(&mut self.recent);
        if size_of_val(&*self.recent) >= BATCH_BYTES {
            self.spool().with_context(|| format!("cannot write a temporary file in {}", self.folder.display()))?;
        }
        Ok(())
    }

    fn spool(&mut self) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile_in(&self.folder)?),
        };
        file.write_all(self.recent.as_flattened())?;
        self.batches.push(self.recent.len());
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
                batch.resize(length, Word::default());
                file.read_exact(batch.as_flattened_mut())?;
                unpack(&batch, &mut visit);
            }
        }
        unpack(&self.recent, &mut visit);
        self.open.values().for_each(|(timing, _)| visit(timing));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timings_come_back_whole_from_the_file_and_from_memory() {
        const COUNT: u64 = 30_000;
        let outcomes = [Outcome::Ok(().into()), Outcome::Fail(String::new()), Outcome::Info(String::new())];
        let source_of = |number: u64| {
            let mut source = Source::default();
            source.shard = [None, Some(0), Some(u32::MAX), Some(7)][number as usize % 4];
            source.groups = (0..number as u32 % 5).map(|group| u32::MAX - group).collect();
            (source.timeout, source.repeat) = (number % 7 == 1, number % 11 == 1);
            source
        };
        let mut timings = Timings::spooling_in(std::env::temp_dir());
        for number in 0..COUNT {
            timings.begin(0, number, number << 40, &Request::new(["read", "write"][number as usize % 2], ()));
            timings
                .complete(0, (number << 40) + 3 * number, &outcomes[number as usize % 3], &source_of(number))
                .unwrap();
        }
        assert!(timings.batches.len() > 1 && !timings.recent.is_empty());
        let mut number = 0;
        let check = |timing: &Timing| {
            let Source { shard, groups, timeout, repeat, .. } = source_of(number);
            assert_eq!((timing.index, timing.start, timing.latency), (number, number << 40, Some(3 * number)));
            assert_eq!((timing.outcome as u64, timing.f as u64), (number % 3, number % 2));
            assert_eq!(
                (timing.shard, &timing.groups, timing.timeout, timing.is_repeat),
                (shard, &groups, timeout, repeat)
            );
            number += 1;
        };
        timings.each(check).unwrap();
        assert_eq!(number, COUNT);
    }
}
