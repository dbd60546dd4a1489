//! Links a string's operations: an `append` extends the value before it in any read.

use super::emptied::emptied_by_nothing;
use super::links::{Graph, Id, NONE};
use crate::history::brief;
use crate::linearizability::datatype::{Kv, KvOp, Versioned};
use crate::linearizability::subhistory::{Finding, LOST_WRITE, Subhistory, Violation};
use crate::report::Relation;

/// Every written value, sorted. None is a prefix of another, so a read splits in at most one way.
struct Values<'h>(Vec<(&'h str, Id)>);

impl<'h> Values<'h> {
    fn of(key: &Subhistory<KvOp<'h>>, initial: &'h str, is_gap: fn(KvOp) -> bool) -> Option<Values<'h>> {
        let writes =
            (0..).zip(&key.ops).filter(|(_, op)| !is_gap(op.op)).filter_map(|(id, op)| Some((written(op.op)?, id)));
        let mut values: Vec<_> =
            writes.chain((!initial.is_empty()).then_some((initial, key.ops.len() as Id))).collect();
        values.sort_unstable();
        let ambiguous = values.first().is_some_and(|(first, _)| first.is_empty())
            || values.windows(2).any(|pair| pair[1].0.starts_with(pair[0].0));
        (!ambiguous).then_some(Values(values))
    }

    /// The value that `text` starts with.
    fn first_in(&self, text: &str) -> Option<(&'h str, Id)> {
        let last_not_after = self.0.partition_point(|(value, _)| *value <= text).checked_sub(1)?;
        Some(self.0[last_not_after]).filter(|(value, _)| text.starts_with(value))
    }
}

fn written<'h>(op: KvOp<'h>) -> Option<&'h str> {
    if let KvOp::Put(value) | KvOp::Append(value) = op { Some(value) } else { None }
}

/// Decides a key from the order that its values force. Returns `None` if the key needs the search.
pub(crate) fn decide<'h>(kv: &Kv<'h>, key: &Subhistory<KvOp<'h>>) -> Option<Finding> {
    link(kv, key, |_| false)
}

/// Each operation that `is_gap` is a chain of its own, which no other chain may span.
fn link<'h>(kv: &Kv<'h>, key: &Subhistory<KvOp<'h>>, is_gap: fn(KvOp) -> bool) -> Option<Finding> {
    let values = Values::of(key, kv.initial, is_gap)?;
    let graph = Graph::new(&key.ops, |op| matches!(op, KvOp::Append(_)), kv.describe);
    let mut linker = Linker { graph, values, key, starts_empty: kv.initial.is_empty(), text: "", pieces: Vec::new() };
    for (id, op) in (0..).zip(&key.ops) {
        if is_gap(op.op) {
            linker.graph.nodes[id as usize].saw_a_gap = op.op.observes().is_some();
        } else if let KvOp::Get(text) = op.op
            && let Err(violation) = linker.read(id, text)
        {
            return Some(Finding::Violation(Box::new(violation)));
        }
    }
    Some(linker.graph.finish())
}

/// Looks for an anomaly that no placing of the deletes could explain. It takes each of them, and each read of
/// nothing, for a `put` that nobody saw, and lets an append that starts a read be a `put`.
/// That allows every order which the key does.
pub(crate) fn refute_despite_deletes<'h>(kv: &Kv<'h>, key: &Subhistory<KvOp<'h>>) -> Option<Finding> {
    let is_gap = |op: KvOp| op == KvOp::DELETE || op == KvOp::Get("");
    let mut relaxed = Subhistory { failed: key.failed.clone(), ..Subhistory::new(key.ops.clone()) };
    let values = Values::of(&relaxed, kv.initial, is_gap)?;
    let firsts: Vec<_> = relaxed.ops.iter().filter_map(|op| values.first_in(op.op.observes()?)).collect();
    for (value, write) in firsts {
        if let Some(op) = relaxed.ops.get_mut(write as usize) {
            op.op = KvOp::Put(value);
        }
    }
    // That kind's explanation would call such an append a `put`.
    link(kv, &relaxed, is_gap)
        .filter(|finding| matches!(finding, Finding::Violation(found) if found.kind != "reordered-writes"))
        .or_else(|| emptied_by_nothing(kv, key))
}

struct Linker<'a, 'h> {
    graph: Graph<'a, KvOp<'h>>,
    values: Values<'h>,
    key: &'a Subhistory<KvOp<'h>>,
    starts_empty: bool,
    /// An earlier read, and each write in it with the offset of its end. The next read mostly
    /// shares its start, which then need not be split again.
    text: &'h str,
    pieces: Vec<(Id, usize)>,
}

