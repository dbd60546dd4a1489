//! What happened around an incident: its faults, and what the monitor saw.

use crate::analysis::fault::Fault;
use crate::analysis::incident::{Incident, Relevance};
use crate::analysis::timeline::Placed;
use checker::as_text;
use checker::events::Observation;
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

/// Owners, leaders, versions, snapshots, restarts, marked lines, late copies and attempts at tasks, in words.
pub fn observations(incident: &Incident, ops: &[&Placed]) -> Vec<(u64, String)> {
    let recording = incident.recording;
    let (topology, times) = (&recording.topology, incident.as_monitored());
    let late = |time: u64| if time > incident.to { " (seen only now, so it may have come earlier)" } else { "" };
    let at_start = incident.from..=incident.from;
    let mut seen = Vec::new();
    if let Some(shard) = incident.shard {
        let owners = topology.owners(shard, &at_start).iter();
        seen.extend(owners.map(|owner| (owner.time, format!("{} serves shard {shard}", topology.name(owner.value)))));
    }
    for (shard, was, now) in incident.moves(incident.from + 1, incident.to) {
        let (old, new) = (topology.name(was), topology.name(now.value));
        seen.push((now.time, format!("{new} serves shard {shard}, which has moved from {old}{}", late(now.time))));
    }
    for &group in &incident.groups {
        let leaders = topology.leaders(group, &(incident.from..=incident.to + recording.monitor_lag()));
        let ended = leaders.partition_point(|leader| leader.time <= incident.to);
        // Of the later leaders, only the first can have taken over in time, and not one that was asked to.
        let is_asked = |time| time > incident.to && recording.rotation.is_some_and(|rotation| time >= rotation);
        for (place, leader) in leaders.iter().enumerate().take(ended + 1).filter(|(_, leader)| !is_asked(leader.time)) {
            let was = place.checked_sub(1).map(|before| format!(", in place of {}", leaders[before].value));
            let leads = topology.leads(&leader.value, group);
            seen.push((leader.time, format!("{leads}{}{}", was.unwrap_or_default(), late(leader.time))));
        }
    }
    for op in ops {
        let copies = incident.late_copies(op).into_iter();
        seen.extend(copies.map(|time| (time, format!("#{} is sent again, as a late copy", op.index()))));
    }
    for node in &incident.nodes {
        let versions = topology.versions(node, &times).iter();
        seen.extend(versions.map(|version| (version.time, format!("{node} runs version {}", version.value))));
    }

    let mut working = BTreeSet::new();
    for &(time, ref observation) in &incident.recording.observations {
        match observation {
            Observation::Snapshot { node, .. }
                if times.contains(&time)
                    && topology.group_of(node).is_some_and(|group| incident.groups.contains(&group)) =>
            {
                seen.push((time, format!("{node} has installed a snapshot from its leader")));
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
