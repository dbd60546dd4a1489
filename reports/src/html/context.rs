//! What the sections of a run's or a history's page draw on.

use crate::analysis::clients::Clients;
use crate::analysis::fault::Fault;
use crate::analysis::incident::Incident;
use crate::analysis::timeline::{Placed, Timeline};
use crate::{Recording, RunFolder, plainest_first};
use checker::{Anomaly, Report};
use maud::{Markup, html};

/// Of each kind of anomaly, this many get a card.
pub(super) const DRAWN: usize = 5;
/// Of each kind of anomaly, this many get a card or a line.
pub(super) const LISTED: usize = 200;

pub(super) struct Context<'a> {
    pub recording: &'a Recording,
    pub timeline: &'a Timeline<'a>,
    pub report: &'a Report,
    /// The checker's anomalies, and in one of our runs the harness's too.
    pub anomalies: &'a [Anomaly],
    pub clients: Clients,
    pub run: Option<&'a RunFolder>,
}

/// An anomaly with what it involves.
pub(super) struct Card<'a> {
    /// The anomaly's place among all the anomalies.
    pub place: usize,
    pub anomaly: &'a Anomaly,
    pub incident: Incident<'a>,
}

impl Card<'_> {
    pub fn is_culprit(&self, op: &Placed) -> bool {
        Some(op.index()) == self.anomaly.culprit
    }
}

impl<'a> Context<'a> {
    /// The places of the anomalies by kind, in the order of their cards.
    pub fn kinds(&self) -> Vec<Vec<usize>> {
        let places =
            |kind: &str| (0..self.anomalies.len()).filter(|&place| self.anomalies[place].kind == kind).collect();
        plainest_first(self.anomalies).iter().map(|group| places(&group[0].kind)).collect()
    }

    pub fn card(&self, place: usize) -> Card<'a> {
        Card { place, anomaly: &self.anomalies[place], incident: Incident::of(self.timeline, self.anomalies, place) }
    }

    /// What a fault did, and when.
    pub fn fault(&self, fault: &Fault) -> Markup {
        let span = self.recording.span(fault.start, self.recording.end_of(fault));
        html! { b { (fault.name) } ": " (fault.summary) " " span.faint.word { "(" (span) ")" } }
    }

    /// Who made an operation and what came of it, such as "client 4, ok, answered by g1n2".
    pub fn circumstances(&self, op: &Placed) -> String {
        let verb = if op.is_ok() { "answered by" } else { "last tried" };
        let node = op.operation.node().map(|node| format!(", {verb} {node}"));
        format!("client {}, {}{}", self.clients.of(op), op.outcome, node.unwrap_or_default())
    }
}

/// The `id` of an anomaly's card or line.
pub(super) fn anchor(place: usize) -> String {
    format!("anomaly-{}", place + 1)
}
