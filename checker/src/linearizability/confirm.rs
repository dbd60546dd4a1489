//! Checks a witness again before "invalid" is said. It tries every order, with none of the
//! shortcuts of the methods that find anomalies, and shares no code with them.

use super::subhistory::Timed;
use crate::history::NEVER;
use crate::options::Budget;
use foldhash::HashMap;
use itertools::Itertools;
use smallvec::SmallVec;
use std::collections::VecDeque;
use std::hash::Hash;

/// How many of the writes that a witness leaves out are offered back to it.
const OFFERED_WRITES: usize = 24;
const STEPS: usize = 20_000;
const LAST_RESORT_STEPS: usize = 1_000_000;
/// Finding equal operations takes quadratic time, so a larger witness goes without.
const MOST_TWINNED: usize = 2000;
const STEPS_PER_OPERATION: usize = 50;

#[derive(Debug, PartialEq)]
pub(crate) enum Confirmation {
    /// No order explains the witness.
    Confirmed,
    /// Some order explains the witness.
    Contradicted,
    TooLarge,
}

struct Candidate<'a, T> {
    op: &'a T,
    call: u32,
    ret: u32,
    is_required: bool,
    /// If it never completes, the last candidate before it that does the same and never completes either.
    twin: Option<u32>,
}

/// `witness` is sorted. `could_explain` says whether one operation might have seen another: leaving
/// out the write that a read saw would make an anomaly too, so such writes are offered back.
pub(crate) fn confirm<T, S: Clone + Eq + Hash, N: IntoIterator<Item = S>>(
    ops: &[Timed<T>],
    witness: &[(u32, bool)],
    initial: S,
    step: impl Fn(&S, &T) -> N,
    could_explain: impl Fn(&T, &T) -> bool,
    are_equal: impl Fn(&T, &T) -> bool,
    budget: &Budget,
) -> Confirmation {
    let (mut entries, mut left_out) = (Vec::new(), Vec::new());
    for &Timed { id, call, ret, ref op } in ops {
        let candidate = Candidate { op, call, ret, is_required: false, twin: None };
        match witness.binary_search_by_key(&id, |&(id, _)| id).map(|at| witness[at].1 && ret != NEVER) {
            Ok(true) => entries.push(Candidate { is_required: true, ..candidate }),
            Ok(false) => entries.push(Candidate { ret: NEVER, ..candidate }),
            Err(_) => left_out.push(candidate),
        }
    }
    let kept = entries.len();
    let end = entries.iter().filter(|entry| entry.is_required).map(|entry| entry.ret).max().unwrap_or(0);
    let latest = &entries[kept.saturating_sub(OFFERED_WRITES)..];
    let is_wanted = |op: &Candidate<T>| op.call < end && latest.iter().any(|entry| could_explain(op.op, entry.op));
    let offered: Vec<_> = left_out.into_iter().rev().filter(is_wanted).take(OFFERED_WRITES).collect();
    entries.extend(offered);

    for at in (0..kept).filter(|_| kept <= MOST_TWINNED) {
        let is_twin = |&other: &usize| entries[other].ret == NEVER && are_equal(entries[other].op, entries[at].op);
        entries[at].twin = if entries[at].ret == NEVER { (0..at).rfind(is_twin).map(|twin| twin as u32) } else { None };
    }

    // Its steps bound its time, so an anomaly that was found just before the deadline is confirmed like any other.
    let attempt = |entries, repeats, steps| {
        try_every_order(entries, initial.clone(), &step, repeats, steps, budget.without_deadline())
    };
    // With nothing offered back and nothing that could repeat, the three attempts would be one search.
    if entries.iter().all(|entry| entry.is_required) {
        return attempt(&entries, Repeats::Never, LAST_RESORT_STEPS);
    }
    match attempt(&entries, Repeats::Never, STEPS) {
        Confirmation::TooLarge if attempt(&entries, Repeats::Allowed, STEPS) == Confirmation::Confirmed => {
            Confirmation::Confirmed
        }
        Confirmation::TooLarge => attempt(&entries[..kept], Repeats::Never, LAST_RESORT_STEPS),
        outcome => outcome,
    }
}

/// Whether an operation that never completes may take effect again and again. That allows more, so
/// it can confirm a witness and not contradict one, and it saves trying every subset of them.
#[derive(Clone, Copy, PartialEq)]
enum Repeats {
    Never,
    Allowed,
}

/// Some candidates, in order.
type Numbers = SmallVec<[u32; 12]>;

/// A state, and the entries that have taken effect and not yet completed.
#[derive(Clone)]
struct Configuration<S> {
    state: S,
    taken: Numbers,
    /// The candidates that have taken effect and never complete.
    spent: Numbers,
}

/// Configurations, of which none differs from an earlier one only in having spent more.
struct Configurations<S> {
    spent: HashMap<(S, Numbers), SmallVec<[Numbers; 1]>>,
    /// What they hold, here and in the queue, in tables that may be half empty.
    bytes: usize,
}

impl<S: Clone + Eq + Hash> Configurations<S> {
    /// Keeps room for as many as it had, since the next event mostly has about as many.
    fn clear(&mut self) {
        let held = self.spent.len();
        self.spent.clear();
        self.spent.shrink_to(2 * held);
        self.bytes = 0;
    }

