//! An anomaly's few operations on a time axis, with arrows for what is known of their order. Widths are
//! percentages, so it fits any screen at the same size of text.

use super::context::{Card, Context};
use super::layout::{arrowhead, percent};
use crate::analysis::timeline::Placed;
use checker::{Anomaly, Edge, Relation};
use itertools::Itertools;
use maud::{Markup, html};

const LEFT: f64 = 3.0;
const RIGHT: f64 = 90.0;
/// The height of an operation's row, which must match `.caption` in `style.css`.
const ROW: f64 = 64.0;
const HALF_BAR: f64 = 8.0;
/// The distance between arrows that leave one bar the same way, which leaves room for a number.
const SPACING: f64 = 5.0;

fn label(relation: Relation) -> &'static str {
    match relation {
        Relation::Ww => "was written before",
        Relation::Wr | Relation::Wrp => "was seen by",
        Relation::Rw | Relation::Rwp => "missed, so must precede",
        Relation::Process | Relation::Realtime => "ended before the start of",
    }
}

/// Where the checker gives none, each operation follows the last that had ended when it began.
fn edges(anomaly: &Anomaly, ops: &[&Placed]) -> Vec<Edge> {
    let given = [&anomaly.cycle[..], &anomaly.links].concat();
    let after_latest = |op: &&Placed| {
        let ended = ops.iter().filter(|other| other.is_ok() && other.last_seen() < op.start);
        let latest = ended.max_by_key(|other| other.last_seen())?;
        Some(Edge::new(latest.index(), op.index(), Relation::Realtime))
    };
    if given.is_empty() { ops.iter().filter_map(after_latest).collect() } else { given }
}

#[derive(Clone, Copy)]
struct Bar {
    left: f64,
    right: f64,
    y: f64,
}

/// Events are evenly spaced, in order: to scale, milliseconds that are seconds apart would be dots.
struct Axis(Vec<u64>);

impl Axis {
    fn of(ops: &[&Placed]) -> Axis {
        Axis(ops.iter().flat_map(|op| [Some(op.start), op.end]).flatten().sorted().collect())
    }

    fn x(&self, time: u64) -> f64 {
        let earlier = self.0.partition_point(|&other| other < time);
        LEFT + (RIGHT - LEFT) * earlier as f64 / (self.0.len() - 1).max(1) as f64
    }

    fn bar(&self, op: &Placed, row: usize) -> Bar {
        let left = self.x(op.start);
        Bar { left, right: op.end.map_or(99.0, |end| self.x(end)).max(left + 0.5), y: ROW * (row as f64 + 0.5) }
    }
}

pub(super) fn draw(context: &Context, card: &Card) -> Markup {
    let recording = context.recording;
    let (anomaly, ops) = (card.anomaly, &card.incident.ops);
    let axis = Axis::of(ops);
    let bar = |index| ops.iter().position(|op| op.index() == index).map(|row| axis.bar(ops[row], row));
    let edges = edges(anomaly, ops);
    // Arrows that leave one bar the same way stand apart, and have no room for their words.
    let way = |edge: &Edge| (edge.from, bar(edge.from).zip(bar(edge.to)).map(|(from, to)| to.y > from.y));
    let rank = |place: usize| edges[..place].iter().filter(|other| way(other) == way(&edges[place])).count();
    let is_crowded = (0..edges.len()).any(|place| rank(place) > 0);
    let bottom = ROW * ops.len() as f64;
    html! {
        div.drawing.crowded[is_crowded] {
            @for op in ops {
                div.caption {
                    div.op.culprit[card.is_culprit(op)] {
                        @if card.is_culprit(op) { "✗ " } "#" (op.index()) " " (op.operation.summary())
                        @if let (None, Some(key)) = (&anomaly.key, &op.operation.input.key) { " on " (checker::as_text(key)) }
                    }
                    div.faint { (context.circumstances(op)) }
                }
            }
            svg.diagram height=(bottom + 34.0) role="img" aria-label=(anomaly.explanation) {
                (arrowhead("arrow"))
                @for (place, &time) in axis.0.iter().enumerate() {
                    @let x = percent(axis.x(time));
                    line.grid x1=(x) x2=(x) y1="12" y2=(bottom - 8.0) {}
                    text.faint.inner[place > 0 && place + 1 < axis.0.len()] x=(x) y=(bottom + 6.0 + 14.0 * (place % 2) as f64)
                        text-anchor="middle" { (recording.clock(time)) }
                }
                @for (row, op) in ops.iter().enumerate() {
                    @let Bar { left, right, y } = axis.bar(op, row);
                    rect class={ "bar " (op.outcome) @if card.is_culprit(op) { " culprit" } } x=(percent(left))
                        y=(y - HALF_BAR) width=(percent(right - left)) height=(2.0 * HALF_BAR) rx="3" {}
                }
                @for (place, edge) in edges.iter().enumerate() {
                    @if let (Some(from), Some(to)) = (bar(edge.from), bar(edge.to)) { (arrow(from, to, edge.relation, place + 1, rank(place))) }
                }
            }
        }
        ol.arrows { @for edge in &edges { li { "#" (edge.from) " " (label(edge.relation)) " #" (edge.to) } } }
        p.faint {
            @if !edges.is_empty() { "An arrow means “must take effect first”. " }
            @if !anomaly.cycle.is_empty() { "The arrows form a loop, so no order satisfies them all. " }
            "Events are spaced evenly, not to scale, and #n is an operation's index in the history."
        }
    }
}

/// An arrow leaves one bar upwards or downwards, and turns towards the other unless it meets it. `rank` counts the
/// arrows that have left the bar that way before.
fn arrow(from: Bar, to: Bar, relation: Relation, number: usize, rank: usize) -> Markup {
    let is_timed = matches!(relation, Relation::Process | Relation::Realtime);
    let down = (to.y - from.y).signum();
    let share_if_untimed = if down > 0.0 { 0.3 } else { 0.55 };
    let x = from.left + (from.right - from.left) * if is_timed { 0.9 } else { share_if_untimed };
    let x = (x + SPACING * rank as f64 * if is_timed { -1.0 } else { 1.0 }).clamp(from.left, from.right);
    let target = x.clamp(to.left, to.right);
    let meets = target == x;
    let turn = if meets { to.y - down * HALF_BAR } else { to.y };
    // Words go on the side with more room, beside the stretch next to the bar that the arrow leaves.
    let is_left = if down > 0.0 { x > 25.0 } else { x > 75.0 };
    let label_y = from.y + down * ROW * 0.36 + 4.0;
    html! {
        line.edge.timed[is_timed] x1=(percent(x)) y1=(from.y + down * HALF_BAR) x2=(percent(x)) y2=(turn)
            marker-end=[meets.then_some("url(#arrow)")] {}
        @if !meets {
            line.edge.timed[is_timed] x1=(percent(x)) y1=(turn) x2=(percent(target)) y2=(turn) marker-end="url(#arrow)" {}
        }
        text.label x=(percent(x)) y=(label_y) dx=(if is_left { -6 } else { 6 })
            text-anchor=(if is_left { "end" } else { "start" }) { (label(relation)) }
        text.ordinal x=(percent(x)) y=(from.y + down * 16.0 + 4.0) dx="4" { (number) }
    }
}
