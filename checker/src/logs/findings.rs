//! Counts the anomalies, and explains the first of each kind.

use super::index::Index;
use super::witness;
use crate::report::{Anomaly, Edge, MOST_OF_A_KIND, Report, Seen, Sighting};
use itertools::Itertools;
use std::collections::BTreeMap;

/// The kinds of anomaly in which something acknowledged is gone.
const LOSSES: [&str; 3] = ["lost-write", "unseen", "lost-commit"];

/// What shows one anomaly.
#[derive(Default)]
pub(super) struct Evidence {
    pub words: String,
    /// The last of these is the one that went wrong.
    pub ops: Vec<u32>,
    pub messages: Vec<u32>,
    /// The message that the last operation should have polled.
    pub missed: Option<u32>,
    pub cycle: Vec<Edge>,
}

impl Evidence {
    pub fn new(words: String, ops: impl IntoIterator<Item = u32>, messages: impl IntoIterator<Item = u32>) -> Evidence {
        Evidence {
            words,
            ops: ops.into_iter().collect(),
            messages: messages.into_iter().collect(),
            ..Evidence::default()
        }
    }

    pub fn missing(mut self, message: u32) -> Evidence {
        self.messages.push(message);
        Evidence { missed: Some(message), ..self }
    }
}

pub(super) struct Findings<'a, 'h> {
    pub index: &'a Index<'h>,
    /// The only key that is judged, if one was asked for.
    wanted: Option<u32>,
    counts: BTreeMap<&'static str, usize>,
    allowed: BTreeMap<&'static str, usize>,
    report: Report,
}

impl<'a, 'h> Findings<'a, 'h> {
    pub fn new(index: &'a Index<'h>, wanted: Option<u32>) -> Findings<'a, 'h> {
        let report = Report::counting(index.history.counts());
        Findings { index, wanted, counts: BTreeMap::new(), allowed: BTreeMap::new(), report }
    }

    pub fn is_wanted(&self, key: u32) -> bool {
        self.wanted.is_none_or(|wanted| wanted == key)
    }

    pub fn blame(&mut self, kind: &'static str, key: u32, evidence: impl FnOnce() -> Evidence) {
        if !self.is_wanted(key) {
            return;
        }
        let count = self.counts.entry(kind).or_default();
        *count += 1;
        if *count > MOST_OF_A_KIND {
            return;
        }
        let evidence = evidence();
        let sightings = self.sightings(&evidence);
        let named = evidence.ops.iter().map(|&op| self.index.op(op)).map(|op| (op.call, op.index));
        let mut anomaly = Anomaly::naming(kind, evidence.words, named);
        witness::fill(self.index, &mut anomaly.witness, &evidence.ops, &evidence.messages);
        let key = evidence.cycle.is_empty().then(|| self.index.keys.word(key).into());
        self.report.add(Anomaly { key, is_loss: LOSSES.contains(&kind), cycle: evidence.cycle, sightings, ..anomaly });
    }

    /// Counts something that Kafka's transactions allow.
    pub fn allow(&mut self, kind: &'static str, key: u32) {
        if self.is_wanted(key) {
            *self.allowed.entry(kind).or_default() += 1;
        }
    }

    fn sightings(&self, evidence: &Evidence) -> Vec<Sighting> {
        let index = self.index;
        let sighting = |op: u32, seen, offset, message| Sighting {
            op: index.op(op).index,
            seen,
            offset,
            message: index.value_in_words(message),
        };
        let mut all = Vec::new();
        // A cycle has several keys, and its edges say it all.
        for &op in evidence.ops.iter().sorted().dedup().filter(|_| evidence.cycle.is_empty()) {
            for (seen, records) in [(Seen::Sent, index.sent.of(op)), (Seen::Polled, index.polled.of(op))] {
                let records = records.unique().map(|record| index.record(record));
                for record in records.filter(|record| evidence.messages.contains(&record.message)) {
                    all.push(sighting(op, seen, record.offset().or(index.offset_of(record.message)), record.message));
                }
            }
        }
        let missed = evidence.missed.zip(evidence.ops.last());
        all.extend(missed.map(|(message, &op)| sighting(op, Seen::Missed, index.offset_of(message), message)));
        all
    }

    pub fn into_report(mut self) -> Report {
        for (kind, count) in self.counts {
            self.report.summary.count(kind, count);
            self.report.note_unlisted(kind, count);
        }
        self.allowed.iter().for_each(|(kind, &count)| self.report.summary.count(kind, count));
        if !self.allowed.is_empty() {
            let kinds = self.allowed.keys().join(" and ");
            self.report
                .note(format!("transactions' sends interleave, which Kafka allows; the figures count that as {kinds}"));
        }
        self.report
    }
}
