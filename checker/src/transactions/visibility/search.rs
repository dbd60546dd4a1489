//! Looks for an order in which no read misses a write that the rule makes visible.
//!
//! A missed write rests on the order of a few pairs of transactions, so one of those pairs must be turned round. If
//! only one can be, that is a lemma. If several can, one is a guess. If none can, the latest guess that forces them is
//! wrong, and its opposite takes the place of all that followed from it. That is Ginsberg's dynamic backtracking, which
//! ends, and misses no order. Under a rule that leaves one pair to each miss there is no guess, so the time is polynomial.

use super::order::{Cause, Order};
use super::rule::Rule;
use super::steps::Steps;
use super::view::{Link, missed_write};
use crate::history::Compact;
use crate::options::{Budget, Cycles, Exhausted, Timing};
use crate::transactions::dependencies::Dependencies;
use crate::transactions::graph::{Direction, Graph};
use itertools::Itertools;

/// Once the verdict is certain, the search for more examples gets so many steps.
const STEPS_FOR_EXAMPLES: u64 = 2_000_000;

/// A link of a cycle, and what it rests on.
#[derive(Clone)]
pub(super) struct Premise {
    pub link: Link,
    pub assumes: Option<[u32; 2]>,
    /// What forces the order that it assumes. It is empty if nothing did.
    pub path: Vec<Cause>,
}

/// A cycle that some order of pairs would close. A guess has none.
#[derive(Clone, Default)]
pub(in crate::transactions) struct Proof {
    pub(super) cycle: Vec<Premise>,
    /// What forces the guesses that the cycle rests on, once it is too late to take them back.
    pub(super) others: Vec<Cause>,
}

impl Proof {
    pub(super) fn causes(&self) -> impl Iterator<Item = Cause> {
        self.cycle.iter().flat_map(|premise| &premise.path).chain(&self.others).copied()
    }
}

/// An edge that the search has added.
pub(super) struct Lemma {
    pub from: u32,
    pub to: u32,
    pub proof: Proof,
    /// The guesses that it rests on, the earliest first. A guess rests on itself.
    guesses: Vec<u32>,
    /// For a guess, the lemmas that rest on it.
    dependents: Vec<u32>,
}

/// What a search that came to an end has found.
pub(in crate::transactions) struct Outcome {
    /// Each shows that no order will do. If there is none, the history keeps the rule.
    pub refutations: Vec<Proof>,
    pub(super) lemmas: Vec<Lemma>,
}

struct Search<'a> {
    steps: &'a Steps,
    rule: Rule,
    order: Order<'a>,
    lemmas: Vec<Lemma>,
}

/// Finds at most `most` refutations. The edges that the rule keeps must have no cycle.
pub(in crate::transactions) fn search(
    history: Compact,
    found: &Dependencies,
    steps: &Steps,
    rule: Rule,
    budget: Budget,
    most: usize,
) -> Result<Outcome, Exhausted> {
    let timing = if rule.sees_session { Timing::Process } else { Timing::Any };
    let graph = Graph::new(found, Cycles::OfWritesAndReads, timing, Direction::Backwards);
    let mut search = Search { steps, rule, order: Order::new(history, steps, &graph, budget), lemmas: Vec::new() };
    let mut refutations = Vec::new();
    // Mending one view can spoil another, so only a pass that changes nothing proves the order.
    loop {
        let lemmas_before = search.lemmas.len();
        for reader in 0..steps.transactions() {
            match search.mend_view(reader) {
                Ok(None) => {}
                Ok(Some(refutation)) => {
                    if refutations.is_empty() {
                        search.order.budget = search.order.budget.with_steps(STEPS_FOR_EXAMPLES);
                    }
                    refutations.push(refutation);
                }
                Err(limit) if refutations.is_empty() => return Err(limit),
                Err(_) => break,
            }
            if refutations.len() == most {
                break;
            }
        }
        if !refutations.is_empty() || search.lemmas.len() == lemmas_before {
            return Ok(Outcome { refutations, lemmas: search.lemmas });
        }
    }
}

impl Search<'_> {
    /// Changes the order until the reader misses nothing, or returns why it always will.
    fn mend_view(&mut self, reader: u32) -> Result<Option<Proof>, Exhausted> {
        self.order.step()?;
        while let Some(cycle) = missed_write(self.steps, &mut self.order, self.rule, reader)? {
            if let Some(refutation) = self.break_cycle(cycle)? {
                return Ok(Some(refutation));
            }
        }
        Ok(None)
    }

    fn break_cycle(&mut self, cycle: Vec<Link>) -> Result<Option<Proof>, Exhausted> {
        let (mut proof, mut open) = (Proof::default(), Vec::new());
        for link in cycle {
            let assumes = link.assumes(self.steps, &self.order);
            let mut path = Vec::new();
            if let Some([earlier, later]) = assumes {
                match self.order.path(earlier, later)? {
                    Some(forcing) => path = forcing,
                    None => open.push([earlier, later]),
                }
            }
            proof.cycle.push(Premise { link, assumes, path });
        }
        // The pair that is closest together is the likeliest to have been put the wrong way round.
        let closest = open.iter().min_by_key(|&&[earlier, later]| self.order.place(later) - self.order.place(earlier));
        let Some(&[earlier, later]) = closest else { return self.backtrack(proof) };
        let (proof, guesses) = match open.iter().all_equal() {
            true => (proof.clone(), self.guesses_behind(proof.causes())),
            false => (Proof::default(), vec![self.lemmas.len() as u32]),
        };
        self.order.learn(later, earlier, self.lemmas.len() as u32)?;
        self.record(Lemma { from: later, to: earlier, proof, guesses, dependents: Vec::new() });
        Ok(None)
    }

    /// Takes back the latest guess that a contradiction rests on. With none left, it is a refutation.
    fn backtrack(&mut self, mut proof: Proof) -> Result<Option<Proof>, Exhausted> {
        let mut guesses = self.guesses_behind(proof.causes());
        while let Some(wrong) = guesses.pop() {
            for dependent in std::mem::take(&mut self.lemmas[wrong as usize].dependents) {
                self.order.forget(self.lemmas[dependent as usize].to, dependent);
            }
            let Lemma { from: to, to: from, .. } = self.lemmas[wrong as usize];
            let Some(path) = self.order.learn(from, to, self.lemmas.len() as u32)? else {
                self.record(Lemma { from, to, proof, guesses, dependents: Vec::new() });
                return Ok(None);
            };
            guesses = guesses.into_iter().merge(self.guesses_behind(path.iter().copied())).dedup().collect();
            proof.others.extend(path);
        }
        Ok(Some(proof))
    }

    fn guesses_behind(&self, causes: impl Iterator<Item = Cause>) -> Vec<u32> {
        let guesses = |cause| match cause {
            Cause::Edge(_) => &[][..],
            Cause::Lemma(lemma) => &self.lemmas[lemma as usize].guesses,
        };
        causes.flat_map(guesses).copied().sorted_unstable().dedup().collect()
    }

    fn record(&mut self, lemma: Lemma) {
        let (number, guesses) = (self.lemmas.len() as u32, lemma.guesses.clone());
        let lists = size_of::<Premise>() * lemma.proof.cycle.len()
            + size_of::<Cause>() * lemma.proof.causes().count()
            + 2 * size_of::<u32>() * guesses.len();
        // A list that grows by doubling may be half empty.
        self.order.bytes += 2 * (size_of::<Lemma>() + lists);
        self.lemmas.push(lemma);
        guesses.into_iter().for_each(|guess| self.lemmas[guess as usize].dependents.push(number));
    }
}
