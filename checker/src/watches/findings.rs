//! Where the check of watches puts what it finds, and how each anomaly gets its witness.

use crate::history::{History, Operation, Trimmed, Value};
use crate::report::{Anomaly, Edge, Relation, Report};
use foldhash::{HashMap, HashSet};
use std::collections::BTreeMap;

/// A wrong server gets most responses wrong, and so many examples are enough.
const MOST_OF_A_KIND: u64 = 20;

/// What an operation needs beside it to be understood in a witness.
#[derive(Default)]
pub(super) struct Context<'h> {
    /// The updates whose events it delivered, and the operations that gave one of those another revision.
    pub needs: Vec<&'h Operation>,
    /// The `watch` that a `next` continues.
    pub opener: Option<&'h Operation>,
    /// The revision that its stream had reached before it.
    pub position: Option<u64>,
}

/// An anomaly whose witness has yet to be made.
pub(super) struct Finding<'h> {
    pub explanation: String,
    /// The last is the one that went wrong.
    pub ops: Vec<&'h Operation>,
    pub links: Vec<(&'h Operation, Relation, &'h Operation)>,
}

pub(super) struct Findings<'h> {
    history: &'h History,
    pub report: Report,
    /// By the position of each `watch` or `next` of the present key.
    contexts: HashMap<u32, Context<'h>>,
    /// The kind and the revision of each anomaly of the present key, so that it is not counted for every watcher.
    counted: HashSet<(&'static str, u64)>,
    pending: Vec<(&'static str, Finding<'h>)>,
}

impl<'h> Findings<'h> {
    pub fn new(history: &'h History) -> Findings<'h> {
        let report = Report::of_operations(history);
        Findings { history, report, contexts: HashMap::default(), counted: HashSet::default(), pending: Vec::new() }
    }

    pub fn context(&mut self, op: &Operation) -> &mut Context<'h> {
        self.contexts.entry(op.call).or_default()
    }

    pub fn blame(&mut self, kind: &'static str, revision: u64, finding: impl FnOnce() -> Finding<'h>) {
        if self.counted.insert((kind, revision)) {
            self.report.summary.count(kind, 1);
            if self.report.summary.figures[kind] <= MOST_OF_A_KIND {
                self.pending.push((kind, finding()));
            }
        }
    }

    /// Reports what was found on this key, now that every operation has its context. `any_poll` is one of its
    /// watches, for a witness that has no other.
    pub fn finish_key(&mut self, key: &str, any_poll: &'h Operation) {
        for (kind, Finding { explanation, ops, links }) in std::mem::take(&mut self.pending) {
            let mut anomaly = Anomaly::new(kind, explanation).involving(self.history, ops.iter().copied());
            anomaly.key = Some(key.into());
            let links = links.into_iter().filter(|(from, _, to)| from.call != to.call);
            anomaly.links = links.map(|(from, relation, to)| Edge::new(from.index, to.index, relation)).collect();
            let whole = self.with_context(ops);
            let mut witness: BTreeMap<_, _> = whole.iter().map(|(&call, op)| (call, self.standing_alone(op))).collect();
            // Updates are judged only where something is watched.
            if !whole.values().any(|op| matches!(&*op.input.f, "watch" | "next")) {
                let outcome = any_poll.outcome.map(|_| Value::Array(Vec::new()));
                witness.insert(any_poll.call, Trimmed { outcome, ..self.standing_alone(any_poll) });
            }
            anomaly.witness.ops = witness.keys().map(|&call| (call, true)).collect();
            anomaly.witness.trimmed = witness.into_values().collect();
            self.report.add(anomaly);
        }
        self.contexts.clear();
        self.counted.clear();
    }

    fn with_context(&self, mut ops: Vec<&'h Operation>) -> BTreeMap<u32, &'h Operation> {
        let mut all = BTreeMap::new();
        while let Some(op) = ops.pop() {
            if all.insert(op.call, op).is_none()
                && let Some(context) = self.contexts.get(&op.call)
            {
                ops.extend(context.needs.iter().copied().chain(context.opener));
            }
        }
        all
    }

    /// A witness leaves out most of a stream, so each `next` in it says where the stream stood.
    fn standing_alone(&self, op: &Operation) -> Trimmed {
        let position = self.contexts.get(&op.call).and_then(|context| context.position);
        Trimmed { input: position.map_or_else(|| op.input.value.clone(), Value::from), outcome: op.outcome.clone() }
    }
}
