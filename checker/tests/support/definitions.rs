//! The levels below snapshot isolation, and repeatable read, each as its paper defines it. Every order of the
//! transactions is tried, with every choice of the outcomes that are unknown.

use super::database::MicroOp;
use super::{FIRST_FINAL_READER, Txn};
use checker::Consistency::{self, *};
use itertools::Itertools;

/// These say nothing of a read of something that was never committed, so the history must have none.
pub const OF_WRITES: [Consistency; 3] = [ReadUncommitted, StrongSessionReadUncommitted, StrongReadUncommitted];

pub const OF_READS: [Consistency; 17] = [
    ReadCommitted,
    StrongSessionReadCommitted,
    StrongReadCommitted,
    MonotonicAtomicView,
    CursorStability,
    MonotonicView,
    MonotonicSnapshotRead,
    ConsistentView,
    ForwardConsistentView,
    UpdateSerializable,
    RepeatableRead,
    ReadAtomic,
    UpdateAtomic,
    CausalCerone,
    Causal,
    Prefix,
    ParallelSnapshotIsolation,
];

/// Some transactions or steps, as bits by their places in the order.
type Set = u32;

fn members(set: Set) -> impl Iterator<Item = usize> {
    (0..(Set::BITS - set.leading_zeros()) as usize).filter(move |member| set & 1 << member != 0)
}

fn before(place: usize) -> Set {
    (1 << place) - 1
}

/// Takes each node's predecessors, and gives all that lead to it.
fn closure(mut sources: Vec<Set>) -> Vec<Set> {
    for (through, node) in (0..sources.len()).cartesian_product(0..sources.len()) {
        if sources[node] & 1 << through != 0 {
            sources[node] |= sources[through];
        }
    }
    sources
}

/// What a step has to do with other transactions.
#[derive(Clone, Copy)]
struct Step {
    key: usize,
    is_write: bool,
    /// Those whose writes a read shows, or those whose writes come before a write.
    depends_on: Set,
    /// Those that wrote a later version than a read shows.
    misses: Set,
}

/// The committed transactions in one order, which is also the order of each key's versions.
struct Execution<'a> {
    txns: Vec<&'a Txn>,
    has_lists: bool,
}

/// Those of the levels that some execution keeps.
pub fn kept(txns: &[Txn], has_lists: bool, levels: &[Consistency]) -> Vec<Consistency> {
    let (certain, unknown): (Vec<_>, Vec<_>) = txns.iter().partition(|txn| txn.event.kind == "ok");
    let mut open = levels.to_vec();
    for committed in unknown.into_iter().powerset().map(|some| [some, certain.clone()].concat()) {
        for txns in committed.iter().copied().permutations(committed.len()) {
            let execution = Execution { txns, has_lists };
            let steps = execution.steps();
            open.retain(|&level| !execution.keeps(level, steps.as_deref()));
        }
    }
    levels.iter().copied().filter(|level| !open.contains(level)).collect()
}

fn written(steps: &[MicroOp], wanted: usize) -> impl Iterator<Item = u64> {
    steps.iter().filter_map(move |step| match *step {
        MicroOp::Write { key, value } if key == wanted => Some(value),
        _ => None,
    })
}

