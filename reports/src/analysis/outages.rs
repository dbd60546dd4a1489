//! The stretches in which a shard was asked, and nothing succeeded.

use super::fault::Fault;
use super::incident::Incident;
use super::recording::Recording;
use super::timings::{End, Timing};
use anyhow::Result;
use hdrhistogram::Histogram;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

/// A wait shorter than this, or than five usual latencies, is ordinary and no outage.
const SHORTEST: u64 = 100_000_000;
/// A few prompt refusals are answers, such as those to a `cas`.
const MANY_REFUSALS: usize = 5;
/// A fault further off than this, in seconds, is not blamed.
const FURTHEST_FAULT: f64 = 2.5;
/// A fault that is noted later than this after an outage began did not begin it.
const LATEST_NOTE: u64 = 1_000_000_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Outage {
    /// `None` for a system without shards.
    pub shard: Option<u32>,
    pub from: u64,
    pub to: u64,
    /// The load ended, or the run was killed, before anything succeeded again.
    pub is_cut_short: bool,
}

impl Outage {
    pub fn length(&self) -> u64 {
        self.to - self.from
    }

    /// The fault nearest to the outage's start, if any is near.
    pub fn likeliest_cause<'a>(&self, recording: &'a Recording) -> Option<&'a Fault> {
        let topology = &recording.topology;
        // A fault is noted only once it has acted, which may be a little after the outage began.
        let onset = self.from..=self.from + SHORTEST.min(self.length());
        let groups: Vec<u32> = match self.shard {
            Some(shard) => topology.owners(shard, &onset).iter().map(|owner| owner.value).collect(),
            None => topology.members.keys().take(1).copied().collect(),
        };
        let leaders = groups.iter().flat_map(|&group| topology.leaders(group, &onset));
        let nodes = leaders.map(|leader| &*leader.value).collect();
        let mut incident = Incident::between(recording, self.from, self.to);
        (incident.nodes, incident.shard, incident.showed) = (nodes, self.shard, Some(onset));
        incident.add_groups();
        let earliest = self.from.saturating_sub((FURTHEST_FAULT * 1e9) as u64);
        let latest = self.to.min(self.from + LATEST_NOTE);
        let recent =
            recording.faults.iter().filter(|fault| fault.start <= latest && recording.end_of(fault) >= earliest);
        let near = recent.filter(|fault| incident.distance(fault) <= FURTHEST_FAULT);
        // A fault that had long been in force is less likely than one that had just begun.
        let lag = |fault: &Fault| (fault.start.abs_diff(self.from) as f64 / 1e9).min(1.0);
        let unlikelihood = |fault: &Fault| incident.distance(fault) + lag(fault);
        near.min_by(|one, other| unlikelihood(one).total_cmp(&unlikelihood(other)))
    }
}

#[derive(Default)]
pub struct Outages {
    /// A wait shorter than this was taken for ordinary waiting.
    pub shortest: u64,
    /// Sorted by shard and then by time.
    pub all: Vec<Outage>,
}

impl Outages {
    pub fn during_load(recording: &Recording) -> Result<Outages> {
        let end = |op: &Timing| op.end().unwrap_or(recording.end);
        let mut latencies = Histogram::<u64>::new(3)?;
        let mut longest_wait = 0;
        recording.timings.each(|op| {
            longest_wait = longest_wait.max(end(op).saturating_sub(op.start));
            op.latency.into_iter().filter(|_| op.is_ok()).for_each(|latency| latencies += latency);
        })?;
        let shortest = SHORTEST.max(5 * latencies.value_at_quantile(0.5));
        let mut finder = Finder::new(recording.load(), shortest, longest_wait);
        recording.timings.each(|op| finder.take(op, end(op)))?;
        Ok(Outages { shortest, all: finder.finish() })
    }
}

/// The time between two successes on a shard, with the operations that waited in it or were turned away.
#[derive(Default)]
struct Gap {
    from: u64,
    to: u64,
    /// From the first moment at which one of them was waiting, to the last.
    asked: Option<Range<u64>>,
    unserved: usize,
    has_unanswered: bool,
}

