//! One order of all the transactions, which is kept in line with the edges as more of them are learned.

use super::steps::{Step, Steps};
use crate::history::{Compact, NEVER};
use crate::options::{Budget, Exhausted};
use crate::transactions::graph::Graph;
use foldhash::HashMap;
use std::collections::BinaryHeap;
use std::collections::hash_map::Entry;

/// Why one transaction comes straight before another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Cause {
    /// A place among the edges that the history shows.
    Edge(u32),
    /// A place among the lemmas of the search.
    Lemma(u32),
}

pub(super) struct Order<'a> {
    steps: &'a Steps,
    /// Its arcs lead backwards.
    graph: &'a Graph<'a>,
    /// For a transaction, those that lemmas put before it, each with its lemma.
    learned: HashMap<u32, Vec<(u32, u32)>>,
    sequence: Vec<u32>,
    places: Vec<u32>,
    /// For each key its writers, and those of its readers that write to any key. Both are in the order.
    writers: Vec<Vec<u32>>,
    updating_readers: Vec<Vec<u32>>,
    pub budget: Budget,
    /// About how much memory the search has come to hold.
    pub bytes: usize,
}

/// The transactions that lead to one, each with the next on its way there.
type Ancestors = HashMap<u32, (u32, Cause)>;

impl<'a> Order<'a> {
    /// The graph must have no cycle.
    pub fn new(history: Compact, steps: &'a Steps, graph: &'a Graph<'a>, budget: Budget) -> Order<'a> {
        let sequence = by_completion(history, graph, steps.transactions());
        let mut places = vec![0; sequence.len()];
        let (mut writers, mut updating_readers) = (vec![Vec::new(); steps.keys()], vec![Vec::new(); steps.keys()]);
        for (place, &txn) in (0..).zip(&sequence) {
            places[txn as usize] = place;
            let own = if steps.is_update(txn) { steps.by(txn) } else { &[] };
            for &step in own {
                let list: &mut Vec<u32> = match step {
                    Step::Write { key } => &mut writers[key as usize],
                    Step::Read { key, .. } => &mut updating_readers[key as usize],
                };
                if list.last() != Some(&txn) {
                    list.push(txn);
                }
            }
        }
        Order {
            steps,
            graph,
            learned: HashMap::default(),
            sequence,
            places,
            writers,
            updating_readers,
            budget,
            bytes: 0,
        }
    }

    pub fn step(&mut self) -> Result<(), Exhausted> {
        self.budget.step(self.bytes)
    }

    pub fn place(&self, txn: u32) -> u32 {
        self.places[txn as usize]
    }

    pub fn writers(&self, key: u32) -> &[u32] {
        &self.writers[key as usize]
    }

    pub fn updating_readers(&self, key: u32) -> &[u32] {
        &self.updating_readers[key as usize]
    }

    /// How many of some transactions, which are in the order, come before a place.
    pub fn count_before(&self, txns: &[u32], place: u32) -> usize {
        txns.partition_point(|&txn| self.place(txn) < place)
    }

    /// The edges that force `earlier` before `later`, if any do.
    pub fn path(&mut self, earlier: u32, later: u32) -> Result<Option<Vec<Cause>>, Exhausted> {
        Ok(path_in(&self.ancestors(later, earlier)?, earlier))
    }

    /// Puts `from` before `to` for as long as the lemma stands. If the opposite is forced, this only returns the path
    /// that forces it.
    pub fn learn(&mut self, from: u32, to: u32, lemma: u32) -> Result<Option<Vec<Cause>>, Exhausted> {
        if self.place(to) < self.place(from) {
            let ancestors = self.ancestors(from, to)?;
            if let Some(path) = path_in(&ancestors, to) {
                return Ok(Some(path));
            }
            self.move_to_front([self.place(to), self.place(from)], |txn| txn == from || ancestors.contains_key(&txn))?;
        }
        self.learned.entry(to).or_default().push((from, lemma));
        Ok(None)
    }

    pub fn forget(&mut self, to: u32, lemma: u32) {
        self.learned.entry(to).or_default().retain(|&(_, other)| other != lemma);
    }

    /// A breadth-first search back from `start`, which stays after `goal` in the order and stops once it is there.
    fn ancestors(&mut self, start: u32, goal: u32) -> Result<Ancestors, Exhausted> {
        let (mut ancestors, mut queue, mut done) = (Ancestors::default(), vec![start], 0);
        while let Some(&txn) = queue.get(done).filter(|_| !ancestors.contains_key(&goal)) {
            done += 1;
            let shown = self.graph.arcs(txn).iter().map(|arc| (arc.node, Cause::Edge(arc.edge)));
            let learned =
                self.learned.get(&txn).into_iter().flatten().map(|&(from, lemma)| (from, Cause::Lemma(lemma)));
            for (from, cause) in shown.chain(learned) {
                self.budget.step(self.bytes)?;
                if self.places[from as usize] >= self.places[goal as usize]
                    && let Entry::Vacant(unseen) = ancestors.entry(from)
                {
                    unseen.insert((txn, cause));
                    queue.push(from);
                }
            }
        }
        Ok(ancestors)
    }

    /// Within a stretch of the order, puts the transactions that move before those that do not.
    fn move_to_front(&mut self, [first, last]: [u32; 2], moves: impl Fn(u32) -> bool) -> Result<(), Exhausted> {
        (first..=last).try_for_each(|_| self.step())?;
        let stretch = &mut self.sequence[first as usize..=last as usize];
        let (moved, others): (Vec<u32>, Vec<u32>) = stretch.iter().partition(|&&txn| moves(txn));
        for ((place, slot), &txn) in (first..).zip(stretch).zip(moved.iter().chain(&others)) {
            (*slot, self.places[txn as usize]) = (txn, place);
        }
        let place = |txn: &u32| self.places[*txn as usize];
        for &step in moved.iter().flat_map(|&txn| self.steps.by(txn)) {
            let list = match step {
                Step::Write { key } => &mut self.writers[key as usize],
                Step::Read { key, .. } => &mut self.updating_readers[key as usize],
            };
            let within = list.partition_point(|txn| place(txn) < first)..list.partition_point(|txn| place(txn) <= last);
            within.clone().try_for_each(|_| self.budget.step(self.bytes))?;
            list[within].sort_by_key(place);
        }
        Ok(())
    }
}

fn path_in(ancestors: &Ancestors, start: u32) -> Option<Vec<Cause>> {
    let hops = std::iter::successors(Some(ancestors.get(&start)?), |(next, _)| ancestors.get(next));
    Some(hops.map(|&(_, cause)| cause).collect())
}

/// Databases commit in about the order in which they answer, so that is the first guess. A transaction of unknown
/// outcome comes as late as its edges allow.
fn by_completion(history: Compact, graph: &Graph, transactions: u32) -> Vec<u32> {
    let mut successors = vec![0u32; transactions as usize];
    (0..transactions).flat_map(|txn| graph.arcs(txn)).for_each(|arc| successors[arc.node as usize] += 1);
    let timed = |txn: u32| (if history.entry(txn).is_ok() { history.entry(txn).ret } else { NEVER }, txn);
    let mut ready: BinaryHeap<_> = (0..transactions).filter(|&txn| successors[txn as usize] == 0).map(timed).collect();
    let mut sequence = Vec::with_capacity(transactions as usize);
    while let Some((_, txn)) = ready.pop() {
        sequence.push(txn);
        for arc in graph.arcs(txn) {
            successors[arc.node as usize] -= 1;
            if successors[arc.node as usize] == 0 {
                ready.push(timed(arc.node));
            }
        }
    }
    sequence.reverse();
    sequence
}
