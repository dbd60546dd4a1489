//! A long history that was judged in its compact form, and stays in memory in that form.

use super::overview::{NAMED, SURROUNDED, Stretches};
use crate::history::{Annotation, Entry, Names, Operation};
use crate::report::Report;
use foldhash::{HashMap, HashSet};

/// The operations that no anomaly names may take this much. Long lists take ten times as much once unpacked.
const MOST_WEIGHT: usize = 3 << 20;

pub(super) struct InMemory {
    pub entries: Vec<Entry>,
    pub names: Names,
    pub annotations: Vec<Annotation>,
    /// Positions of the operations that anomalies name, and among the events of those whose surroundings matter.
    named: HashSet<u32>,
    moments: Vec<u32>,
}

impl InMemory {
    pub fn new(entries: Vec<Entry>, names: Names, annotations: Vec<Annotation>, report: &Report) -> InMemory {
        let mut in_memory = InMemory { entries, names, annotations, named: HashSet::default(), moments: Vec::new() };
        let mut counts = HashMap::<&str, usize>::default();
        for anomaly in &report.anomalies {
            let count = counts.entry(&anomaly.kind).or_default();
            *count += 1;
            let is_named = |&position: &u32| anomaly.ops.contains(&in_memory.entries[position as usize].index);
            let named: Vec<u32> = anomaly.witness.positions().filter(is_named).collect();
            let surrounded = named.last().filter(|_| *count <= SURROUNDED);
            in_memory.moments.extend(surrounded.map(|&position| in_memory.entries[position as usize].call));
            in_memory.named.extend(named.into_iter().filter(|_| *count <= NAMED));
        }
        in_memory
    }

    /// The operations of the witnesses, which are given their positions among these.
    pub fn evidence(&self, report: &mut Report) -> Vec<Operation> {
        let mut positions: Vec<u32> = report.anomalies.iter().flat_map(|anomaly| anomaly.witness.positions()).collect();
        positions.sort_unstable();
        positions.dedup();
        for anomaly in &mut report.anomalies {
            anomaly.witness.renumber(|position| positions.partition_point(|&other| other < position));
        }
        self.names.operations(positions.iter().map(|&position| &self.entries[position as usize]))
    }

    /// What the anomalies name, what ran beside them and at `moments`, and a sample of the rest.
    pub fn overview(&self, moments: &[usize]) -> Vec<Operation> {
        let events = self.entries.last().map_or(0, |last| last.call);
        let nearby = Stretches::shown(self.moments.iter().copied(), moments, events);
        let mut weight = 0;
        let is_kept = |&(position, entry): &(u32, &Entry)| {
            let fits = nearby.contain(entry.call) && weight < MOST_WEIGHT;
            weight += if fits { entry.weight() } else { 0 };
            fits || self.named.contains(&position)
        };
        self.names.operations((0..).zip(&self.entries).filter(is_kept).map(|(_, entry)| entry))
    }
}
