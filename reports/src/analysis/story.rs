//! What happened around an incident, in time order.

use crate::RunFolder;
use crate::analysis::incident::{Bearing, Incident};
use crate::analysis::recording::{Fault, Recording, plain};
use crate::analysis::topology::group_name;
use crate::events::Observation;
use std::collections::BTreeSet;

/// The endings of a node's log files, from the oldest.
const LOG_PARTS: [&str; 3] = ["log.anomaly", "log.1", "log"];

pub(crate) enum Happening<'a> {
    /// One that the anomaly names, by its position.
    Operation(usize),
    Fault(&'a Fault),
    /// What the monitor saw, in words.
    Seen(String),
}

pub(crate) struct Moment<'a> {
    pub time: u64,
    pub what: Happening<'a>,
}

pub(crate) struct Story<'a> {
    pub moments: Vec<Moment<'a>>,
    /// How many faults of the same time touched only other nodes.
    pub other_faults: usize,
}

pub(crate) struct LogLine {
    pub time: u64,
    pub node: String,
    pub text: String,
}

fn seen<'a>(time: u64, words: String) -> Moment<'a> {
    Moment { time, what: Happening::Seen(words) }
}

impl Recording {
    pub(crate) fn story(&self, incident: &Incident) -> Story<'_> {
        let is_meanwhile = |fault: &&Fault| fault.start <= incident.to && fault.end(self) >= incident.from;
        // The shard's own moves are told by their effect.
        let touches = |fault: &&Fault| fault.is_harmful() && self.bearing(fault, incident) != Bearing::None;
        let earlier = self.faults.iter().filter(touches).filter(|fault| fault.end(self) < incident.from);
        // A one-off operation that came since must not take the place of the last lasting fault.
        let last = |is_one_off| {
            earlier.clone().filter(|fault| fault.is_one_off == is_one_off).max_by_key(|fault| fault.end(self))
        };
        let last_earlier = [false, true].into_iter().filter_map(last);
        let faults = self.faults.iter().filter(is_meanwhile).filter(touches).chain(last_earlier);

        let mut moments: Vec<Moment> =
            faults.map(|fault| Moment { time: fault.start, what: Happening::Fault(fault) }).collect();
        let operation =
            |&position: &usize| Moment { time: self.ops[position].start, what: Happening::Operation(position) };
        moments.extend(incident.ops.iter().map(operation));
        moments.extend(self.owners_and_leaders(incident));
        moments.extend(self.resends(incident));
        moments.extend(self.attempts(incident));
        moments.sort_by_key(|moment| moment.time);
        let others = self.faults.iter().filter(is_meanwhile).filter(|fault| fault.is_harmful() && !touches(fault));
        Story { moments, other_faults: others.count() }
    }

    fn owners_and_leaders(&self, incident: &Incident) -> Vec<Moment<'_>> {
        let times = self.watched(incident);
        let mut moments = Vec::new();
        if let Some(shard) = incident.shard {
            let owners = self.topology.owners(shard, &times).iter();
            moments.extend(owners.map(|owner| seen(owner.time, format!("group {} serves shard {shard}", owner.value))));
        }
        for &group in &incident.groups {
            let name = if self.topology.members.len() > 1 { format!(" {}", group_name(group)) } else { String::new() };
            let leaders = self.topology.leaders(group, &times).iter();
            moments.extend(leaders.map(|leader| seen(leader.time, format!("{} leads{name}", leader.value))));
        }
        moments
    }

    fn resends(&self, incident: &Incident) -> impl Iterator<Item = Moment<'_>> {
        let is_named = |index: u64| incident.ops.iter().any(|&position| self.ops[position].index == index);
        let resends = self.resends.iter().filter(move |resend| resend.time <= incident.to && is_named(resend.of));
        resends.map(|resend| seen(resend.time, format!("#{} is sent again, as a late copy", resend.of)))
    }

    fn attempts(&self, incident: &Incident) -> Vec<Moment<'_>> {
        let Some(work) = &incident.work else { return Vec::new() };
        let mut moments = Vec::new();
        let mut working = BTreeSet::new();
        for observed in &self.observations {
            match &observed.what {
                Observation::Attempt { worker, job, task, attempt } => {
                    working.remove(worker);
                    if work.covers(job, task) && observed.time <= incident.to {
                        working.insert(worker);
                        moments.push(seen(
                            observed.time,
                            format!("{worker} is given attempt {attempt} at {task} of {job}"),
                        ));
                    }
                }
                Observation::AttemptEnd { worker, outcome } if working.remove(worker) => {
                    moments.push(seen(observed.time, format!("{worker} reports on its attempt: {}", plain(outcome))));
                }
                _ => {}
            }
        }
        moments
    }

    /// The nodes involved and their groups' leaders. If none is known, any node may be at fault.
    fn witnesses(&self, incident: &Incident, run: &RunFolder) -> BTreeSet<String> {
        let times = self.watched(incident);
        let leaders = incident.groups.iter().flat_map(|&group| self.topology.leaders(group, &times));
        let nodes = incident.nodes.iter().map(|&node| node.into()).chain(leaders.map(|leader| leader.value.clone()));
        let mut nodes: BTreeSet<String> = nodes.collect();
        if incident.work.is_some() {
            nodes.extend(incident.groups.iter().flat_map(|group| &self.topology.members[group]).cloned());
        } else if nodes.is_empty() {
            let logs = std::fs::read_dir(run.logs()).into_iter().flatten().flatten();
            nodes.extend(logs.filter_map(|log| Some(log.file_name().to_str()?.strip_suffix(".log")?.to_owned())));
        }
        nodes
    }

    /// From a second before the incident, since causes come before their effects.
    pub(crate) fn log_lines(&self, incident: &Incident, run: &RunFolder) -> Vec<LogLine> {
        let times = incident.from.saturating_sub(self.second())..=incident.to;
        let logs = self.witnesses(incident, run).into_iter().filter_map(|node| read_log(run, &node));
        let mut lines: Vec<LogLine> = logs.flatten().filter(|line| times.contains(&line.time)).collect();
        lines.sort_by_key(|line| line.time);
        lines
    }
}

/// A line without an RFC 3339 time, such as one of a panic, goes with the line before it.
fn read_log(run: &RunFolder, node: &str) -> Option<Vec<LogLine>> {
    let started = humantime::parse_rfc3339(&run.info.started).ok()?;
    let parts = (!node.contains('/')).then(|| LOG_PARTS.map(|part| run.logs().join(format!("{node}.{part}"))))?;
    let log = parts.iter().filter_map(|path| std::fs::read(path).ok()).collect::<Vec<_>>().concat();
    let stamped = |line: &str| {
        let (stamp, text) = line.split_once(' ')?;
        let time = humantime::parse_rfc3339(stamp).ok()?.duration_since(started).ok()?;
        Some(LogLine { time: time.as_nanos() as u64, node: node.into(), text: text.trim().into() })
    };
    let mut lines: Vec<LogLine> = Vec::new();
    for line in String::from_utf8_lossy(&log).lines() {
        let continued = || Some(LogLine { time: lines.last()?.time, node: node.into(), text: line.into() });
        lines.extend(stamped(line).or_else(continued));
    }
    Some(lines)
}
