//! What all pages share.

use crate::analysis::clients::Clients;
use crate::analysis::incident::Incident;
use crate::analysis::recording::Fault;
use crate::{Recording, RunFolder};
use checker::{Anomaly, History, Report};
use maud::{DOCTYPE, Markup, PreEscaped, html};

/// What the parts of a page draw on.
pub(super) struct Subject<'a> {
    pub history: &'a History,
    pub recording: &'a Recording,
    pub report: &'a Report,
    /// The checker's, and in one of our runs the runner's too.
    pub anomalies: &'a [Anomaly],
    pub clients: Clients,
    pub run: Option<&'a RunFolder>,
}

/// An anomaly with what it involves.
pub(super) struct Case<'a> {
    /// Among all the anomalies.
    pub place: usize,
    pub anomaly: &'a Anomaly,
    pub incident: Incident<'a>,
}

impl Subject<'_> {
    /// The places of the anomalies by kind, in the order of their cards.
    pub fn kinds(&self) -> Vec<Vec<usize>> {
        let places =
            |kind: &str| (0..self.anomalies.len()).filter(|&place| self.anomalies[place].kind == kind).collect();
        crate::plainest_first(self.anomalies).iter().map(|group| places(&group[0].kind)).collect()
    }

    pub fn case(&self, place: usize) -> Case<'_> {
        Case { place, anomaly: &self.anomalies[place], incident: self.recording.incident(self.anomalies, place) }
    }

    /// What a fault did, and when.
    pub fn fault(&self, fault: &Fault) -> Markup {
        let span = self.recording.span(fault.start, fault.end(self.recording));
        html! { b { (fault.name) } ": " (fault.summary) " " span.faint.word { "(" (span) ")" } }
    }
}

/// The `id` of an anomaly's card or line.
pub(super) fn anchor(place: usize) -> String {
    format!("anomaly-{}", place + 1)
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

/// To three significant digits.
pub(super) fn rounded(number: f64) -> String {
    let number: f64 = format!("{number:.2e}").parse().expect("it was just written");
    match number {
        0.0 => "0".into(),
        100.0.. => grouped(number as u64),
        _ => format!("{number:.*}", (2.0 - number.log10().floor()) as usize),
    }
}

pub(super) fn counted(count: usize, thing: &str) -> String {
    format!("{} {thing}{}", grouped(count as u64), if count == 1 { "" } else { "s" })
}

/// It breaks between its words, and not at the hyphens of a flag.
pub(super) fn command(line: &str) -> Markup {
    html! { code.command { @for (place, word) in line.split(' ').enumerate() { @if place > 0 { " " } span.word { (word) } } } }
}

/// From RFC 3339.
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

#[cfg(test)]
mod tests {
    #[test]
    fn figures_have_three_significant_digits() {
        let shown = [0.0, 0.012345, 0.9996, 6.0, 99.96, 1598.4].map(super::rounded);
        assert_eq!(shown, ["0", "0.0123", "1.00", "6.00", "100", "1,600"]);
    }
}
