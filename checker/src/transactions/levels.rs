//! Holds a history to each level of isolation, and reports what breaks the one that was asked for.

use super::accesses::{Accesses, Datatype, in_words};
use super::claims::Demand;
use super::cycles::Finder;
use super::dependencies::{Dependencies, Dependency, OpenRead};
use super::durability::{Durability, Loss};
use super::final_state::FinalStates;
use super::graph::{Direction, Graph};
use super::visibility::{self, Rule, Steps};
use super::write_order::{self, Failure};
use super::{evidence, losses, observation};
use crate::history::{Error, IndexMap, Result};
use crate::options::{Budget, Consistency, Cycles, Exhausted, Levels, Options, Timing};
use crate::report::{MOST_OF_A_KIND, Relation, Report, Summary, Verdict};
use foldhash::HashSet;
use itertools::Itertools;
use std::collections::BTreeMap;
use std::time::Instant;

/// A search for an order gets this many steps at a level that the verdict does not rest on. For each transaction, the
/// one in `write_order` gets `SIDE_STEPS_EACH` more, and the one in `visibility` gets `SIDE_VIEW_STEPS_EACH`.
const SIDE_STEPS: u64 = 1_000_000;
const SIDE_STEPS_EACH: u64 = 2;
const SIDE_VIEW_STEPS_EACH: u64 = 20;
/// At a level that would settle one which was asked for, `write_order` gets this many for each transaction.
const SHORTCUT_STEPS_EACH: u64 = 100;

/// What is known of one level.
#[derive(Clone, Copy, PartialEq)]
enum Status {
    Open,
    Holds,
    Broken,
    Undecided(Exhausted),
}

struct LevelCheck<'a, 'h> {
    all: &'a Accesses<'h>,
    found: &'a Dependencies<'h>,
    wanted: Levels,
    options: &'a Options,
    deadline: Instant,
    statuses: IndexMap<Consistency, Status>,
    /// The keys that have been reported to have lost a write.
    keys_with_loss: HashSet<u32>,
    /// Some final reads or predicate reads could not be judged, so no level is known to hold.
    is_partial: bool,
    report: Report,
}

/// An anomaly that the report has already rules out every level.
pub(super) fn judge<'h>(
    all: &Accesses<'h>,
    found: &Dependencies<'h>,
    states: &FinalStates,
    durability: &Durability,
    options: &Options,
    report: Report,
) -> Result<Report> {
    let mut levels = LevelCheck {
        all,
        found,
        wanted: wanted(options),
        options,
        deadline: options.limits.deadline(),
        statuses: Consistency::all()
            .filter(|&level| level.for_transactions() == level)
            .map(|level| (level, Status::Open))
            .collect(),
        keys_with_loss: HashSet::default(),
        is_partial: !states.unanswered.is_empty() || all.queries.is_incomplete || !durability.unclear.is_empty(),
        report,
    };
    let is_ruled_out = !levels.report.anomalies.is_empty();
    levels.set(|_| is_ruled_out, Status::Broken);
    levels.judge_durability(states, durability)?;
    levels.judge_bad_reads()?;
    levels.judge_cycles()?;
    levels.judge_write_orders()?;
    levels.judge_visibility()?;
    Ok(levels.conclude())
}

pub(super) fn wanted(options: &Options) -> Levels {
    options.consistency.unwrap_or(Consistency::default().into()).for_transactions()
}

pub(super) fn say_what_was_wanted(wanted: Levels, summary: &mut Summary) {
    let levels = if wanted.iter().count() == 1 { "level" } else { "levels" };
    summary.checked = Some(format!("that the transactions keep the {levels} {}", wanted.iter().format(", ")));
    summary.consistency = Some(wanted);
}

/// The levels that one graph decides, from the weakest.
fn with_cycles() -> impl DoubleEndedIterator<Item = Consistency> {
    Consistency::of_transactions().filter(|level| level.is_defined_by_cycles())
}

