//! A cycle of transactions as a ring, with a sentence for each edge.

use super::context::Card;
use super::layout::arrowhead;
use crate::analysis::words::counted;
use checker::{Edge, Relation};
use maud::{Markup, html};
use std::f64::consts::TAU;

/// A longer cycle is only listed.
const MOST_IN_RING: usize = 10;
const MOST_LISTED: usize = 100;
const LONGEST_KEY: usize = 5;
const CENTRE: [f64; 2] = [200.0, 130.0];
const RADII: [f64; 2] = [125.0, 90.0];
const BOX: [f64; 2] = [76.0, 26.0];

/// The first transaction is on the left, and the rest follow clockwise.
fn point(turns: f64) -> [f64; 2] {
    [CENTRE[0] - RADII[0] * (TAU * turns).cos(), CENTRE[1] - RADII[1] * (TAU * turns).sin()]
}

fn is_in_box([x, y]: [f64; 2], [centre_x, centre_y]: [f64; 2]) -> bool {
    (x - centre_x).abs() < BOX[0] / 2.0 + 3.0 && (y - centre_y).abs() < BOX[1] / 2.0 + 3.0
}

fn arrow(edge: &Edge, place: usize, count: usize) -> Markup {
    let along = |share: f64| point((place as f64 + share) / count as f64);
    let points = (0..=60).map(|part| along(f64::from(part) / 60.0));
    let outside = points.filter(|&point| !is_in_box(point, along(0.0)) && !is_in_box(point, along(1.0)));
    // The words stand outside the ring, where they cannot hide a short arrow.
    let [x, y] = along(0.5);
    let [across, down] = [(x - CENTRE[0]) / RADII[0], (y - CENTRE[1]) / RADII[1]];
    let anchor = match across {
        ..-0.3 => "end",
        0.3.. => "start",
        _ => "middle",
    };
    let key = edge.key.as_ref().filter(|key| key.chars().count() <= LONGEST_KEY);
    let is_timed = matches!(edge.relation, Relation::Process | Relation::Realtime);
    html! {
        polyline.edge.timed[is_timed] marker-end="url(#ring-arrow)"
            points=(outside.map(|[x, y]| format!("{x:.1},{y:.1} ")).collect::<String>()) {}
        text x=((x + 14.0 * across).round()) y=((y + 4.0 + 18.0 * down).round()) text-anchor=(anchor) {
            (place + 1) ". " (edge.relation) @if let Some(key) = key.filter(|_| count <= 5) { " on key " (key) }
        }
    }
}

fn ring(edges: &[Edge], culprit: Option<u64>) -> Markup {
    html! {
        svg.ring viewBox="-50 5 500 250" role="img" aria-label={ "A cycle of " (counted(edges.len(), "transaction")) } {
            (arrowhead("ring-arrow"))
            @for (place, edge) in edges.iter().enumerate() {
                @let [x, y] = point(place as f64 / edges.len() as f64).map(f64::round);
                (arrow(edge, place, edges.len()))
                rect.txn.last[culprit == Some(edge.from)] x=(x - BOX[0] / 2.0) y=(y - BOX[1] / 2.0) width=(BOX[0]) height=(BOX[1]) rx="5" {}
                text x=(x) y=(y + 4.0) text-anchor="middle" { "#" (edge.from) }
            }
        }
    }
}

pub(super) fn draw(Card { anomaly, .. }: &Card) -> Markup {
    let edges = &anomaly.cycle;
    html! {
        div.columns {
            @if edges.len() <= MOST_IN_RING { (ring(edges, anomaly.culprit)) }
            ol.reasons {
                @for edge in edges.iter().take(MOST_LISTED) {
                    li { b { "#" (edge.from) " before #" (edge.to) } " " span.faint { "(" (edge.relation) ")" } ": " (edge.explanation) "." }
                }
                @if edges.len() > MOST_LISTED { li { "And " (counted(edges.len() - MOST_LISTED, "more edge")) "; " code { "--json" } " has them all." } }
            }
        }
    }
}
