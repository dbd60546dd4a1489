//! Which operations a page holds, and how they are packed.

use super::anomaly::DRAWN;
use super::layout::Subject;
use crate::folder::results::by_kind;
use checker::Outcome;
use serde_json::{Value, json};
use std::collections::{HashMap, HashSet};

/// Once the operations' words take this many bytes, long values lose their middle, except in anomalies.
const MOST_TEXT: usize = 6_000_000;
/// Keeps the page under 15 MB.
const MOST_OPS: usize = 90_000;
/// The operations on each side of one in an anomaly that are always kept.
const AROUND: usize = 100;

/// Keeps what surrounds the anomalies, and then whole keys, spread over the run, while there is room.
pub(super) fn choose(subject: &Subject) -> Vec<usize> {
    let ops = &subject.recording.ops;
    if ops.len() <= MOST_OPS {
        return (0..ops.len()).collect();
    }
    let mut kept = vec![false; ops.len()];
    // What thousands of anomalies surround would not fit, so those that are not drawn share the room.
    let named: usize = subject.report.anomalies.iter().map(|anomaly| anomaly.ops.len()).sum();
    let shared = AROUND.min(MOST_OPS / 4 / named.max(1));
    let mut keep = |position: usize, reach: usize| {
        kept[position.saturating_sub(reach)..ops.len().min(position + reach + 1)].fill(true);
    };
    for finding in subject.recording.findings.iter().take(DRAWN * 2) {
        keep(ops.partition_point(|op| op.start < finding.time), AROUND);
    }
    for (rank, anomaly) in by_kind(&subject.report.anomalies).iter().flat_map(|group| group.iter().enumerate()) {
        for position in anomaly.ops.iter().filter_map(|&index| subject.recording.position(index)) {
            keep(position, if rank < DRAWN { AROUND } else { shared });
        }
    }
    let mut room = MOST_OPS.saturating_sub(kept.iter().filter(|&&kept| kept).count());
    let mut by_key = HashMap::<Option<&str>, Vec<usize>>::new();
    ops.iter().enumerate().for_each(|(position, op)| by_key.entry(op.key.as_deref()).or_default().push(position));
    let mut keys: Vec<_> = by_key.into_iter().collect();
    let anomalous = |key| subject.report.anomalies.iter().take(10 * DRAWN).any(|anomaly| anomaly.key.as_deref() == key);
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
fn linearization_points(subject: &Subject) -> Vec<Option<u64>> {
    let recording = subject.recording;
    let mut points = vec![None; recording.ops.len()];
    for order in subject.report.keys.iter().map(|key| &key.linearization) {
        let (mut earliest, mut latest) = (0, recording.end);
        for &position in order {
            earliest = earliest.max(recording.ops[position as usize].start);
            points[position as usize] = Some(earliest);
        }
        for &position in order.iter().rev() {
            let op = &recording.ops[position as usize];
            latest = latest.min(op.end.filter(|_| op.is_ok()).unwrap_or(latest));
            points[position as usize] = points[position as usize].map(|earliest| earliest.midpoint(latest));
        }
    }
    points
}

/// Texts that many operations share, each by its number. Number 0 stands for none.
#[derive(Default)]
struct Names(HashMap<String, usize>);

impl Names {
    fn number(&mut self, text: Option<&str>) -> usize {
        let next = self.0.len() + 1;
        text.map_or(0, |text| *self.0.entry(text.into()).or_insert(next))
    }

    fn into_list(self) -> Vec<String> {
        let mut list = vec![String::new(); self.0.len() + 1];
        self.0.into_iter().for_each(|(text, number)| list[number] = text);
        list
    }
}

pub(super) struct Packed {
    pub names: Vec<String>,
    /// See `Packed` in `timeline.js`.
    pub ops: Vec<Value>,
    /// How many have values that are not whole.
    pub shortened: usize,
}

/// A read mostly repeats the last read of its key, so words are kept as the length of what they share
/// with the last of the same key and function, and the rest.
pub(super) fn pack(subject: &Subject, chosen: &[usize]) -> Packed {
    let recording = subject.recording;
    let points = linearization_points(subject);
    let named: HashSet<u64> = subject.anomalies.iter().take(1000).flat_map(|anomaly| anomaly.ops.clone()).collect();
    let mut names = Names::default();
    let mut last_words = HashMap::<(usize, usize), String>::new();
    let mut room = MOST_TEXT;
    let mut shortened = 0;
    let mut ops = Vec::new();
    for &position in chosen {
        let op = &recording.ops[position];
        let f = names.number(Some(&op.f));
        let key = names.number(op.key.as_deref());
        let last = last_words.entry((key, f)).or_default();
        let operation = &subject.history.operations()[position];
        let mut words = operation.in_full();
        if words.len() - shared_start(last, &words).len() > room && !named.contains(&op.index) {
            let brief = operation.summary();
            shortened += usize::from(brief != words);
            words = brief;
        }
        let shared = shared_start(last, &words);
        let rest = &words[shared.len()..];
        room = room.saturating_sub(rest.len());
        let start = op.start / 1000;
        let length = op.end.unwrap_or(recording.end) / 1000 - start;
        let outcome = [Outcome::Ok(()), Outcome::Fail].iter().position(|known| *known == op.outcome).unwrap_or(2);
        let point = points[position].map_or(-1.0, |point| ((point - op.start) / 100) as f64 / 10.0);
        let node = names.number(op.answer.node.as_deref());
        let error = names.number(op.answer.error.as_deref());
        let client = subject.clients.of(op);
        let shared = shared.encode_utf16().count();
        ops.push(json!([op.index, client, start, length, outcome, f, key, node, error, point, shared, rest]));
        *last = words;
    }
    Packed { names: names.into_list(), ops, shortened }
}

fn shared_start<'a>(one: &str, other: &'a str) -> &'a str {
    let same = one.chars().zip(other.chars()).take_while(|(one, other)| one == other);
    &other[..same.map(|(letter, _)| letter.len_utf8()).sum()]
}