/// Whether the level counts `rwp` edges. Repeatable read does not, and that is what sets it apart from serializable.
fn forbids_phantoms(level: Consistency) -> bool {
    level.implies(Consistency::SnapshotIsolation)
}

fn counts_at(level: Consistency) -> impl Fn(&Dependency) -> bool {
    let has_phantoms = forbids_phantoms(level);
    move |edge| has_phantoms || edge.relation != Relation::Rwp
}

impl<'a> LevelCheck<'a, '_> {
    fn set(&mut self, applies: impl Fn(Consistency) -> bool, status: Status) {
        let unsettled = self.statuses.iter_mut().filter(|(_, old)| !matches!(old, Status::Holds | Status::Broken));
        unsettled.filter(|(level, _)| applies(**level)).for_each(|(_, old)| *old = status);
    }

    fn graph(&self, level: Consistency, direction: Direction) -> Graph<'a> {
        Graph::keeping(self.found, level.cycles(), level.timing(), direction, counts_at(level))
    }

    /// The level's graph, with edges of real time into every transaction that writes. A primary keeps those even if its
    /// read replicas lag.
    fn graph_of_primary(&self, level: Consistency) -> Graph<'a> {
        let (counts, timing, writes) = (counts_at(level), level.timing(), self.all.writers());
        let is_kept =
            |edge: &Dependency| counts(edge) && (edge.needs <= timing || writes.get(edge.to as usize) != Some(&false));
        Graph::keeping(self.found, level.cycles(), Timing::RealTime, Direction::Backwards, is_kept)
    }

    /// A write that is lost only by the order of the writes closes a cycle, and that settles the levels' statuses.
    fn judge_durability(&mut self, states: &FinalStates, durability: &Durability) -> Result<()> {
        for loss in &durability.evident {
            self.set(|level| loss.is_forbidden_at(level), Status::Broken);
        }
        let overtaken = self.wanted.iter().map(|level| durability.overtaken(self.all, self.found, level));
        let overtaken = overtaken.max_by_key(Vec::len).unwrap_or_default();
        let is_forbidden = |loss: &&Loss| self.wanted.iter().any(|level| loss.is_forbidden_at(level));
        let forbidden: Vec<_> = durability.evident.iter().chain(&overtaken).filter(is_forbidden).collect();
        self.keys_with_loss = forbidden.iter().map(|loss| loss.key).collect();
        if durability.is_judged {
            losses::report(self.all, forbidden, &mut self.report)?;
        }
        if let Some(&key) = states.unanswered.first() {
            let (count, key) = (states.unanswered.len(), self.all.key_in_words(key));
            let doubt = format!("no final read succeeded for {count} of the keys, such as {key}");
            self.report.doubt(format!("{doubt}, so their writes may be lost"));
        }
        if let Some(&key) = durability.unclear.first() {
            let (count, key) = (durability.unclear.len(), self.all.key_in_words(key));
            let doubt = format!("{count} of the keys, such as {key}, end up absent and were deleted more than once");
            self.report.doubt(format!("{doubt}, so it is unclear whether a write is lost"));
        }
        Ok(())
    }

    /// Whether the edge orders the writes of a register whose loss has been reported. A cycle through
    /// it would tell of that loss again, under the name of another anomaly.
    fn restates_a_loss(&self, edge: &Dependency) -> bool {
        self.all.datatype != Datatype::Lists && edge.relation == Relation::Ww && self.keys_with_loss.contains(&edge.key)
    }

    fn judge_bad_reads(&mut self) -> Result<()> {
        let by_kind = self.found.bad_reads.iter().into_group_map_by(|bad_read| bad_read.flaw.kind());
        for (kind, mut bad_reads) in BTreeMap::from_iter(by_kind) {
            let flaw = bad_reads[0].flaw;
            self.set(|level| flaw.is_forbidden_at(level), Status::Broken);
            if !self.wanted.iter().any(|level| flaw.is_forbidden_at(level)) {
                continue;
            }
            bad_reads.sort_by_key(|bad_read| bad_read.read.txn);
            for bad_read in bad_reads.iter().take(MOST_OF_A_KIND) {
                self.report.add(evidence::of_bad_read(self.all, bad_read)?);
            }
            self.report.note_unlisted(kind, bad_reads.len());
        }
        Ok(())
    }

    /// Whether the cycles that first appear at this level are shown. Real time takes in the order of each
    /// process, so a level that keeps it gives its name to those cycles too.
    fn shows_cycles_of(&self, level: Consistency) -> bool {
        self.wanted
            .iter()
            .any(|wanted| wanted.implies(level) && [Timing::Any, wanted.timing()].contains(&level.timing()))
    }

    /// The linear test. Every level's graph is a part of the strongest's, so most histories need only that.
    fn judge_cycles(&mut self) -> Result<()> {
        let mut components_of_strongest =
            self.graph(Consistency::StrictSerializable, Direction::Forwards).cyclic_components();
        if components_of_strongest.is_empty() {
            return Ok(());
        }
        // For each transaction, the levels at which it is in a component that has been shown.
        let mut shown = vec![0u64; self.all.transactions() as usize];
        let has_phantoms = !self.all.queries.omissions.is_empty();
        // Without them, its graph is that of repeatable read.
        for level in with_cycles().filter(|&level| has_phantoms || level != Consistency::Serializable) {
            if !self.shows_cycles_of(level) && self.statuses[&level] == Status::Broken {
                continue;
            }
            let graph = self.graph(level, Direction::Forwards);
            let is_strongest = level == Consistency::StrictSerializable;
            let components =
                if is_strongest { std::mem::take(&mut components_of_strongest) } else { graph.cyclic_components() };
            if !components.is_empty() {
                self.set(|other| other.implies(level), Status::Broken);
            }
            if self.shows_cycles_of(level) {
                // A cycle is blamed on a predicate only where there is none on items alone.
                if has_phantoms && forbids_phantoms(level) && !components.is_empty() {
                    let on_items = Graph::new(self.found, level.cycles(), level.timing(), Direction::Forwards);
                    self.show_cycles(&on_items, on_items.cyclic_components(), level, &mut shown)?;
                }
                self.show_cycles(&graph, components, level, &mut shown)?;
            }
        }
        Ok(())
    }

    /// A component that holds a weaker level's cycle is explained by that.
    fn show_cycles(
        &mut self,
        graph: &Graph,
        mut components: Vec<Vec<u32>>,
        level: Consistency,
        shown: &mut [u64],
    ) -> Result<()> {
        let is_weaker = |other: &Consistency| other.cycles() <= level.cycles() && other.timing() <= level.timing();
        let weaker: u64 = with_cycles().filter(is_weaker).map(|other| 1 << other as u64).sum();
        let transaction = |&node: &u32| graph.nodes.transaction(node).map(|txn| txn as usize);
        components.retain(|component| component.iter().filter_map(transaction).all(|txn| shown[txn] & weaker == 0));
        if components.is_empty() {
            return Ok(());
        }
        components.iter().flatten().filter_map(transaction).for_each(|txn| shown[txn] |= 1 << level as u64);
        let mut finder = Finder::new(self.all.history, graph);
        for component in components.iter().take(MOST_OF_A_KIND) {
            let no_cycle = Error::Internal("a strongly connected component has no cycle".into());
            let cycle = finder.short_cycle(component).ok_or(no_cycle)?;
            if !cycle.iter().any(|edge| self.restates_a_loss(edge)) {
                self.report.add(evidence::of_cycle(self.all, cycle, level)?);
            }
        }
        self.report.note_unlisted(&format!("cycles that {level} forbids"), components.len());
        Ok(())
    }

    /// Goes from the strongest level down, since a level that holds settles all that it implies.
    fn judge_write_orders(&mut self) -> Result<()> {
        let mut weakest_refuted = None;
        for level in with_cycles().rev() {
            if self.statuses[&level] != Status::Open {
                continue;
            }
            match self.find_write_order(level) {
                Ok(()) => self.set(|other| level.implies(other), Status::Holds),
                Err(Failure::GaveUp(limit)) => self.set(|other| other == level, Status::Undecided(limit)),
                Err(Failure::Refuted(refutations)) => {
                    self.set(|other| other.implies(level), Status::Broken);
                    weakest_refuted =
                        Some((level, refutations)).filter(|_| self.wanted.implies(level)).or(weakest_refuted);
                }
            }
        }
        if let Some((level, refutations)) = weakest_refuted.filter(|_| self.report.anomalies.is_empty()) {
            self.report.add(evidence::of_refutations(self.all, self.found, &refutations, level)?);
        }
        Ok(())
    }

    fn find_write_order(&self, level: Consistency) -> Result<(), Failure> {
        // Otherwise any order that keeps the edges will do.
        let is_constrained = match self.all.datatype {
            Datatype::Lists => level.cycles() == Cycles::OfSnapshots,
            Datatype::Registers | Datatype::Rows => level.cycles() >= Cycles::OfSnapshots,
        };
        let unordered = if is_constrained { &self.found.unordered[..] } else { &[] };
        let demand = |read: &'a OpenRead| {
            let is_fresh = if read.is_by_predicate { forbids_phantoms(level) } else { is_constrained };
            let must_follow_one = !read.starts_hidden && level.cycles() >= Cycles::OfWritesAndReads;
            (is_fresh || must_follow_one).then_some(Demand { read, is_fresh })
        };
        let demands: Vec<Demand> = self.found.open_reads.iter().filter_map(demand).collect();
        if unordered.is_empty() && demands.is_empty() {
            return Ok(());
        }
        let history = self.all.history;
        // An open read may have found a write of unknown outcome. One that never committed can be put last.
        let counts = |writer| !demands.is_empty() || self.found.has_committed(history, writer);
        let keys = || unordered.iter().map(|key| key.among(counts)).collect();
        let find = |graph: &Graph, budget| write_order::find(history, graph, keys(), &demands, budget).map(drop);
        // Real time leaves few orders to try, so a proof with more of it than the level needs is the quickest.
        let would_settle = |wanted: Consistency| level.implies(wanted) && self.statuses[&wanted] == Status::Open;
        let steps_each = if self.wanted.iter().any(would_settle) { SHORTCUT_STEPS_EACH } else { SIDE_STEPS_EACH };
        if level.timing() != Timing::RealTime {
            let graph = self.graph_of_primary(level);
            if graph.cyclic_components().is_empty() && find(&graph, self.side_budget(steps_each)).is_ok() {
                return Ok(());
            }
        }
        find(&self.graph(level, Direction::Backwards), self.budget(level, steps_each))
    }

    fn side_budget(&self, steps_each: u64) -> Budget {
        let steps = SIDE_STEPS + steps_each * u64::from(self.all.transactions());
        Budget::new(1, self.deadline, self.options.limits.memory).with_steps(steps)
    }

    fn budget(&self, level: Consistency, side_steps_each: u64) -> Budget {
        let budget = self.side_budget(side_steps_each);
        // The guarantees of single objects are proved through causal consistency.
        let rests_on_it = |wanted: Consistency| {
            wanted == level || (level == Consistency::Causal && !wanted.implies(Consistency::ReadUncommitted))
        };
        if self.wanted.iter().any(rests_on_it) { budget.with_steps(u64::MAX) } else { budget }
    }

    /// Goes from the weakest level up, so that an anomaly gets the plainest of its names.
    fn judge_visibility(&mut self) -> Result<()> {
        // Its rules know nothing of rows that a read did not find.
        if self.all.datatype == Datatype::Rows {
            return Ok(());
        }
        let mut traced = None;
        for level in Consistency::of_transactions() {
            let Some(rule) = Rule::of(level).filter(|_| self.statuses[&level] == Status::Open) else { continue };
            let steps = match &mut traced {
                Some(steps) => steps,
                None => traced.insert(Steps::of(self.all, self.found)?),
            };
            let shares_rule = |other: Consistency| Rule::of(other) == Some(rule);
            let is_shown =
                self.wanted.iter().any(|wanted| wanted.implies(level) && self.statuses[&wanted] != Status::Broken);
            let is_asked = |&other: &Consistency| shares_rule(other) && self.statuses[&other] == Status::Open;
            let budget = self.budget(self.wanted.iter().find(is_asked).unwrap_or(level), SIDE_VIEW_STEPS_EACH);
            let most = if is_shown { MOST_OF_A_KIND } else { 1 };
            match visibility::search(self.all.history, self.found, steps, rule, budget, most) {
                Err(limit) => self.set(shares_rule, Status::Undecided(limit)),
                Ok(outcome) if outcome.refutations.is_empty() => {
                    self.set(|other| level.implies(other) || shares_rule(other), Status::Holds);
                }
                Ok(outcome) => {
                    self.set(|other| other.implies(level), Status::Broken);
                    for refutation in outcome.refutations.iter().filter(|_| is_shown) {
                        self.report.add(visibility::explain(self.all, self.found, rule, &outcome, refutation)?);
                    }
                    if outcome.refutations.len() == MOST_OF_A_KIND {
                        self.report.note(format!("{}: the search stopped at the first {MOST_OF_A_KIND}", rule.kind));
                    }
                }
            }
        }
        Ok(())
    }

    fn conclude(mut self) -> Report {
        // No level is proved while a key is left out, or its writes may be lost.
        let is_whole = self.found.repeated.is_empty() && !self.is_partial;
        for level in self.wanted.iter() {
            match self.statuses[&level] {
                Status::Holds => {}
                Status::Broken if self.report.verdict == Verdict::Invalid => {}
                Status::Broken => self.report.doubt(format!("{level} is ruled out, but no example was found")),
                Status::Undecided(limit) => {
                    let limit = limit.in_words(&self.options.limits);
                    self.report.doubt(format!("no cycle is forced, but the search for an order of the writes reached {limit}"));
                }
                Status::Open if self.all.datatype == Datatype::Rows => self.report.doubt(format!(
                    "with predicates, {level} is known to hold only if a stronger level does, and none was proved"
                )),
                Status::Open => self.report.doubt(format!(
                    "for transactions, {level} is known to hold only if a stronger level such as causal does, and none was proved"
                )),
            }
        }
        if let Some((key, write)) = self.found.repeated.first() {
            let (count, line) = (self.found.repeated.len(), self.all.history.entry(write.txn).line);
            let example =
                format!("on line {line}, {} gets {} again", self.all.key_in_words(*key), in_words(write.value));
            let doubt = format!("{count} of the keys could not be judged, since their values are not unique");
            self.report.doubt(format!("{doubt}: {example}"));
        }
        if self.all.queries.is_incomplete {
            let limit = Exhausted::Memory.in_words(&self.options.limits);
            self.report.doubt(format!("working out which rows the predicate reads left out reached {limit}"));
        }
        let with = |wanted: fn(Status) -> bool| -> Vec<_> {
            Consistency::of_transactions().filter(|level| wanted(self.statuses[level])).collect()
        };
        let summary = &mut self.report.summary;
        summary.ruled_out = with(|status| status == Status::Broken);
        let lack = observation::lack(self.all, !summary.ruled_out.is_empty()).filter(|_| !self.options.allow_empty);
        if lack.is_none() && is_whole {
            summary.satisfied = with(|status| status == Status::Holds);
            summary.undecided = with(|status| matches!(status, Status::Open | Status::Undecided(_)));
        }
        say_what_was_wanted(self.wanted, summary);
        if !self.options.allow_empty {
            self.report.doubt_as_vacuous(lack);
        }
        self.report
    }
}
