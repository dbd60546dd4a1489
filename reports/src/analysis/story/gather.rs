//! Joins all that is known of each anomaly that gets a card. The logs and the messages are read once for them all.

use super::exchange::Exchange;
use super::highlights::{Circumstance, Highlights};
use super::logs::{self, Line, Logged};
use super::missing::{self, Absence, Missing};
use super::trail::Trail;
use super::{bank, events};
use crate::analysis::context::{Card, Context, DRAWN};
use crate::analysis::fault::Fault;
use crate::analysis::passing::Passing;
use crate::analysis::timeline::Placed;
use crate::folder::digest::{Digest, Sample};
use crate::folder::messages::Message;
use itertools::{Itertools, chain};
use std::collections::HashMap;

/// A longer story keeps the faults and observations that are nearest to its operations.
const MOST_EVENTS: usize = 40;
const MOST_OF_PROOF: usize = 100;
const MOST_SITES: usize = 500;

/// One thing that happened.
pub enum Told<'a> {
    Fault(&'a Fault),
    Operation(&'a Placed<'a>),
    /// What the monitor saw, in words.
    Seen(String),
    Logged(Line),
}

pub struct Story<'a> {
    pub card: Card<'a>,
    pub highlights: Highlights<'a>,
    /// In the order of time.
    pub events: Vec<(u64, Told<'a>)>,
    /// How many events did not fit, and how many faults of the same time touched only other nodes.
    pub left_out: usize,
    pub other_faults: usize,
    pub missing: Vec<Missing>,
    /// The operations that the checker's proof needs beside those above, and how many of them there are in all.
    pub proof: (Vec<&'a Placed<'a>>, usize),
    /// Its `told` are among the events.
    pub logged: Logged,
    pub messages: Vec<Message<'static>>,
    /// The element that the messages follow. Without one, they are those nearest to the operations.
    pub followed: Option<String>,
}

/// The stories by the places of their anomalies.
pub type Stories<'a> = HashMap<usize, Story<'a>>;

pub fn stories<'a>(context: &Context<'a>, passing: Option<&Passing>) -> Stories<'a> {
    let places = context.kinds().into_iter().flat_map(|places| places.into_iter().take(DRAWN));
    let cards = places.map(|place| context.card(place)).collect_vec();
    let absences = cards.iter().map(|card| missing::absences(context, card)).collect_vec();
    let mut trails = cards.iter().zip(&absences).map(|(card, all)| Trail::of(all, &card.anomaly.ops)).collect_vec();
    let mut exchanges = cards.iter().map(|card| Exchange::around(&card.incident)).collect_vec();
    let mut logged = Vec::new();
    if let Some(run) = context.run.filter(|_| !cards.is_empty()) {
        logged = logs::around(context, run, &cards, passing);
        Message::each(&run.path, |message| {
            exchanges.iter_mut().for_each(|exchange| exchange.consider(message));
            trails.iter_mut().flatten().for_each(|trail| trail.consider(message));
        });
    }
    logged.resize_with(cards.len(), Logged::default);
    let parts = itertools::izip!(cards, logged, exchanges, &absences, trails);
    let tell = parts.map(|(card, logged, exchange, absences, trail)| {
        let trail = trail.filter(|trail| trail.has_messages);
        (card.place, Story::of(context, card, logged, exchange.into_messages(), absences, trail))
    });
    tell.collect()
}

impl<'a> Story<'a> {
    fn of(
        context: &Context<'a>,
        card: Card<'a>,
        mut logged: Logged,
        mut messages: Vec<Message<'static>>,
        absences: &[Absence],
        trail: Option<Trail>,
    ) -> Story<'a> {
        let (incident, recording) = (&card.incident, context.recording);
        let bank = bank::explain(context, &card);
        let mut highlights = Highlights::of(context, &card, trail.is_none() && bank.is_none());
        if let Some((sentences, named)) = bank {
            highlights.sentences.splice(..0, sentences);
            highlights.named.extend(named);
        }
        let followed = trail.as_ref().map(|trail| trail.featured.clone());
        let missing = match trail {
            None => missing::by_fault(context, absences),
            Some(trail) => {
                highlights.sentences.splice(..0, trail.sentences(recording));
                highlights.circumstance =
                    Some(if trail.is_forgotten() { Circumstance::Forgotten } else { Circumstance::Undelivered });
                let missing = trail.missing(recording);
                messages.retain(|message| message.op.is_some_and(|op| card.anomaly.ops.contains(&op)));
                let identity = |message: &Message| (message.sent, message.dest.to_string());
                messages = chain(messages, trail.into_messages()).sorted_by_key(identity).unique_by(identity).collect();
                missing
            }
        };