impl Execution<'_> {
    fn places(&self) -> std::ops::Range<usize> {
        0..self.txns.len()
    }

    fn those(&self, wanted: impl Fn(usize) -> bool) -> Set {
        self.places().filter(|&place| wanted(place)).map(|place| 1 << place).sum()
    }

    fn own(&self, place: usize) -> &[MicroOp] {
        &self.txns[place].event.steps
    }

    fn writers(&self, key: usize) -> Set {
        self.those(|place| written(self.own(place), key).next().is_some())
    }

    /// Each read whose result is known, as its place among the steps, its key and its values.
    fn reads(&self, place: usize) -> impl Iterator<Item = (usize, usize, &[u64])> {
        self.own(place).iter().enumerate().filter_map(move |(number, step)| match step {
            MicroOp::Read { key, values } if self.txns[place].event.kind == "ok" => Some((number, *key, &values[..])),
            _ => None,
        })
    }

    /// Whether a read returns this after the writes of some transactions, and then some steps of its own.
    fn returns(&self, key: usize, others: Set, own: &[MicroOp], values: &[u64]) -> bool {
        let all = members(others).flat_map(|other| written(self.own(other), key)).chain(written(own, key));
        if self.has_lists { all.eq(values.iter().copied()) } else { all.last() == values.last().copied() }
    }

    /// Returns `None` unless every read is of a version that was committed earlier, or of its own earlier write.
    fn steps(&self) -> Option<Vec<Vec<Step>>> {
        self.places().map(|place| self.steps_of(place)).collect()
    }

    fn steps_of(&self, place: usize) -> Option<Vec<Step>> {
        let (own, mut steps) = (self.own(place), Vec::new());
        for (number, step) in own.iter().enumerate() {
            let (MicroOp::Read { key, .. } | MicroOp::Write { key, .. }) = *step;
            let writers = self.writers(key);
            let earlier = writers & before(place);
            let MicroOp::Read { values, .. } = step else {
                steps.push(Step { key, is_write: true, depends_on: earlier, misses: 0 });
                continue;
            };
            if self.txns[place].event.kind != "ok" {
                continue;
            }
            let is_own =
                |length| written(&own[..length], key).count() > 0 && self.returns(key, earlier, &own[..length], values);
            let (depends_on, misses) = if (0..=number).any(is_own) {
                (if self.has_lists { earlier } else { 0 }, 0)
            } else {
                let end = (0..=place).find(|&end| self.returns(key, before(end), &[], values))?;
                let shown = writers & before(end);
                (
                    if self.has_lists { shown } else { shown & !before(end.saturating_sub(1)) },
                    writers & !shown & !(1 << place),
                )
            };
            if self.txns[place].event.process >= FIRST_FINAL_READER && misses != 0 {
                return None;
            }
            steps.push(Step { key, is_write: false, depends_on, misses });
        }
        Some(steps)
    }

    fn keeps(&self, level: Consistency, steps: Option<&[Vec<Step>]>) -> bool {
        if OF_WRITES.contains(&level) {
            return self.keeps_time(level) && self.orders_writes();
        }
        let Some(steps) = steps else { return false };
        let each = |holds: &dyn Fn(usize, &[Step]) -> bool| self.places().all(|place| holds(place, &steps[place]));
        let updates = self.those(|place| steps[place].iter().any(|step| step.is_write));
        match level {
            ReadCommitted | StrongSessionReadCommitted | StrongReadCommitted => self.keeps_time(level),
            MonotonicAtomicView => each(&|_, own| {
                let reads = own.iter().filter(|step| !step.is_write).collect_vec();
                reads.iter().array_combinations().all(|[earlier, later]| earlier.depends_on & later.misses == 0)
            }),
            CursorStability => each(&|_, own| {
                own.iter().cartesian_product(own).all(|(read, write)| {
                    !write.is_write || read.key != write.key || read.misses & write.depends_on == 0
                })
            }),
            MonotonicView => each(&|place, _| !has_unfolded_cycle(steps, place)),
            MonotonicSnapshotRead => each(&|place, own| has_rising_snapshots(own, 0, place)),
            ConsistentView | ForwardConsistentView => {
                let ancestors = closure(dependencies(steps));
                each(&|place, own| own.iter().all(|step| step.misses & ancestors[place] == 0))
            }
            UpdateSerializable => each(&|place, _| !has_cycle(steps, updates | 1 << place)),
            RepeatableRead => !has_cycle(steps, Set::MAX),
            _ => self.keeps_time(level) && self.has_visibility(level),
        }
    }

    fn follows_in_time(&self, earlier: usize, later: usize) -> bool {
        self.txns[earlier].event.kind == "ok" && self.txns[earlier].ret < self.txns[later].call
    }

    fn follows_in_session(&self, earlier: usize, later: usize) -> bool {
        self.follows_in_time(earlier, later) && self.txns[earlier].event.process == self.txns[later].event.process
    }

    fn keeps_time(&self, level: Consistency) -> bool {
        self.places().array_combinations().all(|[first, second]| match level {
            StrongReadUncommitted | StrongReadCommitted => !self.follows_in_time(second, first),
            StrongSessionReadUncommitted | StrongSessionReadCommitted | Causal => {
                !self.follows_in_session(second, first)
            }
            _ => true,
        })
    }

    /// A list is read in the order of its appends, and a register is written after the version that was read.
    fn orders_writes(&self) -> bool {
        self.places().all(|place| {
            self.reads(place).all(|(number, key, values)| {
                let own = self.own(place);
                let is_followed = !self.has_lists && written(&own[number..], key).next().is_some();
                let last = if is_followed { place } else { self.txns.len() };
                (0..=last).any(|end| self.returns(key, before(end), &[], values))
                    || self.returns(key, before(place), &own[..number], values)
            })
        })
    }

    /// Cerone, Bernardi and Gotsman's axioms. To see more only binds later transactions more, and what two valid views
    /// share is valid too, so each transaction takes its least view.
    fn has_visibility(&self, level: Consistency) -> bool {
        let mut views = Vec::<Set>::new();
        for place in self.places() {
            let own = self.own(place);
            let writes_with = |other: usize| {
                let is_shared =
                    |step: &MicroOp| matches!(*step, MicroOp::Write { key, .. } if written(own, key).count() > 0);
                other < place && self.own(other).iter().any(is_shared)
            };
            let required = match level {
                UpdateAtomic | ParallelSnapshotIsolation => self.those(writes_with),
                Causal => self.those(|other| self.follows_in_session(other, place)),
                _ => 0,
            };
            let is_closed = |view: Set| match level {
                ReadAtomic | UpdateAtomic => true,
                Prefix => members(view).all(|seen| before(seen) & !view == 0),
                _ => members(view).all(|seen| views[seen] & !view == 0),
            };
            let explains =
                |view| self.reads(place).all(|(number, key, values)| self.returns(key, view, &own[..number], values));
            let view = (0..=before(place)).find(|&view| required & !view == 0 && is_closed(view) && explains(view));
            let Some(view) = view else { return false };
            views.push(view);
        }
        true
    }
}

