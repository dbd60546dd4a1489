//! Looks for an order of the writes that the reads leave unordered. In general that is NP-complete.
//!
//! It starts from a schedule that keeps the known edges, and mends each place where a read would see the
//! wrong write, by choosing the order of two writes. If neither order is possible, the latest free choice
//! that has a part in that is reversed, and only what rests on it is undone (Ginsberg's dynamic backtracking).
//! A read that would find a row which it did not is mended in the same way, by choosing its place among the writes.

use super::claims::{AssumedEdge, Claim, Demand, Pair};
use super::dependencies::{Dependency, Version};
use super::graph::{Graph, Nodes};
use super::schedule::{Added, Obstacle, Path, Schedule};
use crate::history::Compact;
use crate::options::{Budget, Exhausted, bytes_of, push_counting};
use crate::report::Relation;
use foldhash::HashSet;
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// Looking over this many versions counts as one step of the budget.
const VERSIONS_PER_STEP: usize = 4;

/// A key, and those of its versions that have committed.
type KeyVersions<'a> = (u32, Vec<&'a Version>);

/// The cycle that one order of two writes would close.
pub(super) struct Refutation {
    pub assumed: AssumedEdge,
    pub known: Vec<Dependency>,
    /// The edges that other orders of writes bring.
    pub consequent: Vec<AssumedEdge>,
    /// The refutations that force the consequent edges.
    rests_on: Vec<usize>,
}

/// The reasons that an order of two writes is impossible.
#[derive(Default)]
struct Justification {
    /// The choices under which it is. A choice that rests on no guess is a fact, and is left out.
    choices: Vec<u32>,
    refutations: Vec<usize>,
}

impl Justification {
    fn and(mut self, other: Justification) -> Justification {
        self.choices.extend(other.choices);
        self.refutations.extend(other.refutations);
        self
    }

    fn bytes(&self) -> usize {
        bytes_of(&self.choices) + bytes_of(&self.refutations)
    }
}

/// A choice can rest on every guess before it, so each names only the choices that it rests on directly.
struct Choice<'a> {
    claim: Claim<'a>,
    justification: Justification,
    /// The latest guess that it rests on at any remove. A guess rests on itself.
    guess: Option<u32>,
    dependants: Vec<u32>,
}

enum Trial {
    /// The order is possible, and would move so many nodes.
    Possible(usize),
    Impossible(Justification),
}

#[derive(derive_more::From)]
pub(super) enum Failure {
    /// No order works, for these reasons together.
    Refuted(Vec<Refutation>),
    GaveUp(Exhausted),
}

struct Search<'a> {
    nodes: Nodes,
    schedule: Schedule<'a>,
    choices: Vec<Choice<'a>>,
    refutations: Vec<Refutation>,
    /// What the lists inside the choices and the refutations hold.
    nested_bytes: usize,
}

/// Gives all the nodes in an order that works. `graph` has no cycle, and its arcs point backwards.
pub(super) fn find(
    history: Compact,
    graph: &Graph,
    mut keys: Vec<KeyVersions>,
    demands: &[Demand],
    budget: Budget,
) -> Result<Vec<u32>, Failure> {
    let schedule = Schedule::new(history, graph, budget);
    let mut search =
        Search { nodes: graph.nodes, schedule, choices: Vec::new(), refutations: Vec::new(), nested_bytes: 0 };
    loop {
        let broken = search.broken_pairs(&mut keys)?;
        let mut is_done = broken.is_empty();
        for pair in broken {
            while !search.holds(pair) && !search.holds(pair.reversed()) {
                search.settle(pair)?;
            }
        }
        for demand in demands {
            while let Some(ways) = search.ways_to_meet(demand)? {
                is_done = false;
                search.take_one_of(ways)?;
            }
        }
        if is_done {
            return Ok(search.schedule.into_order());
        }
    }
}

impl<'a> Search<'a> {
    /// The nodes that one kind of the claim's edges leave, and the one that they enter.
    fn ends(&self, claim: &Claim<'a>, relation: Relation) -> (Vec<u32>, u32) {
        let sources = claim.sources(relation).map(|txn| self.nodes.leaves(txn, relation));
        (sources.collect(), self.nodes.enters(claim.target(), relation))
    }

    fn holds(&self, pair: Pair) -> bool {
        let begin = |txn| self.schedule.rank(self.nodes.begin(txn));
        let commit = |txn| self.schedule.rank(self.nodes.commit(txn));
        let writer = pair.second.writer;
        commit(pair.first.writer) < begin(writer) && pair.sources(Relation::Rw).all(|txn| begin(txn) < commit(writer))
    }

