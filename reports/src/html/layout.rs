//! What all pages share.

use crate::{Recording, RunFolder};
use checker::{History, Report};
use maud::{DOCTYPE, Markup, PreEscaped, html};

/// What the parts of a page draw on.
pub(super) struct Subject<'a> {
    pub history: &'a History,
    pub recording: &'a Recording,
    pub report: &'a Report,
    pub run: Option<&'a RunFolder>,
}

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

pub(super) fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub(super) fn badge(outcome: &str) -> Markup {
    let mark = match outcome {
        "valid" => "✓",
        "invalid" => "✗",
        _ => "?",
    };
    html! { span class={ "badge " (outcome) } { (mark) " " (outcome) } }
}
