//! Finds cycles among transactions. A transaction follows those whose messages it polled (wr). If sends are isolated,
//! which they are not in Kafka, it also follows the one that sent the message before its own (ww).

use super::findings::{Evidence, Findings};
use super::index::{Index, NONE, some};
use crate::report::{Edge, Relation};
use foldhash::HashMap;
use itertools::Itertools;
use petgraph::algo::{astar, kosaraju_scc, toposort};
use petgraph::graph::{DiGraph, EdgeReference, NodeIndex};
use petgraph::visit::{EdgeFiltered, EdgeRef};
use std::ops::Range;

/// The shortest cycle through each of so many edges of a component is looked for, and the shortest of all is shown.
const EDGES_TRIED: usize = 8;

#[derive(Clone, Copy)]
struct Dependency {
    from: u32,
    to: u32,
    /// The record that `to` polled, or that it sent.
    record: u32,
    /// For a ww edge, the record before that one. Otherwise it is [`NONE`].
    before: u32,
}

impl Dependency {
    fn key(self, index: &Index) -> u32 {
        index.record(self.record).key
    }

    fn leads_forwards(&self) -> bool {
        self.from < self.to
    }
}

/// Only operations that have an edge are nodes.
struct Graph(DiGraph<u32, [u32; 2]>);

impl Graph {
    fn new(ops: &Range<u32>, edges: impl Iterator<Item = Dependency>) -> Graph {
        let mut graph = DiGraph::new();
        let mut nodes = vec![NodeIndex::end(); ops.len()];
        for edge in edges {
            let [from, to] = [edge.from, edge.to].map(|op| {
                let node = &mut nodes[(op - ops.start) as usize];
                if *node == NodeIndex::end() {
                    *node = graph.add_node(op);
                }
                *node
            });
            graph.add_edge(from, to, [edge.record, edge.before]);
        }
        Graph(graph)
    }

    fn dependency(&self, edge: EdgeReference<[u32; 2]>) -> Dependency {
        let [record, before] = *edge.weight();
        Dependency { from: self.0[edge.source()], to: self.0[edge.target()], record, before }
    }

    /// For each strongly connected component that has a wanted edge, gives `found` one such edge, and a search for a
    /// short cycle through any of them.
    fn cycles(
        &self,
        components: &[Vec<NodeIndex>],
        is_wanted: impl Fn(Dependency) -> bool,
        mut found: impl FnMut(Dependency, &dyn Fn() -> Vec<Dependency>),
    ) {
        let mut numbers = vec![NONE; self.0.node_count()];
        for (number, component) in (0..).zip(components).filter(|(_, component)| component.len() > 1) {
            component.iter().for_each(|node| numbers[node.index()] = number);
            let is_inside = |edge: EdgeReference<[u32; 2]>| numbers[edge.target().index()] == number;
            let inside = component.iter().flat_map(|&node| self.0.edges(node)).filter(|&edge| is_inside(edge));
            let starts: Vec<_> = inside.filter(|&edge| is_wanted(self.dependency(edge))).take(EDGES_TRIED).collect();
            let through = |&first: &EdgeReference<[u32; 2]>| {
                let within = EdgeFiltered::from_fn(&self.0, is_inside);
                let (_, path) = astar(&within, first.target(), |node| node == first.source(), |_| 1, |_| 0)?;
                let rest =
                    path.into_iter().tuple_windows().filter_map(|(from, to)| self.0.edges_connecting(from, to).next());
                Some([first].into_iter().chain(rest).map(|edge| self.dependency(edge)).collect::<Vec<_>>())
            };
            if let Some(&first) = starts.first() {
                found(self.dependency(first), &|| {
                    starts.iter().filter_map(through).min_by_key(Vec::len).unwrap_or_default()
                });
            }
        }
    }
}

fn write_edges(index: &Index, to: u32) -> impl Iterator<Item = Dependency> {
    let own = index.sent.of(to).map(|record| index.message_of(record)).filter(move |message| message.sender == to);
    let edge = move |record| {
        let before = some(index.record(record).before)?;
        Some(Dependency { from: index.message_of(before).sender, to, record, before })
    };
    own.filter_map(move |message| edge(some(message.record)?))
}

