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

/// Only operations that have an edge are nodes.
struct Graph(DiGraph<u32, [u32; 2]>);

impl Graph {
    fn new(index: &Index, edges: impl Iterator<Item = Dependency>) -> Graph {
        let mut graph = DiGraph::new();
        let mut nodes = vec![NodeIndex::end(); index.ops().len()];
        for edge in edges {
            let [from, to] = [edge.from, edge.to].map(|op| {
                let node = &mut nodes[op as usize];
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

/// The sender of a record's message, if it is clear who that is and that it committed.
fn sender(index: &Index, record: u32) -> Option<u32> {
    let message = index.message_of(record);
    some(message.sender).filter(|&sender| !message.is_repeated && index.has_committed(sender))
}

fn write_edges<'i>(index: &'i Index) -> impl Iterator<Item = Dependency> + 'i {
    index.logs.iter().flat_map(move |log| {
        // A message with two offsets, or an offset with two messages, has been reported and orders nothing.
        let by_offset = log.order.chunk_by(move |&one, &other| index.record(one).offset == index.record(other).offset);
        let clear = by_offset.filter_map(|rivals| rivals.iter().copied().exactly_one().ok());
        let sent = clear.filter(move |&record| index.message_of(record).record == record);
        let edges = sent.filter_map(move |record| Some((sender(index, record)?, record))).tuple_windows();
        edges
            .map(|((from, before), (to, record))| Dependency { from, to, record, before })
            .filter(|edge| edge.from != edge.to)
    })
}

/// Polls mostly have messages whose sends had ended before they began. Such an edge is kept only if `keeps_settled` says
/// so of its sender, and only into a transaction that sends, since no edge leaves any other.
fn read_edges<'i>(
    index: &'i Index,
    keeps_settled: impl Fn(u32) -> bool + Copy + 'i,
) -> impl Iterator<Item = Dependency> + 'i {
    index.ops().filter(|&op| index.has_committed(op)).flat_map(move |to| {
        let history = index.history;
        let edges = index
            .polled
            .of(to)
            .iter()
            .filter_map(move |&record| Some(Dependency { from: sender(index, record)?, to, record, before: NONE }));
        edges.dedup_by(|one, other| one.from == other.from).filter(move |&Dependency { from, .. }| {
            let is_future_read =
                history.entry(from).has_invocation() && history.entry(to).ret < history.entry(from).call;
            let may_loop = || !index.sent.of(to).is_empty() && keeps_settled(from);
            from != to && !is_future_read && (!history.ended_before(from, to) || may_loop())
        })
    })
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
    let key = |edge: Dependency| index.message_of(edge.record).key;
    let wanted: Vec<bool> = (0..index.logs.len() as u32).map(|key| findings.is_wanted(key)).collect();
    let is_wanted = |edge: Dependency| wanted[key(edge) as usize];
    if index.ops().any(|op| index.sent.of(op).len() > 1) {
        let graph = Graph::new(index, write_edges(index));
        graph.cycles(&kosaraju_scc(&graph.0), is_wanted, |edge, cycle| match isolation {
            Isolation::None => findings.allow("G0", key(edge)),
            _ => findings.blame("G0", key(edge), || evidence(index, &cycle(), None)),
        });
    }
    if index.ops().all(|op| index.sent.of(op).is_empty() || index.polled.of(op).is_empty())
        && isolation != Isolation::WritesAndReads
    {
        return;
    }
    let with_writes = isolation == Isolation::WritesAndReads;
    let mut circular_flow = |graph: &Graph, components: &[Vec<NodeIndex>]| {
        graph.cycles(
            components,
            |edge| edge.before == NONE && is_wanted(edge),
            |edge, cycle| {
                findings.blame("G1c", key(edge), || evidence(index, &cycle(), None));
            },
        );
    };
    if with_writes {
        let graph = Graph::new(index, read_edges(index, |_| true).chain(write_edges(index)));
        circular_flow(&graph, &kosaraju_scc(&graph.0));
    }
    // Real time implies the settled edges, so a cycle with them shows without them too, as one against real time.
    let concurrent = Graph::new(index, read_edges(index, |_| false));
    let mut is_sound = true;
    if against_real_time(index, &concurrent, |_, _| is_sound = false).is_some() && is_sound {
        return;
    }
    let graph = Graph::new(index, read_edges(index, |sender| !index.polled.of(sender).is_empty()));
    if !with_writes {
        circular_flow(&graph, &kosaraju_scc(&graph.0));
    }
    against_real_time(index, &graph, |last, path| {
        findings.blame("G1c-realtime", key(last), || {
            let path = path();
            evidence(index, &path, Some((last.to, path[0].from)))
        });
    });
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
        if index.history.ended_before(op, origin) {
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
    let edge = |from: u32, to: u32, relation| {
        Edge::new(index.history.entry(from).index, index.history.entry(to).index, relation)
    };
    let cite = |op| index.history.cite(op);
    let explained = |&Dependency { from, to, record, before }: &Dependency| {
        let key = index.keys.word(index.message_of(record).key);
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
