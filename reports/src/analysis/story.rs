//! What happened around an incident: its faults, what the monitor saw, and what the nodes logged.

use super::fault::Fault;
use super::incident::{Incident, Relevance};
use crate::RunFolder;
use crate::folder::logs::LogLine;
use checker::as_text;
use checker::events::Observation;
use itertools::Itertools;
use std::collections::BTreeSet;

/// The faults to tell of, and how many others of the same time touched only other nodes.
pub fn faults<'a>(incident: &Incident<'a>) -> (Vec<&'a Fault>, usize) {
    let recording = incident.recording;
    let end = |fault: &&Fault| recording.end_of(fault);
    let is_meanwhile = |fault: &&Fault| fault.start <= incident.to && end(fault) >= incident.from;
    // Ordinary moves are left out, since the shard's owners tell of those that matter.
    let harmful = recording.faults.iter().filter(|fault| !fault.is_routine);
    let (relevant, others): (Vec<_>, Vec<_>) = harmful.partition(|fault| incident.relevance(fault) != Relevance::None);
    let earlier = || relevant.iter().copied().filter(|fault| end(fault) < incident.from);
    // A one-off operation that came since must not take the place of the last lasting fault.
    let last = |is_one_off| earlier().filter(|fault| fault.is_one_off == is_one_off).max_by_key(end);
    let faults = relevant.iter().copied().filter(is_meanwhile).chain([false, true].into_iter().filter_map(last));

    (faults.collect(), others.into_iter().filter(is_meanwhile).count())
}

/// Owners, leaders, versions, restarts, logged lines, resent writes and attempts at tasks, each in words and with its time.
pub fn observations(incident: &Incident) -> Vec<(u64, String)> {
    let (topology, times) = (&incident.recording.topology, incident.as_monitored());
    let mut seen = Vec::new();
    if let Some(shard) = incident.shard {
        let owners = topology.owners(shard, &times).iter();
        seen.extend(owners.map(|owner| (owner.time, format!("{} serves shard {shard}", topology.name(owner.value)))));
    }
    for &group in &incident.groups {
        let leaders = topology.leaders(group, &times).iter();
        seen.extend(leaders.map(|leader| (leader.time, topology.leads(&leader.value, group))));
    }
    for node in &incident.nodes {
        let versions = topology.versions(node, &times).iter();
        seen.extend(versions.map(|version| (version.time, format!("{node} runs version {}", version.value))));
    }

    let mut working = BTreeSet::new();
    for &(time, ref observation) in &incident.recording.observations {
        match observation {
            Observation::Resend { of } if time <= incident.to && incident.ops.iter().any(|op| op.index() == *of) => {
                seen.push((time, format!("#{of} is sent again, as a late copy")));
            }
            Observation::Logged { node, time, line }
                if (incident.from..=incident.to).contains(time) && incident.nodes.contains(&&**node) =>
            {
                seen.push((*time, format!("{node} logs: {line}")));
            }
            Observation::Restart { node, .. } if (incident.from..=incident.to).contains(&time) => {
                seen.push((time, format!("{node} exits, and is started again")));
            }
            Observation::Attempt { worker, job, task, attempt } => {
                working.remove(worker);
                if time <= incident.to && incident.work.as_ref().is_some_and(|work| work.covers(job, task)) {
                    working.insert(worker);
                    seen.push((time, format!("{worker} is given attempt {attempt} at {task} of {job}")));
                }
            }
            Observation::AttemptEnd { worker, outcome } if working.remove(worker) => {
                seen.push((time, format!("{worker} reports on its attempt: {}", as_text(outcome))));
            }
            _ => {}
        }
    }
    seen
}

/// What the nodes involved and their groups' leaders logged, or every node if none is known. It begins a
/// second before the incident, since causes come before their effects.
pub fn log_lines(incident: &Incident, run: &RunFolder) -> Vec<LogLine> {
    let topology = &incident.recording.topology;
    let leaders = incident.groups.iter().flat_map(|&group| topology.leaders(group, &incident.as_monitored()));
    let mut nodes: BTreeSet<String> = incident.nodes.iter().map(|&node| node.into()).collect();
    nodes.extend(leaders.map(|leader| leader.value.clone()));
    if incident.work.is_some() {
        nodes.extend(incident.groups.iter().flat_map(|group| &topology.members[group]).cloned());
    } else if nodes.is_empty() {
        nodes.extend(LogLine::nodes(run));
    }
    let times = incident.from.saturating_sub(incident.recording.second())..=incident.to;
    let logs = nodes.iter().filter_map(|node| LogLine::read(run, node));
    logs.flatten().filter(|line| times.contains(&line.time)).sorted_by_key(|line| line.time).collect()
}
