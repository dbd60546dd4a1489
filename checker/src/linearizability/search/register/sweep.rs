//! Carries the possible states from event to event.

use super::frontier::{Frontier, State};
use super::timeline::{Event, Kind, Move, Slots, Timeline, Val, each};
use crate::linearizability::datatype::{RegisterOp, Versioned};
use crate::options::{Budget, Exhausted};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// Keeps a trail and checkpoints, to give a linearization and to go back.
    Traced,
    Plain,
    /// Merges states that differ only in their pools, so it can prove only "invalid".
    Merging,
}

const START: u32 = u32::MAX;
const CHECKPOINT_EVERY: usize = 32;

/// A move, and the place of the one before it.
type Step = (Move, u32);

pub(super) struct Sweep {
    pub timeline: Timeline,
    pub states: Vec<State>,
    /// No state has been dropped for want of width.
    pub is_exact: bool,
    mode: Mode,
    trail: Vec<Step>,
    /// Each checkpoint has its cursor, `is_exact`, the length of the trail, and the states.
    checkpoints: Vec<(usize, bool, usize, Vec<State>)>,
    /// The number of states that the checkpoints hold.
    checkpointed: usize,
    /// The states in which the completing operation has taken effect, and those on the way there.
    settled: Frontier,
    underway: Frontier,
}

impl Sweep {
    pub fn new(timeline: Timeline, mode: Mode, from_any_value: bool) -> Sweep {
        let spent: std::rc::Rc<[u32]> = vec![0; timeline.pools.len()].into();
        let start = State { value: 0, owed: 0, usable: 0, spent, spent_in_all: 0, unobserved: false, trail: START };
        let state = |value| State { value, ..start.clone() };
        // A value that nothing here mentions is no better than any other.
        let states = (0..if from_any_value { timeline.tokens.len() as Val } else { 1 }).map(state).collect();
        let (trail, checkpoints, settled, underway) = Default::default();
        Sweep { timeline, states, is_exact: true, mode, trail, checkpoints, checkpointed: 0, settled, underway }
    }

    /// Goes on to the event `until`, keeping at most `width` states. Returns false, with the cursor
    /// and the states as they were just before it, at a completion that no state allows.
    pub fn advance(&mut self, width: usize, until: usize, budget: &mut Budget) -> Result<bool, Exhausted> {
        while self.timeline.cursor < until {
            let cursor = self.timeline.cursor;
            let due = self.checkpoints.last().is_none_or(|(at, ..)| at + CHECKPOINT_EVERY <= cursor);
            if self.mode == Mode::Traced && due && self.states.len() <= 64 {
                self.checkpoints.push((cursor, self.is_exact, self.trail.len(), self.states.clone()));
                self.checkpointed += self.states.len();
            }
            let Event { kind, op, place } = self.timeline.events[cursor];
            match kind {
                Kind::Offer => {}
                Kind::Invoke => {
                    let op = self.timeline.ops[op as usize].op;
                    for state in &mut self.states {
                        state.owed |= Slots::from(op != RegisterOp::Read(state.value)) << place;
                        state.usable |= Slots::from(matches!(op, RegisterOp::Write(_))) << place;
                    }
                }
                Kind::Complete if self.complete(place as usize, width, budget)? => {}
                Kind::Complete => return Ok(false),
            }
            self.timeline.forward();
        }
        Ok(true)
    }

    /// Goes back to `event` or a little earlier.
    pub fn rewind(&mut self, event: usize) {
        let kept = self.checkpoints.partition_point(|(at, ..)| *at <= event);
        self.checkpointed -= self.checkpoints.drain(kept..).map(|(.., states)| states.len()).sum::<usize>();
        let (cursor, is_exact, trail, states) = self.checkpoints.last().expect("the first event has one");
        (self.is_exact, self.states) = (*is_exact, states.clone());
        self.trail.truncate(*trail);
        self.timeline.seek(*cursor);
    }

    fn complete(&mut self, slot: usize, width: usize, budget: &mut Budget) -> Result<bool, Exhausted> {
        let (bit, swaps, merge) = (1 << slot, self.timeline.all.swaps, self.mode == Mode::Merging);
        if self.states.iter().all(|state| (state.owed | state.usable) & bit == 0) {
            return Ok(true);
        }
        for state in &self.states {
            if state.owed & bit == 0 {
                self.settled.insert(State { usable: state.usable & !bit, ..state.clone() }, swaps, merge);
            }
            if (state.owed | state.usable) & bit != 0 {
                self.underway.insert(state.clone(), swaps, merge);
            }
        }
        let (wanted, mut expanded, mut layer) = (self.timeline.in_slot(slot).op.observes(), 0, Vec::new());
        while expanded < self.underway.len() {
            layer.extend((expanded..self.underway.len()).filter_map(|at| self.underway.get(at)).cloned());
            expanded = self.underway.len();
            self.is_exact &= keep_best(&mut layer, width.saturating_mul(2), |state| {
                (Some(state.value) != wanted, state.cost(swaps))
            });
            for state in layer.drain(..) {
                self.expand(&state, bit);
                let held = self.underway.len() + self.settled.len() + self.states.len();
                let bytes = held * (4 * size_of::<State>() + 4 * state.spent.len())
                    + self.checkpointed * size_of::<State>()
                    + self.trail.capacity() * size_of::<Step>();
                for _ in 0..=(std::mem::take(&mut self.underway.work) + std::mem::take(&mut self.settled.work)) / 64 {
                    budget.step(bytes)?;
                }
            }
        }
        drop(self.underway.drain());
        layer.extend(self.settled.drain());
        if layer.is_empty() {
            return Ok(false);
        }
        self.is_exact &= keep_best(&mut layer, width, |state| (false, state.cost(swaps)));
        self.states = layer;
        Ok(true)
    }

