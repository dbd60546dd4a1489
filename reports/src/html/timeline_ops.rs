//! Which operations a page holds, and how they are packed.

use super::context::{Context, DRAWN};
use crate::analysis::recording::SURROUNDED_FINDINGS;
use crate::folder::results::by_kind;
use indexmap::IndexSet;
use itertools::Itertools;
use serde_json::{Value, json};
use std::collections::{HashMap, HashSet};

/// Once the operations' words take this many bytes, long values lose their middle, except in anomalies.
const MOST_TEXT: usize = 6_000_000;
/// This many operations keep the page under 15 MB.
const MOST_OPS: usize = 90_000;
/// The operations on each side of one in an anomaly that are always kept.
const AROUND: usize = 100;

/// Keeps what surrounds the anomalies, and then whole keys, spread over the run, while there is room.
pub(super) fn choose(context: &Context) -> Vec<usize> {
    let ops = &context.timeline.ops;
    if ops.len() <= MOST_OPS {
        return (0..ops.len()).collect();
    }
    let mut kept = vec![false; ops.len()];
    // What thousands of anomalies surround would not fit, so those that are not drawn share the room.
    let named: usize = context.report.anomalies.iter().map(|anomaly| anomaly.ops.len()).sum();
    let shared = AROUND.min(MOST_OPS / 4 / named.max(1));
    let mut keep = |position: usize, reach: usize| {
        kept[position.saturating_sub(reach)..ops.len().min(position + reach + 1)].fill(true);
    };
    for finding in context.recording.findings.iter().take(SURROUNDED_FINDINGS) {
        keep(ops.partition_point(|op| op.start < finding.time), AROUND);
    }
    for (rank, anomaly) in by_kind(&context.report.anomalies).iter().flat_map(|group| group.iter().enumerate()) {
        for position in anomaly.ops.iter().filter_map(|&index| context.timeline.position(index)) {
            keep(position, if rank < DRAWN { AROUND } else { shared });
        }
    }
    let mut room = MOST_OPS.saturating_sub(kept.iter().filter(|&&kept| kept).count());
    let mut keys = Vec::from_iter((0..ops.len()).into_group_map_by(|&position| ops[position].key.as_deref()));
    let anomalous = |key| context.report.anomalies.iter().take(10 * DRAWN).any(|anomaly| anomaly.key.as_deref() == key);
    keys.sort_by_cached_key(|(key, positions)| (!anomalous(*key), (positions[0] as u32).wrapping_mul(0x9E37_79B9)));
    for (_, positions) in keys {
        let stride = positions.len().div_ceil(room.max(1));
        for &position in positions.iter().step_by(stride).take(room) {
            kept[position] = true;
            room -= 1;
        }
    }
    (0..ops.len()).filter(|&position| kept[position]).collect()
}

/// A moment inside each operation of a valid key at which it can have taken effect.
fn linearization_points(context: &Context) -> Vec<Option<u64>> {
    let recording = context.recording;
    let mut points = vec![None; context.timeline.ops.len()];
    for order in context.report.keys.iter().map(|key| &key.linearization) {
        let (mut earliest, mut latest) = (0, recording.end);
        for &position in order {
            earliest = earliest.max(context.timeline.ops[position as usize].start);
            points[position as usize] = Some(earliest);
        }
        for &position in order.iter().rev() {
            let op = &context.timeline.ops[position as usize];
            latest = latest.min(op.end.filter(|_| op.is_ok()).unwrap_or(latest));
            points[position as usize] = points[position as usize].map(|earliest| earliest.midpoint(latest));
        }
    }
    points
}

pub(super) struct Packed {
    /// Texts that many operations share, and refer to by their places here. The first is empty, and stands for none.
    pub names: Vec<String>,
    /// See `Packed` in `timeline.js`.
    pub ops: Vec<Value>,
    /// How many operations have values that are not whole.
    pub shortened: usize,
}

/// A read mostly repeats the last read of its key, so words are kept as the length of what they share
/// with the last of the same key and function, and the rest.
pub(super) fn pack(context: &Context, chosen: &[usize]) -> Packed {
    let recording = context.recording;
    let points = linearization_points(context);
    let named: HashSet<u64> = context.anomalies.iter().take(1000).flat_map(|anomaly| anomaly.ops.clone()).collect();
    let mut names = IndexSet::from([String::new()]);
    let mut number = |text: &str| names.get_index_of(text).unwrap_or_else(|| names.insert_full(text.into()).0);
    let mut last_words = HashMap::<(usize, usize), String>::new();
    let mut room = MOST_TEXT;
    let mut shortened = 0;
    let mut ops = Vec::new();
    for &position in chosen {
        let op = &context.timeline.ops[position];
        let f = number(&op.operation.input.f);
        let keys: Vec<usize> = op.keys().iter().map(|key| number(key)).collect();
        let last = last_words.entry((keys.first().copied().unwrap_or(0), f)).or_default();
        let operation = op.operation;
        let mut words = operation.in_full();
        if words.len() - shared_start(last, &words).len() > room && !named.contains(&op.index()) {
            let brief = operation.summary();
            shortened += usize::from(brief != words);
            words = brief;
        }
        let shared = shared_start(last, &words);
        let rest = &words[shared.len()..];
        room = room.saturating_sub(rest.len());
        let start = op.start / 1000;
        let length = op.end.unwrap_or(recording.end) / 1000 - start;
        let outcome = op.outcome as u8;
        let point = points[position].map_or(-1.0, |point| ((point - op.start) / 100) as f64 / 10.0);
        let [node, error] = [operation.node(), operation.error()].map(|text| text.map_or(0, &mut number));
        let client = context.clients.of(op);
        let shared = shared.encode_utf16().count();
        ops.push(json!([op.index(), client, start, length, outcome, f, keys, node, error, point, shared, rest]));
        *last = words;
    }
    Packed { names: names.into_iter().collect(), ops, shortened }
}

fn shared_start<'a>(one: &str, other: &'a str) -> &'a str {
    let same = one.chars().zip(other.chars()).take_while(|(one, other)| one == other);
    &other[..same.map(|(letter, _)| letter.len_utf8()).sum()]
}
