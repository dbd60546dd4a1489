//! Chooses the operations of a long history that are worth showing, and fetches them.

use super::by_key::ByKey;
use super::key_state::Refutation;
use crate::history::{Entry, Error};
use foldhash::HashMap;
use std::ops::RangeInclusive;

/// The overview has the operations that this many anomalies of each kind name.
pub(super) const NAMED: usize = 2000;
/// It has the surroundings of this many anomalies of each kind.
pub(super) const SURROUNDED: usize = 10;
/// The events on each side of a moment that matters.
const REACH: u32 = 300;
/// A key with no more operations is fetched whole.
const SMALL_KEY: u32 = 2000;
/// Stretches that are spread evenly over the history.
const SAMPLES: u32 = 10;
/// The operations that no anomaly names may take this much memory.
const MOST_WEIGHT: usize = 12 << 20;

/// Sorted stretches of positions that do not overlap.
pub(super) struct Stretches(Vec<RangeInclusive<u32>>);

impl Stretches {
    /// The surroundings of the anomalies and of the given moments, and samples from a history of so many events.
    pub fn shown(anomalies: impl Iterator<Item = u32>, moments: &[usize], events: u32) -> Stretches {
        let samples = (0..SAMPLES).map(|sample| events / SAMPLES * sample + REACH);
        Stretches::around(anomalies.chain(moments.iter().map(|&moment| moment as u32)).chain(samples), REACH)
    }

    fn around(moments: impl Iterator<Item = u32>, reach: u32) -> Stretches {
        let mut moments: Vec<u32> = moments.collect();
        moments.sort_unstable();
        let together = moments.chunk_by(|one, next| next - one <= 2 * reach);
        let stretch = |near: &[u32]| near[0].saturating_sub(reach)..=near[near.len() - 1].saturating_add(reach);
        Stretches(together.map(stretch).collect())
    }

    fn overlap(&self, positions: &RangeInclusive<u32>) -> bool {
        let first = self.0.partition_point(|stretch| stretch.end() < positions.start());
        self.0.get(first).is_some_and(|stretch| stretch.start() <= positions.end())
    }

    pub fn contain(&self, position: u32) -> bool {
        self.overlap(&(position..=position))
    }
}

struct Ranked<'l> {
    /// Its place among the anomalies of its kind.
    rank: usize,
    key: usize,
    refutation: &'l Refutation,
}

fn ranked(by_key: &ByKey) -> Vec<Ranked<'_>> {
    let refuted = by_key.keys.iter().enumerate().filter_map(|(key, state)| Some((key, state.status.refutation()?)));
    let mut all: Vec<Ranked> = refuted.map(|(key, refutation)| Ranked { rank: 0, key, refutation }).collect();
    all.sort_by_key(|ranked| ranked.refutation.anomaly.culprit);
    let mut counts = HashMap::<&str, usize>::default();
    for ranked in &mut all {
        let count = counts.entry(&ranked.refutation.anomaly.kind).or_default();
        ranked.rank = *count;
        *count += 1;
    }
    all
}

/// What the anomalies name, their keys, what ran beside them and at `moments`, and a sample of the rest.
pub(super) fn fetch(by_key: &ByKey, events: u32, moments: &[usize]) -> Result<Vec<Entry>, Error> {
    let anomalies = ranked(by_key);
    let first = |count: usize| anomalies.iter().filter(move |ranked| ranked.rank < count);
    let calls = |count: usize| first(count).flat_map(|ranked| ranked.refutation.named.iter().copied());
    let named = Stretches::around(calls(NAMED), 0);
    let nearby = Stretches::shown(calls(SURROUNDED), moments, events);
    let whole: Vec<usize> =
        first(SURROUNDED).map(|ranked| ranked.key).filter(|&key| by_key.keys[key].ops <= SMALL_KEY).collect();

    let mut entries = Vec::new();
    let mut weight = 0;
    let others = (0..by_key.keys.len()).filter(|key| !whole.contains(key));
    for (key, is_whole) in whole.iter().map(|&key| (key, true)).chain(others.map(|key| (key, false))) {
        let wanted = |calls: &RangeInclusive<u32>| is_whole || nearby.overlap(calls) || named.overlap(calls);
        let mut keeps = |entry: &Entry| {
            let fits = (is_whole || nearby.contain(entry.call)) && weight < MOST_WEIGHT;
            weight += if fits { entry.weight() } else { 0 };
            fits || named.contain(entry.call)
        };
        let newest = by_key.keys[key].newest;
        by_key.spool.each_block(newest, wanted, |block| entries.extend(block.into_iter().filter(&mut keeps)))?;
    }
    Ok(entries)
}
