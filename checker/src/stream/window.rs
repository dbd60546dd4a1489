//! The operations of one key that still matter, and the value that the others left.
//!
//! Any start of a linearization can be fixed for good, and its operations replaced by that value: an order
//! of the rest then completes an order of all. Fixing too much can only make a later window fail, and
//! a window that fails proves nothing.

use super::context::{Attempt, Conclusion, Context, LookError};
use crate::history::{Datum, Entry, NEVER, Outcome};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Window {
    start: Datum,
    unsettled: Vec<Entry>,
    /// Old writes of unknown outcome that nobody has seen. They are tried only when the rest fail.
    parked: Vec<Entry>,
    /// The settled operations had ended before this position.
    cut: u32,
    /// The calls of operations that were settled although they were still open.
    assumed: BTreeSet<u32>,
    /// The least number of operations to leave unsettled.
    pub margin: usize,
}

/// What is new to a key, in the order of the invocations.
#[derive(Default)]
pub(super) struct NewOps<'e> {
    pub ended: Vec<&'e Entry>,
    pub open: Vec<&'e Entry>,
}

impl Window {
    pub fn new(margin: usize, context: &Context) -> Box<Window> {
        Box::new(Window { start: context.model.initial(), margin, ..Window::default() })
    }

    /// Whether an operation that was settled while it was open has ended in a way that may not allow that.
    pub fn assumed_too_much(&self, new_ops: &NewOps) -> bool {
        new_ops.ended.iter().any(|entry| entry.outcome != Outcome::Info && self.assumed.contains(&entry.call))
    }

    /// Judges the window with the new operations. Returns `None` if there is nothing to judge.
    pub fn try_with<'e>(&'e self, new_ops: &NewOps<'e>, context: &Context) -> Result<Option<Attempt<'e>>, LookError> {
        let is_new = |entry: &&Entry| !self.assumed.contains(&entry.call);
        let (mut old_open, open): (Vec<&Entry>, Vec<&Entry>) =
            new_ops.open.iter().copied().filter(is_new).partition(|entry| entry.call < self.cut);
        let recent_open = old_open.split_off(old_open.len().saturating_sub(context.tuning.recent_unknowns));
        let ended = new_ops.ended.iter().copied().filter(is_new);
        let likely: Vec<&Entry> = self.unsettled.iter().chain(ended).chain(open).chain(recent_open).collect();
        if likely.is_empty() {
            return Ok(None);
        }
        let attempt = context.try_from(&self.start, likely)?;
        if !matches!(attempt.conclusion, Conclusion::Invalid { .. }) || (self.parked.is_empty() && old_open.is_empty())
        {
            return Ok(Some(attempt));
        }
        context
            .try_from(&self.start, attempt.entries.into_iter().chain(&self.parked).chain(old_open).collect())
            .map(Some)
    }

    /// The next window, given an order of the entries of this one's attempt, and whether those include the parked ones.
    /// The attempt borrows this window, so [`Window::apply`] adds what the next takes over from it.
    pub fn settle(&self, entries: &[&Entry], order: &[u32], context: &Context) -> (Window, bool) {
        let entry = |&position: &u32| entries[position as usize];
        let cut = safe_cut(entries, order, self.cut, context).max(self.cut);
        let is_before_cut = |entry: &&Entry| if entry.is_ok() { entry.ret } else { entry.call } < cut;
        let before_cut = order.iter().map(entry).take_while(is_before_cut).count();
        let (settled, unsettled) = order.split_at(before_cut.min(order.len().saturating_sub(self.margin)));

        let mut unpacker = context.names.unpacker();
        let start = context.model.value_after(&self.start, settled.iter().rev().map(|at| unpacker.unpack(entry(at))));
        let is_in_attempt = |entry: &Entry| entries.binary_search_by_key(&entry.call, |tried| tried.call).is_ok();

        let mut next = Window { start, cut, margin: self.margin, ..Window::default() };

        let mut placements = vec![Placement::Unordered; entries.len()];
        settled.iter().for_each(|&position| placements[position as usize] = Placement::Settled);
        unsettled.iter().for_each(|&position| placements[position as usize] = Placement::Unsettled);
        let mut old_unknowns = 0;
        for (&entry, placement) in entries.iter().zip(placements).rev() {
            let mut may_yet_write =
                || entry.outcome == Outcome::Info && context.model.effect(&unpacker.unpack(entry)).writes.is_some();
            match placement {
                Placement::Settled if entry.is_open() => _ = next.assumed.insert(entry.call),
                // Each look is given the open ones afresh.
                _ if entry.is_open() => {}
                Placement::Unsettled => next.unsettled.push(entry.clone()),
                Placement::Unordered if may_yet_write() => {
                    old_unknowns += usize::from(entry.call < cut);
                    let is_recent = old_unknowns <= context.tuning.recent_unknowns;
                    if is_recent { &mut next.unsettled } else { &mut next.parked }.push(entry.clone());
                }
                Placement::Settled | Placement::Unordered => {}
            }
        }
        next.unsettled.reverse();
        (next, self.parked.first().is_some_and(is_in_attempt))
    }

    pub fn apply(mut self, (next, replaces_parked): (Window, bool)) -> Box<Window> {
        self.assumed.extend(next.assumed);
        if replaces_parked {
            self.parked.clear();
        }
        self.parked.extend(next.parked);
        Box::new(Window { assumed: self.assumed, parked: self.parked, ..next })
    }
}

#[derive(Clone, Copy)]
enum Placement {
    Settled,
    Unsettled,
    /// It failed, says nothing, or is a write that nobody has seen.
    Unordered,
}

/// A position such that the order of what ended before it is unlikely to matter again: a read or a blind
/// write lies wholly between it and everything that is open, and so does whatever overlaps that.
fn safe_cut(entries: &[&Entry], order: &[u32], last_cut: u32, context: &Context) -> u32 {
    let awaited = &entries[entries.len().saturating_sub(context.tuning.patience)..];
    // One from before the last cut has been given up on already.
    let horizon =
        awaited.iter().find(|entry| entry.is_open() && entry.call >= last_cut).map_or(NEVER, |entry| entry.call);
    let mut unpacker = context.names.unpacker();
    let mut pins_the_value = |entry: &Entry| {
        let op = unpacker.unpack(entry);
        let effect = context.model.effect(&op);
        effect.observes.is_some() || (effect.writes.is_some() && !effect.appends)
    };
    let mut ended = order.iter().map(|&at| entries[at as usize]).filter(|entry| entry.is_ok() && entry.ret < horizon);
    let Some(anchor) = ended.rfind(|entry| pins_the_value(entry)) else { return 0 };
    entries.iter().find(|entry| entry.is_ok() && entry.ret >= anchor.call).map_or(0, |entry| entry.call)
}
