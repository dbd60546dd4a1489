//! Finds cycles among transactions, and explains them.

use super::components;
use super::dependencies::{Dependency, read_edges, write_edges};
use super::findings::{Evidence, Findings};
use super::index::{Index, NONE, some};
use crate::report::{Edge, Relation};
use crate::spool::{Paged, Spool};
use itertools::Itertools;
use petgraph::algo::astar;
use petgraph::graph::{DiGraph, NodeIndex};

/// The shortest cycle through each of so many edges of a component is looked for, and the shortest of all is shown.
const EDGES_TRIED: usize = 8;

/// Which cycles with ww edges are anomalies.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Isolation {
    None,
    Writes,
    WritesAndReads,
}

pub(super) fn judge(findings: &mut Findings, isolation: Isolation, spool: Option<&Spool>) {
    let (index, with_writes) = (findings.index, isolation == Isolation::WritesAndReads);
    let writes = |op| write_edges(index, op);
    if index.ops().any(|op| index.sent.span(op).len() > 1) {
        components::search(index, spool, writes, |ops| match isolation {
            Isolation::None => allow(findings, "G0", inside(ops, writes)),
            _ => blame(findings, "G0", ops, inside(ops, writes), |_| true),
        });
    }
    // Polls mostly have messages whose sends had ended before they began. Such an edge can be in a cycle only if it
    // leads into a transaction that sends, since no edge leaves any other.
    let reads = |op| {
        let sends = !index.sent.is_empty(op);
        read_edges(index, op).filter(move |edge| sends || !index.ended_before(edge.from, op))
    };
    let is_read = |edge: &Dependency| edge.before == NONE;
    if with_writes {
        let both = |op| reads(op).chain(writes(op));
        components::search(index, spool, both, |ops| blame(findings, "G1c", ops, inside(ops, both), is_read));
    }
    if index.ops().any(|op| !index.sent.is_empty(op) && !index.polled.is_empty(op)) {
        let mut is_acyclic = true;
        let origins = components::search(index, spool, reads, |ops| {
            is_acyclic = false;
            if !with_writes {
                blame(findings, "G1c", ops, inside(ops, reads), is_read);
            }
        });
        if is_acyclic {
            against_real_time(findings, &origins, reads);
        }
    }
}

/// The edges among a component's operations.
fn inside<Edges: Iterator<Item = Dependency>>(
    ops: &[u32],
    edges_into: impl Fn(u32) -> Edges,
) -> impl Iterator<Item = Dependency> {
    ops.iter().flat_map(move |&op| edges_into(op)).filter(|edge| ops.binary_search(&edge.from).is_ok())
}

fn allow(findings: &mut Findings, kind: &'static str, edges: impl Iterator<Item = Dependency>) {
    let wanted = edges.map(|edge| edge.key(findings.index)).find(|&key| findings.is_wanted(key));
    wanted.into_iter().for_each(|key| findings.allow(kind, key));
}

/// Shows a short cycle of a component, through an edge that `counts`, if there is one on a wanted key.
fn blame(
    findings: &mut Findings,
    kind: &'static str,
    ops: &[u32],
    edges: impl Iterator<Item = Dependency>,
    counts: impl Fn(&Dependency) -> bool,
) {
    let (index, edges) = (findings.index, edges.collect_vec());
    let starts = edges.iter().filter(|edge| counts(edge) && findings.is_wanted(edge.key(index)));
    let starts = starts.copied().take(EDGES_TRIED).collect_vec();
    if let Some(first) = starts.first() {
        findings.blame(kind, first.key(index), || evidence(index, &short_cycle(ops, &edges, &starts), None));
    }
}

fn short_cycle(ops: &[u32], edges: &[Dependency], starts: &[Dependency]) -> Vec<Dependency> {
    let node = |op| NodeIndex::new(ops.partition_point(|&other| other < op));
    let graph: DiGraph<(), Dependency> =
        DiGraph::from_edges(edges.iter().map(|&edge| (node(edge.from), node(edge.to), edge)));
    let through = |&first: &Dependency| {
        let (_, path) = astar(&graph, node(first.to), |end| end == node(first.from), |_| 1, |_| 0)?;
        let rest = path.into_iter().tuple_windows().filter_map(|(from, to)| graph.find_edge(from, to));
        Some([first].into_iter().chain(rest.map(|edge| graph[edge])).collect_vec())
    };
    starts.iter().filter_map(through).min_by_key(Vec::len).unwrap_or_default()
}

/// Blames the transactions that ended before the start of one whose message reached them through others. Any cycle with
/// several edges of real time has a shortcut with only one, so this finds a cycle if there is any.
fn against_real_time<Edges: Iterator<Item = Dependency>>(
    findings: &mut Findings,
    origins: &Paged<u32>,
    edges_into: impl Fn(u32) -> Edges,
) {
    let index = findings.index;
    for op in index.ops() {
        let Some(origin) = some(origins.get(op as usize)).filter(|&origin| index.ended_before(op, origin)) else {
            continue;
        };
        let step_back = |op: u32| edges_into(op).find(|edge| origins.get(edge.from as usize) == origin);
        let last = step_back(op).expect("an operation has its origin from a predecessor");
        findings.blame("G1c-realtime", last.key(index), || {
            let mut path = std::iter::successors(Some(last), |edge| step_back(edge.from)).collect_vec();
            path.reverse();
            evidence(index, &path, Some((op, origin)))
        });
    }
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
