//! The frame of every page, and the small pieces that several share.

use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use std::fmt::Display;

pub(super) fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy"
                    content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";
                link rel="icon" href="data:,";
                title { (title) " · Shardquake" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { main { (body) } }
        }
    };
    page.into_string()
}

/// A command line, which breaks between its words, and not at the hyphens of a flag.
pub(super) fn command(line: &str) -> Markup {
    html! { code.command { @for (place, word) in line.split(' ').enumerate() { @if place > 0 { " " } span.word { (word) } } } }
}

/// An RFC 3339 time, to the second.
pub(super) fn date(started: &str) -> String {
    format!("{} UTC", started.get(..19).unwrap_or_default().replace('T', " "))
}

pub(super) fn badge(outcome: &str) -> Markup {
    let mark = match outcome {
        "valid" => "✓",
        "invalid" => "✗",
        "not started" => "–",
        _ => "?",
    };
    html! { span class={ "badge " (outcome) } { (mark) " " (outcome) } }
}

/// Defines the tip of an arrow, which the lines of an SVG refer to by `id`.
pub(super) fn arrowhead(id: &str) -> Markup {
    html! {
        defs {
            marker id=(id) viewBox="0 0 10 10" refX="9" refY="5" markerWidth="7" markerHeight="7" orient="auto" {
                path d="M0 0 10 5 0 10z" {}
            }
        }
    }
}

pub(super) fn percent(x: f64) -> String {
    format!("{x:.2}%")
}

/// Names a chart's series, each beside a sample of its line. `style.css` has six styles of line.
pub(super) fn legend(names: impl IntoIterator<Item = (usize, impl Display)>) -> Markup {
    html! { @for (place, name) in names { " " span class={ "key series" (place % 6) } { (name.to_string()) } } }
}

/// The line of the series at this place in the legend.
pub(super) fn polyline(place: usize, points: impl IntoIterator<Item = (f64, f64)>) -> Markup {
    html! { polyline class={ "series" (place % 6) } points=(points.into_iter().map(|(x, y)| format!("{x:.1},{y:.1}")).join(" ")) {} }
}

/// A table whose first row is the titles and whose first column is the names. Its rows wrap on a phone.
pub(super) fn table(rows: &[Vec<String>], is_faint: impl Fn(&str) -> bool) -> Markup {
    html! {
        div.scrolls { table.wraps {
            tr.titles { th.name { (rows[0][0]) } @for title in &rows[0][1..] { th.number { (title) } } }
            @for row in &rows[1..] {
                tr.faint[is_faint(&row[0])] data-row=(row[0].replace(", ", " ")) {
                    td.name { (row[0]) }
                    @for (title, cell) in rows[0].iter().zip(row).skip(1) { td.number data-label=(title) { (cell) } }
                }
            }
        } }
    }
}
