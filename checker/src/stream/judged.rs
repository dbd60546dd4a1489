//! What a stream ends with, and which operations of a long history are worth showing.

use super::by_key::ByKey;
use super::key_state::{KeyState, Refutation};
use super::spooled::Spooled;
use crate::history::{Annotation, Builder, Entry, History, Result, in_order};
use crate::report::{Report, allow_for_gap};
use itertools::Itertools;
use std::borrow::Cow;
use std::ops::RangeInclusive;

/// The overview has the operations that this many anomalies of each kind name.
const NAMED: usize = 2000;
/// It has the surroundings of this many anomalies of each kind.
const SURROUNDED: usize = 10;
/// Of the witnesses of those, it has this many of the last operations.
const MOST_OF_A_WITNESS: usize = 100;
/// The events on each side of a moment that matters.
const REACH: u32 = 300;
/// A key with no more operations is fetched whole.
const SMALL_KEY: u32 = 2000;
/// Stretches that are spread evenly over the history.
const SAMPLES: u32 = 10;
/// The operations that no anomaly names may take this much memory.
const MOST_WEIGHT: usize = 12 << 20;
/// The long lists of transactions and collections take ten times as much once unpacked.
const MOST_WEIGHT_OF_LISTS: usize = 3 << 20;

/// The verdict on a history that was checked as it was read.
#[non_exhaustive]
pub struct Judged {
    /// The verdict.
    pub report: Report,
    /// The history in which the anomalies' witnesses lie, with the input's warnings. Unless
    /// [it is whole](Judged::is_whole), it holds no other operations and no annotations.
    pub history: History,
    /// The time that went to checking, and not to parsing.
    pub seconds: f64,
    pub(super) archive: Option<Archive>,
}

/// Where all of a long history is kept.
pub(super) struct Archive {
    /// This holds all that is not spooled, in packed form.
    builder: Builder,
    spooled: Spooled,
    /// The calls of the operations that anomalies name, and of those whose surroundings matter.
    named: Vec<u32>,
    surrounded: Vec<u32>,
}

impl Judged {
    /// The result for a long history, of which only the operations that witnesses need are unpacked.
    pub(super) fn archived(mut report: Report, builder: Builder, spooled: Spooled, seconds: f64) -> Judged {
        allow_for_gap(&mut report, builder.gap.as_deref());
        let (calls, by_key) = (report.anomalies.iter().flat_map(|anomaly| anomaly.witness.calls()), spooled.by_key());
        let refutations = by_key.iter().flat_map(|by_key| &by_key.keys).filter_map(|key| key.status.refutation());
        let witnessed = spooled.sequence(&builder).fetch(calls);
        let operations =
            builder.names.operations(in_order(refutations.flat_map(|found| &found.evidence).chain(&witnessed)));
        let blank = by_key.map(|by_key| by_key.model.part(Vec::new())).unwrap_or_default();
        let history = History { operations, warnings: builder.warnings(), ..blank };

        let by_kind = report.anomalies.iter().into_group_map_by(|anomaly| &anomaly.kind);
        let first =
            |count| by_kind.values().flat_map(move |alike| alike.iter().take(count).map(|one| &one.witness.named));
        let proofs = by_kind.values().flat_map(|alike| alike.iter().take(SURROUNDED));
        let proofs = proofs.flat_map(|one| one.witness.calls().sorted_unstable().rev().take(MOST_OF_A_WITNESS));
        let named = first(NAMED).flatten().copied().chain(proofs).collect();
        // Lists weigh so much that there is room only for the surroundings of each anomaly's last operation.
        let each = if by_key.is_some() { usize::MAX } else { 1 };
        let surrounded = first(SURROUNDED).flat_map(|calls| calls.iter().rev().take(each)).copied().collect();
        Judged { report, history, seconds, archive: Some(Archive { builder, spooled, named, surrounded }) }
    }

    /// Whether [`Judged::history`] holds every operation.
    pub fn is_whole(&self) -> bool {
        self.archive.is_none()
    }

