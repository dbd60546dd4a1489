//! Shrinking and wording what a search has found.

use crate::linearizability::subhistory::{Describe, Timed, Violation};
use crate::report::MOST_OPS;

pub(super) const STATES_SHOWN: usize = 5;

/// Removes as many of `items` as it can, in ever smaller runs, while `holds` is true of the rest.
/// `holds` gives `None` when time is up.
pub(crate) fn minimise<T: Copy>(mut items: Vec<T>, mut holds: impl FnMut(&[T]) -> Option<bool>) -> Vec<T> {
    // Even runs keep pairs together, such as an acquire and its release.
    let mut run = items.len().next_power_of_two();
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
        run = run.min(items.len().next_power_of_two()) / 2;
    }
    items
}

const OTHERS: &str = "others";

fn shown(mut states: Vec<String>) -> Vec<String> {
    states.sort_by(|one, other| (one == OTHERS, one).cmp(&(other == OTHERS, other)));
    states.dedup();
    if states.len() > STATES_SHOWN {
        states.splice(STATES_SHOWN - 1.., [OTHERS.into()]);
    }
    states
}

/// Explains that none of `states` allows `culprit`, naming the last few operations of the witness.
pub(crate) fn dead_end<T>(
    witness: &[Timed<T>],
    culprit: u32,
    is_read: bool,
    states: Vec<String>,
    describe: Describe,
) -> Violation {
    let mut others: Vec<&Timed<T>> = witness.iter().filter(|op| op.id != culprit).collect();
    others.sort_by_key(|op| (op.is_ok(), op.call));
    let mut named = others.split_off(others.len().saturating_sub(MOST_OPS - 1));
    named.sort_by_key(|op| op.call);
    let states = shown(states);
    let mut context: Vec<String> = named.iter().map(|op| describe(op.id)).collect();
    context.extend((!others.is_empty()).then(|| format!("{} more operations", others.len())));
    let context = if context.is_empty() {
        String::new()
    } else {
        format!(" These operations alone rule it out: {}.", context.join(", "))
    };
    Violation {
        kind: if is_read { "impossible-read" } else { "impossible-operation" },
        explanation: format!(
            "No order allows {}: the last possible state is {}.{context}",
            describe(culprit),
            states.join(" or ")
        ),
        culprit,
        ops: named.iter().map(|op| op.id).chain([culprit]).collect(),
        states,
        witness: witness.iter().map(|op| (op.id, op.is_ok())).collect(),
        ..Violation::default()
    }
}
