//! What an anomaly or an outage involves, and which faults came nearest to it. Nearness is a hint and
//! no proof; `shrink` gives the proof.

use super::fault::Fault;
use super::recording::Recording;
use super::timeline::{Placed, Timeline};
use super::topology::Since;
use checker::Anomaly;
use checker::events::{LogExcerpt, Observation};
use itertools::Itertools;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

/// A finding of the harness has no operations to say when it began, so this many seconds before it are looked at.
const BEFORE_FINDING: u64 = 10;
/// A nemesis may compact or add a node many times in one partition, so those count as this many seconds further off.
const ONE_OFF_DISTANCE: f64 = 3.0;

const NEAREST_FAULTS: usize = 3;

/// What a fault has to do with an incident, the closest first.
#[derive(Clone, Copy, PartialEq)]
pub enum Relevance {
    /// The fault hit one of the nodes involved.
    Node,
    /// The fault moved shards, or named no nodes, while the incident's shard was on the move.
    Move,
    /// The fault hit another node of the groups involved.
    Group,
    /// The fault names no nodes, so it may have hit anything.
    Unknown,
    None,
}

/// The job or task that a key stands for, in a system that hands tasks out to workers.
pub struct Work<'a> {
    pub job: &'a str,
    /// `None` for the job as a whole.
    pub task: Option<&'a str>,
    pub file: Option<&'a str>,
}

impl<'a> Work<'a> {
    /// A key stands for a task's output file, or holds the task's state if it ends in `JOB/TASK`.
    fn of(key: &str, recording: &'a Recording) -> Option<Work<'a>> {
        let mut parts = key.rsplit('/');
        let (last, folder) = (parts.next()?, parts.next()?);
        let mut whole_job = None;
        for (_, seen) in &recording.observations {
            match seen {
                Observation::Output { key: own, job, task, file } if own == key => {
                    return Some(Work { job, task: Some(task), file: Some(file) });
                }
                Observation::Attempt { job, task, .. } if job == folder && task == last => {
                    return Some(Work { job, task: Some(task), file: None });
                }
                Observation::Attempt { job, .. } if job == folder => whole_job = Some(job),
                _ => {}
            }
        }
        whole_job.map(|job| Work { job, task: None, file: None })
    }

    pub fn covers(&self, job: &str, task: &str) -> bool {
        self.job == job && self.task.is_none_or(|own| own == task)
    }
}

/// An anomaly or an outage, with all that is known to have had a part in it.
pub struct Incident<'a> {
    pub recording: &'a Recording,
    pub from: u64,
    pub to: u64,
    /// The operations that the anomaly names.
    pub ops: Vec<&'a Placed<'a>>,
    /// When the incident became visible.
    pub showed: Option<RangeInclusive<u64>>,
    /// The nodes that answered, worked or were found at fault. The first is the one where it showed.
    pub nodes: Vec<&'a str>,
    pub groups: BTreeSet<u32>,
    pub shard: Option<u32>,
    pub work: Option<Work<'a>>,
    /// The part of a log that shows it.
    pub excerpt: Option<&'a LogExcerpt>,
}

