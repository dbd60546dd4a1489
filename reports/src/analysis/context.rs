//! What a run's or a history's reports draw on.

use super::clients::Clients;
use super::incident::Incident;
use super::ranking::plainest_first;
use super::recording::Recording;
use super::secrets::Secrets;
use super::timeline::{Placed, Timeline};
use crate::RunFolder;
use checker::{Anomaly, Report};
use itertools::Itertools;

/// Of each kind of anomaly, this many get a card.
pub const DRAWN: usize = 5;

pub struct Context<'a> {
    pub recording: &'a Recording,
    pub timeline: &'a Timeline<'a>,
    pub report: &'a Report,
    /// The checker's anomalies, and in one of our runs the harness's too.
    pub anomalies: &'a [Anomaly],
    pub clients: Clients,
    pub run: Option<&'a RunFolder>,
    pub secrets: Secrets,
}

/// An anomaly with what it involves.
pub struct Card<'a> {
    /// The anomaly's place among all the anomalies.
    pub place: usize,
    pub anomaly: &'a Anomaly,
    pub incident: Incident<'a>,
}

impl<'a> Card<'a> {
    pub fn is_culprit(&self, op: &Placed) -> bool {
        Some(op.index()) == self.anomaly.culprit
    }

    pub fn culprit(&self) -> Option<&'a Placed<'a>> {
        self.incident.ops.iter().copied().find(|op| self.is_culprit(op))
    }

    /// Whether the anomaly is that something is there twice.
    pub fn is_duplicate(&self) -> bool {
        self.anomaly.kind.starts_with("duplicate")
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

    /// Whether the timeline has every operation, which that of a long run has not.
    pub fn is_whole(&self) -> bool {
        self.timeline.ops.len() as u64 >= self.report.ops.total()
    }

    /// The operations that the timeline has on the same key as this one, which is among them.
    pub fn on_key_of(&self, op: &'a Placed<'a>) -> impl Iterator<Item = &'a Placed<'a>> + Clone + use<'a> {
        self.timeline.ops.iter().filter(move |other| other.key == op.key)
    }

    /// Where a write was sent without being refused, such as "2 times to group 1, then to group 2".
    pub fn attempts(&self, op: &Placed) -> String {
        let in_words = |(count, &group): (usize, &u32)| match (count, self.recording.topology.name(group)) {
            (1, name) => format!("to {name}"),
            (count, name) => format!("{count} times to {name}"),
        };
        op.groups.iter().dedup_with_count().map(in_words).join(", then ")
    }

    /// Who made an operation and what came of it, such as "client 4, ok, answered by g1n2".
    pub fn circumstances(&self, op: &Placed) -> String {
        let verb = if op.is_ok() { "answered by" } else { "last tried" };
        let node = op.operation.node().map(|node| format!(", {verb} {node}"));
        format!("client {}, {}{}", self.clients.of(op), op.outcome, node.unwrap_or_default())
    }
}
