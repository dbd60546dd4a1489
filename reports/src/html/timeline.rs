//! The interactive timeline: its controls, and the data that `timeline.js` draws.

use super::layout::{Subject, grouped};
use super::{anomaly::DRAWN, lanes};
use crate::results::by_kind;
use checker::Outcome;
use maud::{Markup, PreEscaped, html};
use serde_json::json;
use std::collections::HashMap;

/// Keeps the page under 15 MB.
const MOST_OPS: usize = 90_000;
/// The operations on each side of one in an anomaly that are always kept.
const AROUND: usize = 100;

/// Keeps what surrounds the anomalies, and then whole keys, spread over the run, while there is room.
fn choose(subject: &Subject) -> Vec<usize> {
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

/// A client that times out carries on under a new process number, in the same row.
fn rows(subject: &Subject) -> HashMap<i64, usize> {
    let ops = &subject.recording.ops;
    if let Some(run) = subject.run {
        return ops
            .iter()
            .map(|op| (op.process, op.process.rem_euclid(run.info.settings.concurrency.max(1) as i64) as usize))
            .collect();
    }
    let last_seen: HashMap<i64, u64> = ops.iter().map(|op| (op.process, op.end.unwrap_or(op.start))).collect();
    let (mut rows, mut busy_until) = (HashMap::new(), Vec::<u64>::new());
    for op in ops {
        rows.entry(op.process).or_insert_with(|| {
            let row = busy_until.iter().position(|&until| until < op.start).unwrap_or(busy_until.len());
            busy_until.resize(busy_until.len().max(row + 1), 0);
            busy_until[row] = last_seen[&op.process];
            row
        });
    }
    rows
}

pub(super) fn section(subject: &Subject) -> Markup {
    let recording = subject.recording;
    let chosen = choose(subject);
    let points = linearization_points(subject);
    let rows = rows(subject);
    let (mut names, mut numbers) = (vec![String::new()], HashMap::new());
    let mut name = |text: Option<&str>| {
        text.map_or(0, |text| {
            *numbers.entry(text.to_owned()).or_insert_with(|| {
                names.push(text.into());
                names.len() - 1
            })
        })
    };
    let op = |&position: &usize| {
        let op = &recording.ops[position];
        let outcome = [Outcome::Ok(()), Outcome::Fail].iter().position(|known| *known == op.outcome).unwrap_or(2);
        let (start, end, point) = (
            op.start / 1000,
            op.end.unwrap_or(recording.end) / 1000,
            points[position].map_or(-1.0, |point| (point - op.start) as f64 / 1e3),
        );
        let texts =
            [Some(&*op.f), op.key.as_deref(), op.answer.node.as_deref(), op.answer.error.as_deref()].map(&mut name);
        let summary = subject.history.operations()[position].summary();
        json!([
            op.index,
            op.process,
            rows[&op.process],
            start,
            end - start,
            outcome,
            texts[0],
            texts[1],
            texts[2],
            texts[3],
            (point * 10.0).round() / 10.0,
            summary
        ])
    };
    let ops: Vec<_> = chosen.iter().map(op).collect();
    let series = recording.timed.then(|| lanes::series(recording));
    let data = json!({
        "timed": recording.timed,
        "end": recording.end / 1000,
        "names": names,
        "ops": ops,
        "lanes": lanes::lanes(subject),
        "series": series,
    });
    html! {
        section #timeline {
            h2 { "Timeline" }
            @if chosen.len() < recording.ops.len() {
                p.note {
                    "To stay small, this page holds " (grouped(chosen.len() as u64)) " of the "
                        (grouped(recording.ops.len() as u64))
                    " operations: those around the anomalies, and a sample of the rest, by whole keys where they fit. \
                     The charts and tables count them all."
                }
            }
            div.controls {
                @for (id, label) in [("key", "Key"), ("f", "Operation"), ("outcome", "Outcome"), ("node", "Node")] {
                    label { (label) " " select id={ "filter-" (id) } { option value="" { "all" } } }
                }
                button #zoom-in { "Zoom in" } button #zoom-out { "Zoom out" } button #reset { "Reset" }
                span #shown .faint role="status" {}
            }
            p #details aria-live="polite" { "Point at anything for its details, or click to keep them here." }
            canvas #canvas tabindex="0" role="application"
                aria-label="Timeline. Plus and minus zoom, left and right pan, N and P step through the operations." {}
            p.faint {
                span.swatch.ok {} "succeeded " span.swatch.failed {} "failed (thin) " span.swatch.unknown {}
                    "timed out (hollow). "
                "Choose a valid key to see ◆, where each operation can have taken effect. "
                "Drag or ← → pans; Ctrl with the wheel, or + and −, zooms; N and P step through operations."
            }
            // With no `<` in it, the data cannot close its element.
            script #data type="application/json" { (PreEscaped(data.to_string().replace('<', "\\u003c"))) }
            script type="module" { (PreEscaped(include_str!("timeline.js"))) }
        }
    }
}