/// The edges into an operation that lead from `first` on, which are the only ones that matter.
fn read_edges(index: &Index, to: u32, first: u32) -> impl Iterator<Item = Dependency> {
    let edge = move |record| {
        let message = Some(index.message_of(record)).filter(|message| message.sender >= first)?;
        Some(Dependency { from: index.committed_sender(message)?, to, record, before: NONE })
    };
    let is_future_read = move |from| index.op(from).has_invocation() && index.op(to).ret < index.op(from).call;
    let edges = index.polled.of(to).filter_map(edge).dedup_by(|one, other| one.from == other.from);
    edges.filter(move |edge| !is_future_read(edge.from))
}

/// A run of operations that no edge from a later one enters. Every cycle lies within one such run, and so does every
/// path that leads back in time.
#[derive(Default)]
struct Segment {
    ops: Range<u32>,
    writes: Vec<Dependency>,
    reads: Vec<Dependency>,
}

/// Which cycles with ww edges are anomalies.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Isolation {
    None,
    Writes,
    WritesAndReads,
}

pub(super) fn judge(findings: &mut Findings, isolation: Isolation) {
    let index = findings.index;
    let with_writes = isolation == Isolation::WritesAndReads;
    let has_write_cycles = index.ops().any(|op| index.sent.span(op).len() > 1);
    let has_read_cycles = with_writes || index.ops().any(|op| !index.sent.is_empty(op) && !index.polled.is_empty(op));
    if !has_write_cycles && !has_read_cycles {
        return;
    }
    let (mut segment, mut reach) = (Segment::default(), 0);
    for op in index.ops() {
        let first = segment.ops.start;
        let mut keeps = |edge: &Dependency| {
            reach = edge.from.max(reach);
            edge.from != op && edge.from >= first
        };
        if index.has_committed(op) {
            segment.writes.extend(write_edges(index, op).filter(&mut keeps));
            if has_read_cycles {
                segment.reads.extend(read_edges(index, op, first).filter(&mut keeps));
            }
        }
        segment.ops.end = op + 1;
        if reach <= op {
            if has_write_cycles {
                segment.judge_writes(findings, isolation);
            }
            segment.judge_reads(findings, with_writes);
            segment = Segment { ops: op + 1..op + 1, ..Segment::default() };
        }
    }
}

impl Segment {
    fn judge_writes(&self, findings: &mut Findings, isolation: Isolation) {
        let index = findings.index;
        if self.writes.iter().all(Dependency::leads_forwards) {
            return;
        }
        let (graph, is_wanted) = (Graph::new(&self.ops, self.writes.iter().copied()), is_wanted(findings));
        graph.cycles(&kosaraju_scc(&graph.0), is_wanted, |edge, cycle| match isolation {
            Isolation::None => findings.allow("G0", edge.key(index)),
            _ => findings.blame("G0", edge.key(index), || evidence(index, &cycle(), None)),
        });
    }

    /// Polls mostly have messages whose sends had ended before they began. Such an edge is kept only if
    /// `keeps_settled` says so of its sender, and only into a transaction that sends, since no edge leaves any other.
    fn reads(&self, index: &Index, keeps_settled: impl Fn(u32) -> bool) -> impl Iterator<Item = Dependency> {
        let is_kept = move |&Dependency { from, to, .. }: &Dependency| {
            !index.ended_before(from, to) || (!index.sent.is_empty(to) && keeps_settled(from))
        };
        self.reads.iter().copied().filter(is_kept)
    }