    /// Finds the neighbouring versions whose order the schedule breaks. If there are none, the schedule is itself an
    /// execution in which every read returns what it did.
    fn broken_pairs<'c: 'a>(&mut self, keys: &mut [KeyVersions<'c>]) -> Result<Vec<Pair<'a>>, Exhausted> {
        let mut broken = Vec::new();
        for (key, versions) in keys {
            self.schedule.spend(versions.len().div_ceil(VERSIONS_PER_STEP))?;
            versions.sort_by_key(|version| self.schedule.rank(self.nodes.commit(version.writer)));
            let pairs = versions.array_windows().map(|&[first, second]| Pair { key: *key, first, second });
            broken.extend(pairs.filter(|&pair| !self.holds(pair)));
        }
        broken.sort_by_key(|pair| self.schedule.rank(self.nodes.commit(pair.second.writer)));
        Ok(broken)
    }

    /// How far the schedule is from keeping the edge, which is 0 if it does.
    fn gap(&self, &Dependency { from, to, relation, .. }: &Dependency) -> u32 {
        let [from, to] = [self.nodes.leaves(from, relation), self.nodes.enters(to, relation)];
        self.schedule.rank(from).saturating_sub(self.schedule.rank(to))
    }

    /// Returns `None` if the schedule meets the demand. Otherwise every valid order keeps all the edges of one of
    /// these ways. The nearest way comes first, and in each the edge that is furthest from being kept.
    fn ways_to_meet(&mut self, demand: &Demand) -> Result<Option<Vec<Vec<Dependency>>>, Exhausted> {
        self.schedule.spend((demand.read.hiding.len() + demand.read.showing.len()).div_ceil(VERSIONS_PER_STEP))?;
        let seen = demand.must_not_find().iter().filter(|&&writer| self.gap(&demand.misses(writer)) > 0);
        let latest = seen.copied().max_by_key(|&writer| self.schedule.rank(self.nodes.commit(writer)));
        let distance = |way: &Vec<Dependency>| way.iter().map(|edge| u64::from(self.gap(edge))).sum::<u64>();
        let Some(mut ways) = demand.ways(latest).filter(|ways| ways.iter().all(|way| distance(way) > 0)) else {
            return Ok(None);
        };
        ways.sort_by_cached_key(distance);
        ways.iter_mut().for_each(|way| way.sort_by_key(|edge| Reverse(self.gap(edge))));
        Ok(Some(ways))
    }

    /// Guesses one edge of the first way that is still possible.
    fn take_one_of(&mut self, ways: Vec<Vec<Dependency>>) -> Result<(), Failure> {
        let mut obstacles = Justification::default();
        'ways: for way in ways {
            for &edge in &way {
                if let Trial::Impossible(justification) = self.trial(Claim::Edge(edge))? {
                    obstacles = obstacles.and(justification);
                    continue 'ways;
                }
            }
            return self.choose(Claim::Edge(way[0]), None);
        }
        self.backtrack(obstacles)
    }

    fn settle(&mut self, pair: Pair<'a>) -> Result<(), Failure> {
        let pair = Claim::Pair(pair);
        match (self.trial(pair)?, self.trial(pair.reversed())?) {
            (Trial::Possible(kept), Trial::Possible(swapped)) if swapped < kept => self.choose(pair.reversed(), None),
            (Trial::Possible(_), Trial::Possible(_)) => self.choose(pair, None),
            (Trial::Possible(_), Trial::Impossible(justification)) => self.choose(pair, Some(justification)),
            (Trial::Impossible(justification), Trial::Possible(_)) => self.choose(pair.reversed(), Some(justification)),
            (Trial::Impossible(one), Trial::Impossible(other)) => self.backtrack(one.and(other)),
        }
    }

    /// All of a claim's edges enter one transaction, so no cycle needs two of them.
    fn trial(&mut self, claim: Claim<'a>) -> Result<Trial, Exhausted> {
        // A list that doubles is held twice for a moment.
        self.schedule.callers_bytes =
            self.nested_bytes + (bytes_of(&self.choices) + bytes_of(&self.refutations)) / 2 * 3;
        self.schedule.spend(1)?;
        let mut moving = 0;
        for &relation in claim.relations() {
            let (earlier, later) = self.ends(&claim, relation);
            match self.schedule.obstacle(&earlier, later)? {
                Obstacle::Movable(nodes) => moving += nodes.len(),
                Obstacle::Path(path) => return Ok(Trial::Impossible(self.refute(claim, relation, path))),
            }
        }
        Ok(Trial::Possible(moving))
    }

    fn refute(&mut self, claim: Claim, relation: Relation, path: Path) -> Justification {
        let choice = |added: &Added| &self.choices[added.choice];
        let rests_on = path.added.iter().flat_map(|added| &choice(added).justification.refutations).copied().collect();
        let choices =
            path.added.iter().filter(|added| choice(added).guess.is_some()).map(|added| added.choice as u32).collect();
        let assumed = |added: &Added| choice(added).claim.assumed(added.edge);

        let refutation = Refutation {
            assumed: claim.assumed(claim.edge(path.end, relation)),
            consequent: path.added.iter().map(assumed).collect(),
            known: path.known,
            rests_on,
        };
        self.nested_bytes +=
            bytes_of(&refutation.known) + bytes_of(&refutation.consequent) + bytes_of(&refutation.rests_on);
        self.refutations.push(refutation);
        Justification { choices, refutations: vec![self.refutations.len() - 1] }
    }

    fn latest_guess(&self, justification: &Justification) -> Option<u32> {
        justification.choices.iter().map(|&choice| self.choices[choice as usize].guess).max()?
    }

    /// Without a justification, it is a guess.
    fn choose(&mut self, claim: Claim<'a>, justification: Option<Justification>) -> Result<(), Failure> {
        let choice = self.choices.len();
        let guess = justification.as_ref().map_or(Some(choice as u32), |forced| self.latest_guess(forced));
        let justification = justification.unwrap_or_default();
        for &earlier in &justification.choices {
            push_counting(&mut self.choices[earlier as usize].dependants, choice as u32, &mut self.nested_bytes);
        }
        self.nested_bytes += justification.bytes();
        self.choices.push(Choice { claim, justification, guess, dependants: Vec::new() });
        for &relation in claim.relations() {
            let (earlier, later) = self.ends(&claim, relation);
            let Obstacle::Movable(movable) = self.schedule.obstacle(&earlier, later)? else {
                unreachable!("its trial has just succeeded");
            };
            self.schedule.move_before(movable, later)?;
            for (node, txn) in earlier.into_iter().zip(claim.sources(relation)) {
                self.schedule.add(node, later, Added { edge: claim.edge(txn, relation), choice });
            }
        }
        Ok(())
    }

    /// The choices that refute the guess together: those of a contradiction, with each that rests on the guess
    /// replaced by its own. The guess must be the contradiction's latest.
    fn choices_against(&mut self, guess: u32, mut waiting: Vec<u32>) -> Result<Vec<u32>, Exhausted> {
        let (mut against, mut seen) = (Vec::new(), HashSet::default());
        while let Some(number) = waiting.pop() {
            self.schedule.spend(1)?;
            match &self.choices[number as usize] {
                _ if !seen.insert(number) => {}
                choice if choice.guess == Some(guess) => waiting.extend(&choice.justification.choices),
                _ => against.push(number),
            }
        }
        Ok(against)
    }

    /// Takes back a guess, and all that rests on it.
    fn undo(&mut self, guess: u32) {
        let mut waiting = vec![guess];
        while let Some(number) = waiting.pop() {
            let choice = &mut self.choices[number as usize];
            if choice.guess.take().is_some() {
                self.nested_bytes -= bytes_of(&choice.dependants) + std::mem::take(&mut choice.justification).bytes();
                waiting.extend(std::mem::take(&mut choice.dependants));
                self.schedule.remove(self.nodes.begin(choice.claim.target()), number as usize);
                self.schedule.remove(self.nodes.commit(choice.claim.target()), number as usize);
            }
        }
    }

    fn backtrack(&mut self, mut justification: Justification) -> Result<(), Failure> {
        while let Some(guess) = self.latest_guess(&justification) {
            justification.choices = self.choices_against(guess, justification.choices)?;
            self.undo(guess);
            let reversed = self.choices[guess as usize].claim.reversed();
            match self.trial(reversed)? {
                Trial::Possible(_) => return self.choose(reversed, Some(justification)),
                Trial::Impossible(more) => justification = justification.and(more),
            }
        }
        Err(Failure::Refuted(self.with_all_they_rest_on(justification.refutations)))
    }

    fn with_all_they_rest_on(&mut self, mut waiting: Vec<usize>) -> Vec<Refutation> {
        let mut needed = BTreeSet::new();
        while let Some(number) = waiting.pop() {
            if needed.insert(number) {
                waiting.extend(&self.refutations[number].rests_on);
            }
        }
        let all = std::mem::take(&mut self.refutations).into_iter().enumerate();
        all.filter(|(number, _)| needed.contains(number)).map(|(_, refutation)| refutation).collect()
    }
}