    /// The annotations whose `f` is wanted.
    pub fn annotations(&self, wanted: impl Fn(&str) -> bool) -> Result<Vec<Annotation>> {
        let spool = self.archive.as_ref().and_then(|archive| archive.spooled.spool());
        let mut all = spool.map_or(Ok(Vec::new()), |spool| spool.annotations(0, &wanted))?;
        let held = self.archive.as_ref().map_or(&self.history.annotations, |archive| &archive.builder.annotations);
        all.extend(held.iter().filter(|note| wanted(&note.f)).cloned());
        Ok(all)
    }

    /// The whole history if that is at hand. Otherwise it is the operations around the anomalies and around
    /// the events at these positions, a sample of the rest, and the annotations whose `f` is wanted.
    pub fn overview(&self, moments: &[usize], wanted: impl Fn(&str) -> bool) -> Result<Cow<'_, History>> {
        let Some(archive) = &self.archive else { return Ok(Cow::Borrowed(&self.history)) };
        let operations = archive.builder.names.operations(in_order(&archive.overview(moments)?));
        let (annotations, warnings) = (self.annotations(wanted)?, self.history.warnings.clone());
        Ok(Cow::Owned(History { operations, annotations, warnings, ..History::default() }))
    }
}

impl Archive {
    /// What the anomalies name, their keys, what ran beside them and at `moments`, and a sample of the rest.
    fn overview(&self, moments: &[usize]) -> Result<Vec<Entry>> {
        let samples = (0..SAMPLES).map(|sample| self.builder.events / SAMPLES * sample + REACH);
        let moments = self.surrounded.iter().copied().chain(moments.iter().map(|&moment| moment as u32)).chain(samples);
        let (named, nearby) = (Moments::new(self.named.iter().copied(), 0), Moments::new(moments, REACH));
        let mut room = if self.spooled.by_key().is_some() { MOST_WEIGHT } else { MOST_WEIGHT_OF_LISTS };
        let mut keeps = |entry: &Entry, is_whole: bool| {
            let fits = (is_whole || nearby.reach(&(entry.call..=entry.call))) && room > 0;
            room = room.saturating_sub(if fits { entry.weight() } else { 0 });
            fits || named.reach(&(entry.call..=entry.call))
        };
        let matters = |calls: &RangeInclusive<u32>| nearby.reach(calls) || named.reach(calls);
        let around = self.spooled.sequence(&self.builder).around(matters);
        let mut entries: Vec<Entry> = around.filter(|entry| keeps(entry, false)).map(Cow::into_owned).collect();
        let Some(ByKey { keys, spool, .. }) = self.spooled.by_key() else { return Ok(entries) };

        let is_surrounded =
            |found: &Refutation| found.anomaly.witness.named.iter().any(|call| self.surrounded.contains(call));
        let is_whole = |key: &&KeyState| key.ops <= SMALL_KEY && key.status.refutation().is_some_and(is_surrounded);
        for key in keys.iter().filter(is_whole).chain(keys.iter().filter(|key| !is_whole(key))) {
            let is_whole = is_whole(&key);
            let wanted = |calls: &RangeInclusive<u32>| is_whole || matters(calls);
            let keep = |block: Vec<Entry>| entries.extend(block.into_iter().filter(|entry| keeps(entry, is_whole)));
            spool.each_block(key.newest, wanted, keep)?;
        }
        Ok(entries)
    }
}

/// Some positions among the events, in order, and how far to each side of them their surroundings go.
struct Moments(Vec<u32>, u32);

impl Moments {
    fn new(moments: impl Iterator<Item = u32>, reach: u32) -> Moments {
        Moments(moments.sorted_unstable().collect(), reach)
    }

    fn reach(&self, positions: &RangeInclusive<u32>) -> bool {
        let first = self.0.partition_point(|moment| moment.saturating_add(self.1) < *positions.start());
        self.0.get(first).is_some_and(|moment| moment.saturating_sub(self.1) <= *positions.end())
    }
}