impl<'a> Incident<'a> {
    /// An incident of which only the time is known.
    pub fn between(recording: &'a Recording, from: u64, to: u64) -> Incident<'a> {
        let (ops, nodes, groups) = Default::default();
        Incident { recording, from, to, ops, showed: None, nodes, groups, shard: None, work: None, excerpt: None }
    }

    /// What the anomaly at this place in the list involves.
    pub fn of(timeline: &'a Timeline, anomalies: &[Anomaly], place: usize) -> Incident<'a> {
        let (recording, anomaly) = (timeline.recording, &anomalies[place]);
        let mut incident =
            Self::of_operations(timeline, anomaly).unwrap_or_else(|| Self::of_finding(recording, anomalies, place));
        if let Some(work) = anomaly.key.as_deref().and_then(|key| Work::of(key, recording)) {
            incident.add_workers(work);
        }
        incident.add_groups();
        incident.add_groups_behind(timeline);
        incident
    }

    /// A role that never answers a client is behind those that do, and so has a part in their answers. Where the owners
    /// of shards are known, they say more.
    fn add_groups_behind(&mut self, timeline: &Timeline) {
        let topology = &self.recording.topology;
        if self.ops.is_empty() || self.groups.is_empty() || !topology.owners.is_empty() {
            return;
        }
        for group in topology.names.keys() {
            let has_answered =
                |op: &Placed| op.operation.node().is_some_and(|node| topology.members[group].contains(node));
            self.groups.extend(Some(group).filter(|_| !timeline.ops.iter().any(has_answered)));
        }
    }

    fn of_operations(timeline: &'a Timeline, anomaly: &Anomaly) -> Option<Incident<'a>> {
        let positions = anomaly.ops.iter().filter_map(|&index| timeline.position(index));
        let ops: Vec<&Placed> = positions.map(|position| &timeline.ops[position]).collect();
        let culprit = *ops.iter().find(|op| Some(op.index()) == anomaly.culprit).or(ops.last())?;
        let (from, to) = (ops.iter().map(|op| op.start).min()?, ops.iter().map(|op| op.last_seen()).max()?);
        let nodes = [culprit].iter().chain(&ops).filter_map(|op| op.operation.node()).collect();
        let (showed, shard) = (Some(culprit.start..=culprit.last_seen()), ops.iter().find_map(|op| op.shard));
        Some(Incident { showed, nodes, shard, ops, ..Incident::between(timeline.recording, from, to) })
    }

    fn of_finding(recording: &'a Recording, anomalies: &[Anomaly], place: usize) -> Incident<'a> {
        let explanation = &anomalies[place].explanation;
        let earlier = anomalies[..place].iter().filter(|other| other.explanation == *explanation).count();
        let finding = recording.findings.iter().filter(|finding| finding.explanation == *explanation).nth(earlier);
        let Some(finding) = finding else { return Incident::between(recording, 0, recording.end) };
        let from = finding.time.saturating_sub(BEFORE_FINDING * recording.second());
        let nodes = finding.nodes.iter().map(String::as_str).collect();
        Incident {
            showed: Some(finding.time..=finding.time),
            nodes,
            excerpt: finding.excerpt.as_ref(),
            ..Incident::between(recording, from, finding.time)
        }
    }

    /// The workers take the place of the nodes and the shard that answered, which only stored the task's state.
    fn add_workers(&mut self, work: Work<'a>) {
        self.nodes.clear();
        self.shard = None;
        for (time, seen) in self.recording.observations.iter().take_while(|(time, _)| *time <= self.to) {
            if let Observation::Attempt { worker, job, task, .. } = seen
                && work.covers(job, task)
            {
                self.nodes.insert(0, worker);
                self.from = self.from.min(*time);
            }
        }
        self.work = Some(work);
    }

    /// Finds the groups of the nodes and of the shard, and drops any node that is named twice.
    pub fn add_groups(&mut self) {
        let topology = &self.recording.topology;
        self.nodes = self.nodes.iter().copied().unique().collect();
        self.groups = self.nodes.iter().filter_map(|node| topology.group_of(node)).collect();
        let tried = self.ops.iter().filter(|_| self.work.is_none()).flat_map(|op| &op.groups);
        self.groups.extend(tried.filter(|group| topology.members.contains_key(group)));
        if let Some(shard) = self.shard {
            self.groups.extend(topology.owners(shard, &self.as_monitored()).iter().map(|owner| owner.value));
        }
    }

    /// The incident's time with a little added, since the monitor sees a change only after it has happened.
    pub fn as_monitored(&self) -> RangeInclusive<u64> {
        self.from..=self.to + self.recording.second() / 6
    }

    /// The moves between two times, each with its shard and the group that it left. They are those of the incident's
    /// shard, or for a finding of the harness, the latest to or from its groups.
    pub fn moves(&self, from: u64, to: u64) -> Vec<(u32, u32, &'a Since<u32>)> {
        let (topology, lag) = (&self.recording.topology, self.recording.monitor_lag());
        let is_finding = self.ops.is_empty() && self.work.is_none();
        let from = if is_finding { from.max(to.saturating_sub(lag)) } else { from };
        let has_answered = |group| self.nodes.iter().any(|node| topology.group_of(node) == Some(group));
        let mut moves = Vec::new();
        for (&shard, owners) in topology.owners.iter().filter(|&(&shard, _)| is_finding || self.shard == Some(shard)) {
            let mut earlier = BTreeSet::new();
            for (was, now) in owners.iter().tuple_windows().filter(|(_, now)| (from..=to + lag).contains(&now.time)) {
                earlier.insert(was.value);
                // A move that was seen too late still counts if the new owner has answered.
                let is_in_time =
                    now.time <= to + lag / 12 || (has_answered(now.value) && !earlier.contains(&now.value));
                let are_ours = [was.value, now.value].map(|group| self.groups.contains(&group));
                let is_ours =
                    !is_finding || are_ours == [true; 2] || (self.groups.len() == 1 && are_ours != [false; 2]);
                moves.extend((is_in_time && is_ours).then_some((shard, was.value, now)));
            }
        }
        moves
    }

    /// The changes of leader in the incident's groups between two times, each with the leader that was replaced.
    pub fn failovers(&self, from: u64, to: u64) -> Vec<(&'a str, &'a Since<String>)> {
        let topology = &self.recording.topology;
        let changes =
            self.groups.iter().flat_map(|&group| topology.leaders(group, &(from..=to)).iter().tuple_windows());
        changes.map(|(was, now): (&Since<String>, _)| (&*was.value, now)).sorted_by_key(|(_, now)| now.time).collect()
    }

    /// When a write that had been acknowledged was sent again, up to the incident's end.
    pub fn late_copies(&self, op: &Placed) -> Vec<u64> {
        let observations = self.recording.observations.iter().take_while(|(time, _)| *time <= self.to);
        let copies = observations.filter(|(_, seen)| matches!(seen, Observation::Resend { of } if *of == op.index()));
        copies.map(|&(time, _)| time).collect()
    }

    /// The few nearest faults that have something to do with the incident. Ordinary moves are not among them.
    pub fn nearest_harm(&self) -> Vec<&'a Fault> {
        let faults = self.nearest_faults().into_iter().map(|(_, fault)| fault);
        faults
            .filter(|fault| !fault.is_routine && self.relevance(fault) != Relevance::None)
            .take(NEAREST_FAULTS)
            .collect()
    }

    pub fn relevance(&self, fault: &Fault) -> Relevance {
        let topology = &self.recording.topology;
        let is_in_group = |node: &String| topology.group_of(node).is_some_and(|group| self.groups.contains(&group));
        let has_moved = self.shard.is_some_and(|shard| topology.owners(shard, &self.as_monitored()).len() > 1);
        let spans_groups = self.groups.len() > 1 && self.work.is_none();
        if fault.nodes.iter().any(|node| self.nodes.contains(&&**node)) {
            Relevance::Node
        } else if fault.nodes.iter().any(is_in_group) {
            Relevance::Group
        } else if fault.nodes.is_empty() && (has_moved || spans_groups) {
            Relevance::Move
        } else if fault.is_routine || self.work.is_some() {
            Relevance::None
        } else if fault.nodes.is_empty() || (self.nodes.is_empty() && self.groups.is_empty()) {
            Relevance::Unknown
        } else {
            Relevance::None
        }
    }

    /// The seconds between the fault and the incident, with more added the less it has to do with the nodes.
    pub fn distance(&self, fault: &Fault) -> f64 {
        let (end, second) = (self.recording.end_of(fault), self.recording.second() as f64);
        let gap = |from: u64, to: u64| from.saturating_sub(end).max(fault.start.saturating_sub(to)) as f64 / second;
        let to_showing = self.showed.as_ref().map_or(0.0, |showed| gap(*showed.start(), *showed.end()));
        let to_nearest = self.ops.iter().map(|op| gap(op.start, op.last_seen()) + 0.3).fold(to_showing, f64::min);
        to_nearest
            + if fault.is_one_off { ONE_OFF_DISTANCE } else { 0.0 }
            + match self.relevance(fault) {
                Relevance::Node => 0.0,
                Relevance::Move if !fault.is_routine => 0.1,
                Relevance::Move | Relevance::Group => 0.6,
                Relevance::Unknown => 1.0,
                Relevance::None => 30.0,
            }
    }

    /// The faults that began before the incident ended, each with its distance, the nearest first.
    pub fn nearest_faults(&self) -> Vec<(f64, &'a Fault)> {
        let earlier = self.recording.faults.iter().filter(|fault| fault.start <= self.to);
        earlier.map(|fault| (self.distance(fault), fault)).sorted_by(|one, other| one.0.total_cmp(&other.0)).collect()
    }
}