    /// Tries each write and `cas` that could come next, until the operation `goal` has taken effect.
    fn expand(&mut self, state: &State, goal: Slots) {
        // Of equal open operations only the first to complete need be tried, and a pool not at all.
        let swaps = state.owed & self.timeline.by_value[state.value as usize].swaps;
        let writes = if state.unobserved { 0 } else { state.usable };
        for slot in each(swaps | writes) {
            let op = *self.timeline.in_slot(slot);
            let rivals = match op.op {
                RegisterOp::Write(value) => writes & self.timeline.by_value[value as usize].writes,
                _ => swaps,
            };
            let mut rivals = each(rivals).map(|rival| self.timeline.in_slot(rival));
            if !rivals.any(|rival| rival.op == op.op && rival.ret < op.ret) {
                let needed = 1 << slot == goal || op.op.observes().is_some();
                if needed || self.is_wanted(state, op.op) {
                    let next =
                        State { owed: state.owed & !(1 << slot), usable: state.usable & !(1 << slot), ..state.clone() };
                    self.take(next, self.timeline.slots[slot], needed, goal);
                }
            }
        }
        for at in 0..self.timeline.pools.len() {
            let pool = &self.timeline.pools[at];
            let possible = state.spent[at] < pool.invoked
                && match pool.op {
                    RegisterOp::Write(value) => {
                        !state.unobserved && writes & self.timeline.by_value[value as usize].writes == 0
                    }
                    op => {
                        op.observes() == Some(state.value)
                            && !each(swaps).any(|slot| self.timeline.in_slot(slot).op == op)
                    }
                };
            if possible && self.is_wanted(state, pool.op) {
                let spent =
                    state.spent.iter().enumerate().map(|(pool, &count)| count + u32::from(pool == at)).collect();
                let member = pool.members[state.spent[at] as usize];
                self.take(State { spent, spent_in_all: state.spent_in_all + 1, ..state.clone() }, member, false, goal);
            }
        }
    }

    /// Whether anything could observe what `op` writes.
    fn is_wanted(&self, state: &State, op: RegisterOp) -> bool {
        let value = op.writes().expect("reads are never moves") as usize;
        let (open, pools) = (self.timeline.by_value[value], &self.timeline.pools_from[value]);
        state.owed & (open.reads | open.swaps) != 0
            || pools.iter().any(|&pool| state.spent[pool] < self.timeline.pools[pool].invoked)
    }

    /// `needed` says that the move is worth making even if nothing observes it.
    fn take(&mut self, mut state: State, id: u32, needed: bool, goal: Slots) {
        let is_seen;
        (state.value, state.owed, is_seen) = self.timeline.effect(id, state.owed);
        state.unobserved = !needed && !is_seen;
        let before = std::mem::replace(&mut state.trail, self.trail.len() as u32);
        let frontier = if (state.owed | state.usable) & goal == 0 { &mut self.settled } else { &mut self.underway };
        if frontier.insert(state, self.timeline.all.swaps, self.mode == Mode::Merging) && self.mode == Mode::Traced {
            self.trail.push((Move { event: self.timeline.cursor as u32, op: id }, before));
        }
    }

    /// Follows the trail of a state that reached the end.
    pub fn linearization(&self) -> Vec<u32> {
        let step = |at: u32| self.trail.get(at as usize);
        let backwards = std::iter::successors(step(self.states[0].trail), |&&(_, before)| step(before));
        let mut moves: Vec<Move> = backwards.map(|&(step, _)| step).collect();
        moves.reverse();
        self.timeline.linearization(&moves)
    }
}

/// Keeps the `width` states of the lowest rank, and returns whether that is all of them.
fn keep_best(states: &mut Vec<State>, width: usize, rank: impl Fn(&State) -> (bool, i64)) -> bool {
    let fits = states.len() <= width;
    if !fits {
        states.sort_by_cached_key(rank);
        states.truncate(width);
    }
    fits
}
