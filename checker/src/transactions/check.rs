//! Holds a history to each level of isolation, and reports what breaks the one that was asked for.

use super::accesses::{Accesses, Datatype, in_words};
use super::cycles::Finder;
use super::dependencies::{Dependencies, Dependency, Repeat, Unordered, Vertices};
use super::durability::Durability;
use super::final_state::FinalStates;
use super::graph::{Direction, Graph, Nodes};
use super::write_order::{self, Failure, KeyVersions};
use super::{evidence, initial, lists, losses, observation, registers, timing};
use crate::history::{Compact, Error, Packed, pack};
use crate::options::{Budget, Consistency, Cycles, Exhausted, Limits, Options, Timing};
use crate::report::{MOST_OF_A_KIND, Relation, Report, Verdict};
use foldhash::HashSet;
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::time::Instant;

const KEYS_AT_ONCE: usize = 256;
/// The search for an order of the writes gets this many steps at a level that the verdict does not rest on, and
/// `SIDE_STEPS_EACH` more for each transaction.
const SIDE_STEPS: u64 = 1_000_000;
const SIDE_STEPS_EACH: u64 = 2;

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
    vertices: u32,
    wanted: Consistency,
    limits: &'a Limits,
    deadline: Instant,
    statuses: Vec<(Consistency, Status)>,
    /// The keys that have been reported to have lost a write.
    keys_with_loss: HashSet<u32>,
    report: Report,
}

pub(crate) fn check(history: Compact, datatype: Datatype, options: &Options) -> Result<Report, Error> {
    refuse_what_does_not_apply(datatype, options)?;
    let initial = pack(options.initial.clone());
    let mut all = Accesses::of(history, datatype, Packed::new(&initial))?;
    let mut report = Report::of_compact(history);
    let (mut found, mut vertices) = infer(&all);
    let undeclared = initial::undeclared(&all, &found.bad_reads)?;
    let has_undeclared_initial = undeclared.is_some();
    if let Some((value, anomaly)) = undeclared {
        // The rest is judged as if that value had been given, so that only what would remain is reported.
        report.add(anomaly);
        all.initial = value;
        drop(found);
        (found, vertices) = infer(&all);
    }
    let states = FinalStates::of(&all, options);
    let durability = Durability::infer(&all, &states, &mut found);
    let mut levels = LevelCheck {
        all: &all,
        found: &found,
        vertices,
        wanted: options.consistency.unwrap_or_default(),
        limits: &options.limits,
        deadline: options.limits.deadline(),
        statuses: Consistency::all().map(|level| (level, Status::Open)).collect(),
        keys_with_loss: HashSet::default(),
        report,
    };
    levels.set(|_| has_undeclared_initial, Status::Broken);
    levels.judge_durability(&states, &durability)?;
    levels.judge_bad_reads()?;
    levels.judge_cycles()?;
    levels.judge_write_orders()?;
    Ok(levels.conclude(options.allow_empty))
}

fn refuse_what_does_not_apply(datatype: Datatype, options: &Options) -> Result<(), Error> {
    let reason = if options.key.is_some() || options.independent == Some(true) {
        "transactions span keys, so neither --key nor --independent applies to them"
    } else if datatype == Datatype::Lists && !options.initial.is_null() {
        "lists start empty, so --initial does not apply to them"
    } else {
        return Ok(());
    };
    Err(Error::Input(reason.into()))
}

/// Returns the dependencies that all the keys show, and the number of vertices.
fn infer<'h>(all: &Accesses<'h>) -> (Dependencies<'h>, u32) {
    let vertices = Vertices::after(all.transactions());
    let infer_key = if all.datatype == Datatype::Lists { lists::infer } else { registers::infer };
    let of_some_keys = |first: u32| {
        let mut found = Dependencies::default();
        (first..all.keys()).take(KEYS_AT_ONCE).for_each(|key| infer_key(all, key, &vertices, &mut found));
        found
    };
    let of_keys = || (0..all.keys()).into_par_iter().step_by(KEYS_AT_ONCE).map(of_some_keys).collect::<Vec<_>>();
    let (mut parts, of_time) = rayon::join(of_keys, || timing::infer(all.history, &vertices));
    parts.push(of_time);
    (Dependencies::join(parts), vertices.count())
}

