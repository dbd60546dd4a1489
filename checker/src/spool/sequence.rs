//! Entries in the order of their invocations, of which some may be in a spool.

use super::block;
use super::file::Spool;
use super::runs::Runs;
use crate::history::{Compact, Entry, Result};
use crate::report::Counts;
use itertools::{Either, Itertools};
use rayon::prelude::*;
use std::borrow::Cow;
use std::ops::RangeInclusive;

/// The entries of one block take about this much memory.
const BLOCK_WEIGHT: usize = 256 << 10;

/// The blocks that hold the spooled entries of one sequence.
#[derive(Default)]
pub(crate) struct Blocks {
    pub runs: Runs,
    counts: Counts,
    weight: usize,
}

impl Blocks {
    /// The entries must be in order, and follow those that the run has. After an error it has none of them.
    pub fn add(&mut self, spool: &Spool, run: usize, entries: &[&Entry]) -> Result<()> {
        let (mut in_block, mut weight) = (0, entries.last().map_or(0, |last| last.weight()));
        let fits = |entry: &&Entry, _: &&Entry| {
            in_block += entry.weight();
            weight += entry.weight();
            let is_full = in_block >= BLOCK_WEIGHT.min(spool.room());
            in_block = if is_full { 0 } else { in_block };
            !is_full
        };
        let blocks = entries.chunk_by(fits).collect_vec();
        let put = |block: &[&Entry]| {
            Ok((spool.put_unlinked(block::encode_entries(block, false))?, block[0].call..=block[block.len() - 1].call))
        };
        self.runs.extend(run, blocks.into_par_iter().map(put).collect::<Result<Vec<_>>>()?);
        self.weight += weight;
        self.counts.merge(Counts::of(entries.iter().map(|entry| &entry.outcome)));
        Ok(())
    }
}

/// A history, or a part of one, for a checker that takes it in passes.
#[derive(Clone, Copy)]
pub(crate) struct Sequence<'h> {
    /// The entries that are in memory. They may lie anywhere among the others.
    pub held: Compact<'h>,
    pub spooled: Option<(&'h Spool, &'h Blocks)>,
}

impl<'h> From<Compact<'h>> for Sequence<'h> {
    fn from(held: Compact<'h>) -> Sequence<'h> {
        Sequence { held, spooled: None }
    }
}

impl<'h> Sequence<'h> {
    pub fn iter(self) -> impl Iterator<Item = Cow<'h, Entry>> {
        self.around(|_| true)
    }

    /// Like [`Sequence::iter`], but leaves out the blocks whose calls are not wanted.
    pub fn around(self, is_wanted: impl Fn(&RangeInclusive<u32>) -> bool) -> impl Iterator<Item = Cow<'h, Entry>> {
        let held = self.held.entries.iter().map(Cow::Borrowed);
        let Some((spool, blocks)) = self.spooled else { return Either::Left(held) };
        let load = |place| spool.read_back(place, block::decode_entries).into_iter().map(Cow::Owned).collect();
        Either::Right(blocks.runs.merged(is_wanted, load, held, |entry| entry.call))
    }

    /// The entries that were invoked at these positions, in order.
    pub fn fetch(self, calls: impl IntoIterator<Item = u32>) -> Vec<Entry> {
        let calls = calls.into_iter().sorted_unstable().dedup().collect_vec();
        let holds_one = |block: &RangeInclusive<u32>| {
            calls.get(calls.partition_point(|call| call < block.start())).is_some_and(|call| block.contains(call))
        };
        let spooled = Sequence { held: Compact { entries: &[], ..self.held }, ..self }.around(holds_one);
        let spooled = spooled.filter(|entry| calls.binary_search(&entry.call).is_ok()).map(Cow::into_owned);
        let held = self.held.entries;
        let held = calls.iter().filter_map(|call| held.binary_search_by_key(call, |entry| entry.call).ok());
        let held = held.map(|position| self.held.entries[position].clone());
        spooled.merge_by(held, |one, other| one.call < other.call).collect()
    }

    pub fn counts(self) -> Counts {
        let mut counts = Counts::of(self.held.entries.iter().map(|entry| &entry.outcome));
        counts.merge(self.spooled.map(|(_, blocks)| blocks.counts).unwrap_or_default());
        counts
    }

    /// The memory that it would take as a whole.
    pub fn weight(self) -> usize {
        self.held.entries.iter().map(Entry::weight).sum::<usize>() + self.spooled.map_or(0, |(_, blocks)| blocks.weight)
    }

    /// Into how many equal parts it would have to be split, for each to fit in memory.
    pub fn parts_needed(self) -> usize {
        self.spooled.map_or(1, |(spool, _)| self.weight().div_ceil(spool.room()))
    }

    /// A file for what a checker makes of it. One that is all in memory needs none.
    pub fn new_spool(self) -> Option<Spool> {
        self.spooled.map(|(spool, _)| spool.another())
    }
}
