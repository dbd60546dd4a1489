//! A depth-first search for any model, and what it needs to know of one.

use super::evidence::{STATES_SHOWN, dead_end, minimise};
use crate::history::NEVER;
use crate::linearizability::subhistory::{Describe, Finding, Timed};
use crate::options::{Budget, Exhausted};
use foldhash::HashMap;
use itertools::Itertools;
use std::hash::Hash;
use std::rc::Rc;

/// A model as the general search sees it.
pub(crate) trait StateMachine<T> {
    type State: Clone + Eq + Hash;

    fn initial(&self) -> Self::State;
    fn step(&self, state: &Self::State, op: &T) -> impl IntoIterator<Item = Self::State>;
    fn show(&self, state: &Self::State) -> String;

    /// Whether it changes no state in which it is legal, and so can be taken at once without branching.
    fn is_read_only(&self, _op: &T) -> bool {
        false
    }

    /// Whether the two have the same effect. Of two such open operations, only the first to complete is tried.
    fn interchangeable(&self, _one: &T, _other: &T) -> bool {
        false
    }

    /// Whether the operation makes the state before it irrelevant, as a `put` does.
    fn resets(&self, _op: &T) -> bool {
        false
    }

    /// False if, without a reset, no operations can lead from `state` to one that allows `read`.
    /// A machine that ever says so must also say which operations reset.
    fn can_lead_to(&self, _state: &Self::State, _read: &T) -> bool {
        true
    }

    /// False if the two always commute, as transactions on separate registers do.
    fn conflicts(&self, _one: &T, _other: &T) -> bool {
        true
    }

    /// Whether an explanation need name only one of the two. Equal states may differ in words.
    fn looks_the_same(&self, one: &Self::State, other: &Self::State) -> bool {
        one == other
    }

    /// What one state holds on the heap. That cannot be measured, so its printed length stands in for it.
    fn state_bytes(&self, state: &Self::State) -> usize {
        self.show(state).len()
    }

    /// The bytes that all the states share.
    fn shared_bytes(&self) -> usize {
        0
    }

    /// A hint to try other states first.
    fn is_unpromising(&self, _state: &Self::State) -> bool {
        false
    }
}

/// How many operations on the search looks for the next read and the next reset.
const LOOK_AHEAD: usize = 32;

/// An order, if there is one. This spends no time on saying why there is none.
pub(crate) fn order<T>(machine: &impl StateMachine<T>, ops: &[Timed<T>], budget: &Budget) -> Option<Vec<u32>> {
    Search::new(machine, ops, &Vec::from_iter(0..ops.len() as u32)).run(&mut budget.clone()).ok()?.ok()
}

pub(crate) fn decide<T>(machine: &impl StateMachine<T>, ops: &[Timed<T>], budget: &Budget, words: Describe) -> Finding {
    let all: Vec<u32> = (0..ops.len() as u32).collect();
    let mut stuck = match Search::new(machine, ops, &all).run(&mut budget.clone()) {
        Ok(Ok(order)) => return Finding::Order(order),
        Ok(Err(stuck)) => stuck,
        Err(exhausted) => return Finding::GaveUp(exhausted),
    };
    // Only reads can go: leaving out anything else could make an anomaly of its own.
    let before = |end: u32| {
        let matters = move |op: &Timed<T>| if machine.is_read_only(&op.op) { op.ret < end } else { op.call < end };
        all.iter().copied().filter(move |&id| matters(&ops[id as usize]))
    };
    // The look-ahead can give up on a read in orders that would have failed sooner anyway.
    let mut evidence = budget.for_evidence();
    while stuck.is_foreseen {
        let end = ops[stuck.op as usize].ret;
        match Search::new(machine, ops, &Vec::from_iter(before(end))).run(&mut evidence) {
            Ok(Err(sooner)) if ops[sooner.op as usize].ret < end => stuck = sooner,
            _ => break,
        }
    }
    let culprit = &ops[stuck.op as usize];
    let (reads, needed): (Vec<u32>, Vec<u32>) =
        before(culprit.ret + 1).partition(|&id| id != stuck.op && machine.is_read_only(&ops[id as usize].op));
    let with = |reads: &[u32]| needed.iter().chain(reads).copied().sorted().collect_vec();
    // Shrinking may cost about as much again as the search did.
    let (mut evidence, mut tries) = (budget.for_evidence().with_steps(stuck.steps + 1000), 0..24);
    let reads = minimise(reads, |reads| {
        tries.next().and(evidence.step(0).ok())?;
        let outcome = Search::new(machine, ops, &with(reads)).run(&mut evidence);
        Some(matches!(outcome, Ok(Err(again)) if again.op == stuck.op))
    });
    let witness: Vec<Timed<()>> = with(&reads).into_iter().map(|id| ops[id as usize].with(())).collect();
    let states = stuck.states.iter().map(|state| machine.show(state)).collect();
    Finding::Violation(Box::new(dead_end(&witness, culprit.id, machine.is_read_only(&culprit.op), states, words)))
}

