//! Easier histories that allow every order which the real one does. If one of them is invalid, so
//! is the real one; if it is valid, nothing follows.

use super::sweep::{Mode, Sweep};
use super::timeline::{Op, Timeline};
use crate::history::NEVER;
use crate::linearizability::datatype::{RegisterOp, Token, Versioned};
use crate::options::{Budget, Exhausted};
use itertools::Itertools;

/// This token stands for every value that a relaxation does not tell apart.
pub(super) const OTHER: Token = Token::MAX;

#[derive(Clone, Copy)]
pub(super) struct Relaxation {
    /// Only these values are told apart. Reads of others go, and a `cas` from another is a write.
    values: Option<[Token; 2]>,
    mode: Mode,
}

/// Where a sweep could go no further, and the values that it had there.
pub(super) struct Stuck {
    pub op: Op,
    pub values: Vec<Token>,
}

impl Relaxation {
    pub const NONE: Relaxation = Relaxation { values: None, mode: Mode::Plain };

    fn value(self, value: Token) -> Token {
        if self.values.is_none_or(|values| values.contains(&value)) { value } else { OTHER }
    }

    /// Sweeps the relaxed history. With no `initial`, the register may start with any value.
    pub fn run(self, ops: &[Op], initial: Option<Token>, budget: &mut Budget) -> Result<Option<Stuck>, Exhausted> {
        let relax = |op: &Op| {
            let relaxed = match [op.op.observes(), op.op.writes()].map(|value| value.map(|value| self.value(value))) {
                [None | Some(OTHER), new] => RegisterOp::Write(new?),
                [Some(seen), new] => new.map_or(RegisterOp::Read(seen), |new| RegisterOp::Cas(seen, new)),
            };
            Some((op.with(relaxed), *op))
        };
        let (relaxed, originals): (Vec<Op>, Vec<Op>) = ops.iter().filter_map(relax).unzip();
        let timeline = Timeline::new(&relaxed, initial.map_or(OTHER, |value| self.value(value)))
            .expect("no more are open than before");
        let mut sweep = Sweep::new(timeline, self.mode, initial.is_none());
        if sweep.advance(usize::MAX, sweep.timeline.events.len(), budget)? {
            return Ok(None);
        }
        let values = sweep.states.iter().map(|state| sweep.timeline.tokens[state.value as usize]).collect();
        Ok(Some(Stuck { op: originals[sweep.timeline.next_op()], values }))
    }
}

/// Makes a write's outcome unknown, and leaves a read out.
pub(super) fn loosened(op: &Op) -> Option<Op> {
    op.op.writes().map(|_| Op { ret: NEVER, ..*op })
}

/// The history from just after event `start` to event `end`, to be run from any value. Whatever is
/// open at either edge may or may not take effect inside.
pub(super) fn window(ops: &[Op], start: u32, end: u32) -> Vec<Op> {
    let overlapping = ops.iter().take_while(|op| op.call < end).filter(|op| op.ret > start);
    overlapping.filter_map(|op| if op.call > start && op.ret <= end { Some(*op) } else { loosened(op) }).collect()
}

/// Ever longer windows that end with `last`, each with its start and what it starts from. The
/// final one is the whole history up to there.
pub(super) fn windows(ops: &[Op], last: Op, initial: Token) -> impl Iterator<Item = (u32, Vec<Op>, Option<Token>)> {
    let mut before = ops.partition_point(|op| op.call < last.call);
    let mut lengths = std::iter::successors(Some(4usize), |length| Some(length * 3));
    let mut finished = false;
    std::iter::from_fn(move || {
        before = before.saturating_sub(lengths.next().filter(|_| !finished)?);
        finished = before == 0;
        let start = if finished { 0 } else { ops[before].call - 1 };
        Some((start, window(ops, start, last.ret), finished.then_some(initial)))
    })
}

/// An attempt to prove that the history is invalid around the `suspect`, which gives each relaxation about `steps`.
pub(super) struct Refuter<'a> {
    pub ops: &'a [Op],
    pub suspect: Op,
    pub initial: Token,
    pub steps: u64,
}

impl Refuter<'_> {
    pub fn refute(&self, budget: &Budget) -> Result<Option<(Relaxation, Op)>, Exhausted> {
        // A narrow sweep can get stuck a little before the real trouble.
        let Some(mut found) = self.refute_before(NEVER, budget)? else { return Ok(None) };
        // A relaxation can get past the real trouble, and would then blame what comes after it.
        let evidence = budget.for_evidence();
        while found.1.ret > self.suspect.ret
            && let Ok(Some(sooner)) = self.refute_before(found.1.ret, &evidence)
        {
            found = sooner;
        }
        Ok(Some(found))
    }

    /// Looks only at what completes before event `end`.
    fn refute_before(&self, end: u32, budget: &Budget) -> Result<Option<(Relaxation, Op)>, Exhausted> {
        let Refuter { ops, suspect, initial, steps } = *self;
        let concurrent = ops.iter().filter(|op| op.ret < end && op.call < suspect.ret);
        let last = concurrent.max_by_key(|op| op.ret).copied().unwrap_or(suspect);
        let last = Op { call: suspect.call, ..last };
        let nearby =
            ops[..ops.partition_point(|op| op.call < suspect.ret)].iter().rev().filter_map(|op| op.op.observes());
        let partners = suspect.op.observes().into_iter().chain(nearby.take(200)).unique().take(8);
        let pairs = partners.filter_map(|other| Some(Some([suspect.op.observes()?, other])));
        let mut relaxations =
            pairs.chain([None]).map(|values| Relaxation { values, mode: Mode::Merging }).collect_vec();
        for (_, window, initial) in windows(ops, last, initial) {
            budget.check_time()?;
            let mut affordable = Vec::new();
            for relaxation in relaxations {
                match relaxation.run(&window, initial, &mut budget.with_steps(steps + 4 * window.len() as u64)) {
                    Ok(Some(stuck)) => return Ok(Some((relaxation, stuck.op))),
                    Ok(None) => affordable.push(relaxation),
                    Err(Exhausted::Time) => return Err(Exhausted::Time),
                    Err(Exhausted::Steps | Exhausted::Memory | Exhausted::SystemMemory) => {}
                }
            }
            relaxations = affordable;
            if relaxations.is_empty() || window.len() as u64 > 4 * steps {
                break;
            }
        }
        Ok(None)
    }
}