impl<'h> Linker<'_, 'h> {
    fn read(&mut self, read: Id, text: &'h str) -> Result<(), Violation> {
        let shares = |&(_, end): &(Id, usize)| text.as_bytes().starts_with(&self.text.as_bytes()[..end]);
        let shares_all = self.pieces.last().is_some_and(shares);
        let shared = if shares_all { self.pieces.len() } else { self.pieces.partition_point(shares) };
        let empty = if self.starts_empty { self.graph.initial() } else { NONE };
        let (mut version, mut at) = shared.checked_sub(1).map_or((empty, 0), |last| self.pieces[last]);
        if at < text.len() {
            self.pieces.truncate(shared);
            self.text = text;
        }
        while at < text.len() {
            let Some((value, write)) = self.values.first_in(&text[at..]) else {
                return Err(self.unwritten(read, text, at));
            };
            self.follow(read, text, version, write)?;
            (version, at) = (write, at + value.len());
            self.pieces.push((version, at));
        }
        if version == NONE {
            return Err(self.unwritten(read, text, at));
        }
        self.graph.read(read, version);
        Ok(())
    }

    /// Notes that `read` shows `write` directly after `before`.
    fn follow(&mut self, read: Id, text: &str, before: Id, write: Id) -> Result<(), Violation> {
        let graph = &self.graph;
        let appends = write != graph.initial() && matches!(graph.op(write).op, KvOp::Append(_));
        if (appends && before != NONE && graph.node(write).source == before) || (!appends && self.pieces.is_empty()) {
            self.graph.see(write, read);
            return Ok(());
        }
        let rival = if before == NONE { NONE } else { graph.node(before).child };
        if appends && before != NONE && rival == NONE && graph.node(write).source == NONE {
            self.graph.link(before, write);
            self.graph.see(write, read);
            return Ok(());
        }

        let [writer, reader] = [write, read].map(|id| graph.name(id));
        let (kind, explanation, named) = if self.pieces.iter().any(|&(earlier, _)| earlier == write) {
            let text = format!("{writer} was applied twice: {reader} holds its value in two places.");
            ("duplicate-append", text, vec![write, read])
        } else if !appends {
            let text =
                format!("{reader} shows the value of {writer} after another, but that replaces the whole value.");
            ("reordered-writes", text, vec![write, read])
        } else if before == NONE {
            let text = format!("{reader} starts with the value of {writer}, and so has lost the initial value.");
            (LOST_WRITE, text, vec![write, read])
        } else if rival != NONE {
            let named = [before, rival, graph.node(rival).seen_by, write, read];
            let [before, rival, other, ..] = named.map(|id| graph.name(id));
            let shown = format!("{other} shows {rival} directly after {before}, but {reader} shows {writer} there");
            (LOST_WRITE, format!("{shown}, so one of the two was lost or moved."), named.into())
        } else {
            let named = [write, graph.node(write).seen_by, graph.node(write).source, read, before];
            let [_, other, parent, _, before] = named.map(|id| graph.name(id));
            let shown = format!("{other} shows it directly after {parent}, but {reader} directly after {before}");
            ("duplicate-append", format!("{writer} was applied twice or moved: {shown}."), named.into())
        };
        let mut violation = graph.violation(kind, explanation, read, &named, &self.writes_in(text));
        let seen = (write != graph.initial()).then(|| (graph.op(write).id, graph.op(read).id, Relation::Wr));
        violation.links.extend(seen.filter(|link| !violation.links.contains(link)));
        Err(violation)
    }

    fn unwritten(&self, read: Id, text: &str, at: usize) -> Violation {
        let failed = self.key.failed.iter().filter_map(|op| Some((written(op.op)?, op.id)));
        let failed = failed.filter(|(value, _)| !value.is_empty() && text[at..].starts_with(value)).max();
        let value = brief(&failed.map_or(&text[at..], |(value, _)| value).into());
        self.graph.unwritten(read, value, failed.map(|(_, id)| id), &self.writes_in(text))
    }

    /// The writes that a read starts with, which its witness needs.
    fn writes_in(&self, mut text: &str) -> Vec<Id> {
        std::iter::from_fn(|| {
            let (value, write) = self.values.first_in(text)?;
            text = &text[value.len()..];
            Some(write)
        })
        .collect()
    }
}