/// The furthest that any order got.
struct Stuck<S> {
    op: u32,
    /// No order got as far as its completion: the look-ahead dropped them first.
    is_foreseen: bool,
    states: Vec<S>,
    steps: u64,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Point<S> {
    /// How many successful operations have completed.
    completed: u32,
    state: S,
    /// The open ones that have already taken effect, sorted.
    taken: Vec<u32>,
}

struct Frame<S> {
    point: Point<S>,
    /// The operations of unknown outcome that have taken effect, sorted.
    spent: Rc<[u32]>,
    /// The moves yet to try, the best last.
    moves: Vec<(u32, S)>,
    order_len: usize,
}

/// What is open just before one completion.
struct Moment {
    /// Successful operations, the first to complete first.
    open: Vec<u32>,
    /// How many of `Search::unknown` have been invoked.
    unknown: usize,
    /// The first read that has yet to be invoked. `resets` has every such reset until `horizon`.
    next_read: Option<u32>,
    resets: Vec<u32>,
    horizon: u32,
}

struct Search<'a, T, M: StateMachine<T>> {
    machine: &'a M,
    ops: &'a [Timed<T>],
    succeeded: Vec<u32>,
    unknown: Vec<u32>,
    invoked: usize,
    moments: Vec<Moment>,
    order: Vec<u32>,
    bytes: usize,
}

impl<'a, T, M: StateMachine<T>> Search<'a, T, M> {
    fn new(machine: &'a M, ops: &'a [Timed<T>], chosen: &[u32]) -> Self {
        let (succeeded, mut unknown): (Vec<u32>, Vec<u32>) = chosen.iter().partition(|&&id| ops[id as usize].is_ok());
        unknown.retain(|&id| !machine.is_read_only(&ops[id as usize].op));
        Search { machine, ops, succeeded, unknown, invoked: 0, moments: Vec::new(), order: Vec::new(), bytes: 0 }
    }

    /// Works out the next moment, when the search first gets there.
    fn add_moment(&mut self) {
        let op = |id: u32| &self.ops[id as usize];
        let mut open = self.moments.last().map_or(Vec::new(), |last| last.open[1..].to_vec());
        while let Some(&id) = self.succeeded.get(self.invoked)
            && open.first().is_none_or(|&first| op(id).call < op(first).ret)
        {
            open.insert(open.partition_point(|&other| op(other).ret < op(id).ret), id);
            self.invoked += 1;
        }
        let unknown = self.unknown.partition_point(|&id| op(id).call < op(open[0]).ret);
        self.bytes += 48 + 4 * open.len();
        let coming = [&self.succeeded[self.invoked..], &self.unknown[unknown..]];
        let horizon = coming.iter().filter_map(|ids| ids.get(LOOK_AHEAD)).map(|&id| op(id).call).min().unwrap_or(NEVER);
        let soon = || coming.iter().flat_map(|ids| ids.iter().take(LOOK_AHEAD).copied());
        let next_read = soon().find(|&id| self.machine.is_read_only(&op(id).op));
        let resets: Vec<u32> = soon().filter(|&id| self.machine.resets(&op(id).op)).collect();
        self.bytes += 48 + 4 * resets.len();
        self.moments.push(Moment { open, unknown, next_read, resets, horizon });
    }

