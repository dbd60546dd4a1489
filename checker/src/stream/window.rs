//! The operations of one key that still matter, and the value that the others left.
//!
//! Any start of a linearization can be fixed for good, and its operations replaced by that value: an order
//! of the rest then completes an order of all. Fixing too much can only make a later window fail, and
//! a window that fails proves nothing.

use super::context::{Context, Setback, Trial};
use crate::history::{End, Entry, NEVER, Packed};
use crate::{Operation, Verdict};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Window {
    /// `None` while nothing is settled.
    start: Option<Packed>,
    unsettled: Vec<Entry>,
    /// Old writes of unknown outcome that nobody has seen. They are tried only when the rest fail.
    parked: Vec<Entry>,
    /// The settled operations had ended before this position.
    cut: u32,
    /// The calls of operations that were settled although they were still open.
    assumed: BTreeSet<u32>,
    /// The least number of operations to leave unsettled.
    margin: usize,
}

/// What is new to a key.
#[derive(Default)]
pub(super) struct News<'e> {
    pub ended: Vec<&'e Entry>,
    pub open: Vec<&'e Entry>,
}

impl Window {
    pub fn with_margin(margin: usize) -> Window {
        Window { margin, ..Window::default() }
    }

    pub fn margin(&self) -> usize {
        self.margin
    }

    /// Whether an operation that was settled while it was open has ended in a way that may not allow that.
    pub fn assumed_too_much(&self, news: &News) -> bool {
        news.ended.iter().any(|entry| entry.end != End::Info && self.assumed.contains(&entry.call))
    }

    /// Judges the window with the news. `None` if there is nothing to judge.
    pub fn try_with<'e>(&'e self, news: &News<'e>, context: &Context) -> Result<Option<Trial<'e>>, Setback> {
        let is_new = |entry: &&Entry| !self.assumed.contains(&entry.call);
        let (mut old_open, open): (Vec<&Entry>, Vec<&Entry>) =
            news.open.iter().copied().filter(is_new).partition(|entry| entry.call < self.cut);
        old_open.sort_unstable_by_key(|entry| entry.call);
        let recent_open = old_open.split_off(old_open.len().saturating_sub(context.tuning.recent_unknowns));
        let ended = news.ended.iter().copied().filter(is_new);
        let likely: Vec<&Entry> = self.unsettled.iter().chain(ended).chain(open).chain(recent_open).collect();
        if likely.is_empty() {
            return Ok(None);
        }
        let start = || self.start.as_ref().map(Packed::unpack);
        let trial = context.try_from(start(), likely)?;
        if trial.report.verdict != Verdict::Invalid || (self.parked.is_empty() && old_open.is_empty()) {
            return Ok(Some(trial));
        }
        context.try_from(start(), trial.entries.into_iter().chain(&self.parked).chain(old_open)).map(Some)
    }

    /// What a valid trial of this window leaves of it.
    pub fn settle(&self, trial: &Trial, context: &Context) -> Settlement {
        let ops = &trial.part.operations;
        let order = &trial.report.keys[0].linearization;
        let ordered = || order.iter().map(|&position| &ops[position as usize]);
        let cut = safe_cut(ops, ordered(), context).max(self.cut);
        let before_cut = ordered().take_while(|op| if op.output().is_some() { op.ret } else { op.call } < cut).count();
        let (settled, unsettled) = order.split_at(before_cut.min(order.len().saturating_sub(self.margin)));

        let mut fates: Vec<Fate> = ops.iter().map(|op| Fate::outside_the_order(op, context)).collect();
        settled.iter().for_each(|&position| fates[position as usize] = Fate::Settled);
        unsettled.iter().for_each(|&position| fates[position as usize] = Fate::Unsettled);
        let mut old_unknowns = 0;
        let mut next = Settlement { cut, ..Settlement::default() };
        for (&entry, fate) in trial.entries.iter().zip(fates).rev() {
            match fate {
                Fate::Settled if entry.is_open() => next.assumed.push(entry.call),
                // Each look is given the open ones afresh.
                _ if entry.is_open() => {}
                Fate::Unseen if entry.call < cut && old_unknowns >= context.tuning.recent_unknowns => {
                    next.parked.push(entry.clone());
                }
                Fate::Unseen | Fate::Unsettled => {
                    old_unknowns += usize::from(fate == Fate::Unseen && entry.call < cut);
                    next.unsettled.push(entry.clone());
                }
                Fate::Settled | Fate::Irrelevant => {}
            }
        }
        let is_in_trial = |entry: &Entry| trial.entries.binary_search_by_key(&entry.call, |tried| tried.call).is_ok();
        next.replaces_parked = self.parked.first().is_some_and(is_in_trial);
        let start = self.start.as_ref().map(Packed::unpack);
        let settled = settled.iter().map(|&position| &ops[position as usize]);
        next.start = Packed::of(context.model.value_after(start, settled));
        next
    }

    pub fn apply(&mut self, settlement: Settlement) {
        self.start = Some(settlement.start);
        self.cut = settlement.cut;
        self.unsettled = settlement.unsettled;
        self.assumed.extend(settlement.assumed);
        if settlement.replaces_parked {
            self.parked.clear();
        }
        self.parked.extend(settlement.parked);
    }
}

/// A change to a window. The trial that it comes from borrows the window, and so cannot make it.
#[derive(Default)]
pub(super) struct Settlement {
    start: Packed,
    cut: u32,
    unsettled: Vec<Entry>,
    assumed: Vec<u32>,
    parked: Vec<Entry>,
    replaces_parked: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Settled,
    Unsettled,
    /// A write that may yet take effect.
    Unseen,
    /// It failed, or says nothing.
    Irrelevant,
}

impl Fate {
    fn outside_the_order(op: &Operation, context: &Context) -> Fate {
        let may_yet_write = op.outcome == crate::Outcome::Info && context.model.effect(op).writes.is_some();
        if may_yet_write { Fate::Unseen } else { Fate::Irrelevant }
    }
}

/// A position such that the order of what ended before it is unlikely to matter again: a read or a blind
/// write lies wholly between it and everything that is open, and so does whatever overlaps that.
fn safe_cut<'o>(ops: &[Operation], ordered: impl DoubleEndedIterator<Item = &'o Operation>, context: &Context) -> u32 {
    let awaited = &ops[ops.len().saturating_sub(context.tuning.patience)..];
    let horizon = awaited.iter().find(|op| op.ret == NEVER).map_or(NEVER, |op| op.call);
    let is_anchor =
        |op: &&Operation| op.output().is_some() && op.ret < horizon && context.model.effect(op).pins_the_value();
    let Some(anchor) = ordered.rev().find(is_anchor) else { return 0 };
    ops.iter().find(|op| op.output().is_some() && op.ret >= anchor.call).map_or(0, |op| op.call)
}
