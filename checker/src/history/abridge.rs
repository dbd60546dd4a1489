//! Shortens a witness whose reads rest on a long chain of appends or `cas`. Most links of such a chain play
//! no part in the anomaly, but cannot go unless the values that follow them forget them too.

use super::operation::{Operation, Outcome};
use super::whole::History;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde_json::Value;

/// The string in a value that may be a `[key value]` pair.
fn text(value: &Value) -> Option<&str> {
    value.as_array().and_then(|pair| pair.last()).unwrap_or(value).as_str()
}

/// The list that ends in a `cas`'s old and new values, be it `[old new]`, `[key old new]` or `[key [old new]]`.
fn swap(value: &mut Value) -> Option<&mut [Value; 2]> {
    let is_nested = value.get(1).is_some_and(Value::is_array) && !value[0].is_array();
    let list = if is_nested { &mut value[1] } else { value };
    list.as_array_mut()?.last_chunk_mut()
}

fn is(op: &Operation, f: &str) -> bool {
    &*op.input.f == f
}

fn is_read(op: &Operation) -> bool {
    is(op, "get") || is(op, "read")
}

impl History {
    /// Drops the writes in a chain that are not among `named`, and that no read starts or ends with. Other values are
    /// rewritten, so the result must be checked before it is shown.
    pub(crate) fn abridged(&self, named: &[u64]) -> History {
        let mut shorter = self.clone();
        drop_appends(&mut shorter.operations, named);
        drop_swaps(&mut shorter.operations, named);
        shorter
    }
}

/// Splits a read into the written values, which are sorted, and whatever is left.
fn pieces<'a>(mut read: &'a str, written: &[String]) -> Vec<&'a str> {
    let mut pieces = Vec::new();
    while let Some(value) = written[..written.partition_point(|value| **value <= *read)].last()
        && !value.is_empty()
        && read.starts_with(value)
    {
        let (piece, rest) = read.split_at(value.len());
        pieces.push(piece);
        read = rest;
    }
    pieces.extend(Some(read).filter(|rest| !rest.is_empty()));
    pieces
}

fn drop_appends(ops: &mut Vec<Operation>, named: &[u64]) {
    let written_by = |op: &Operation| text(&op.input.value).map(String::from);
    let is_spare = |op: &&Operation| is(op, "append") && !named.contains(&op.index);
    let written: Vec<String> = ops.iter().filter(|op| !is_read(op)).filter_map(written_by).sorted().collect();
    let mut spare: HashSet<String> = ops.iter().filter(is_spare).filter_map(written_by).collect();
    for read in ops.iter().filter(|op| is_read(op)).filter_map(|op| text(op.output()?)) {
        let pieces = pieces(read, &written);
        [pieces.first(), pieces.last()].into_iter().flatten().for_each(|edge| _ = spare.remove(*edge));
    }
    ops.retain(|op| !is(op, "append") || written_by(op).is_none_or(|value| !spare.contains(&value)));
    for op in ops.iter_mut().filter(|op| is_read(op)) {
        let Outcome::Ok(output) = &mut op.outcome else { continue };
        let Some(read) = text(output) else { continue };
        let rest: String = pieces(read, &written).into_iter().filter(|&piece| !spare.contains(piece)).collect();
        match output.as_array_mut().and_then(|pair| pair.last_mut()) {
            Some(value) => *value = rest.into(),
            None => *output = rest.into(),
        }
    }
}

fn drop_swaps(ops: &mut Vec<Operation>, named: &[u64]) {
    let values = |op: &Operation| swap(&mut op.input.value.clone()).filter(|_| is(op, "cas")).cloned();
    let outputs = ops.iter().filter(|op| is_read(op)).filter_map(Operation::output);
    let read: HashSet<Value> = outputs.flat_map(|output| [Some(output), output.get(1)]).flatten().cloned().collect();
    let is_spare =
        |op: &Operation| !named.contains(&op.index) && values(op).is_some_and(|[_, new]| !read.contains(&new));
    let before: HashMap<Value, Value> =
        ops.iter().filter(|op| is_spare(op)).filter_map(values).map(|[old, new]| (new, old)).collect();
    ops.retain(|op| !is_spare(op));
    for op in ops.iter_mut().filter(|op| is(op, "cas")) {
        let output = if let Outcome::Ok(output) = &mut op.outcome { Some(output) } else { None };
        for [old, _] in [&mut op.input.value].into_iter().chain(output).filter_map(swap) {
            // Repeated values can make the chain a loop.
            let earlier = std::iter::successors(before.get(old), |value| before.get(value)).take(before.len());
            if let Some(first) = earlier.last() {
                *old = first.clone();
            }
        }
    }
}