    /// Takes every read that fits, and passes every completion that is settled. False at the end.
    fn settle(&mut self, point: &mut Point<M::State>) -> bool {
        let mut refused = Vec::new();
        while (point.completed as usize) < self.succeeded.len() {
            if point.completed as usize == self.moments.len() {
                self.add_moment();
            }
            let open = &self.moments[point.completed as usize].open;
            for &id in open {
                let op = &self.ops[id as usize].op;
                if self.machine.is_read_only(op)
                    && !refused.contains(&id)
                    && let Err(at) = point.taken.binary_search(&id)
                {
                    if self.machine.step(&point.state, op).into_iter().next().is_some() {
                        point.taken.insert(at, id);
                        self.order.push(id);
                    } else {
                        refused.push(id);
                    }
                }
            }
            let Ok(at) = point.taken.binary_search(&open[0]) else { return true };
            point.taken.remove(at);
            point.completed += 1;
        }
        false
    }

    /// A read that can no longer be satisfied from here, whatever comes before it.
    fn doomed_read(&self, point: &Point<M::State>, spent: &[u32]) -> Option<u32> {
        let (moment, op) = (&self.moments[point.completed as usize], |id: u32| &self.ops[id as usize]);
        let open = || moment.open.iter().copied().filter(|id| point.taken.binary_search(id).is_err());
        let unknown = || self.unknown[..moment.unknown].iter().copied().filter(|id| spent.binary_search(id).is_err());
        let resets = || {
            open().chain(unknown()).filter(|&id| self.machine.resets(&op(id).op)).chain(moment.resets.iter().copied())
        };
        let is_doomed = |&read: &u32| {
            let leads = |state: &M::State| self.machine.can_lead_to(state, &op(read).op);
            let rescues = |id| {
                op(id).call < op(read).ret
                    && self.machine.step(&point.state, &op(id).op).into_iter().any(|state| leads(&state))
            };
            op(read).ret < moment.horizon && !leads(&point.state) && !resets().any(rescues)
        };
        let reads = open().filter(|&id| self.machine.is_read_only(&op(id).op)).chain(moment.next_read);
        reads.filter(is_doomed).min_by_key(|&id| op(id).ret)
    }

    /// The first operation is about to complete. Those that no chain of conflicts links to it can wait.
    fn entangled_with_first(&self, mut waiting: Vec<u32>) -> Vec<u32> {
        let op = |id: u32| &self.ops[id as usize].op;
        let mut entangled = vec![waiting.remove(0)];
        let mut next = 0;
        while let Some(&linked) = entangled.get(next).filter(|_| !waiting.is_empty()) {
            entangled.extend(waiting.extract_if(.., |&mut id| self.machine.conflicts(op(linked), op(id))));
            next += 1;
        }
        // Of two that are interchangeable, the one that must complete sooner has to come first.
        entangled.sort_by_key(|&id| self.ops[id as usize].ret);
        entangled
    }

