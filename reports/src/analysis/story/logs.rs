//! Picks the lines of the logs that bear on each anomaly, in one reading, and in memory that does not grow with them.

use super::terms::Terms;
use crate::RunFolder;
use crate::analysis::context::{Card, Context};
use crate::analysis::passing::Passing;
use crate::analysis::recording::SECOND;
use crate::analysis::template;
use anstream::adapter::strip_str;
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap};
use std::ops::RangeInclusive;
use std::rc::Rc;

const MOST_NEAREST: usize = 200;
/// So many lines go into a story, of which at most so many are there for what they name.
const MOST_TOLD: usize = 14;
const MOST_NAMING: usize = 9;
/// Of the lines that name something and are alike, a story has this many from each node.
const MOST_ALIKE: usize = 3;
/// A node that is restarted logs again all that it did at first, and little of that is news.
const MOST_OF_START_UP: usize = 4;
const MOST_TEMPLATES: usize = 100_000;
const MOST_SAMPLES: usize = 2000;
const MOST_NOTABLE: usize = 100;
/// A line is cut once its secrets are hidden, so more of it is kept until then.
const KEPT_BYTES: usize = 2000;
const SHOWN_BYTES: usize = 300;
/// A line that names nothing is told only if it is this near, or has something else to commend it.
const MOST_COST: f64 = 5.0;
const ALARMS: [&str; 9] = ["warn", "error", "fatal", "panic", "fail", "corrupt", "mismatch", "truncat", "discard"];

/// A line as it is shown.
pub struct Line {
    /// On the history's clock.
    pub time: u64,
    pub node: String,
    pub text: String,
    pub template: u64,
    /// Whether it names the anomaly's key, value or shard.
    pub is_naming: bool,
    /// Whether there is a passing run to compare with, which has no line like it.
    pub is_new: bool,
}

/// What was logged around one anomaly.
#[derive(Default)]
pub struct Logged {
    /// The few lines for its story.
    pub told: Vec<Line>,
    /// One line of each template, the most notable first.
    pub notable: Vec<Line>,
    /// The lines nearest to it, in the order of time, and how many there were in all.
    pub nearest: Vec<Line>,
    pub count: usize,
}

/// The better candidate is the lesser.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    naming: Reverse<u8>,
    distance: u64,
    /// Its place among all the lines, which keeps those of one moment in their order.
    number: usize,
    time: u64,
    log: usize,
    template: u64,
    text: Rc<str>,
}

/// How a template was used over the whole run.
#[derive(Clone, Copy, Default)]
struct Usage {
    count: u64,
    is_of_start_up: bool,
}

struct Selection {
    times: RangeInclusive<u64>,
    /// The moments that matter most: those of the operations, and of the nearest faults.
    moments: Vec<u64>,
    /// The logs of the nodes involved, and those that count at all. Any log counts for a line that names something.
    involved: BTreeSet<usize>,
    wanted: BTreeSet<usize>,
    terms: Terms,
    count: usize,
    nearest: BinaryHeap<Candidate>,
    /// The best of the lines that are alike, by log, template and how much they name.
    samples: HashMap<(usize, u64, u8), Vec<Candidate>>,
}

impl Selection {
    /// It begins a second before the incident, since causes come before their effects.
    fn around(card: &Card, names: &[String]) -> Selection {
        let incident = &card.incident;
        let recording = incident.recording;
        let members = incident.groups.iter().flat_map(|group| recording.topology.members.get(group)).flatten();
        let members = BTreeSet::from_iter(members.map(String::as_str));
        let logs = |is_wanted: &dyn Fn(&str) -> bool| names.iter().positions(|name| is_wanted(name)).collect();
        let is_involved = |name: &str| incident.nodes.contains(&name);
        let is_unplaced = incident.nodes.is_empty() && members.is_empty();
        let is_wanted =
            |name: &str| is_unplaced || is_involved(name.trim_start_matches("clients.")) || members.contains(name);
        let of_ops = incident.ops.iter().flat_map(|op| [op.start, op.last_seen()]);
        let of_faults = incident.nearest_harm().into_iter().flat_map(|fault| [fault.start, recording.end_of(fault)]);
        // What nodes log as they start says nothing about an operation.
        let earliest = if incident.ops.is_empty() { 0 } else { recording.load().start };
        Selection {
            times: incident.from.saturating_sub(SECOND).max(earliest)..=incident.to + SECOND / 4,
            moments: of_ops.chain(of_faults).chain([incident.to]).sorted().collect(),
            involved: logs(&is_involved),
            wanted: logs(&is_wanted),
            terms: Terms::of(card),
            count: 0,
            nearest: BinaryHeap::new(),
            samples: HashMap::new(),
        }
    }

