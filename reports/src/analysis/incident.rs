//! What an anomaly or an outage involves, and which faults came nearest to it. Nearness is a hint and
//! no proof; `shrink` gives the proof.

use crate::analysis::recording::{Fault, Op, Recording};
use crate::events::Observation;
use checker::Anomaly;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

/// What the runner finds has no operations to say when it began, so this many seconds are looked at.
const BEFORE_FINDING: u64 = 10;
/// The anomalies that have a vote on the likeliest steps.
const VOTERS: usize = 50;

/// A nemesis may compact or add a node many times in one partition, so those count as this many seconds further off.
const ONE_OFF_DISTANCE: f64 = 3.0;

/// How a fault bears on an incident, the closest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Bearing {
    /// It hit one of the nodes involved.
    Node,
    /// It moved shards, or named no nodes, while the shard was on the move.
    Move,
    /// It hit another node of their groups.
    Group,
    /// It names no nodes, so it may have hit anything.
    Unknown,
    None,
}

/// The MapReduce work that a key stands for.
pub(crate) struct Work<'a> {
    pub job: &'a str,
    /// `None` for the job as a whole.
    pub task: Option<&'a str>,
    pub file: Option<&'a str>,
}

impl Work<'_> {
    pub fn covers(&self, job: &str, task: &str) -> bool {
        self.job == job && self.task.is_none_or(|own| own == task)
    }
}

/// An anomaly or an outage, with all that is known to have had a part in it.
#[derive(Default)]
pub(crate) struct Incident<'a> {
    pub from: u64,
    pub to: u64,
    /// The operations that it names, as positions.
    pub ops: Vec<usize>,
    /// When it showed.
    pub showed: Option<RangeInclusive<u64>>,
    /// The nodes that answered, worked or were found at fault, with the one where it showed first.
    pub nodes: Vec<&'a str>,
    pub groups: BTreeSet<u32>,
    pub shard: Option<u32>,
    pub work: Option<Work<'a>>,
}

/// Where to look for the cause of some anomalies.
#[derive(Clone, Debug, Default)]
pub struct Clues {
    /// Places in the plan, from 0, the likeliest first.
    pub steps: Vec<usize>,
    /// When the first such anomaly began and ended, from the start of the load.
    pub from_seconds: f64,
    #[allow(missing_docs, reason = "the comment above covers it")]
    pub to_seconds: f64,
}

