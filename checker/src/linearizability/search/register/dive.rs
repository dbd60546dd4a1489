//! A depth-first search, which finds an order of most valid histories in a few steps for each operation.
//!
//! It goes back only a little way, and so can prove only "valid". An operation of unknown outcome can be used once, and
//! may be needed much later, so it takes one only where it has got stuck without.

use super::timeline::{Event, Kind, Move, Pool, Slots, Timeline, Val, each};
use crate::linearizability::datatype::{RegisterOp, Versioned};
use foldhash::HashSet;

/// How many events it goes back before it turns to the pools. Each failure at one place doubles that.
const LEAST_RETREAT: usize = 16;
const MOST_RETREAT: usize = 1024;
/// It gives up after this many moves for each event, on average.
const MOVES_PER_EVENT: usize = 40;
const FIRST_MOVES: usize = 2000;
/// Once it has got further, it forgets its dead ends if they are more than this.
const MOST_DEAD_ENDS: usize = 256;

/// As the sweep's state, but without what has been taken from the pools.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct State {
    cursor: u32,
    value: Val,
    owed: Slots,
    usable: Slots,
    unobserved: bool,
}

/// A state at a completion, and the ways on from it that have yet to be tried.
struct Fork {
    state: State,
    /// The open operations that could come next. Those that are `likely` go first.
    likely: Slots,
    others: Slots,
    /// The completing write may have been overwritten unseen.
    may_pass: bool,
    next_pool: u32,
    /// The operation of the way that is being tried, and its pool if it has one.
    op: Option<u32>,
    pool: Option<u32>,
}

struct Dive<'t> {
    timeline: &'t mut Timeline,
    forks: Vec<Fork>,
    dead_ends: HashSet<State>,
    spent: Vec<u32>,
    /// The furthest completion that it has reached, and the furthest at which it may use the pools.
    furthest: usize,
    pools_until: Option<usize>,
}

/// The moves of an order, if it finds one. It leaves the timeline's cursor anywhere.
pub(super) fn dive(timeline: &mut Timeline) -> Option<Vec<Move>> {
    let spent = vec![0; timeline.pools.len()];
    let mut dive =
        Dive { timeline, forks: Vec::new(), dead_ends: HashSet::default(), spent, furthest: 0, pools_until: None };
    let mut state = State { cursor: 0, value: 0, owed: 0, usable: 0, unobserved: false };
    let (mut moves, mut retreat) = (0, LEAST_RETREAT);
    while let Some(stop) = dive.run_on(state) {
        moves += 1;
        (moves < FIRST_MOVES + MOVES_PER_EVENT * dive.furthest).then_some(())?;
        if stop.cursor as usize > dive.furthest {
            (dive.furthest, retreat) = (stop.cursor as usize, LEAST_RETREAT);
            if dive.dead_ends.len() > MOST_DEAD_ENDS {
                dive.dead_ends.clear();
            }
        }
        if dive.dead_ends.is_empty() || !dive.dead_ends.contains(&stop) {
            dive.fork(stop);
        }
        state = loop {
            if let Some(next) = dive.next_way() {
                break next;
            }
            let failed = dive.forks.pop()?.state;
            if dive.forks.last().is_some_and(|fork| fork.state.cursor as usize + retreat >= dive.furthest) {
                dive.dead_ends.insert(failed);
                continue;
            }
            // It tries the same stretch again with the pools, and after that a longer one.
            if dive.pools_until.replace(dive.furthest) == Some(dive.furthest) {
                retreat = Some(2 * retreat).filter(|&longer| longer <= MOST_RETREAT)?;
            }
            dive.dead_ends.clear();
            break failed;
        };
    }
    Some(dive.forks.iter().filter_map(|fork| Some(Move { event: fork.state.cursor, op: fork.op? })).collect())
}

