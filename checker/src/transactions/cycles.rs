//! Finds a short cycle in a component that is known to have one. One search in linear time finds some
//! cycle, and a bounded number of steps then go to finding the shortest.

use super::dependencies::{Dependency, NO_KEY};
use super::graph::{Graph, INNER};
use super::timing;
use crate::history::Compact;
use crate::options::Timing;
use crate::report::{MOST_OPS, Relation};
use foldhash::HashMap;

const STEPS_FOR_ANY_COMPONENT: usize = 50_000;
const STEPS_PER_NODE: usize = 8;

#[derive(Clone, Copy, Default)]
struct Mark {
    /// The component that the node is in, and the search that last reached it, each counted from 1.
    component: u32,
    search: u32,
    parent: u32,
    edge: u32,
}

pub(super) struct Finder<'a> {
    history: Compact<'a>,
    graph: &'a Graph<'a>,
    marks: Vec<Mark>,
    component: u32,
    search: u32,
    steps: usize,
}

/// How far a search goes.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Anywhere,
    /// The cycle may have at most so many edges. Two edges of real time can always be replaced by one, so the search
    /// leaves them out, except to close the cycle.
    Edges(usize),
}

impl<'a> Finder<'a> {
    pub fn new(history: Compact<'a>, graph: &'a Graph<'a>) -> Finder<'a> {
        let marks = vec![Mark::default(); graph.nodes.count()];
        Finder { history, graph, marks, component: 0, search: 0, steps: 0 }
    }

    pub fn short_cycle(&mut self, component: &[u32]) -> Option<Vec<Dependency>> {
        self.component += 1;
        component.iter().for_each(|&node| self.marks[node as usize].component = self.component);
        let nodes = self.graph.nodes;
        let starts = || {
            component.iter().filter_map(move |&node| nodes.transaction(node).filter(|&txn| nodes.begin(txn) == node))
        };
        let mut best = self.cycle_through(starts().next()?, Reach::Anywhere)?;
        let last_step = self.steps + STEPS_FOR_ANY_COMPONENT + STEPS_PER_NODE * component.len();
        // No cycle has this many edges or fewer.
        let mut too_few = 1;
        while too_few + 1 < best.len() && self.steps < last_step {
            let most = 2 * too_few;
            for start in starts() {
                let shorter = self.cycle_through(start, Reach::Edges(most.min(best.len() - 1)));
                best = shorter.unwrap_or(best);
                if best.len() <= too_few + 1 || self.steps >= last_step {
                    break;
                }
            }
            too_few = most;
        }
        Some(if best.len() > MOST_OPS { with_appends_merged(best) } else { best })
    }

    /// A breadth-first search, in which relays and the inside of a transaction cost nothing.
    fn cycle_through(&mut self, start: u32, reach: Reach) -> Option<Vec<Dependency>> {
        let graph = self.graph;
        let origin = graph.nodes.begin(start);
        self.search += 1;
        self.marks[origin as usize].search = self.search;
        let mut layer = vec![origin];
        let mut length = 0;
        while !layer.is_empty() && reach != Reach::Edges(length) {
            length += 1;
            let mut costly = Vec::new();
            while let Some(node) = layer.pop() {
                self.steps += 1 + graph.arcs(node).len();
                if let Some(closing) = self.closing_in_time(node, start) {
                    return Some(self.cycle(origin, node, closing));
                }
                for arc in graph.arcs(node) {
                    let edge = graph.edges.get(arc.edge as usize);
                    if reach != Reach::Anywhere && edge.is_some_and(|edge| edge.relation == Relation::Realtime) {
                        continue;
                    }
                    match edge {
                        Some(&edge) if arc.node == origin => return Some(self.cycle(origin, node, edge)),
                        Some(_) if graph.nodes.transaction(arc.node).is_some() => costly.push((node, *arc)),
                        _ => layer.extend(self.visit(arc.node, node, arc.edge)),
                    }
                }
            }
            layer.extend(costly.into_iter().filter_map(|(parent, arc)| self.visit(arc.node, parent, arc.edge)));
            layer.reverse();
        }
        None
    }

    fn visit(&mut self, node: u32, parent: u32, edge: u32) -> Option<u32> {
        let mark = &mut self.marks[node as usize];
        (mark.component == self.component && mark.search != self.search).then(|| {
            *mark = Mark { search: self.search, parent, edge, ..*mark };
            node
        })
    }

    fn closing_in_time(&self, node: u32, start: u32) -> Option<Dependency> {
        let from = self.graph.nodes.transaction(node).filter(|&txn| self.graph.nodes.commit(txn) == node)?;
        self.in_time(from, start)
    }

    fn in_time(&self, from: u32, to: u32) -> Option<Dependency> {
        timing::edge_between(self.history, from, to, self.graph.timing)
    }

    fn cycle(&self, origin: u32, mut node: u32, closing: Dependency) -> Vec<Dependency> {
        let mut path = vec![closing];
        while node != origin {
            let mark = self.marks[node as usize];
            path.extend((mark.edge != INNER).then(|| self.graph.edges[mark.edge as usize]));
            node = mark.parent;
        }
        self.with_time_merged(innermost_loop(self.graph.without_relays(path.into_iter().rev())))
    }

    fn with_time_merged(&self, cycle: Vec<Dependency>) -> Vec<Dependency> {
        let mut merged = Vec::<Dependency>::new();
        for edge in cycle {
            if edge.key != NO_KEY {
                merged.push(edge);
                continue;
            }
            let longer =
                merged.last().filter(|last| last.key == NO_KEY).and_then(|last| self.in_time(last.from, edge.to));
            merged.truncate(merged.len() - usize::from(longer.is_some()));
            merged.push(longer.or(self.in_time(edge.from, edge.to)).unwrap_or(edge));
        }
        merged
    }
}

/// A long run of appends to one list is told by its first and its last.
fn with_appends_merged(mut cycle: Vec<Dependency>) -> Vec<Dependency> {
    let is_same_run =
        |one: &Dependency, next: &Dependency| one.key == next.key && [one.relation, next.relation] == [Relation::Ww; 2];
    let first_break = cycle.array_windows().position(|[one, next]| !is_same_run(one, next));
    let Some(first_break) = first_break else { return cycle };
    cycle.rotate_left(first_break + 1);
    cycle.chunk_by(is_same_run).map(|run| Dependency { to: run[run.len() - 1].to, ..run[0] }).collect()
}

/// A path can meet a transaction at its commit and later at its begin. What lies between is a cycle itself.
fn innermost_loop(walk: Vec<Dependency>) -> Vec<Dependency> {
    let mut left_at = HashMap::default();
    for (place, edge) in walk.iter().enumerate() {
        if let Some(first) = left_at.insert(edge.from, place) {
            return walk[first..place].to_vec();
        }
    }
    walk
}

/// Elle's name for the cycle.
pub(super) fn name(cycle: &[Dependency], timing: Timing) -> String {
    let is_rw = |edge: &Dependency| edge.relation.is_anti_dependency();
    let has_two_in_a_row = cycle.iter().zip(cycle.iter().cycle().skip(1)).any(|(one, next)| is_rw(one) && is_rw(next));
    let shape = match cycle.iter().filter(|edge| is_rw(edge)).count() {
        0 if cycle.iter().any(|edge| matches!(edge.relation, Relation::Wr | Relation::Wrp)) => "G1c",
        0 => "G0",
        1 => "G-single-item",
        _ if has_two_in_a_row => "G2-item",
        _ => "G-nonadjacent-item",
    };
    let is_on_items = cycle.iter().all(|edge| edge.relation != Relation::Rwp);
    let shape = if is_on_items { shape } else { shape.trim_end_matches("-item") };
    let suffix = match timing {
        Timing::Any => "",
        Timing::Process => "-process",
        Timing::RealTime => "-realtime",
    };
    format!("{shape}{suffix}")
}
