//! The few messages of a log that an anomaly is about: a column for each offset, and a row for each operation.

use super::context::Card;
use checker::{Seen, Sighting};
use itertools::Itertools;
use maud::{Markup, html};

pub(super) fn draw(Card { anomaly, .. }: &Card) -> Markup {
    let all = &anomaly.sightings;
    let offsets =
        all.iter().map(|sighting| sighting.offset).sorted_by_key(|offset| (offset.is_none(), *offset)).dedup();
    let offsets = offsets.collect_vec();
    html! {
        div.scrolls {
            table.offsets {
                tr {
                    th { "Offset" }
                    @for offset in &offsets { th scope="col" { @if let Some(offset) = offset { (offset) } @else { "unknown" } } }
                }
                @for op in all.iter().map(|sighting| sighting.op).sorted().dedup() {
                    tr {
                        th.culprit[anomaly.culprit == Some(op)] scope="row" { @if anomaly.culprit == Some(op) { "✗ " } "#" (op) }
                        @for &offset in &offsets {
                            (cell(all.iter().filter(|sighting| sighting.op == op && sighting.offset == offset).collect()))
                        }
                    }
                }
            }
        }
    }
}

fn cell(sightings: Vec<&Sighting>) -> Markup {
    html! {
        td.missed[sightings.iter().any(|sighting| sighting.seen == Seen::Missed)] {
            @for Sighting { seen, message, .. } in sightings {
                div.culprit[*seen == Seen::Missed] { (seen) " " code { (message) } }
            }
        }
    }
}
