//! An anomaly's few operations on a time axis, with the cycle among them.

use super::layout::Subject;
use checker::{Anomaly, Dependency};
use maud::{Markup, html};

const LEFT: f64 = 460.0;
const RIGHT: f64 = 1090.0;
const ROW: f64 = 52.0;

fn label(dependency: Dependency) -> &'static str {
    match dependency {
        Dependency::WriteWrite => "was written before",
        Dependency::WriteRead => "was seen by",
        Dependency::ReadWrite => "missed, so must precede",
        Dependency::RealTime => "ended before the start of",
    }
}

fn clipped(text: &str) -> String {
    let chars: Vec<char> = text.chars().collect();
    if chars.len() <= 48 {
        text.into()
    } else {
        chars[..18].iter().chain(&['…']).chain(&chars[chars.len() - 29..]).collect()
    }
}

/// Events are evenly spaced, in order: to scale, milliseconds that are seconds apart would be dots.
pub(super) fn draw(subject: &Subject, anomaly: &Anomaly, positions: &[usize]) -> Markup {
    let recording = subject.recording;
    // The cycle's operations go together, so that its edges cross no other bar.
    let mut positions = positions.to_vec();
    positions.sort_by_key(|&position| anomaly.edges.iter().any(|edge| edge.from == recording.ops[position].index));
    let ops: Vec<_> = positions.iter().map(|&position| &recording.ops[position]).collect();
    let mut times: Vec<u64> = ops.iter().flat_map(|op| [Some(op.start), op.end]).flatten().collect();
    times.sort_unstable();
    let x = |time: u64| {
        LEFT + (RIGHT - LEFT - 60.0) * times.partition_point(|&other| other < time) as f64
            / (times.len() - 1).max(1) as f64
    };
    let y = |row: usize| ROW * row as f64 + 26.0;
    let end = |row: usize| ops[row].end.map_or(RIGHT, x);
    let row = |index| ops.iter().position(|op| op.index == index);
    let edges = anomaly.edges.iter().filter_map(|edge| Some((row(edge.from)?, row(edge.to)?, edge.dependency)));
    let bottom = ROW * ops.len() as f64;
    html! {
        div.scrolls {
            svg.diagram viewBox={ "0 0 1100 " (bottom + 40.0) } role="img" aria-label=(anomaly.explanation) {
                defs {
                    marker #arrow viewBox="0 0 10 10" refX="9" refY="5" markerWidth="7" markerHeight="7"
                        orient="auto" { path d="M0 0 10 5 0 10z" {} }
                }
                @for (place, &time) in times.iter().enumerate() {
                    line.grid x1=(x(time)) x2=(x(time)) y1="4" y2=(bottom + 2.0) {}
                    text.faint x=(x(time)) y=(bottom + 16.0 + 14.0 * (place % 2) as f64) text-anchor="middle" {
                        (recording.clock(time))
                    }
                }
                @for (row, op) in ops.iter().enumerate() {
                    @let summary = subject.history.operations()[positions[row]].summary();
                    @let culprit = Some(op.index) == anomaly.culprit;
                    text.op.culprit[culprit] x="0" y=(y(row) - 2.0) {
                        @if culprit { "✗ " } "#" (op.index) " " (clipped(&summary)) title { (summary) }
                    }
                    text.faint x="0" y=(y(row) + 14.0) {
                        "process " (op.process) ", " (op.outcome_name())
                        @if let Some(node) = &op.answer.node {
                            @if op.is_ok() { ", answered by " } @else { ", last tried " } (node)
                        }
                        @if let Some(error) = &op.answer.error { title { (error) } }
                    }
                    rect class={ "bar " (op.outcome_name()) @if culprit { " culprit" } } x=(x(op.start))
                        y=(y(row) - 8.0) width=((end(row) - x(op.start)).max(4.0)) height="16" rx="3" {}
                }
                @for (from, to, dependency) in edges {
                    @let timed = dependency == Dependency::RealTime;
                    @let side = if to > from { 9.0 } else { -9.0 };
                    @let middle = |row: usize| (x(ops[row].start) + end(row)) / 2.0;
                    @let (x1, x2) = if timed { (end(from), x(ops[to].start)) } else { (middle(from), middle(to)) };
                    @let (y1, y2) = if timed { (y(from), y(to)) } else { (y(from) + side, y(to) - 9.0) };
                    // Edges that run against time bow outwards, clear of the one that they answer.
                    @let (bend_x, bend_y) = if timed { ((x1 + x2) / 2.0, (y1 + y2) / 2.0) } else { (x1, y2 - side.abs() * 2.0) };
                    path.edge.timed[timed] d={ "M" (x1) " " (y1) "Q" (bend_x) " " (bend_y) " " (x2) " " (y2) }
                        marker-end="url(#arrow)" {}
                    @let (at_x, at_y) = ((x1 + 2.0 * bend_x + x2) / 4.0, (y1 + 2.0 * bend_y + y2) / 4.0);
                    text.label x=(if timed { at_x - 12.0 } else { at_x.min(RIGHT - 90.0) })
                        y=(at_y + if timed { 6.0 } else { -12.0 })
                            text-anchor=(if timed { "end" } else { "middle" }) { (label(dependency)) }
                }
            }
        }
        @if !anomaly.edges.is_empty() {
            p.faint {
                "An arrow means “must take effect first”. The arrows form a loop, so no order satisfies them all. \
                 Events are spaced evenly, not to scale, and #n is an operation's index in the history."
            }
        }
    }
}
