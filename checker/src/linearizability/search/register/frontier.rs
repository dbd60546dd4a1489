//! Sets of states in which none is plainly worse than another.

use super::timeline::{Slots, Val};
use foldhash::HashMap;
use std::rc::Rc;

#[derive(Clone)]
pub(super) struct State {
    pub value: Val,
    /// Open operations that have yet to take effect.
    pub owed: Slots,
    /// Open writes that still can. One that is not owed may instead have been overwritten unseen.
    pub usable: Slots,
    /// How many were taken from each pool.
    pub spent: Rc<[u32]>,
    pub spent_in_all: u32,
    /// The last write has not been observed, and is pointless unless a `cas` comes next.
    pub unobserved: bool,
    /// The last move, in the sweep's trail.
    pub trail: u32,
}

impl State {
    /// Totals do not do: each pool must be compared.
    fn dominates(&self, other: &State) -> bool {
        self.owed & !other.owed == 0
            && other.usable & !self.usable == 0
            && self.spent_in_all <= other.spent_in_all
            && (Rc::ptr_eq(&self.spent, &other.spent)
                || self.spent.iter().zip(&*other.spent).all(|(ours, theirs)| ours <= theirs))
    }

    /// A guess at how badly placed the state is, for sweeps that keep only a few.
    pub fn cost(&self, swaps: Slots) -> i64 {
        let count = |slots: Slots| i64::from(slots.count_ones());
        16 * i64::from(self.spent_in_all) + 2 * count(self.owed) + 2 * count(self.owed & swaps) - 3 * count(self.usable)
    }
}

const END: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct Frontier {
    /// A state is `None` once a better one has come. Each links to the last earlier one that it can be compared with.
    states: Vec<(Option<State>, u32)>,
    last: HashMap<(Val, bool, Slots), u32>,
    /// How many comparisons have been made.
    pub work: u64,
}

impl Frontier {
    pub fn len(&self) -> usize {
        self.states.len()
    }

    pub fn get(&self, at: usize) -> Option<&State> {
        self.states[at].0.as_ref()
    }

    /// Returns whether the state was worth keeping. With `merge`, states that differ only in their
    /// pools become one that has the best of each, which may be better than any that is possible.
    pub fn insert(&mut self, mut state: State, swaps: Slots, merge: bool) -> bool {
        // A `cas` that is owed is also an opportunity, so owing fewer is not plainly better.
        let last = self.last.entry((state.value, state.unobserved, state.owed & swaps)).or_insert(END);
        let (mut at, mut newer) = (*last, END);
        while at != END {
            self.work += 1;
            let (slot, before) = &mut self.states[at as usize];
            let (rival, before) = (slot.as_ref().expect("beaten states are unlinked"), *before);
            if rival.dominates(&state) {
                return false;
            }
            if merge && (rival.owed, rival.usable) == (state.owed, state.usable) {
                state.spent = state.spent.iter().zip(&*rival.spent).map(|(ours, theirs)| *ours.min(theirs)).collect();
                state.spent_in_all = state.spent.iter().sum();
                // The merged state may beat some that it has passed, but none can beat it.
                *slot = None;
            } else if state.dominates(rival) {
                *slot = None;
            } else {
                (newer, at) = (at, before);
                continue;
            }
            *(if newer == END { &mut *last } else { &mut self.states[newer as usize].1 }) = before;
            at = before;
        }
        self.states.push((Some(state), std::mem::replace(last, self.states.len() as u32)));
        true
    }

    pub fn drain(&mut self) -> impl Iterator<Item = State> {
        if self.last.capacity() > 256 + 8 * self.last.len() {
            self.last = HashMap::default();
        }
        self.last.clear();
        self.states.drain(..).filter_map(|(state, _)| state)
    }
}
