//! The stretches in which a shard was asked, and nothing succeeded.

use crate::cause::Incident;
use crate::recording::{Fault, Op, Recording};
use checker::Outcome;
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
    pub(crate) fn outages(&self) -> Vec<Outage> {
        let shortest = SHORTEST.max(5 * self.median_latency());
        let mut by_shard = BTreeMap::<Option<u32>, Vec<&Op>>::new();
        for op in self.ops.iter().filter(|op| op.end.is_some() && self.load().contains(&op.start)) {
            by_shard.entry(op.answer.shard).or_default().push(op);
        }
        let mut outages = Vec::new();
        for (shard, mut ops) in by_shard {
            ops.sort_by_key(|op| op.end);
            let mut last_success = 0;
            for stretch in ops.split_inclusive(|op| op.is_ok()) {
                outages.extend(outage(shard, stretch, last_success, shortest));
                last_success = stretch[stretch.len() - 1].last_seen();
            }
        }
        outages
    }

    fn median_latency(&self) -> u64 {
        let mut latencies: Vec<u64> =
            self.ops.iter().filter(|op| op.is_ok()).map(|op| op.last_seen() - op.start).collect();
        let middle = latencies.len() / 2;
        if latencies.is_empty() { 0 } else { *latencies.select_nth_unstable(middle).1 }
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
        let mut near = self.nearest_faults(&incident);
        near.retain(|fault| self.distance(fault, &incident) <= FURTHEST_FAULT);
        // A fault that had long been in force is less likely than one that had just begun.
        let lag = |fault: &Fault| (fault.start.abs_diff(outage.from) as f64 / 1e9).min(1.0);
        let unlikelihood = |fault: &Fault| self.distance(fault, &incident) + lag(fault);
        near.into_iter().min_by(|one, other| unlikelihood(one).total_cmp(&unlikelihood(other)))
    }
}

/// `stretch` is what ended after one success, up to and with the next.
fn outage(shard: Option<u32>, stretch: &[&Op], last_success: u64, shortest: u64) -> Option<Outage> {
    let is_slow = |op: &Op| op.last_seen() - op.start >= shortest;
    let unserved = || stretch.iter().filter(|op| !op.is_ok() || is_slow(op));
    let is_unanswered = |op: &&&Op| is_slow(op) || op.answer.timeout || op.outcome == Outcome::Info;
    if unserved().count() < MANY_REFUSALS && !unserved().any(|op| is_unanswered(&op)) {
        return None;
    }
    let from = unserved().map(|op| op.start).min()?.max(last_success);
    let to = unserved().map(|op| op.last_seen()).max()?;
    Some(Outage { shard, from, to }).filter(|outage| outage.length() >= shortest)
}
