//! Which sites to strike next, and with which outcome.
//!
//! A point is one side of a site. Each has a rank, and the lowest goes first. It starts low where a crash is likeliest
//! to do harm, and rises with each strike, and with each wait for it that was in vain.

use crate::machine::disk::Keeps;
use crate::machine::site::{Catch, Moment, Operation, Place, Trigger, Verb};
use crate::plan::sites::Table;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// Added to the rank of a point at which every outcome has been tried.
const EXHAUSTED: f64 = 100.0;
/// The rank at which the gap after a rename, a delete or a truncation starts.
const DANGEROUS: f64 = 0.0;
/// Below this are the first strikes after a write or a create, and the first two after an operation that destroys.
const DULL: f64 = 1.3;
/// A point that has been waited for in vain this often is treated as if it had been tried.
const MOST_MISSES: u32 = 2;
/// Points within this of the best rank are waited for together.
const SLACK: f64 = 0.6;
/// A point that comes round this often is on the path of every request.
const BUSY: Duration = Duration::from_millis(200);

/// The point before a call belongs to one site. The point after it belongs to its operation, whatever came before.
type Point = (Place, Moment);

#[derive(Default)]
struct Record {
    tried: Vec<Keeps>,
    /// The outcomes that have differed there.
    possible: BTreeSet<Keeps>,
    misses: u32,
}

pub(super) struct Candidate {
    pub trigger: Trigger,
    rank: f64,
    /// The usual time between visits. `None` if only nodes that were starting have come there.
    pub period: Option<Duration>,
}

impl Candidate {
    pub fn is_busy(&self) -> bool {
        self.period.is_some_and(|period| period < BUSY)
    }

    /// Whether a strike there promises less than a first look for rarer sites.
    pub fn is_dull(&self) -> bool {
        self.rank >= DULL
    }

    pub fn is_exhausted(&self) -> bool {
        self.rank >= EXHAUSTED / 2.0
    }
}

/// What all the visits to a point have in common.
#[derive(Default)]
struct Summary {
    base: f64,
    steady_visits: u64,
    earlier_strikes: u64,
    /// Whether another point leaves the disk in the same state, so that one strike here is enough.
    is_covered: bool,
}

#[derive(Default)]
pub(super) struct Ranking {
    records: BTreeMap<Point, Record>,
    /// How often the run has waited for new sites because all the known ones had been tried.
    pub calms: usize,
}

/// The rank at which the gap after an operation starts.
fn base_after(operation: Option<&Operation>) -> f64 {
    match operation.map(|operation| operation.verb) {
        Some(verb) if verb.destroys() => DANGEROUS,
        Some(Verb::Sync) | None => 1.7,
        Some(_) => 1.0,
    }
}

fn point_of(catch: &Catch) -> Point {
    match catch.trigger.moment {
        Moment::Before => (Place::Site(catch.site.clone()), Moment::Before),
        Moment::After => (Place::Operation(catch.site.operation.clone()), Moment::After),
    }
}

fn summaries(table: &Table) -> BTreeMap<Point, Summary> {
    let prompt = table.known.iter().filter(|(_, known)| known.is_prompt);
    let followed: BTreeSet<&Operation> = prompt.filter_map(|(site, _)| site.previous.as_ref()).collect();
    let mut all = BTreeMap::<Point, Summary>::new();
    for (site, known) in &table.known {
        let earlier = if table.earlier.is_empty() { None } else { table.earlier.get(&site.to_string()) };
        let mut add = |point, base, is_covered| {
            let summary = all.entry(point).or_insert(Summary { base, is_covered, ..Summary::default() });
            summary.steady_visits += known.steady_visits();
            summary.earlier_strikes += earlier.copied().unwrap_or(0);
        };
        let (operation, is_log) = (&site.operation, site.operation.verb == Verb::Log);
        add(
            (Place::Site(site.clone()), Moment::Before),
            if is_log { 3.0 } else { base_after(site.previous.as_ref()) },
            is_log,
        );
        if !is_log {
            let is_covered = followed.contains(operation);
            let base = base_after(Some(operation)) + if is_covered { 1.7 } else { 0.0 };
            add((Place::Operation(operation.clone()), Moment::After), base, is_covered);
        }
    }
    all
}