/// Adya's `ww` and `wr` edges, as each transaction's predecessors.
fn dependencies(steps: &[Vec<Step>]) -> Vec<Set> {
    steps.iter().map(|own| own.iter().fold(0, |all, step| all | step.depends_on)).collect()
}

/// Whether some of the transactions have a cycle of any edges among them.
fn has_cycle(steps: &[Vec<Step>], among: Set) -> bool {
    let mut sources = dependencies(steps);
    for (reader, own) in steps.iter().enumerate() {
        own.iter().flat_map(|step| members(step.misses)).for_each(|writer| sources[writer] |= 1 << reader);
    }
    let ancestors = closure(sources.into_iter().map(|sources| sources & among).collect());
    ancestors.iter().enumerate().any(|(place, ancestors)| ancestors & 1 << place != 0)
}

/// Adya's G-monotonic: with one transaction unfolded into a chain of its steps, a cycle with one `rw` edge from a step.
fn has_unfolded_cycle(steps: &[Vec<Step>], unfolded: usize) -> bool {
    let mut sources = dependencies(steps);
    for (number, step) in steps[unfolded].iter().enumerate() {
        sources.push(step.depends_on | if number > 0 { 1 << (sources.len() - 1) } else { 0 });
    }
    let ancestors = closure(sources);
    steps[unfolded].iter().zip(&ancestors[steps.len()..]).any(|(step, ancestors)| step.misses & ancestors != 0)
}

/// Whether each step has a snapshot that is no earlier than the one before.
fn has_rising_snapshots(steps: &[Step], earliest: usize, latest: usize) -> bool {
    let Some((step, rest)) = steps.split_first() else { return true };
    let suits = |&end: &usize| step.depends_on & !before(end) == 0 && step.misses & before(end) == 0;
    (earliest..=latest).filter(suits).any(|end| has_rising_snapshots(rest, end, latest))
}