impl Dive<'_> {
    /// Goes on to the next completion that needs a choice. Returns `None` at the end.
    fn run_on(&mut self, mut state: State) -> Option<State> {
        self.timeline.seek(state.cursor as usize);
        loop {
            let Event { kind, op, place } = *self.timeline.events.get(self.timeline.cursor)?;
            match kind {
                Kind::Offer => {}
                Kind::Invoke => {
                    let op = self.timeline.ops[op as usize].op;
                    state.owed |= Slots::from(op != RegisterOp::Read(state.value)) << place;
                    state.usable |= Slots::from(matches!(op, RegisterOp::Write(_))) << place;
                }
                Kind::Complete if (state.owed | state.usable) >> place & 1 == 0 => {}
                Kind::Complete => return Some(State { cursor: self.timeline.cursor as u32, ..state }),
            }
            self.timeline.forward();
        }
    }

    fn fork(&mut self, state: State) {
        let timeline = &*self.timeline;
        let slot = timeline.events[timeline.cursor].place as usize;
        let swaps = state.owed & timeline.by_value[state.value as usize].swaps;
        let possible = swaps | if state.unobserved { 0 } else { state.usable };
        let goal = timeline.in_slot(slot).op;
        let has_pools = self.pools_until >= Some(timeline.cursor);
        let (mut likely, mut others) = (0, 0);
        for other in each(possible) {
            let op = timeline.in_slot(other).op;
            let value = op.writes().expect("reads are never moves");
            let open = &timeline.by_value[value as usize];
            let is_seen = state.owed & (open.reads | open.swaps) != 0;
            // A `cas` may lose its chance to a write, so it goes first. Otherwise the shortest way to the goal does.
            let is_likely = match goal {
                RegisterOp::Write(_) => op.observes().is_some() || (other == slot && state.owed >> slot & 1 == 1),
                _ => other == slot || (goal.observes() == Some(value) && goal.observes() != Some(state.value)),
            };
            likely |= Slots::from(is_likely) << other;
            // A blind write that nothing open would see is of use only to the completion, or to a `cas` from a pool.
            others |= Slots::from(is_seen || other == slot || op.observes().is_some() || has_pools) << other;
        }
        let may_pass = state.owed >> slot & 1 == 0;
        self.forks.push(Fork { state, likely, others: others & !likely, may_pass, next_pool: 0, op: None, pool: None });
    }

    /// Takes back the last fork's way, and gives the state that its next leads to.
    fn next_way(&mut self) -> Option<State> {
        let fork = self.forks.last_mut()?;
        fork.pool.take().into_iter().for_each(|pool| self.spent[pool as usize] -= 1);
        let (timeline, mut state) = (&mut *self.timeline, fork.state);
        timeline.seek(state.cursor as usize);
        let goal = timeline.events[timeline.cursor].place as usize;
        if std::mem::take(&mut fork.may_pass) {
            fork.op = None;
            return Some(State { usable: state.usable & !(1 << goal), ..state });
        }
        let untried = if fork.likely != 0 { &mut fork.likely } else { &mut fork.others };
        let (id, is_needed) = if let Some(slot) = each(*untried).min_by_key(|&slot| timeline.in_slot(slot).ret) {
            *untried &= !(1 << slot);
            (state.owed, state.usable) = (state.owed & !(1 << slot), state.usable & !(1 << slot));
            (timeline.slots[slot], slot == goal || timeline.in_slot(slot).op.observes().is_some())
        } else {
            self.pools_until.filter(|&until| until >= timeline.cursor)?;
            let fits = |&pool: &usize| {
                let Pool { op, invoked, .. } = timeline.pools[pool];
                let open = &timeline.by_value[op.writes().expect("reads are never pooled") as usize];
                self.spent[pool] < invoked
                    && op.observes().map_or(!state.unobserved, |old| old == state.value)
                    && state.owed & (open.reads | open.swaps) != 0
            };
            let pool = (0..timeline.pools.len()).skip(fork.next_pool as usize).find(fits)?;
            (fork.next_pool, fork.pool) = (pool as u32 + 1, Some(pool as u32));
            self.spent[pool] += 1;
            (timeline.pools[pool].members[self.spent[pool] as usize - 1], false)
        };
        fork.op = Some(id);
        let is_seen;
        (state.value, state.owed, is_seen) = timeline.effect(id, state.owed);
        Some(State { unobserved: !is_needed && !is_seen, ..state })
    }
}
