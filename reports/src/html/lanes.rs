//! What the timeline shows above the clients: anomalies, faults, restarts, leaders, versions, owners, workers and logs.

use super::context::{Context, LISTED, anchor};
use crate::Recording;
use crate::analysis::topology::Since;
use checker::as_text;
use checker::events::Observation;
use itertools::Itertools;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// This many anomalies of each kind are marked.
const MARKED_ANOMALIES: usize = 2000;

/// The room in the page for the faults and the states.
const MOST_BYTES: usize = 2_000_000;

/// Times are in microseconds.
struct Span {
    start: u64,
    end: u64,
    label: String,
    detail: String,
    colour: usize,
    /// The `id` that a click leads to.
    link: Option<String>,
}

impl Span {
    /// The times are in nanoseconds.
    fn new(start: u64, end: u64, label: &str, detail: String, colour: usize) -> Span {
        Span { start: start / 1000, end: end / 1000, label: label.into(), detail, colour, link: None }
    }

    /// About the span's size in the page.
    fn weight(&self) -> usize {
        40 + self.label.len() + self.detail.len()
    }
}

/// A span is written as an array, which keeps the page small.
impl Serialize for Span {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.start, self.end, &self.label, &self.detail, self.colour, &self.link).serialize(serializer)
    }
}

#[derive(Serialize)]
pub(super) struct Lane {
    name: String,
    kind: &'static str,
    spans: Vec<Span>,
}

/// The moments that went wrong, which are too short to find among the clients' rows.
fn anomalies(context: &Context) -> Option<Lane> {
    let mut spans = Vec::new();
    for places in context.kinds() {
        for (rank, &place) in places.iter().take(MARKED_ANOMALIES).enumerate() {
            let anomaly = &context.anomalies[place];
            let Some(showed) = context.card(place).incident.showed else { continue };
            let at = anomaly.culprit.map(|index| format!(" at #{index}")).unwrap_or_default();
            let card = if rank < LISTED { "its card" } else { "the first of its kind, since it has no card" };
            let detail = format!("{}{at}; click for {card}", anomaly.kind);
            let link = Some(anchor(if rank < LISTED { place } else { places[0] }));
            spans.push(Span { link, ..Span::new(*showed.start(), *showed.end(), &anomaly.kind, detail, 0) });
        }
    }
    (!spans.is_empty()).then(|| Lane { name: "anomalies".into(), kind: "anomaly", spans })
}

/// Faults of one name that overlap get a lane each.
fn faults(recording: &Recording) -> Vec<Lane> {
    let mut lanes: Vec<Lane> = Vec::new();
    for fault in &recording.faults {
        let detail = format!("{}: {}", fault.name, fault.summary);
        let span = Span::new(fault.start, recording.end_of(fault), &fault.summary, detail, 0);
        let is_free =
            |lane: &&mut Lane| lane.name == fault.name && lane.spans.last().is_none_or(|last| last.end <= span.start);
        let kind = if fault.is_routine { "event" } else { "fault" };
        match lanes.iter_mut().find(is_free) {
            Some(lane) => lane.spans.push(span),
            None => lanes.push(Lane { name: fault.name.clone(), kind, spans: vec![span] }),
        }
    }
    lanes.sort_by(|one, other| one.name.cmp(&other.name));
    lanes
}

/// A lane in which each state holds until the next. `span` is given each with its start and its end.
fn succession<T>(name: String, states: &[Since<T>], end: u64, span: impl Fn(&T, u64, u64) -> Span) -> Lane {
    let ends = states.iter().skip(1).map(|next| next.time).chain([end]);
    let spans = states.iter().zip(ends).map(|(state, end)| span(&state.value, state.time, end)).collect();
    Lane { name, kind: "state", spans }
}

fn leaders(Recording { topology, end, .. }: &Recording) -> impl Iterator<Item = Lane> {
    topology.leaders.iter().map(move |(&group, leaders)| {
        let name = match topology.members.len() {
            1 => "leader".into(),
            _ => format!("{} leader", topology.name(group).trim_start_matches("the ")),
        };
        succession(name, leaders, *end, |node, start, end| {
            Span::new(start, end, node, topology.leads(node, group), node.bytes().last().map_or(0, usize::from))
        })
    })
}

fn versions(recording: &Recording) -> impl Iterator<Item = Lane> {
    let by_node = &recording.topology.versions;
    let names = BTreeSet::from_iter(by_node.values().flatten().map(|version| &version.value));
    by_node.iter().map(move |(node, versions)| {
        succession(format!("{node} version"), versions, recording.end, |version, start, end| {
            let colour = names.iter().take_while(|name| **name != version).count();
            Span::new(start, end, version, format!("{node} runs version {version}"), colour)
        })
    })
}