impl Recording {
    /// What the anomaly at this place in the list involves.
    pub(crate) fn incident(&self, anomalies: &[Anomaly], place: usize) -> Incident<'_> {
        let anomaly = &anomalies[place];
        let mut incident = self.of_operations(anomaly).unwrap_or_else(|| self.of_finding(anomalies, place));
        incident.work = anomaly.key.as_deref().and_then(|key| self.work_of(key));
        if incident.work.is_some() {
            self.add_workers(&mut incident);
        }
        self.add_groups(&mut incident);
        incident
    }

    fn of_operations(&self, anomaly: &Anomaly) -> Option<Incident<'_>> {
        let positions: Vec<usize> = anomaly.ops.iter().filter_map(|&index| self.position(index)).collect();
        let ops: Vec<&Op> = positions.iter().map(|&position| &self.ops[position]).collect();
        let culprit = *ops.iter().find(|op| Some(op.index) == anomaly.culprit).or(ops.last())?;
        Some(Incident {
            from: ops.iter().map(|op| op.start).min()?,
            to: ops.iter().map(|op| op.last_seen()).max()?,
            showed: Some(culprit.start..=culprit.last_seen()),
            nodes: [culprit].iter().chain(&ops).filter_map(|op| op.answer.node.as_deref()).collect(),
            shard: ops.iter().find_map(|op| op.answer.shard),
            ops: positions,
            ..Incident::default()
        })
    }

    fn of_finding(&self, anomalies: &[Anomaly], place: usize) -> Incident<'_> {
        let explanation = &anomalies[place].explanation;
        let earlier = anomalies[..place].iter().filter(|other| other.explanation == *explanation).count();
        let finding = self.findings.iter().filter(|finding| finding.explanation == *explanation).nth(earlier);
        let Some(finding) = finding else { return Incident { to: self.end, ..Incident::default() } };
        Incident {
            from: finding.time.saturating_sub(BEFORE_FINDING * self.second()),
            to: finding.time,
            showed: Some(finding.time..=finding.time),
            nodes: finding.nodes.iter().map(String::as_str).collect(),
            ..Incident::default()
        }
    }

    /// A task's state is kept under a key that ends in `JOB/TASK`.
    fn work_of(&self, key: &str) -> Option<Work<'_>> {
        let mut parts = key.rsplit('/');
        let (last, folder) = (parts.next()?, parts.next()?);
        let mut whole_job = None;
        for seen in &self.observations {
            match &seen.what {
                Observation::Output { key: own, job, task, file } if own == key => {
                    return Some(Work { job, task: Some(task), file: Some(file) });
                }
                Observation::Attempt { job, task, .. } if job == folder && task == last => {
                    return Some(Work { job, task: Some(task), file: None });
                }
                Observation::Attempt { job, .. } if job == folder => {
                    whole_job = Some(Work { job, task: None, file: None })
                }
                _ => {}
            }
        }
        whole_job
    }

    fn add_workers<'a>(&'a self, incident: &mut Incident<'a>) {
        // The store only keeps the books, so its nodes and shards are beside the point.
        incident.nodes.clear();
        incident.shard = None;
        for seen in self.observations.iter().take_while(|seen| seen.time <= incident.to) {
            if let Observation::Attempt { worker, job, task, .. } = &seen.what
                && incident.work.as_ref().is_some_and(|work| work.covers(job, task))
            {
                incident.nodes.insert(0, worker);
                incident.from = incident.from.min(seen.time);
            }
        }
    }

    pub(crate) fn add_groups(&self, incident: &mut Incident) {
        let mut seen = BTreeSet::new();
        incident.nodes.retain(|&node| seen.insert(node));
        incident.groups = incident.nodes.iter().filter_map(|node| self.topology.group_of(node)).collect();
        if let Some(shard) = incident.shard {
            incident
                .groups
                .extend(self.topology.owners(shard, &self.watched(incident)).iter().map(|owner| owner.value));
        }
    }

    /// The monitor sees a change a little after it has happened.
    pub(crate) fn watched(&self, incident: &Incident) -> RangeInclusive<u64> {
        incident.from..=incident.to + self.second() / 6
    }

    pub(crate) fn bearing(&self, fault: &Fault, incident: &Incident) -> Bearing {
        let is_in_group =
            |node: &String| self.topology.group_of(node).is_some_and(|group| incident.groups.contains(&group));
        let has_moved =
            incident.shard.is_some_and(|shard| self.topology.owners(shard, &self.watched(incident)).len() > 1);
        let spans_groups = incident.groups.len() > 1 && incident.work.is_none();
        if fault.nodes.iter().any(|node| incident.nodes.contains(&&**node)) {
            Bearing::Node
        } else if fault.nodes.iter().any(is_in_group) {
            Bearing::Group
        } else if fault.nodes.is_empty() && (has_moved || spans_groups) {
            Bearing::Move
        } else if !fault.is_harmful() || incident.work.is_some() {
            Bearing::None
        } else if fault.nodes.is_empty() || (incident.nodes.is_empty() && incident.groups.is_empty()) {
            Bearing::Unknown
        } else {
            Bearing::None
        }
    }

    /// In seconds, with more added the less the fault has to do with the incident's nodes.
    pub(crate) fn distance(&self, fault: &Fault, incident: &Incident) -> f64 {
        let gap = |from: u64, to: u64| {
            from.saturating_sub(fault.end(self)).max(fault.start.saturating_sub(to)) as f64 / self.second() as f64
        };
        let to_showing = incident.showed.as_ref().map_or(0.0, |showed| gap(*showed.start(), *showed.end()));
        let ops = incident.ops.iter().map(|&position| &self.ops[position]);
        let to_nearest = ops.map(|op| gap(op.start, op.last_seen()) + 0.3).fold(to_showing, f64::min);
        to_nearest
            + if fault.is_one_off { ONE_OFF_DISTANCE } else { 0.0 }
            + match self.bearing(fault, incident) {
                Bearing::Node => 0.0,
                Bearing::Move if fault.is_harmful() => 0.1,
                Bearing::Move | Bearing::Group => 0.6,
                Bearing::Unknown => 1.0,
                Bearing::None => 30.0,
            }
    }

    /// The faults that began before the incident ended, the nearest first.
    pub(crate) fn nearest_faults(&self, incident: &Incident) -> Vec<&Fault> {
        let earlier = self.faults.iter().filter(|fault| fault.start <= incident.to);
        let mut faults: Vec<_> = earlier.map(|fault| (self.distance(fault, incident), fault)).collect();
        faults.sort_by(|one, other| one.0.total_cmp(&other.0));
        faults.into_iter().map(|(_, fault)| fault).collect()
    }

    /// Each anomaly of these kinds votes for the steps near it.
    pub fn clues(&self, anomalies: &[Anomaly], kinds: &[String]) -> Clues {
        let places = (0..anomalies.len()).filter(|&place| kinds.contains(&anomalies[place].kind));
        let incidents: Vec<Incident> = places.take(VOTERS).map(|place| self.incident(anomalies, place)).collect();
        let mut votes = BTreeMap::<usize, f64>::new();
        for incident in &incidents {
            for fault in self.faults.iter().filter(|fault| fault.start <= incident.to) {
                let Some(step) = fault.step.and_then(|number| number.checked_sub(1)) else { continue };
                *votes.entry(step).or_default() += (0.3 + self.distance(fault, incident)).powi(-2);
            }
        }
        let mut steps: Vec<usize> = votes.keys().copied().collect();
        steps.sort_by(|one, other| votes[other].total_cmp(&votes[one]));
        let seconds = |time: u64| time.saturating_sub(self.load().start) as f64 / 1e9;
        let (from, to) = incidents.first().map_or((0, self.end), |first| (first.from, first.to));
        Clues { steps, from_seconds: seconds(from), to_seconds: seconds(to) }
    }
}