impl Ranking {
    fn candidate(&self, table: &Table, point: Point, summary: &Summary, may_tear: bool) -> Candidate {
        let untouched = Record::default();
        let Record { tried, possible, misses } = self.records.get(&point).unwrap_or(&untouched);
        let period = table.period(summary.steady_visits);
        let (place, moment) = point;
        let mut candidate =
            Candidate { trigger: Trigger { place, moment, visit: 1, needs_tear: false }, rank: 0.0, period };
        // Whether a loss shows depends on what had been written, so the likeliest places get each outcome twice.
        let rounds = if summary.base == DANGEROUS { 2 } else { 1 };
        let is_tried = |keeps: &Keeps| tried.iter().filter(|tried| *tried == keeps).count() >= rounds;
        let is_done = !tried.is_empty() && (summary.is_covered || possible.iter().all(is_tried));
        if let Place::Site(site) = &candidate.trigger.place {
            // A short record seldom crosses a sector, so the visit at which one does is worth picking out.
            let syncs = site.operation.verb == Verb::Sync && possible.contains(&Keeps::Nothing);
            let is_untorn = may_tear && syncs && !tried.contains(&Keeps::Torn) && *misses == 0;
            let is_loop = site.previous.as_ref() == Some(&site.operation);
            candidate.trigger.needs_tear = is_done && is_untorn && candidate.is_busy();
            candidate.trigger.visit += if is_loop && *misses == 0 { tried.len() as u32 % 3 } else { 0 };
        }
        candidate.rank = summary.base + tried.len() as f64 + 2.0 * f64::from(*misses);
        candidate.rank += (summary.earlier_strikes as f64).ln_1p();
        if is_done && !candidate.trigger.needs_tear || *misses >= MOST_MISSES {
            candidate.rank += EXHAUSTED;
        } else {
            // Of two points that are alike, the one that costs less waiting goes first.
            let seconds = period.map_or(0.0, |period| period.as_secs_f64());
            candidate.rank += if candidate.is_busy() { -0.3 } else { (seconds / 20.0).min(0.5) };
        }
        candidate
    }

    /// The points that are due, the best first.
    pub fn due(&self, table: &Table, may_tear: bool) -> Vec<Candidate> {
        let candidate = |(point, summary): (Point, Summary)| self.candidate(table, point, &summary, may_tear);
        let mut all: Vec<Candidate> = summaries(table).into_iter().map(candidate).collect();
        all.sort_by(|one, other| one.rank.total_cmp(&other.rank));
        let best = all.iter().find(|candidate| candidate.period.is_some()).or(all.first());
        let best = best.map_or(0.0, |best| best.rank);
        all.retain(|candidate| candidate.rank <= best + SLACK);
        all
    }

    /// Whether no strike has come at the point where a node is held.
    pub fn is_untouched(&self, catch: &Catch) -> bool {
        self.records.get(&point_of(catch)).is_none_or(|record| record.tried.is_empty())
    }

    pub fn note_miss(&mut self, trigger: &Trigger) {
        self.records.entry((trigger.place.clone(), trigger.moment)).or_default().misses += 1;
    }

    /// Chooses one of the outcomes, which must not be empty, and counts it as tried. Runs that come after
    /// `earlier_strikes` at the site begin with another.
    pub fn choose(&mut self, catch: &Catch, outcomes: &[Keeps], earlier_strikes: u64, rng: &mut ChaCha8Rng) -> Keeps {
        let record = self.records.entry(point_of(catch)).or_default();
        record.possible.extend(outcomes);
        let mut in_turn = outcomes.to_vec();
        in_turn.rotate_left((earlier_strikes % outcomes.len() as u64) as usize);
        let times_tried = |keeps: &Keeps| record.tried.iter().filter(|tried| *tried == keeps).count();
        let least_tried = in_turn.into_iter().min_by_key(times_tried).unwrap_or(Keeps::Everything);
        // Only a tear comes out differently each time.
        let tears = catch.trigger.needs_tear || times_tried(&least_tried) > 0 && rng.random_bool(0.5);
        let keeps = if tears && outcomes.contains(&Keeps::Torn) { Keeps::Torn } else { least_tried };
        // An outcome that no longer differs must not keep the point waiting for it.
        record.possible.retain(|known| outcomes.contains(known) || record.tried.len() < 4);
        record.tried.push(keeps);
        keeps
    }
}