    fn consider(&mut self, line: &Candidate, text: &str) {
        let naming = self.terms.named_by(text);
        if naming == 0 && !self.wanted.contains(&line.log) {
            return;
        }
        let next = self.moments.partition_point(|&moment| moment < line.time);
        let around = self.moments[next.saturating_sub(1)..].iter().take(2);
        let distance = around.map(|moment| moment.abs_diff(line.time)).min().unwrap_or(0);
        let line = Candidate { naming: Reverse(naming), distance, ..line.clone() };
        let alike = (line.log, line.template, naming);
        let room = if naming > 0 { 2 * MOST_SAMPLES } else { MOST_SAMPLES };
        if self.samples.len() < room || self.samples.contains_key(&alike) {
            let best = self.samples.entry(alike).or_default();
            best.insert(best.partition_point(|other| *other < line), line.clone());
            best.truncate(if naming > 0 { MOST_ALIKE } else { 1 });
        }
        self.count += 1;
        self.nearest.push(line);
        if self.nearest.len() > MOST_NEAREST {
            self.nearest.pop();
        }
    }
}

struct Logs<'a> {
    context: &'a Context<'a>,
    passing: Option<&'a Passing>,
    names: Vec<String>,
    usage: HashMap<u64, Usage>,
}

impl Logs<'_> {
    fn is_new(&self, line: &Candidate) -> bool {
        self.passing.is_some_and(|passing| !passing.has_logged(line.template))
    }

    /// How little a line is likely to say, in seconds of distance. A rare line says more than a routine one.
    fn cost(&self, line: &Candidate, selection: &Selection) -> f64 {
        let Usage { count, is_of_start_up } = self.usage.get(&line.template).copied().unwrap_or_default();
        let text = line.text.to_ascii_lowercase();
        let credits = [
            (is_of_start_up, -2.5),
            (selection.involved.contains(&line.log), 1.0),
            (ALARMS.iter().any(|alarm| text.contains(alarm)), 1.5),
            (self.is_new(line), 3.0),
        ];
        let credit: f64 = credits.iter().filter(|(applies, _)| *applies).map(|(_, credit)| credit).sum();
        (line.distance as f64 / 1e9).min(6.0) + (count.max(1) as f64).log2() / 2.0 - credit
    }

    fn shown(&self, line: &Candidate) -> Line {
        let mut text = self.context.secrets.hide(&strip_str(&line.text).to_string());
        if text.len() > SHOWN_BYTES {
            text.replace_range(text.floor_char_boundary(SHOWN_BYTES).., "…");
        }
        let (node, is_naming) = (self.names[line.log].clone(), line.naming.0 > 0);
        Line { time: line.time, node, text, template: line.template, is_naming, is_new: self.is_new(line) }
    }

    fn finish(&self, selection: &Selection) -> Logged {
        let samples = selection.samples.values().flatten().filter(|line| !line.text.trim().is_empty());
        let costed = samples.map(|line| (self.cost(line, selection), line));
        let ranked = costed.sorted_by(|(cost, line), (other_cost, other)| {
            line.naming.cmp(&other.naming).then(cost.total_cmp(other_cost)).then(line.cmp(other))
        });
        let (naming, others): (Vec<_>, Vec<_>) = ranked.partition(|(_, line)| line.naming.0 > 0);
        // Replicas log much the same, and one of them is enough.
        let distinct = others.iter().filter(|(cost, _)| *cost <= MOST_COST).unique_by(|(_, line)| line.template);
        let mut of_start_up = 0;
        let distinct = distinct.filter(|(_, line)| {
            let is_banner = self.usage.get(&line.template).is_some_and(|usage| usage.is_of_start_up);
            of_start_up += usize::from(is_banner);
            !is_banner || of_start_up <= MOST_OF_START_UP
        });
        let told = naming.iter().take(MOST_NAMING).chain(distinct).take(MOST_TOLD).map(|(_, line)| *line);
        let notable = naming.iter().chain(&others).map(|(_, line)| *line).unique_by(|line| line.template);
        let in_order = |lines: Vec<&Candidate>| {
            lines.into_iter().sorted_by_key(|line| (line.time, line.number)).map(|line| self.shown(line)).collect()
        };
        Logged {
            told: in_order(told.collect()),
            notable: notable.take(MOST_NOTABLE).map(|line| self.shown(line)).collect(),
            nearest: in_order(selection.nearest.iter().collect()),
            count: selection.count,
        }
    }
}

/// What was logged around each of the cards.
pub fn around(context: &Context, run: &RunFolder, cards: &[Card], passing: Option<&Passing>) -> Vec<Logged> {
    let names = run.log_names();
    let mut selections = cards.iter().map(|card| Selection::around(card, &names)).collect_vec();
    let mut usage = HashMap::<u64, Usage>::new();
    let (load_start, mut number) = (context.recording.load().start, 0);
    for (log, name) in names.iter().enumerate() {
        run.each_log_line(name, |time, whole| {
            let template = template::of(whole);
            if usage.len() < MOST_TEMPLATES || usage.contains_key(&template) {
                let usage = usage.entry(template).or_default();
                usage.count += 1;
                usage.is_of_start_up |= time < load_start;
            }
            number += 1;
            let mut line = None;
            for selection in selections.iter_mut().filter(|selection| selection.times.contains(&time)) {
                let line = line.get_or_insert_with(|| {
                    let text = whole[..whole.floor_char_boundary(KEPT_BYTES)].into();
                    Candidate { naming: Reverse(0), distance: 0, number, time, log, template, text }
                });
                selection.consider(line, whole);
            }
        });
    }
    let logs = Logs { context, passing, names, usage };
    selections.iter().map(|selection| logs.finish(selection)).collect()
}
