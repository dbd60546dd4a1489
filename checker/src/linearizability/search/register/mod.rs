//! The search for registers with repeated values.
//!
//! A `dive` finds an order of most valid histories. For the others, a sweep
//! carries the set of possible states from event to event. Keeping only the best few is
//! quick and can prove "valid". Where that gets stuck, relaxations of the history are tried, which
//! can prove "invalid", and then a wider sweep from further back. A sweep that never had to drop a
//! state is exact.

mod dive;
mod frontier;
mod relax;
mod sweep;
mod timeline;
mod witness;

use super::{StateMachine, general};
use crate::linearizability::datatype::{Register, RegisterOp, Token, Versioned};
use crate::linearizability::subhistory::Finding;
use crate::options::{Budget, Exhausted};
use relax::{Refuter, Relaxation};
use sweep::{Mode, Sweep};
use timeline::{Op, Timeline};

const NARROW: usize = 1;

pub(crate) fn decide(register: &Register, ops: &[Op], budget: &Budget) -> Finding {
    let Some(timeline) = Timeline::new(ops, register.initial) else {
        return general::decide(register, ops, budget, register.describe);
    };
    search(register, ops, timeline, &mut budget.clone()).unwrap_or_else(Finding::GaveUp)
}

/// An order, if one is quickly found.
pub(crate) fn prove(ops: &[Op], initial: Token) -> Option<Vec<u32>> {
    let mut timeline = Timeline::new(ops, initial)?;
    dive::dive(&mut timeline).map(|moves| timeline.linearization(&moves))
}

fn search(register: &Register, ops: &[Op], timeline: Timeline, budget: &mut Budget) -> Result<Finding, Exhausted> {
    let initial = register.initial;
    let mut sweep = Sweep::new(timeline, Mode::Traced, false);
    let end = sweep.timeline.events.len();
    while !sweep.advance(NARROW, end, budget)? {
        let mut stuck_at = sweep.timeline.cursor;
        for level in 1..32 {
            let suspect = ops[sweep.timeline.events[stuck_at].op as usize];
            let refuted = match sweep.is_exact {
                true => Some((Relaxation::NONE, ops[sweep.timeline.next_op()])),
                false if level > 1 => Refuter { ops, suspect, initial, steps: 500 << level }.refute(budget)?,
                false => None,
            };
            if let Some((relaxation, culprit)) = refuted {
                return Ok(Finding::Violation(Box::new(witness::explain(register, ops, culprit, relaxation, budget))));
            }
            sweep.rewind(stuck_at.saturating_sub(16 << (2 * level).min(40)));
            if sweep.advance(NARROW << (level + 1), end.min(stuck_at + 16), budget)? {
                break;
            }
            stuck_at = stuck_at.max(sweep.timeline.cursor);
        }
    }
    Ok(Finding::Order(sweep.linearization()))
}

/// The general search takes over when more operations are open than a sweep has bits.
impl StateMachine<RegisterOp> for Register<'_> {
    type State = Token;

    fn initial(&self) -> Token {
        self.initial
    }

    fn step(&self, &value: &Token, op: &RegisterOp) -> impl IntoIterator<Item = Token> {
        op.observes().is_none_or(|seen| seen == value).then(|| op.writes().unwrap_or(value))
    }

    fn show(&self, &value: &Token) -> String {
        self.tokens.show(value)
    }

    fn is_read_only(&self, op: &RegisterOp) -> bool {
        op.writes().is_none()
    }

    fn interchangeable(&self, one: &RegisterOp, other: &RegisterOp) -> bool {
        one == other
    }
}
