//! An order of all the nodes that keeps every arc, and stays so while arcs are added and taken away.

use super::dependencies::Dependency;
use super::graph::{Graph, INNER};
use crate::history::{Compact, Entry, NEVER};
use crate::options::{Budget, Exhausted, bytes_of, push_counting};

/// Moving this many nodes along counts as one step of the budget.
const MOVES_PER_STEP: usize = 32;

/// An arc that was added, with the number of the choice that it came with.
#[derive(Clone, Copy)]
pub(super) struct Added {
    pub edge: Dependency,
    pub choice: usize,
}

#[derive(Clone, Copy, Default)]
struct Mark {
    search: u64,
    /// The next node on the way to where the search began, which is this node at the beginning.
    next: u32,
    /// The place of the arc to it, among those that enter `next`.
    arc: usize,
}

/// What stands in the way of putting some nodes before another.
pub(super) enum Obstacle {
    /// These nodes would have to move, and can.
    Movable(Vec<u32>),
    Path(Path),
}

/// A path from the node that should come later to one that should come earlier.
pub(super) struct Path {
    pub known: Vec<Dependency>,
    pub added: Vec<Added>,
    /// The transaction at its end.
    pub end: u32,
}

pub(super) struct Schedule<'a> {
    /// Its arcs point backwards.
    graph: &'a Graph<'a>,
    order: Vec<u32>,
    rank: Vec<u32>,
    /// For each node, the added arcs that enter it, each with the node that it leaves.
    added: Vec<Vec<(u32, Added)>>,
    marks: Vec<Mark>,
    search: u64,
    /// The memory that the schedule holds.
    bytes: usize,
    /// What the search that uses it holds, which counts against the same budget.
    pub callers_bytes: usize,
    budget: Budget,
}

impl<'a> Schedule<'a> {
    /// Begins with each transaction at its completion, or as much earlier as what depends on it demands.
    pub fn new(history: Compact, graph: &'a Graph<'a>, budget: Budget) -> Schedule<'a> {
        let count = graph.nodes.count();
        let mut order = Vec::with_capacity(count);
        graph.components(|component| order.extend(component));
        let mut latest = vec![NEVER; count];
        for &node in order.iter().rev() {
            // One of unknown outcome has mostly committed by its timeout, if anything depends on it.
            let has_committed = |entry: &&Entry| entry.is_ok() || latest[node as usize] != NEVER;
            let own = graph.nodes.transaction(node).map(|txn| history.entry(txn)).filter(has_committed);
            latest[node as usize] = latest[node as usize].min(own.map_or(NEVER, |entry| entry.ret));
            for arc in graph.arcs(node) {
                latest[arc.node as usize] = latest[arc.node as usize].min(latest[node as usize]);
            }
        }
        order.sort_by_key(|&node| latest[node as usize]);
        let mut rank = latest;
        (0..).zip(&order).for_each(|(place, &node)| rank[node as usize] = place);
        let marks = vec![Mark::default(); count];
        let added = vec![Vec::new(); count];
        let bytes = bytes_of(&order) + bytes_of(&rank) + bytes_of(&added) + bytes_of(&marks);
        Schedule { graph, order, rank, added, marks, search: 0, bytes, callers_bytes: 0, budget }
    }

    pub fn into_order(self) -> Vec<u32> {
        self.order
    }

    pub fn rank(&self, node: u32) -> u32 {
        self.rank[node as usize]
    }

    pub fn spend(&mut self, steps: usize) -> Result<(), Exhausted> {
        (0..steps).try_for_each(|_| self.budget.step(self.bytes + self.callers_bytes))
    }

    /// Searches backwards from `earlier`, among the nodes that now come after `later`.
    pub fn obstacle(&mut self, earlier: &[u32], later: u32) -> Result<Obstacle, Exhausted> {
        self.search += 1;
        let floor = self.rank(later);
        let mut found: Vec<u32> = earlier.iter().copied().filter(|&node| self.rank(node) > floor).collect();
        found.iter().for_each(|&node| self.marks[node as usize] = Mark { search: self.search, next: node, arc: 0 });
        let mut done = 0;
        while let Some(&next) = found.get(done) {
            self.spend(1)?;
            done += 1;
            let known = self.graph.arcs(next).iter().map(|arc| arc.node);
            for (arc, node) in known.chain(self.added[next as usize].iter().map(|&(node, _)| node)).enumerate() {
                if self.rank[node as usize] < floor || self.marks[node as usize].search == self.search {
                    continue;
                }
                self.marks[node as usize] = Mark { search: self.search, next, arc };
                if node == later {
                    return Ok(Obstacle::Path(self.path_from(later)));
                }
                found.push(node);
            }
        }
        Ok(Obstacle::Movable(found))
    }

    fn path_from(&self, mut node: u32) -> Path {
        let mut known = Vec::new();
        let mut added = Vec::new();
        while let Mark { next, arc, .. } = self.marks[node as usize]
            && next != node
        {
            let arcs = self.graph.arcs(next);
            match arcs.get(arc) {
                Some(arc) if arc.edge == INNER => {}
                Some(arc) => known.push(self.graph.edges[arc.edge as usize]),
                None => added.push(self.added[next as usize][arc - arcs.len()].1),
            }
            node = next;
        }
        let end = self.graph.nodes.transaction(node).expect("a search begins at transactions");
        Path { known: self.graph.without_relays(known), added, end }
    }

    /// Moves what [`Schedule::obstacle`] has just found to the place before `later`. All else keeps its order.
    pub fn move_before(&mut self, mut movable: Vec<u32>, later: u32) -> Result<(), Exhausted> {
        movable.sort_unstable_by_key(|&node| self.rank(node));
        let Some(&last) = movable.last() else { return Ok(()) };
        let stretch = self.rank(later) as usize..self.rank(last) as usize + 1;
        let staying =
            self.order[stretch.clone()].iter().filter(|&&node| self.marks[node as usize].search != self.search);
        movable.extend(staying);
        self.order[stretch.clone()].copy_from_slice(&movable);
        stretch.clone().for_each(|place| self.rank[self.order[place] as usize] = place as u32);
        self.spend(stretch.len() / MOVES_PER_STEP)
    }

    pub fn add(&mut self, from: u32, to: u32, added: Added) {
        push_counting(&mut self.added[to as usize], (from, added), &mut self.bytes);
    }

    pub fn remove(&mut self, to: u32, choice: usize) {
        self.added[to as usize].retain(|(_, added)| added.choice != choice);
    }
}