impl Gap {
    fn take(&mut self, waited: &Range<u64>, is_unanswered: bool) {
        if waited.start < self.to && waited.end > self.from {
            let all = self.asked.as_ref().unwrap_or(waited);
            self.asked = Some(all.start.min(waited.start)..all.end.max(waited.end));
            self.unserved += 1;
            self.has_unanswered |= is_unanswered;
        }
    }

    fn outage(&self, shard: Option<u32>, shortest: u64, is_cut_short: bool) -> Option<Outage> {
        let asked = self.asked.as_ref()?;
        let (from, to) = (asked.start.max(self.from), asked.end.min(self.to));
        let is_outage = (self.unserved >= MANY_REFUSALS || self.has_unanswered) && to >= from + shortest;
        is_outage.then_some(Outage { shard, from, to, is_cut_short })
    }
}

/// A shard's gaps that an operation which has yet to end may have waited in.
struct Gaps {
    closed: VecDeque<Gap>,
    /// From the last success to the end of the load.
    last: Gap,
}

/// Takes operations in the order in which they ended. One that waited through an outage often ends after the
/// success that closed it, so a gap is judged only when nothing that is still to come can have begun in it.
struct Finder {
    load: Range<u64>,
    shortest: u64,
    longest_wait: u64,
    shards: BTreeMap<Option<u32>, Gaps>,
    outages: Vec<Outage>,
}

impl Finder {
    fn new(load: Range<u64>, shortest: u64, longest_wait: u64) -> Finder {
        Finder { load, shortest, longest_wait, shards: BTreeMap::new(), outages: Vec::new() }
    }

    fn gaps(&mut self, shard: Option<u32>) -> &mut Gaps {
        let last = Gap { from: self.load.start, to: self.load.end, ..Gap::default() };
        self.shards.entry(shard).or_insert(Gaps { closed: VecDeque::new(), last })
    }

    /// `end` is that of the history for an operation that never ended.
    fn take(&mut self, op: &Timing, end: u64) {
        let is_slow = end.saturating_sub(op.start) >= self.shortest;
        if is_slow || !op.is_ok() {
            let is_unanswered = is_slow || op.timeout || op.outcome == End::Info;
            let Gaps { closed, last } = self.gaps(op.shard);
            let overlapped = closed.iter_mut().rev().take_while(|gap| gap.to > op.start);
            overlapped.chain([last]).for_each(|gap| gap.take(&(op.start..end), is_unanswered));
        }
        if op.is_ok() && self.load.contains(&end) {
            self.succeed(op.shard, end);
            // An operation whose shard is not known shows an outage only if no shard serves.
            if op.shard.is_some() {
                self.succeed(None, end);
            }
        }
    }

    fn succeed(&mut self, shard: Option<u32>, now: u64) {
        let Finder { shortest, longest_wait, .. } = *self;
        let Gaps { closed, last } = self.gaps(shard);
        let gap = std::mem::replace(last, Gap { from: now, to: last.to, ..Gap::default() });
        if now >= gap.from + shortest {
            closed.push_back(Gap { to: now, ..gap });
        }
        let settled = closed.partition_point(|gap| gap.to + longest_wait < now);
        let found: Vec<Outage> = closed.drain(..settled).filter_map(|gap| gap.outage(shard, shortest, false)).collect();
        self.outages.extend(found);
    }

