//! What the checkers of these workloads share.

use checker::{Anomaly, History, Operation, Report};
use reports::events::{Note, Notice};

/// A wrong program gets most operations wrong, and so many examples are enough.
const MOST_OF_A_KIND: usize = 20;

pub(super) fn notes(history: &History) -> impl Iterator<Item = (usize, Note)> {
    let annotations = history.annotations().iter();
    annotations.map(|note| (note.position, Note::parse(&note.process, &note.f, note.value.clone())))
}

/// Those with this `f` that succeeded.
pub(super) fn successes<'h>(history: &'h History, f: &str) -> impl Iterator<Item = &'h Operation> {
    history.operations().iter().filter(move |op| &*op.input.f == f && op.output().is_some())
}

/// Those among them that were made after the last healing.
pub(super) fn finals<'h>(history: &'h History, f: &str) -> Vec<&'h Operation> {
    let healed = notes(history).find(|(_, note)| matches!(note, Note::Notice(Notice::Healed {})));
    let start = healed.map_or(usize::MAX, |(position, _)| position);
    successes(history, f).filter(|op| began(op) > start).collect()
}

/// A node that was not read at the end may hold anything.
pub(super) fn demand_each_node(report: &mut Report, finals: &[&Operation], nodes: &[String]) {
    if let Some(node) = nodes.iter().find(|node| finals.iter().all(|read| read.node() != Some(node))) {
        report.doubt(format!("{node} answered no final read, so what it ended with is not known"));
    }
}

pub(super) fn began(op: &Operation) -> usize {
    op.interval().0
}

/// An operation that did not succeed never ends.
pub(super) fn ended(op: &Operation) -> usize {
    op.interval().1.filter(|_| op.output().is_some()).unwrap_or(usize::MAX)
}

pub(super) fn cited(op: &Operation) -> String {
    format!("#{} on {}", op.index, op.node().unwrap_or("a node"))
}

pub(super) struct Findings<'h> {
    pub history: &'h History,
    pub report: Report,
}

impl<'h> Findings<'h> {
    pub fn new(history: &'h History, checked: &str) -> Findings<'h> {
        let mut report = Report::of(history);
        report.summary.checked = Some(checked.into());
        Findings { history, report }
    }

    /// The last of the operations is the one that went wrong.
    pub fn blame(&mut self, kind: &str, ops: &[&'h Operation], explanation: String) {
        let count = self.report.summary.figures.entry(kind.into()).or_default();
        *count += 1;
        if *count <= MOST_OF_A_KIND as u64 {
            self.report.add(Anomaly::new(kind, explanation).involving(self.history, ops.iter().copied()));
        }
    }
}