        highlights.shorten(recording);

        let ops = chain(&incident.ops, &highlights.named).copied().unique_by(|op| op.index()).collect_vec();
        let (faults, other_faults) = events::faults(incident);
        let faults = faults.into_iter().map(|fault| (fault.start, Told::Fault(fault)));
        let seen = events::observations(incident, &ops).into_iter().map(|(time, words)| (time, Told::Seen(words)));
        let distance = |(time, told): &(u64, Told)| {
            let end = if let Told::Fault(fault) = told { recording.end_of(fault) } else { *time };
            let moments = ops.iter().flat_map(|op| [op.start, op.last_seen()]).chain([incident.to]);
            moments.map(|moment| time.saturating_sub(moment).max(moment.saturating_sub(end))).min()
        };
        let mut around = chain(faults, seen).collect_vec();
        let left_out = around.len().saturating_sub(MOST_EVENTS);
        if left_out > 0 {
            around.sort_by_cached_key(distance);
            around.truncate(MOST_EVENTS);
        }
        let lines = std::mem::take(&mut logged.told).into_iter().map(|line| (line.time, Told::Logged(line)));
        let events = chain!(around, ops.iter().map(|&op| (op.start, Told::Operation(op))), lines);
        let events = events.sorted_by_key(|&(time, _)| time).collect();

        let witness = context.timeline.history.witness(&card.anomaly.witness);
        let needed =
            witness.operations().iter().map(|op| op.index).filter(|&index| ops.iter().all(|op| op.index() != index));
        let needed = needed.collect_vec();
        let latest = needed[needed.len().saturating_sub(MOST_OF_PROOF)..].iter();
        let proof =
            latest.filter_map(|&index| Some(&context.timeline.ops[context.timeline.position(index)?])).collect();
        Story {
            card,
            highlights,
            events,
            left_out,
            other_faults,
            missing,
            proof: (proof, needed.len()),
            logged,
            messages,
            followed,
        }
    }

    /// What the events are about, such as "the key, which is in shard 3".
    pub fn title(&self) -> String {
        match (&self.card.incident.work, self.card.incident.shard) {
            (Some(work), _) => {
                let task = work.task.map(|task| format!("{task} of ")).unwrap_or_default();
                let file = work.file.map(|file| format!(", which writes {file}")).unwrap_or_default();
                format!("What happened to {task}{}{file}", work.job)
            }
            (None, Some(shard)) => format!("What happened to the key, which is in shard {shard}"),
            (None, None) => "What happened".into(),
        }
    }

    /// Who made an operation, where it was tried, and what came of it.
    pub fn outcome(&self, context: &Context, op: &Placed) -> String {
        let recording = context.recording;
        let mut words = context.circumstances(op);
        if let Some(end) = op.end.filter(|_| recording.timed) {
            words += &format!(" after {}", recording.length(op.start, end));
        }
        if self.card.incident.work.is_none() && (op.groups.len() > 1 || (!op.is_ok() && !op.groups.is_empty())) {
            words += &format!(", sent {}", context.attempts(op));
        }
        words.extend(op.is_repeat.then_some(", recognised as a repeat"));
        words.extend(op.operation.error().map(|error| format!(": {error}")));
        words
    }

    pub fn digest(&self, context: &Context) -> Digest {
        let sample = |line: &Line| Sample { template: line.template, node: line.node.clone(), text: line.text.clone() };
        let (incident, recording) = (&self.card.incident, context.recording);
        let reached = recording.reached_between(incident.from.saturating_sub(recording.second()), incident.to);
        Digest {
            // The sites that are lines of a log are among the lines already.
            reached: reached
                .filter(|name| !name.starts_with("log "))
                .take(MOST_SITES)
                .map(|name| context.secrets.hide(name))
                .collect(),
            kind: self.card.anomaly.kind.clone(),
            circumstance: self.highlights.circumstance.map(|circumstance| circumstance.to_string()),
            faults: incident.nearest_harm().iter().map(|fault| fault.name.clone()).unique().collect(),
            highlights: self.highlights.sentences.iter().map(|sentence| context.secrets.hide(sentence)).collect(),
            lines: self.logged.notable.iter().map(sample).collect(),
        }
    }
}
