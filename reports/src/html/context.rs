//! What the sections of a run's or a history's page draw on.

pub(super) use crate::analysis::context::{Card, Context, DRAWN};
use crate::analysis::fault::Fault;
use maud::{Markup, html};

/// Of each kind of anomaly, this many get a card or a line.
pub(super) const LISTED: usize = 200;

impl Context<'_> {
    /// What a fault did, and when.
    pub(super) fn fault(&self, fault: &Fault) -> Markup {
        let span = self.recording.span(fault.start, self.recording.end_of(fault));
        html! { b { (fault.name) } ": " (fault.summary) " " span.faint.word { "(" (span) ")" } }
    }
}

/// The `id` of an anomaly's card or line.
pub(super) fn anchor(place: usize) -> String {
    format!("anomaly-{}", place + 1)
}
