//! Shrinking and wording what a search has found.

use crate::linearizability::subhistory::{Describe, Timed, Violation};
use crate::options::Budget;
use crate::report::MOST_OPS;
use itertools::Itertools;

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
    let more = (!others.is_empty()).then(|| format!("and {} more, which the report lists", others.len()));
    let context = named.iter().map(|op| describe(op.id)).chain(more).join(", ");
    let context = if named.is_empty() { context } else { format!(" These operations alone rule it out: {context}.") };
    let (blamed, last) = (describe(culprit), states.join(" or "));
    Violation {
        kind: if is_read { "impossible-read" } else { "impossible-operation" },
        explanation: format!("No order allows {blamed}: the last possible state is {last}.{context}"),
        culprit,
        ops: named.iter().map(|op| op.id).chain([culprit]).collect(),
        states,
        witness: witness.iter().map(|op| (op.id, op.is_ok())).collect(),
        ..Violation::default()
    }
}

/// Bounds the work of [`trim`] on each key.
const MOST_TRIES: usize = 300;

/// Cuts a long witness down, for any model. Leaving an operation out can make an anomaly of its own, so a smaller
/// witness counts only if it fails at the same operation, and for the same reason.
///
/// `pinned` operations stay. `fails_alike` judges a choice of the operations, in their order.
pub(crate) fn trim<T: Clone>(
    witness: &[Timed<T>],
    pinned: &[u32],
    budget: &Budget,
    fails_alike: impl Fn(Vec<Timed<T>>) -> Option<Violation>,
) -> Option<Violation> {
    let (fixed, mut free): (Vec<usize>, Vec<usize>) =
        (0..witness.len()).partition(|&at| pinned.contains(&witness[at].id));
    // Operations that wait their turn take effect nearer to their completion than to their call.
    free.sort_by_key(|&at| witness[at].ret);
    let mut best = None;
    let mut tries = 0..MOST_TRIES;
    let mut holds = |chosen: &[usize]| {
        tries.next().and(budget.check_time().ok())?;
        let smaller = fails_alike(fixed.iter().chain(chosen).sorted().map(|&at| witness[at].clone()).collect());
        Some(smaller.map(|smaller| best = Some(smaller)).is_some())
    };
    // What matters is mostly recent, and short endings are cheap to try.
    let lengths = std::iter::successors(Some(0), |length| Some(length + 1 + length / 4));
    let mut endings = lengths.take_while(|&length| length < free.len()).map(|length| &free[free.len() - length..]);
    let mut kept = endings.find(|ending| holds(ending) == Some(true)).unwrap_or(&free).to_vec();
    loop {
        let fewer = minimise(kept.clone(), &mut holds);
        if fewer.len() == kept.len() {
            return best;
        }
        kept = fewer;
    }
}