fn restarts(recording: &Recording) -> Option<Lane> {
    let span = |(time, seen): &(u64, Observation)| {
        let Observation::Restart { node, cause } = seen else { return None };
        Some(Span::new(*time, *time, node, format!("{node} was started again after it ended with {cause}"), 0))
    };
    let spans: Vec<Span> = recording.observations.iter().filter_map(span).collect();
    (!spans.is_empty()).then(|| Lane { name: "restarts".into(), kind: "event", spans })
}

fn owners(Recording { topology, end, .. }: &Recording) -> impl Iterator<Item = Lane> {
    topology.owners.iter().map(|(shard, owners)| {
        succession(format!("shard {shard} owner"), owners, *end, |&group, start, end| {
            let detail = format!("{} owns shard {shard}", topology.name(group));
            Span::new(start, end, &format!("g{group}"), detail, group as usize)
        })
    })
}

fn workers(recording: &Recording) -> impl Iterator<Item = Lane> {
    let mut lanes = BTreeMap::<&str, Vec<Span>>::new();
    for (time, seen) in &recording.observations {
        let (Observation::Attempt { worker, .. } | Observation::AttemptEnd { worker, .. }) = seen else { continue };
        let spans = lanes.entry(worker).or_default();
        spans.last_mut().into_iter().for_each(|last| last.end = last.end.min(time / 1000));
        match (seen, spans.last_mut()) {
            (Observation::Attempt { job, task, attempt, .. }, _) => {
                let detail = format!("{task} of {job}, attempt {attempt}");
                spans.push(Span::new(*time, recording.end, task, detail, usize::from(*attempt != 1)));
            }
            (Observation::AttemptEnd { outcome, .. }, Some(last)) => last.detail += &format!(": {}", as_text(outcome)),
            _ => {}
        }
    }
    lanes.into_iter().map(|(worker, spans)| Lane { name: format!("worker {worker}"), kind: "state", spans })
}

fn logs(recording: &Recording) -> impl Iterator<Item = Lane> {
    let mut lanes = BTreeMap::<&str, Vec<Span>>::new();
    for (_, seen) in &recording.observations {
        if let Observation::Logged { node, time, line } = seen {
            lanes.entry(node).or_default().push(Span::new(*time, *time, "", format!("{node} logged: {line}"), 0));
        }
    }
    lanes.into_iter().map(|(node, spans)| Lane { name: format!("{node} log"), kind: "event", spans })
}

/// Keeps the spans that lie nearest to the operations at these times, and gives how many are gone.
fn thin(lanes: &mut [Lane], times: &[u64]) -> usize {
    let distance = |span: &Span| {
        let next = times.partition_point(|&time| time < span.start);
        let before = times[..next].last().map(|time| span.start - time);
        before.into_iter().chain(times.get(next).map(|time| time.saturating_sub(span.end))).min().unwrap_or(span.start)
    };
    let all = || lanes.iter().flat_map(|lane| &lane.spans);
    let by_distance = all().map(|span| (distance(span), span.weight())).sorted_unstable().collect_vec();
    let mut bytes = 0;
    let overflows = |&&(_, weight): &&(u64, usize)| {
        bytes += weight;
        bytes > MOST_BYTES
    };
    let Some(&(too_far, _)) = by_distance.iter().find(overflows) else { return 0 };
    // Where all are as near, the earliest of each lane stay.
    let share = MOST_BYTES / lanes.len();
    for lane in lanes.iter_mut() {
        let mut ties = 0;
        lane.spans.retain(|span| {
            ties += if distance(span) == too_far { span.weight() } else { 0 };
            distance(span) < too_far || (distance(span) == too_far && ties <= share)
        });
    }
    by_distance.len() - lanes.iter().map(|lane| lane.spans.len()).sum::<usize>()
}

/// The lanes, and how many faults and states did not fit. `chosen` are the operations that the page holds.
pub(super) fn lanes(context: &Context, chosen: &[usize]) -> (Vec<Lane>, usize) {
    let recording = context.recording;
    let mut lanes = faults(recording);
    lanes.extend(restarts(recording));
    lanes.extend(leaders(recording).chain(versions(recording)).chain(owners(recording)).chain(workers(recording)));
    lanes.extend(logs(recording));
    let times = chosen.iter().map(|&position| context.timeline.ops[position].start / 1000).sorted().collect_vec();
    let left_out = thin(&mut lanes, &times);
    (anomalies(context).into_iter().chain(lanes).collect(), left_out)
}
