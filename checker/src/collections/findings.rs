//! Where the check of one key puts what it finds. A key gets one anomaly of each kind.

use super::ops::{Key, Op, in_words};
use crate::history::{Compact, Datum, Trimmed, Value};
use crate::options::Options;
use crate::report::{Anomaly, Chart, Curve, Report, Verdict};
use itertools::Itertools;
use serde_json::json;
use std::collections::BTreeMap;

const EXAMPLES: usize = 5;

pub(super) struct Findings<'a, 'h> {
    pub history: Compact<'h>,
    pub key: &'a Key<'h>,
    pub options: &'a Options,
    pub report: Report,
    /// Whether some key's reads show anything of its state, and the first reason for which a key's did not.
    pub has_observation: bool,
    pub lack: Option<&'static str>,
}

/// The operations that show an anomaly. The last of `named` is the one that went wrong.
#[derive(Default)]
pub(super) struct Evidence<'a, 'h> {
    pub named: Vec<&'a Op<'h>>,
    /// The other operations that a witness needs.
    pub supporting: Vec<&'a Op<'h>>,
    /// The only element that a witness keeps in what is read or drained, if they are lists.
    pub element: Option<&'a Datum>,
}

impl<'h> Findings<'_, 'h> {
    pub fn count(&mut self, figure: &str, count: usize) {
        self.report.summary.count(figure, count);
    }

    /// Notes that this key's reads show something, or why they do not. That matters only if no other key's do.
    pub fn observe_unless(&mut self, lack: Option<&'static str>) {
        self.has_observation |= lack.is_none();
        self.lack = self.lack.or(lack);
    }

    /// Gives the reason, if there is one, that the reads which would judge this key's writes are missing.
    pub fn doubt_missing_reads(&mut self, reason: Option<String>) {
        reason.filter(|_| !self.options.allow_empty).into_iter().for_each(|reason| self.doubt(reason));
    }

    pub fn doubt(&mut self, reason: impl std::fmt::Display) {
        let on_key = self.key.name.as_ref().map_or(String::new(), |key| format!("on key {}, ", key.escape_debug()));
        // One reason is enough, and there may be many keys.
        if self.report.verdict == Verdict::Valid {
            self.report.doubt(format!("{on_key}{reason}"));
        }
    }

    /// Offers this key's chart. The report keeps that of the first invalid key, or else that of the first key.
    pub fn draw(&mut self, title: &str, curves: Vec<(&str, Vec<(u64, f64)>)>) {
        let is_first_invalid = self.report.anomalies.first().is_some_and(|anomaly| anomaly.key == self.key.name);
        if self.report.summary.chart.is_none() || is_first_invalid {
            let curves = curves.into_iter().map(|(name, points)| Curve { name: name.into(), points }).collect();
            let on_key = self.key.name.as_ref().map_or(String::new(), |key| format!(", on key {key}"));
            self.report.summary.chart = Some(Chart { title: format!("{title}{on_key}"), curves });
        }
    }

    pub fn blame(&mut self, kind: &str, explanation: String, evidence: Evidence) {
        self.report.add(self.anomaly(kind, explanation, evidence));
    }

    /// Reports that acknowledged effects are gone in the end.
    pub fn blame_loss(&mut self, kind: &str, explanation: String, evidence: Evidence) {
        self.report.add(Anomaly { is_loss: true, ..self.anomaly(kind, explanation, evidence) });
    }

    fn anomaly(&self, kind: &str, explanation: String, Evidence { named, supporting, element }: Evidence) -> Anomaly {
        let positions: Vec<u32> = named.iter().map(|op| op.position).collect();
        let mut anomaly =
            Anomaly { key: self.key.name.clone(), ..Anomaly::at(self.history, kind, explanation, &positions) };
        anomaly.witness.independent = self.key.paired.is_some().then_some(true);
        for op in BTreeMap::from_iter(named.into_iter().chain(supporting).map(|op| (op.position, op))).into_values() {
            anomaly.witness.ops.push((op.entry.call, true));
            anomaly.witness.trimmed.extend(element.map(|element| self.trimmed(op, element)));
        }
        anomaly
    }

    fn trimmed(&self, op: &Op, element: &Datum) -> Trimmed {
        let shorten = |whole: &Datum| {
            let Some(elements) = op.elements().ok().filter(|_| matches!(op.f, "read" | "drain")) else {
                return whole.unpack();
            };
            let kept: Value = elements.iter().filter(|&other| other == element).map(Datum::unpack).collect();
            self.key.paired.as_ref().map_or_else(|| kept.clone(), |key| json!([key, kept]))
        };
        Trimmed { input: op.entry.input.unpack(), outcome: op.entry.outcome.map(shorten) }
    }
}

/// A sentence on the elements that share the first one's fate, if there are any.
pub(super) fn likewise<'d>(elements: impl ExactSizeIterator<Item = &'d Datum>) -> String {
    let others = elements.len().saturating_sub(1);
    let examples = elements.skip(1).take(EXAMPLES).map(in_words).join(", ");
    match others {
        0 => String::new(),
        1..=EXAMPLES => format!(" The same goes for {examples}."),
        _ => format!(" The same goes for {others} more, such as {examples}."),
    }
}

/// A sentence on the other reads, of `count` that are wrong in one way.
pub(super) fn other_reads(count: usize) -> String {
    match count {
        ..=1 => String::new(),
        2 => " One more read is wrong in this way.".into(),
        _ => format!(" {} more reads are wrong in this way.", count - 1),
    }
}