impl<'a> LevelCheck<'a, '_> {
    fn status(&self, level: Consistency) -> Status {
        self.statuses.iter().find(|(known, _)| *known == level).map_or(Status::Open, |&(_, status)| status)
    }

    fn set(&mut self, applies: impl Fn(Consistency) -> bool, status: Status) {
        let unsettled = self.statuses.iter_mut().filter(|(_, old)| !matches!(old, Status::Holds | Status::Broken));
        unsettled.filter(|(level, _)| applies(*level)).for_each(|(_, old)| *old = status);
    }

    fn graph(&self, level: Consistency, direction: Direction) -> Graph<'a> {
        let nodes = Nodes::new(self.all.transactions(), self.vertices, level);
        Graph::new(&self.found.edges, nodes, level.cycles(), level.timing(), direction)
    }

    /// A write that is lost only by the order of the writes closes a cycle, and that settles the levels' statuses.
    fn judge_durability(&mut self, states: &FinalStates, durability: &Durability) -> Result<(), Error> {
        for loss in &durability.evident {
            self.set(|level| loss.is_forbidden_at(level), Status::Broken);
        }
        let overtaken = durability.overtaken(self.all, &self.found.edges, self.vertices, self.wanted);
        let forbidden = durability.evident.iter().chain(&overtaken).filter(|loss| loss.is_forbidden_at(self.wanted));
        let forbidden: Vec<_> = forbidden.collect();
        self.keys_with_loss = forbidden.iter().map(|loss| loss.key).collect();
        if durability.is_judged {
            losses::report(self.all, forbidden, &mut self.report)?;
        }
        if let Some(&key) = states.unanswered.first() {
            self.report.doubt(format!(
                "no final read succeeded for {} of the keys, such as {}, so their writes may be lost",
                states.unanswered.len(),
                self.all.key_in_words(key)
            ));
        }
        Ok(())
    }

    /// Whether the edge orders the writes of a register whose loss has been reported. A cycle through
    /// it would tell of that loss again, under the name of another anomaly.
    fn restates_a_loss(&self, edge: &Dependency) -> bool {
        self.all.datatype == Datatype::Registers
            && edge.relation == Relation::Ww
            && self.keys_with_loss.contains(&edge.key)
    }

    fn judge_bad_reads(&mut self) -> Result<(), Error> {
        let mut by_kind = BTreeMap::<&str, Vec<_>>::new();
        self.found
            .bad_reads
            .iter()
            .for_each(|bad_read| by_kind.entry(bad_read.flaw.kind()).or_default().push(bad_read));
        for (kind, mut bad_reads) in by_kind {
            let flaw = bad_reads[0].flaw;
            self.set(|level| flaw.is_forbidden_at(level), Status::Broken);
            if !flaw.is_forbidden_at(self.wanted) {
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
        self.wanted.implies(level) && [Timing::Any, self.wanted.timing()].contains(&level.timing())
    }

    /// The linear test. Every level's graph is a part of the strongest's, so most histories need only that.
    fn judge_cycles(&mut self) -> Result<(), Error> {
        let mut components_of_strongest =
            self.graph(Consistency::StrictSerializable, Direction::Forwards).cyclic_components();
        if components_of_strongest.is_empty() {
            return Ok(());
        }
        // For each transaction, the levels at which it is in a component that has been shown.
        let mut shown = vec![0u16; self.all.transactions() as usize];
        // Its graph is that of repeatable read.
        for level in Consistency::all().filter(|&level| level != Consistency::Serializable) {
            if !self.shows_cycles_of(level) && self.status(level) == Status::Broken {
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
        shown: &mut [u16],
    ) -> Result<(), Error> {
        let is_weaker = |other: &Consistency| other.cycles() <= level.cycles() && other.timing() <= level.timing();
        let weaker: u16 = Consistency::all().filter(is_weaker).map(|other| 1 << other as u16).sum();
        let transaction = |&node: &u32| graph.nodes.transaction(node).map(|txn| txn as usize);
        components.retain(|component| component.iter().filter_map(transaction).all(|txn| shown[txn] & weaker == 0));
        if components.is_empty() {
            return Ok(());
        }
        components.iter().flatten().filter_map(transaction).for_each(|txn| shown[txn] |= 1 << level as u16);
        let mut finder = Finder::new(self.all.history, graph, level.timing());
        for component in components.iter().take(MOST_OF_A_KIND) {
            let cycle = finder
                .short_cycle(component)
                .ok_or(Error::Internal("a strongly connected component has no cycle".into()))?;
            if !cycle.iter().any(|edge| self.restates_a_loss(edge)) {
                self.report.add(evidence::of_cycle(self.all, cycle, level)?);
            }
        }
        self.report.note_unlisted(&format!("cycles that {level} forbids"), components.len());
        Ok(())
    }

    /// Goes from the strongest level down, since a level that holds settles all that it implies.
    fn judge_write_orders(&mut self) -> Result<(), Error> {
        let mut weakest_refuted = None;
        for level in Consistency::all().rev() {
            if self.status(level) != Status::Open {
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
            Datatype::Registers => level.cycles() >= Cycles::OfSnapshots,
        };
        if !is_constrained || self.found.unordered.is_empty() {
            return Ok(());
        }
        let history = self.all.history;
        let committed_versions = |Unordered { key, versions }: &'a Unordered| {
            let committed = versions.iter().filter(|version| self.found.has_committed(history, version.writer));
            KeyVersions { key: *key, versions: committed.collect() }
        };
        let budget = Budget::new(self.deadline, self.limits.memory);
        let side_steps = SIDE_STEPS + SIDE_STEPS_EACH * u64::from(self.all.transactions());
        let budget = if level == self.wanted { budget } else { budget.with_steps(side_steps) };
        let keys = self.found.unordered.iter().map(committed_versions).collect();
        write_order::find(history, &self.graph(level, Direction::Backwards), keys, budget)
    }

    fn conclude(mut self, allow_empty: bool) -> Report {
        if let Status::Undecided(limit) = self.status(self.wanted) {
            let limit = limit.in_words(self.limits);
            self.report.doubt(format!("no cycle is forced, but the search for an order of the writes reached {limit}"));
        }
        if let Some(Repeat { key, write }) = self.found.repeated.first() {
            self.report.doubt(format!(
                "{} of the keys could not be judged, since their values are not unique: on line {}, {} gets {} again",
                self.found.repeated.len(),
                self.all.history.entry(write.txn).line,
                self.all.key_in_words(*key),
                in_words(write.value)
            ));
        }
        let rules_out_a_level = self.statuses.iter().any(|&(_, status)| status == Status::Broken);
        let lack = observation::lack(self.all, rules_out_a_level);
        if let Some(lack) = lack.filter(|_| !allow_empty && self.report.verdict != Verdict::Invalid) {
            self.report.doubt_as_vacuous(lack);
        }
        let with = |wanted: fn(Status) -> bool| {
            self.statuses.iter().filter(move |(_, status)| wanted(*status)).map(|&(level, _)| level)
        };
        let undecided: Vec<String> =
            with(|status| matches!(status, Status::Undecided(_))).map(|level| level.to_string()).collect();
        if !undecided.is_empty() && self.report.verdict != Verdict::Unknown {
            self.report.note(format!("a short search left open whether these hold: {}", undecided.join(", ")));
        }
        self.report.summary.ruled_out = with(|status| status == Status::Broken).collect();
        self.report.summary.consistency = Some(self.wanted);
        self.report.summary.checked = Some(format!("that the transactions keep the level {}", self.wanted));
        self.report
    }
}
