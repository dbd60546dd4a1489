//! The edges that one level counts, as a graph that has a cycle just if they break the level.
//!
//! For snapshot isolation a transaction is two nodes, its begin and its commit. A read-write edge goes
//! from a begin to a commit and any other from a commit to a begin, so no path has two of the first in a row.

use super::dependencies::{Dependencies, Dependency};
use crate::options::{Cycles, Timing};
use crate::report::Relation;

/// The `edge` of the arc from a transaction's begin to its commit.
pub(super) const INNER: u32 = u32::MAX;
const UNSEEN: u32 = u32::MAX;

/// How transactions and relays are numbered as nodes.
#[derive(Clone, Copy)]
pub(super) struct Nodes {
    transactions: u32,
    vertices: u32,
    pub is_split: bool,
}

impl Nodes {
    pub fn count(self) -> usize {
        self.begin(self.vertices) as usize
    }

    pub fn begin(self, vertex: u32) -> u32 {
        if self.is_split { vertex + vertex.min(self.transactions) } else { vertex }
    }

    pub fn commit(self, vertex: u32) -> u32 {
        self.begin(vertex) + u32::from(self.is_split && vertex < self.transactions)
    }

    /// Returns `None` for a relay.
    pub fn transaction(self, node: u32) -> Option<u32> {
        Some(node >> u32::from(self.is_split)).filter(|&txn| txn < self.transactions)
    }

    /// The node by which an edge leaves a vertex.
    pub fn leaves(self, vertex: u32, relation: Relation) -> u32 {
        if relation.is_anti_dependency() { self.begin(vertex) } else { self.commit(vertex) }
    }

    pub fn enters(self, vertex: u32, relation: Relation) -> u32 {
        if relation.is_anti_dependency() { self.commit(vertex) } else { self.begin(vertex) }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Arc {
    /// The node at the arc's other end.
    pub node: u32,
    /// A place among the edges, or [`INNER`].
    pub edge: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Forwards,
    Backwards,
}

pub(super) struct Graph<'e> {
    pub nodes: Nodes,
    pub edges: &'e [Dependency],
    pub timing: Timing,
    starts: Vec<usize>,
    arcs: Vec<Arc>,
}

fn counts(edge: &Dependency, cycles: Cycles, timing: Timing) -> bool {
    let least = match edge.relation {
        Relation::Ww | Relation::Process | Relation::Realtime => Cycles::OfWrites,
        Relation::Wr | Relation::Wrp => Cycles::OfWritesAndReads,
        Relation::Rw | Relation::Rwp => Cycles::OfSnapshots,
    };
    cycles >= least && timing >= edge.needs
}

impl<'e> Graph<'e> {
    /// It leaves out the `rwp` edges, as repeatable read does.
    pub fn new(found: &'e Dependencies, cycles: Cycles, timing: Timing, direction: Direction) -> Graph<'e> {
        Graph::keeping(found, cycles, timing, direction, |edge| edge.relation != Relation::Rwp)
    }

    /// It has only the edges that are kept. An `rwp` edge counts as an `rw` edge does.
    pub fn keeping(
        found: &'e Dependencies,
        cycles: Cycles,
        timing: Timing,
        direction: Direction,
        is_kept: impl Fn(&Dependency) -> bool,
    ) -> Graph<'e> {
        let Dependencies { ref edges, transactions, vertices, .. } = *found;
        let nodes = Nodes { transactions, vertices, is_split: cycles == Cycles::OfSnapshots };
        let ends = |edge: &Dependency| [nodes.leaves(edge.from, edge.relation), nodes.enters(edge.to, edge.relation)];
        let split = 0..if nodes.is_split { transactions } else { 0 };
        let inner = split.map(|txn| ([nodes.begin(txn), nodes.commit(txn)], INNER));
        let counted = edges.iter().zip(0..).filter(|(edge, _)| counts(edge, cycles, timing) && is_kept(edge));
        let arcs =
            inner.chain(counted.map(|(edge, place)| (ends(edge), place))).map(|([from, to], edge)| match direction {
                Direction::Forwards => (from as usize, Arc { node: to, edge }),
                Direction::Backwards => (to as usize, Arc { node: from, edge }),
            });
        // Each start is one place late at first, and filling moves it to where the next node starts.
        let mut starts = vec![0; nodes.count() + 1];
        arcs.clone().for_each(|(node, _)| starts[node + 1] += 1);
        let mut total = 0;
        starts.iter_mut().for_each(|start| total += std::mem::replace(start, total));
        let mut sorted = vec![Arc::default(); total];
        arcs.for_each(|(node, arc)| {
            sorted[starts[node + 1]] = arc;
            starts[node + 1] += 1;
        });
        Graph { nodes, edges, timing, starts, arcs: sorted }
    }

    pub fn arcs(&self, node: u32) -> &[Arc] {
        &self.arcs[self.starts[node as usize]..self.starts[node as usize + 1]]
    }

    /// Calls `found` with each strongly connected component, after all those that it leads to. This is
    /// Tarjan's method without recursion, since a path can be as long as the history.
    pub fn components(&self, mut found: impl FnMut(&[u32])) {
        struct Visit {
            node: u32,
            arcs_done: usize,
            place: u32,
        }
        const DONE: u32 = UNSEEN - 1;
        // For each node on the stack, the lowest place there that it is known to reach.
        let mut lowest = vec![UNSEEN; self.nodes.count()];
        let mut stack = Vec::new();
        let mut visits = Vec::<Visit>::new();
        for root in (0..self.nodes.count() as u32).rev() {
            let mut entering = Some(root).filter(|&root| lowest[root as usize] == UNSEEN);
            loop {
                if let Some(node) = entering.take() {
                    lowest[node as usize] = stack.len() as u32;
                    visits.push(Visit { node, arcs_done: 0, place: stack.len() as u32 });
                    stack.push(node);
                }
                let Some(visit) = visits.last_mut() else { break };
                let own = visit.node as usize;
                match self.arcs(visit.node).get(visit.arcs_done) {
                    Some(arc) if lowest[arc.node as usize] == UNSEEN => entering = Some(arc.node),
                    Some(arc) => {
                        lowest[own] = lowest[own].min(lowest[arc.node as usize]);
                        visit.arcs_done += 1;
                    }
                    None => {
                        if lowest[own] == visit.place {
                            found(&stack[visit.place as usize..]);
                            stack.drain(visit.place as usize..).for_each(|node| lowest[node as usize] = DONE);
                        }
                        visits.pop();
                    }
                }
            }
        }
    }

    /// The components that hold a cycle, each sorted, and the earliest first.
    pub fn cyclic_components(&self) -> Vec<Vec<u32>> {
        let mut cyclic = Vec::new();
        self.components(|component| cyclic.extend((component.len() > 1).then(|| component.to_vec())));
        cyclic.iter_mut().for_each(|component| component.sort_unstable());
        cyclic.sort_unstable_by_key(|component| component[0]);
        cyclic
    }

    /// The edges of a path, with each stretch through relays as one.
    pub fn without_relays(&self, path: impl IntoIterator<Item = Dependency>) -> Vec<Dependency> {
        let mut direct = Vec::<Dependency>::new();
        for edge in path {
            match direct.last_mut().filter(|_| edge.from >= self.nodes.transactions) {
                Some(last) => last.to = edge.to,
                None => direct.push(edge),
            }
        }
        direct
    }
}