    fn finish(mut self) -> Vec<Outage> {
        for (shard, Gaps { closed, last }) in self.shards {
            self.outages.extend(closed.iter().filter_map(|gap| gap.outage(shard, self.shortest, false)));
            self.outages.extend(last.outage(shard, self.shortest, true));
        }
        self.outages.sort_by_key(|outage| (outage.shard, outage.from));
        self.outages
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    const END: u64 = 400;
    const SHORTEST: u64 = 10;

    /// Clients that each wait for their answer, and sometimes rest. The last operation of each never ends.
    fn generate(rng: &mut ChaCha8Rng) -> Vec<Timing> {
        let mut ops = Vec::new();
        let refusals = [0.0, 0.3, 0.9][rng.random_range(0..3)];
        let shards = [[None; 3], [Some(0), Some(1), Some(1)], [Some(0), Some(1), None]][rng.random_range(0..3)];
        for _ in 0..rng.random_range(1..6) {
            let mut start = rng.random_range(0..30);
            while start < END {
                let mut wait = |least| {
                    let most = [3, 3, 3, 3, 12, 60][rng.random_range(0..6)];
                    rng.random_range(least..most)
                };
                let (latency, rest) = (wait(1), wait(0));
                let latency = Some(latency).filter(|latency| start + latency <= END);
                let outcome = match latency {
                    Some(_) if rng.random_bool(refusals) => End::Fail,
                    Some(_) if rng.random_bool(0.9) => End::Ok,
                    _ => End::Info,
                };
                let shard = shards[rng.random_range(0..3)];
                let (timeout, groups, is_repeat) = Default::default();
                ops.push(Timing { index: 0, start, latency, outcome, f: 0, shard, timeout, groups, is_repeat });
                start += latency.unwrap_or(END) + rest;
            }
        }
        ops.sort_by_key(|op| op.end().unwrap_or(u64::MAX));
        ops
    }

    /// The definition in the manual, tick by tick.
    fn brute_force(ops: &[Timing], load: &Range<u64>, shard: Option<u32>) -> Vec<Outage> {
        let end = |op: &Timing| op.end().unwrap_or(END);
        let is_slow = |op: &Timing| end(op) - op.start >= SHORTEST;
        let waits_at = |op: &Timing, tick: &u64| {
            op.shard == shard && (is_slow(op) || !op.is_ok()) && (op.start..end(op)).contains(tick)
        };
        let serves_at =
            |tick: u64| ops.iter().any(|op| op.is_ok() && end(op) == tick && (shard.is_none() || op.shard == shard));
        let ticks: Vec<u64> = load.clone().collect();
        let outage = |gap: &[u64]| {
            let mut asked = gap.iter().filter(|tick| ops.iter().any(|op| waits_at(op, tick)));
            let (from, to) = (*asked.clone().next()?, asked.next_back()? + 1);
            let waiting: Vec<_> = ops.iter().filter(|op| gap.iter().any(|tick| waits_at(op, tick))).collect();
            let is_denied =
                waiting.len() >= MANY_REFUSALS || waiting.iter().any(|op| is_slow(op) || op.outcome == End::Info);
            let is_cut_short = gap.last() == ticks.last();
            (is_denied && to - from >= SHORTEST).then_some(Outage { shard, from, to, is_cut_short })
        };
        ticks.chunk_by(|_, &next| !serves_at(next)).filter_map(outage).collect()
    }

    #[test]
    fn the_outages_are_those_of_the_definition() {
        let mut counts = [0; 2];
        for seed in 0..300 {
            let rng = &mut ChaCha8Rng::seed_from_u64(seed);
            let ops = generate(rng);
            let load = rng.random_range(0..20)..[END, 350][rng.random_range(0..2)];
            let end = |op: &Timing| op.end().unwrap_or(END);
            let longest_wait = ops.iter().map(|op| end(op) - op.start).max().unwrap();
            let mut finder = Finder::new(load.clone(), SHORTEST, longest_wait);
            ops.iter().for_each(|op| finder.take(op, end(op)));
            let expected = [None, Some(0), Some(1)].map(|shard| brute_force(&ops, &load, shard)).concat();
            assert_eq!(finder.finish(), expected, "seed {seed}");
            expected.iter().for_each(|outage| counts[usize::from(outage.is_cut_short)] += 1);
        }
        assert!(counts[0] > 300 && counts[1] > 30, "{counts:?}");
    }
}
