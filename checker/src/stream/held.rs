//! A long history that was judged in its compact form, and stays in memory in that form.

use super::overview::{NAMED, REACH, SAMPLES, SURROUNDED, Stretches};
use crate::history::{Entry, Names};
use crate::{Annotation, Operation, Report};
use foldhash::{HashMap, HashSet};

/// For all but the named operations. Long lists take ten times as much once they are unpacked.
const MOST_WEIGHT: usize = 3 << 20;

pub(super) struct Held {
    pub entries: Vec<Entry>,
    pub names: Names,
    pub annotations: Vec<Annotation>,
    /// Positions of the operations that anomalies name, and among the events of those whose surroundings matter.
    named: HashSet<u32>,
    moments: Vec<u32>,
}

impl Held {
    pub fn new(entries: Vec<Entry>, names: Names, annotations: Vec<Annotation>, report: &Report) -> Held {
        let mut held = Held { entries, names, annotations, named: HashSet::default(), moments: Vec::new() };
        let mut counts = HashMap::<&str, usize>::default();
        for anomaly in &report.anomalies {
            let count = counts.entry(&anomaly.kind).or_default();
            *count += 1;
            let is_named = |&position: &u32| anomaly.ops.contains(&held.entries[position as usize].index);
            let named: Vec<u32> = anomaly.witness.ops.iter().map(|&(position, _)| position).filter(is_named).collect();
            let surrounded = named.last().filter(|_| *count <= SURROUNDED);
            held.moments.extend(surrounded.map(|&position| held.entries[position as usize].call));
            held.named.extend(named.into_iter().filter(|_| *count <= NAMED));
        }
        held
    }

    /// The operations of the witnesses, which are given their positions among these.
    pub fn evidence(&self, report: &mut Report) -> Vec<Operation> {
        let witnesses = report.anomalies.iter().flat_map(|anomaly| &anomaly.witness.ops);
        let mut positions: Vec<u32> = witnesses.map(|&(position, _)| position).collect();
        positions.sort_unstable();
        positions.dedup();
        for (position, _) in report.anomalies.iter_mut().flat_map(|anomaly| &mut anomaly.witness.ops) {
            *position = positions.partition_point(|other| other < position) as u32;
        }
        self.names.operations(positions.iter().map(|&position| &self.entries[position as usize]))
    }

    /// What the anomalies name, what ran beside them and at `moments`, and a sample of the rest.
    pub fn overview(&self, moments: &[usize]) -> Vec<Operation> {
        let events = self.entries.last().map_or(0, |last| last.call);
        let samples = (0..SAMPLES).map(|sample| events / SAMPLES * sample + REACH);
        let given = moments.iter().map(|&moment| moment as u32);
        let nearby = Stretches::around(self.moments.iter().copied().chain(given).chain(samples), REACH);
        let mut weight = 0;
        let is_kept = |&(position, entry): &(u32, &Entry)| {
            let fits = nearby.contain(entry.call) && weight < MOST_WEIGHT;
            weight += if fits { entry.weight() } else { 0 };
            fits || self.named.contains(&position)
        };
        self.names.operations((0..).zip(&self.entries).filter(is_kept).map(|(_, entry)| entry))
    }
}