    fn judge_reads(&self, findings: &mut Findings, with_writes: bool) {
        let (index, is_wanted) = (findings.index, is_wanted(findings));
        let mut circular_flow = |graph: &Graph| {
            let blame = |edge: Dependency, cycle: &dyn Fn() -> Vec<Dependency>| {
                findings.blame("G1c", edge.key(index), || evidence(index, &cycle(), None));
            };
            graph.cycles(&kosaraju_scc(&graph.0), |edge| edge.before == NONE && is_wanted(edge), blame);
        };
        if with_writes {
            circular_flow(&Graph::new(&self.ops, self.reads(index, |_| true).chain(self.writes.iter().copied())));
        }
        if self.reads.iter().all(Dependency::leads_forwards) {
            return;
        }
        // Real time implies the settled edges, so a cycle with them shows without them too, as one against real time.
        let concurrent = Graph::new(&self.ops, self.reads(index, |_| false));
        let mut is_sound = true;
        if against_real_time(index, &concurrent, |_, _| is_sound = false).is_some() && is_sound {
            return;
        }
        let graph = Graph::new(&self.ops, self.reads(index, |sender| !index.polled.is_empty(sender)));
        if !with_writes {
            circular_flow(&graph);
        }
        against_real_time(index, &graph, |last, path| {
            findings.blame("G1c-realtime", last.key(index), || {
                let path = path();
                evidence(index, &path, Some((last.to, path[0].from)))
            });
        });
    }
}

fn is_wanted<'a, 'h>(findings: &Findings<'a, 'h>) -> impl Fn(Dependency) -> bool + use<'a, 'h> {
    let (index, wanted) = (findings.index, findings.wanted);
    move |edge| wanted.is_none_or(|wanted| wanted == edge.key(index))
}

/// Finds the transactions that ended before the start of one whose message reached them through others. Any cycle with
/// several edges of real time has a shortcut with only one, so this finds a cycle if there is any.
///
/// `found` gets the last edge of each such path, and a way to the whole. Returns `None` if the graph has a cycle itself.
fn against_real_time(
    index: &Index,
    graph: &Graph,
    mut found: impl FnMut(Dependency, &dyn Fn() -> Vec<Dependency>),
) -> Option<()> {
    // For each operation, the one that began last among those that it follows, and the edge by which it follows that.
    let mut latest = HashMap::<u32, (u32, Dependency)>::default();
    for node in toposort(&graph.0, None).ok()? {
        let op = graph.0[node];
        let origin = latest.get(&op).map_or(op, |&(origin, _)| origin);
        if index.ended_before(op, origin) {
            let last = latest[&op].1;
            found(last, &|| {
                let back = std::iter::successors(Some(last), |edge| latest.get(&edge.from).map(|&(_, edge)| edge));
                back.collect_vec().into_iter().rev().collect()
            });
        }
        for edge in graph.0.edges(node).map(|edge| graph.dependency(edge)) {
            // Positions are in the order of the invocations.
            if origin > latest.get(&edge.to).map_or(edge.to, |&(other, _)| other) {
                latest.insert(edge.to, (origin, edge));
            }
        }
    }
    Some(())
}

/// `in_time` closes the path with an edge of real time.
fn evidence(index: &Index, path: &[Dependency], in_time: Option<(u32, u32)>) -> Evidence {
    let edge = |from: u32, to: u32, relation| Edge::new(index.op(from).index, index.op(to).index, relation);
    let cite = |op| format!("#{}", index.op(op).index);
    let explained = |&Dependency { from, to, record, before }: &Dependency| {
        let key = index.keys.word(index.record(record).key);
        let (name, message) = (key.escape_debug(), index.record_in_words(record));
        let (relation, explanation) = match some(before).map(|before| index.record_in_words(before)) {
            Some(before) => {
                (Relation::Ww, format!("on key {name}, {} sent {before}, and {} sent {message}", cite(from), cite(to)))
            }
            None => (Relation::Wr, format!("on key {name}, {} polled {message}, which {} sent", cite(to), cite(from))),
        };
        Edge { key: Some(key.into()), explanation, ..edge(from, to, relation) }
    };
    let timed = |(from, to)| Edge {
        explanation: format!("{} ended before {} began", cite(from), cite(to)),
        ..edge(from, to, Relation::Realtime)
    };
    let cycle: Vec<Edge> = path.iter().map(explained).chain(in_time.map(timed)).collect();
    let words = format!(
        "Each of these had to commit before the next: {}.",
        cycle.iter().map(|edge| &edge.explanation).join("; ")
    );
    let ops = path.iter().flat_map(|edge| [edge.from, edge.to]).unique();
    let messages = path.iter().flat_map(|edge| [edge.record, edge.before]).filter_map(some);
    Evidence { cycle, ..Evidence::new(words, ops, messages.map(|record| index.record(record).message)) }
}
