//! The search over orders, for repeated values and users' own models.
//!
//! All of it is just-in-time: nothing takes effect until some operation is about to complete
//! without having done so. A state therefore holds only the open operations, not a bit for each.

pub(crate) mod general;
pub(crate) mod kv;
pub(crate) mod register;

use crate::history::Timed;
use crate::judge::{Describe, Violation};
use std::hash::Hash;

/// A model as the general search sees it.
pub(crate) trait Machine<T> {
    type State: Clone + Eq + Hash;

    fn initial(&self) -> Self::State;
    fn step(&self, state: &Self::State, op: &T) -> impl IntoIterator<Item = Self::State>;
    fn show(&self, state: &Self::State) -> String;

    /// It changes no state in which it is legal, so it can be taken at once without branching.
    fn is_read_only(&self, _op: &T) -> bool {
        false
    }

    /// Of two such open operations, only the first to complete need be tried.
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

    /// A hint to try other states first.
    fn is_unpromising(&self, _state: &Self::State) -> bool {
        false
    }
}

const STATES_SHOWN: usize = 5;

/// Removes as many of `items` as it can, in ever smaller runs, while `holds` is true of the rest.
/// `holds` gives `None` when time is up.
fn minimise<T: Copy>(mut items: Vec<T>, mut holds: impl FnMut(&[T]) -> Option<bool>) -> Vec<T> {
    let mut run = items.len();
    while run > 0 {
        let mut at = 0;
        while at < items.len() {
            let rest = [&items[..at], &items[(at + run).min(items.len())..]].concat();
            match holds(&rest) {
                Some(true) => items = rest,
                Some(false) => at += run,
                None => return items,
            }
        }
        run = if run == 1 { 0 } else { run.min(items.len()).div_ceil(2) };
    }
    items
}

/// Explains that none of `states` allows `culprit`, naming the last few operations of the witness.
fn dead_end<T>(
    witness: &[Timed<T>],
    culprit: u32,
    is_read: bool,
    mut states: Vec<String>,
    describe: Describe,
) -> Violation {
    let mut others: Vec<&Timed<T>> = witness.iter().filter(|op| op.id != culprit).collect();
    others.sort_by_key(|op| (op.is_ok(), op.call));
    let mut named = others.split_off(others.len().saturating_sub(7));
    named.sort_by_key(|op| op.call);
    states.sort();
    states.dedup();
    if states.len() > STATES_SHOWN {
        states.splice(STATES_SHOWN - 1.., ["others".into()]);
    }
    let mut context: Vec<String> = named.iter().map(|op| describe(op.id)).collect();
    context.extend((!others.is_empty()).then(|| format!("{} more operations", others.len())));
    let context = if context.is_empty() { String::new() } else { format!(", given {}", context.join(", ")) };
    Violation {
        kind: if is_read { "impossible-read" } else { "impossible-operation" },
        explanation: format!(
            "No order allows {}: the last possible state is {}{context}.",
            describe(culprit),
            states.join(" or ")
        ),
        culprit,
        ops: named.iter().map(|op| op.id).chain([culprit]).collect(),
        edges: Vec::new(),
        states,
        witness: witness.iter().map(|op| (op.id, op.is_ok())).collect(),
    }
}