    fn admit(&mut self, new: &Configuration<S>, steps: &mut usize) -> bool {
        let rivals = self.spent.entry((new.state.clone(), Numbers::from_slice(&new.taken))).or_default();
        *steps += 1 + rivals.len() / 8;
        let is_new = !rivals.iter().any(|rival| rival.iter().all(|entry| new.spent.contains(entry)));
        if is_new {
            rivals.push(Numbers::from_slice(&new.spent));
            self.bytes +=
                6 * size_of::<Configuration<S>>() + 4 * size_of::<u32>() * (new.taken.len() + new.spent.len());
        }
        is_new
    }
}

fn try_every_order<T, S: Clone + Eq + Hash, N: IntoIterator<Item = S>>(
    entries: &[Candidate<T>],
    initial: S,
    step: &impl Fn(&S, &T) -> N,
    repeats: Repeats,
    most_steps: usize,
    mut budget: Budget,
) -> Confirmation {
    let calls = entries.iter().zip(0..).map(|(entry, number)| (entry.call, number));
    let completions = entries.iter().zip(0..).map(|(entry, number)| (entry.ret, number));
    let events = calls.chain(completions).filter(|&(time, _)| time != NEVER).sorted_unstable();

    let mut possible = vec![Configuration { state: initial, taken: Numbers::new(), spent: Numbers::new() }];
    let (mut open, mut steps, mut queue) = (Vec::new(), 0, VecDeque::new());
    let (entry, mut seen) =
        (|number: u32| &entries[number as usize], Configurations { spent: HashMap::default(), bytes: 0 });
    for (time, number) in events {
        if time == entry(number).call {
            open.push(number);
            continue;
        }
        seen.clear();
        queue.extend(possible.drain(..).filter(|known| seen.admit(known, &mut steps)));
        // One that need not take effect can also complete without having done so.
        if !entry(number).is_required {
            possible.extend(queue.iter().filter(|known| !known.taken.contains(&number)).cloned());
        }
        while let Some(mut known) = queue.pop_front() {
            if steps > most_steps + STEPS_PER_OPERATION * entries.len() || budget.step(seen.bytes).is_err() {
                return Confirmation::TooLarge;
            }
            if let Ok(at) = known.taken.binary_search(&number) {
                known.taken.remove(at);
                possible.push(known);
                continue;
            }
            // Of equal operations that never complete, it does not matter which is used, so the first is.
            let is_first = |next: u32| entry(next).twin.is_none_or(|twin| known.spent.contains(&twin));
            let is_unused = |next: u32| !known.taken.contains(&next) && !known.spent.contains(&next);
            for next in open.iter().copied().filter(|&next| is_unused(next) && is_first(next)) {
                for state in step(&known.state, entry(next).op) {
                    let mut after = Configuration {
                        state,
                        taken: Numbers::from_slice(&known.taken),
                        spent: Numbers::from_slice(&known.spent),
                    };
                    let list = if entry(next).ret == NEVER { &mut after.spent } else { &mut after.taken };
                    if entry(next).ret != NEVER || repeats == Repeats::Never {
                        list.insert(list.partition_point(|&other| other < next), next);
                    }
                    queue.extend(seen.admit(&after, &mut steps).then_some(after));
                }
            }
        }
        if possible.is_empty() {
            return Confirmation::Confirmed;
        }
        open.retain(|&other| other != number);
    }
    Confirmation::Contradicted
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linearizability::datatype::RegisterOp::{self, Read, Write};
    use crate::linearizability::datatype::Versioned;

    /// The operations run one after another, and the witness keeps those at `kept`.
    fn outcome(ops: &[RegisterOp], kept: &[u32]) -> Confirmation {
        let ops: Vec<_> = (0..).zip(ops).map(|(id, &op)| Timed { id, call: 2 * id + 1, ret: 2 * id + 2, op }).collect();
        let witness: Vec<_> = kept.iter().map(|&id| (id, true)).collect();
        let step = |&value: &u32, op: &RegisterOp| match *op {
            Read(seen) if seen != value => Vec::new(),
            _ => vec![op.writes().unwrap_or(value)],
        };
        let budget = Budget::new(1, std::time::Instant::now(), usize::MAX);
        confirm(&ops, &witness, 0, step, |write, read| read.finds_just(*write), RegisterOp::eq, &budget)
    }

    #[test]
    fn confirms_a_real_anomaly_and_no_other() {
        assert_eq!(outcome(&[Write(1), Write(2), Read(1)], &[0, 1, 2]), Confirmation::Confirmed);
        assert_eq!(outcome(&[Write(1), Write(2), Read(1)], &[1, 2]), Confirmation::Confirmed);
        assert_eq!(outcome(&[Write(1), Write(2), Read(2)], &[0, 1, 2]), Confirmation::Contradicted);
    }

    #[test]
    fn a_witness_may_not_owe_its_anomaly_to_what_it_left_out() {
        assert_eq!(outcome(&[Write(1), Write(2), Write(1), Read(1)], &[0, 1, 3]), Confirmation::Contradicted);
    }
}
