//! The stretches in which a shard was asked, and nothing succeeded.

use crate::cause::Incident;
use crate::recording::{Fault, Recording};
use crate::timings::{End, Timing};
use anyhow::Result;
use hdrhistogram::Histogram;
use std::collections::BTreeMap;

/// Anything shorter is ordinary waiting, and so is anything under five usual latencies.
const SHORTEST: u64 = 100_000_000;
/// A few prompt refusals are answers, such as those to a `cas`.
const MANY_REFUSALS: usize = 5;
/// A fault further off than this, in seconds, is not blamed.
const FURTHEST_FAULT: f64 = 2.5;

pub(crate) struct Outage {
    /// `None` for a system without shards.
    pub shard: Option<u32>,
    pub from: u64,
    pub to: u64,
}

impl Outage {
    pub fn length(&self) -> u64 {
        self.to - self.from
    }
}

impl Recording {
    /// During the load, by shard and then by time.
    pub(crate) fn outages(&self) -> Result<Vec<Outage>> {
        let shortest = SHORTEST.max(5 * self.median_latency()?);
        let load = self.load();
        let mut outages = Vec::new();
        let mut by_shard = BTreeMap::<Option<u32>, Silence>::new();
        self.timings.each(|op| {
            let Some(end) = op.end().filter(|_| load.contains(&op.start)) else { return };
            let silence = by_shard.entry(op.shard).or_default();
            silence.take(op, shortest);
            if op.is_ok() {
                outages.extend(silence.outage(op.shard, shortest));
                *silence = Silence { last_success: end, ..Silence::default() };
            }
        })?;
        outages.extend(by_shard.iter().filter_map(|(&shard, silence)| silence.outage(shard, shortest)));
        outages.sort_by_key(|outage| outage.shard);
        Ok(outages)
    }

    fn median_latency(&self) -> Result<u64> {
        let mut latencies = Histogram::<u64>::new(3)?;
        self.timings
            .each(|op| op.latency.into_iter().filter(|_| op.is_ok()).for_each(|latency| latencies += latency))?;
        Ok(latencies.value_at_quantile(0.5))
    }

    /// The fault nearest to the outage's start.
    pub(crate) fn blamed_for(&self, outage: &Outage) -> Option<&Fault> {
        // A fault is noted once it has acted.
        let onset = outage.from..=outage.from + SHORTEST.min(outage.length());
        let mut incident = Incident {
            from: outage.from,
            to: outage.to,
            showed: Some(onset.clone()),
            shard: outage.shard,
            ..Incident::default()
        };
        let groups: Vec<u32> = match outage.shard {
            Some(shard) => self.topology.owners(shard, &onset).iter().map(|owner| owner.value).collect(),
            None => self.topology.members.keys().take(1).copied().collect(),
        };
        let leaders = groups.iter().flat_map(|&group| self.topology.leaders(group, &onset));
        incident.nodes = leaders.map(|leader| &*leader.value).collect();
        self.add_groups(&mut incident);
        let earliest = outage.from.saturating_sub((FURTHEST_FAULT * 1e9) as u64);
        let recent = self.faults.iter().filter(|fault| fault.start <= outage.to && fault.end(self) >= earliest);
        let near = recent.filter(|fault| self.distance(fault, &incident) <= FURTHEST_FAULT);
        // A fault that had long been in force is less likely than one that had just begun.
        let lag = |fault: &Fault| (fault.start.abs_diff(outage.from) as f64 / 1e9).min(1.0);
        let unlikelihood = |fault: &Fault| self.distance(fault, &incident) + lag(fault);
        near.min_by(|one, other| unlikelihood(one).total_cmp(&unlikelihood(other)))
    }
}

/// What has ended on a shard after one success, up to and with the next.
#[derive(Default)]
struct Silence {
    last_success: u64,
    /// Those that did not succeed, or were slow to.
    unserved: usize,
    first_start: Option<u64>,
    last_end: u64,
    has_unanswered: bool,
}

impl Silence {
    fn take(&mut self, op: &Timing, shortest: u64) {
        let is_slow = op.last_seen() - op.start >= shortest;
        if is_slow || !op.is_ok() {
            self.unserved += 1;
            self.first_start = Some(op.start.min(self.first_start.unwrap_or(op.start)));
            self.last_end = self.last_end.max(op.last_seen());
            self.has_unanswered |= is_slow || op.timeout || op.outcome == End::Info;
        }
    }

    fn outage(&self, shard: Option<u32>, shortest: u64) -> Option<Outage> {
        let from = self.first_start?.max(self.last_success);
        let is_outage = (self.unserved >= MANY_REFUSALS || self.has_unanswered) && self.last_end >= from + shortest;
        is_outage.then_some(Outage { shard, from, to: self.last_end })
    }
}
