//! Blocks of things that are given back in the order of their invocations.
//!
//! An operation can be spooled only once it has ended, which may be after later ones were. It then goes to another
//! run of blocks, and reading merges the runs.

use super::file::Place;
use itertools::Itertools;
use rayon::prelude::*;
use std::ops::RangeInclusive;

/// An operation that would need a further run stays in memory.
const MOST_RUNS: usize = 16;
/// The first run has nearly everything, and this many of its blocks are decoded at once, on several threads.
const BLOCKS_AT_ONCE: usize = 8;

/// A block, and the positions of its first and last invocations.
pub(crate) type Block = (Place, RangeInclusive<u32>);

#[derive(Default)]
pub(crate) struct Runs(Vec<Vec<Block>>);

impl Runs {
    /// The first run that an operation can follow.
    pub fn run_for(&self, call: u32) -> Option<usize> {
        let fits =
            |run: &usize| self.0.get(*run).and_then(|run| run.last()).is_none_or(|(_, calls)| *calls.end() < call);
        (0..MOST_RUNS).find(fits)
    }

    pub fn extend(&mut self, run: usize, blocks: Vec<Block>) {
        self.0.resize_with(self.0.len().max(run + 1), Vec::new);
        self.0[run].extend(blocks);
    }

    /// All that the wanted blocks hold, merged with what is `held` in memory.
    pub fn merged<T: Send>(
        &self,
        is_wanted: impl Fn(&RangeInclusive<u32>) -> bool,
        load: impl Fn(Place) -> Vec<T> + Copy + Sync + Send,
        held: impl Iterator<Item = T>,
        call: impl Fn(&T) -> u32 + Copy,
    ) -> impl Iterator<Item = T> {
        let mut runs = self.0.iter().map(|run| {
            run.iter().filter(|(_, calls)| is_wanted(calls)).map(|&(place, _)| place).collect_vec().into_iter()
        });
        let mut first = runs.next().unwrap_or_default();
        let first = std::iter::from_fn(move || {
            let some = first.by_ref().take(BLOCKS_AT_ONCE).collect_vec();
            (!some.is_empty()).then(|| some.into_par_iter().map(load).collect::<Vec<_>>())
        });
        let is_earlier = move |one: &T, other: &T| call(one) < call(other);
        let others = runs.collect_vec().into_iter().map(move |run| run.flat_map(load)).kmerge_by(is_earlier);
        first.flatten().flatten().merge_by(others.merge_by(held, is_earlier), is_earlier)
    }
}
