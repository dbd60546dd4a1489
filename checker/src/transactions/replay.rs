//! Runs transactions on lists in a serial order in one pass, holding only those that are running.
//!
//! A transaction takes effect when it completes, unless one that completes earlier needs it to. What must come before
//! it is plain from the longest reads: the appends up to its own place in each list, and the reads that its appends
//! would spoil. `apply` alone decides whether the order that results is right.

use super::outlines::{Key, Outline, Step};
use crate::history::{Datum, Items, NEVER};
use foldhash::HashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A place in [`Replay::running`], which is used again once its transaction has taken effect.
type Slot = u32;

struct List<'l> {
    length: u32,
    /// The element that the longest read has next, and those after it.
    next: Option<Datum>,
    to_come: Items<'l>,
    /// The reads of the running transactions that will succeed, each with its length, and their appends.
    reads: Vec<(Slot, u32)>,
    appends: Vec<(Slot, Datum)>,
}

#[derive(Default)]
struct Replay<'l> {
    keys: Vec<List<'l>>,
    running: Vec<Option<Outline>>,
    free: Vec<Slot>,
    /// The transactions of unknown outcome, by their appends. One that nobody sees stays for good.
    unknown: HashMap<(u32, Datum), Slot>,
    /// The completions to come, the earliest first.
    completions: BinaryHeap<Reverse<(u32, Slot)>>,
    /// The transactions that must take effect now, each after the next.
    waiting: Vec<Slot>,
    reads_anothers_write: bool,
}

/// Returns `None` unless it finds an order that keeps real time. Otherwise it says whether any transaction reads
/// another's write.
pub(super) fn replay<'l>(
    keys: impl Iterator<Item = &'l Key>,
    mut outlines: impl Iterator<Item = Outline>,
) -> Option<bool> {
    let mut replay = Replay { keys: keys.map(List::new).collect(), ..Replay::default() };
    outlines.try_for_each(|outline| replay.begin(outline))?;
    replay.complete_before(NEVER).map(|()| replay.reads_anothers_write)
}

impl<'l> List<'l> {
    fn new(key: &'l Key) -> List<'l> {
        let mut to_come = key.elements();
        let next = to_come.next().map(Datum::of_packed);
        List { length: 0, next, to_come, reads: Vec::new(), appends: Vec::new() }
    }

    /// Returns `None` unless the step does what the history says. Once the list has grown past its longest read, no
    /// read has its length.
    fn apply(&mut self, step: &Step) -> Option<()> {
        match step {
            Step::Length(length) => (*length == self.length).then_some(()),
            Step::Read(_) => None,
            Step::Write(value) => {
                self.length += 1;
                let next = std::mem::replace(&mut self.next, self.to_come.next().map(Datum::of_packed));
                next.is_none_or(|next| next == *value).then_some(())
            }
        }
    }

    /// The element that must be appended before this step, which is the first of its transaction on this key.
    fn awaited(&self, step: &Step) -> Option<&Datum> {
        self.next.as_ref().filter(|&next| match step {
            Step::Length(length) => *length > self.length,
            Step::Write(value) | Step::Read(value) => value != next,
        })
    }

    /// Another transaction that has yet to read the list as it is now.
    fn earlier_read(&self, own: Slot) -> Option<Slot> {
        self.reads.iter().find(|&&(slot, length)| slot != own && length == self.length).map(|&(slot, _)| slot)
    }

    fn forget(&mut self, own: Slot) {
        self.reads.retain(|&(slot, _)| slot != own);
        self.appends.retain(|&(slot, _)| slot != own);
        // A list that has reached its longest read is seldom used again.
        if self.next.is_none() && self.reads.is_empty() && self.appends.is_empty() {
            (self.reads, self.appends) = Default::default();
        }
    }
}

impl Replay<'_> {
    fn begin(&mut self, outline: Outline) -> Option<()> {
        self.complete_before(outline.call)?;
        let slot = self.free.pop().unwrap_or_else(|| {
            self.running.push(None);
            self.running.len() as Slot - 1
        });
        for &(number, ref step) in &outline.steps {
            let key = &mut self.keys[number as usize];
            let is_first = key.appends.last().is_none_or(|&(other, _)| other != slot);
            match step {
                Step::Length(length) if is_first => key.reads.push((slot, *length)),
                Step::Length(_) | Step::Read(_) => {}
                Step::Write(value) if outline.ret == NEVER => _ = self.unknown.insert((number, value.clone()), slot),
                Step::Write(value) => key.appends.push((slot, value.clone())),
            }
        }
        self.completions.extend((outline.ret != NEVER).then_some(Reverse((outline.ret, slot))));
        self.running[slot as usize] = Some(outline);
        Some(())
    }

    fn complete_before(&mut self, moment: u32) -> Option<()> {
        while let Some(&Reverse((ret, slot))) = self.completions.peek().filter(|next| next.0.0 < moment) {
            self.completions.pop();
            if self.running[slot as usize].as_ref().is_some_and(|outline| outline.ret == ret) {
                self.take_effect(slot)?;
            }
        }
        Some(())
    }

    fn take_effect(&mut self, slot: Slot) -> Option<()> {
        self.waiting.push(slot);
        while let Some(&slot) = self.waiting.last() {
            match self.predecessor(slot) {
                // Only a cycle makes a chain longer than all that is running.
                Some(_) if self.waiting.len() > self.running.len() => return None,
                Some(earlier) => self.waiting.push(earlier),
                None => {
                    self.waiting.pop();
                    self.apply(slot)?;
                }
            }
        }
        Some(())
    }

    fn appender(&self, key: u32, element: &Datum) -> Option<Slot> {
        let known = self.keys[key as usize].appends.iter().find(|(_, value)| value == element).map(|&(slot, _)| slot);
        known.or_else(|| self.unknown.get(&(key, element.clone())).copied())
    }

    fn predecessor(&self, slot: Slot) -> Option<Slot> {
        let steps = &self.running[slot as usize].as_ref()?.steps;
        steps.iter().find_map(|(number, step)| {
            let key = &self.keys[*number as usize];
            let is_first =
                || steps.iter().find(|(other, _)| other == number).is_some_and(|(_, first)| std::ptr::eq(first, step));
            let append = key
                .awaited(step)
                .and_then(|element| self.appender(*number, element))
                .filter(|&other| other != slot && is_first());
            append.or_else(|| matches!(step, Step::Write(_)).then(|| key.earlier_read(slot))?)
        })
    }

    fn apply(&mut self, slot: Slot) -> Option<()> {
        let Outline { ret, steps, .. } = self.running[slot as usize].take()?;
        self.free.push(slot);
        for (key, step) in &steps {
            if let (NEVER, Step::Write(value)) = (ret, step) {
                self.unknown.remove(&(*key, value.clone()));
            }
        }
        let finds_elements =
            |(key, step): &(u32, Step)| matches!(step, Step::Length(_)) && self.keys[*key as usize].length > 0;
        self.reads_anothers_write |= steps.iter().any(finds_elements);
        steps.iter().try_for_each(|(key, step)| {
            let key = &mut self.keys[*key as usize];
            key.forget(slot);
            key.apply(step)
        })
    }
}