    fn moves(&self, point: &Point<M::State>, spent: &[u32]) -> Vec<(u32, M::State)> {
        let moment = &self.moments[point.completed as usize];
        let op = |id: u32| &self.ops[id as usize];
        let open = moment.open.iter().filter(|id| point.taken.binary_search(id).is_err());
        let unknown = self.unknown[..moment.unknown].iter().filter(|id| spent.binary_search(id).is_err());
        let mut candidates = self.entangled_with_first(open.chain(unknown).copied().collect());
        candidates.retain(|&id| !self.machine.is_read_only(&op(id).op));
        let mut moves: Vec<(u32, M::State)> = Vec::new();
        for id in candidates {
            if !moves.iter().any(|&(other, _)| self.machine.interchangeable(&op(id).op, &op(other).op)) {
                let next = self.machine.step(&point.state, &op(id).op).into_iter();
                moves.extend(next.filter(|next| op(id).is_ok() || *next != point.state).map(|next| (id, next)));
            }
        }
        moves.sort_by_key(|(_, state)| self.machine.is_unpromising(state));
        moves.reverse();
        moves
    }

    fn run(mut self, budget: &mut Budget) -> Result<Result<Vec<u32>, Stuck<M::State>>, Exhausted> {
        let mut visited: HashMap<Point<M::State>, Vec<Rc<[u32]>>> = HashMap::default();
        let (mut stack, mut furthest, mut states, mut steps) = (Vec::<Frame<M::State>>::new(), (0, 0), Vec::new(), 0);
        let (mut point, mut spent) =
            (Point { completed: 0, state: self.machine.initial(), taken: Vec::new() }, Rc::<[u32]>::from([]));
        let mut state_bytes = 0;
        while self.settle(&mut point) {
            if steps % 4096 == 4095 || (steps >= 64 && u64::is_power_of_two(steps)) {
                state_bytes = self.machine.state_bytes(&point.state);
            }
            steps += 1;
            budget.step(self.bytes + self.machine.shared_bytes())?;
            let doomed = self.doomed_read(&point, &spent);
            let obstacle = doomed.unwrap_or(self.moments[point.completed as usize].open[0]);
            let reach = (self.ops[obstacle as usize].ret, obstacle);
            if reach > furthest {
                (furthest, states) = (reach, Vec::new());
            }
            let is_shown = |shown: &M::State| self.machine.looks_the_same(shown, &point.state);
            if reach == furthest && states.len() <= STATES_SHOWN && !states.iter().any(is_shown) {
                states.push(point.state.clone());
            }
            // Having spent fewer of the operations of unknown outcome is never worse.
            if let Some(rivals) = doomed.is_none().then(|| visited.entry(point.clone()).or_default())
                && !rivals.iter().any(|rival| rival.iter().all(|id| spent.binary_search(id).is_ok()))
            {
                if rivals.len() > 64 {
                    budget.check_time()?;
                }
                rivals.push(spent.clone());
                self.bytes +=
                    3 * (size_of::<Point<M::State>>() + 24) + 128 + state_bytes + 4 * (point.taken.len() + spent.len());
                let moves = self.moves(&point, &spent);
                self.bytes += moves.len() * (size_of::<(u32, M::State)>() + state_bytes);
                stack.push(Frame { moves, point, spent, order_len: self.order.len() });
            }
            (point, spent) = loop {
                let Some(frame) = stack.last_mut() else {
                    let is_foreseen = self.moments.last().is_some_and(|last| last.open[0] != furthest.1);
                    return Ok(Err(Stuck { op: furthest.1, is_foreseen, states, steps }));
                };
                let Some((id, state)) = frame.moves.pop() else {
                    stack.pop();
                    continue;
                };
                self.bytes = self.bytes.saturating_sub(size_of::<(u32, M::State)>() + state_bytes);
                self.order.truncate(frame.order_len);
                self.order.push(id);
                let Point { completed, ref taken, .. } = frame.point;
                break match self.ops[id as usize].is_ok() {
                    true => (Point { completed, state, taken: inserted(taken, id) }, frame.spent.clone()),
                    false => (Point { completed, state, taken: taken.clone() }, inserted(&frame.spent, id).into()),
                };
            };
        }
        Ok(Ok(self.order))
    }
}

fn inserted(sorted: &[u32], id: u32) -> Vec<u32> {
    let (before, after) = sorted.split_at(sorted.partition_point(|&other| other < id));
    [before, &[id], after].concat()
}
