//! Where the check of one key puts what it finds. A key gets one anomaly of each kind.

use super::chart::Points;
use super::ops::{Key, Op, in_words, unpair};
use crate::history::{Datum, Entry, Trimmed, Value};
use crate::options::Options;
use crate::report::{Anomaly, Chart, Report, Verdict};
use crate::spool::Sequence;
use itertools::Itertools;
use serde_json::json;
use std::borrow::{Borrow, Cow};

const EXAMPLES: usize = 5;
/// An anomaly that rests on more operations has no witness, which would have to be held in memory.
const MOST_WITNESSED: usize = 100_000;

pub(super) struct Findings<'a> {
    pub history: Sequence<'a>,
    pub key: Key,
    pub options: &'a Options,
    pub report: Report,
    /// Whether some key's reads show anything of its state, and the first reason for which a key's did not.
    pub has_observation: bool,
    pub lack: Option<&'static str>,
}

/// The operations that show an anomaly, by the positions of their invocations.
#[derive(Default)]
pub(super) struct Evidence {
    /// Each has its `index` too. The last of these is the one that went wrong.
    named: Vec<(u32, u64)>,
    /// The other operations that a witness needs.
    supporting: Vec<u32>,
    /// The only element that a witness keeps in what is read or drained, if they are lists.
    element: Option<Datum>,
}

impl Evidence {
    pub fn naming<'a, 'h: 'a>(ops: impl IntoIterator<Item = &'a Op<'h>>) -> Evidence {
        Evidence { named: ops.into_iter().map(|op| (op.entry.call, op.entry.index)).collect(), ..Evidence::default() }
    }

    pub fn supported_by<'h>(mut self, ops: impl IntoIterator<Item = impl Borrow<Op<'h>>>) -> Evidence {
        self.supporting.extend(ops.into_iter().take(MOST_WITNESSED + 1).map(|op| op.borrow().entry.call));
        self
    }

    pub fn about(self, element: &Datum) -> Evidence {
        Evidence { element: Some(element.clone()), ..self }
    }
}

/// The elements that are wrong in one way. Only the first is explained.
#[derive(Default)]
pub(super) struct Alike {
    pub count: usize,
    /// The first few, each with its place in the order.
    examples: Vec<(u32, Datum)>,
    first: Option<(String, Evidence)>,
}

impl Alike {
    pub fn add(&mut self, order: u32, element: &Datum, explain: impl FnOnce() -> (String, Evidence)) {
        self.count += 1;
        let place = self.examples.partition_point(|&(other, _)| other <= order);
        self.examples.insert(place, (order, element.clone()));
        self.examples.truncate(1 + EXAMPLES);
        if place == 0 {
            self.first = Some(explain());
        }
    }

    /// The explanation of the first, with a sentence on those that share its fate.
    pub fn explained(self) -> Option<(String, Evidence)> {
        let (explanation, evidence) = self.first?;
        let examples = self.examples[1..].iter().map(|(_, element)| in_words(element)).join(", ");
        let likewise = match self.count - 1 {
            0 => String::new(),
            1..=EXAMPLES => format!(" The same goes for {examples}."),
            others => format!(" The same goes for {others} more, such as {examples}."),
        };
        Some((explanation + &likewise, evidence))
    }
}

impl Findings<'_> {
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
    pub fn draw<const N: usize>(&mut self, title: &str, names: [&str; N], points: Points<N>) {
        let is_first_invalid = self.report.anomalies.first().is_some_and(|anomaly| anomaly.key == self.key.name);
        if self.report.summary.chart.is_none() || is_first_invalid {
            let curves = points.into_curves(names);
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
        let mut anomaly =
            Anomaly { key: self.key.name.clone(), ..Anomaly::naming(kind, explanation, named.into_iter()) };
        anomaly.witness.independent = self.key.paired.is_some().then_some(true);
        if supporting.len() > MOST_WITNESSED {
            return anomaly;
        }
        anomaly.witness.ops =
            anomaly.witness.named.iter().copied().chain(supporting).sorted().dedup().map(|call| (call, true)).collect();
        if let Some(element) = element {
            let witnessed = self.history.fetch(anomaly.witness.calls());
            anomaly.witness.trimmed = witnessed.iter().map(|entry| self.trimmed(entry, &element)).collect();
        }
        anomaly
    }

    fn trimmed(&self, entry: &Entry, element: &Datum) -> Trimmed {
        let mut op = Op::new(Cow::Borrowed(entry), self.history.held.names);
        let is_readable = self.key.paired.is_none() || unpair(&mut op).is_ok();
        let shorten = |whole: &Datum| {
            let Some(elements) = op.elements().ok().filter(|_| is_readable && matches!(op.f, "read" | "drain")) else {
                return whole.unpack();
            };
            let kept: Value = elements.iter().filter(|&other| other == element).map(Datum::unpack).collect();
            self.key.paired.as_ref().map_or_else(|| kept.clone(), |key| json!([key, kept]))
        };
        Trimmed { input: entry.input.unpack(), outcome: entry.outcome.map(shorten) }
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
