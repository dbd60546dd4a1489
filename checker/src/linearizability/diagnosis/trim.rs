//! Cuts a search's long witness down, for any model.
//!
//! Leaving an operation out can make an anomaly of its own. So a smaller witness counts only if the
//! caller finds that it fails at the same operation, and for the same reason.

use crate::history::NEVER;
use crate::linearizability::search::evidence::minimise;
use crate::linearizability::subhistory::{Timed, Violation};
use crate::options::Budget;

/// Bounds the work on each key.
const MOST_TRIES: usize = 300;
const LONGEST_ENDING: usize = 40;

/// `pinned` operations stay. `fails_alike` judges a choice of the operations, in their order.
pub(crate) fn trim<T: Clone>(
    ops: &[Timed<T>],
    found: &Violation,
    pinned: &[u32],
    budget: &Budget,
    fails_alike: impl Fn(Vec<Timed<T>>) -> Option<Violation>,
) -> Option<Violation> {
    let witness = as_witnessed(ops, found);
    let (fixed, mut free): (Vec<usize>, Vec<usize>) =
        (0..witness.len()).partition(|&at| pinned.contains(&witness[at].id));
    // Operations that wait their turn take effect nearer to their completion than to their call.
    free.sort_by_key(|&at| witness[at].ret);
    let mut best = None;
    let mut tries = 0..MOST_TRIES;
    let mut holds = |chosen: &[usize]| {
        tries.next().and(budget.check_time().ok())?;
        let mut places = [&fixed[..], chosen].concat();
        places.sort_unstable();
        let smaller = fails_alike(places.into_iter().map(|at| witness[at].clone()).collect());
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

/// Leaves out only the past: operations that had ended before the culprit began, the earliest first.
pub(crate) fn shortest_ending<T: Clone>(
    ops: &[Timed<T>],
    found: &Violation,
    culprit: &Timed<T>,
    fails_alike: impl Fn(Vec<Timed<T>>) -> Option<Violation>,
) -> Option<Violation> {
    let witness = as_witnessed(ops, found);
    let mut ends: Vec<u32> = witness.iter().map(|op| op.ret).filter(|&end| end < culprit.call).collect();
    ends.sort_unstable();
    let after = |end| witness.iter().filter(|op| op.ret > end).cloned().collect();
    ends.into_iter().rev().take(LONGEST_ENDING).find_map(|end| fails_alike(after(end)))
}

pub(crate) fn as_witnessed<T: Clone>(ops: &[Timed<T>], found: &Violation) -> Vec<Timed<T>> {
    let kept = |op: &Timed<T>| {
        let at = found.witness.binary_search_by_key(&op.id, |&(id, _)| id).ok()?;
        let is_completed = found.witness[at].1;
        Some(Timed { ret: if is_completed { op.ret } else { NEVER }, ..op.clone() })
    };
    ops.iter().filter_map(kept).collect()
}
