//! The `kv` model for the general search. A value matters only as the start of something that is
//! read, so a state is a place in the sorted reads, and all other values are one state.

use super::{StateMachine, general};
use crate::history::brief;
use crate::linearizability::datatype::{Kv, KvOp, Versioned};
use crate::linearizability::subhistory::{Finding, Timed};
use crate::options::Budget;
use itertools::Itertools;
use std::hash::{Hash, Hasher};

/// The first `len` bytes of the reads from `first` up to `end`, and of no others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Prefix {
    first: u32,
    end: u32,
    len: u32,
}

/// The value as an explanation gives it.
#[derive(Clone, Copy, PartialEq)]
enum Shown<'h> {
    Whole { start: &'h str, end: &'h str },
    Ending(&'h str),
}

/// The words play no part in the search.
#[derive(Clone, Copy)]
struct State<'h> {
    prefix: Option<Prefix>,
    words: Shown<'h>,
}

impl PartialEq for State<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.prefix == other.prefix
    }
}

impl Eq for State<'_> {}

impl Hash for State<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.prefix.hash(hasher);
    }
}

#[derive(PartialEq)]
enum PrefixOp<'h> {
    /// A read, by its place among the sorted reads.
    Get(u32),
    Put(Option<Prefix>, &'h str),
    Append(&'h str),
    /// A `Get`, and then a `Put`.
    Cas(u32, Option<Prefix>, &'h str),
}

struct Reads<'h> {
    sorted: Vec<&'h str>,
    initial: &'h str,
    has_cas: bool,
}

impl<'h> Reads<'h> {
    fn text(&self, prefix: Prefix) -> &'h str {
        &self.sorted[prefix.first as usize][..prefix.len as usize]
    }

    fn extend(&self, Prefix { first, end, len }: Prefix, suffix: &str) -> Option<Prefix> {
        let (reads, suffix) = (&self.sorted[first as usize..end as usize], suffix.as_bytes());
        let next = |read: &&str| read.as_bytes()[len as usize..read.len().min(len as usize + suffix.len())].cmp(suffix);
        let before = reads.partition_point(|read| next(read).is_lt());
        let matching = reads[before..].partition_point(|read| next(read).is_eq()) as u32;
        let first = first + before as u32;
        (matching > 0).then_some(Prefix { first, end: first + matching, len: len + suffix.len() as u32 })
    }

    fn find(&self, value: &str) -> Option<Prefix> {
        self.extend(Prefix { first: 0, end: self.sorted.len() as u32, len: 0 }, value)
    }
}

impl<'h> StateMachine<PrefixOp<'h>> for Reads<'h> {
    type State = State<'h>;

    fn initial(&self) -> State<'h> {
        State { prefix: self.find(self.initial), words: Shown::Whole { start: "", end: self.initial } }
    }

    fn step(&self, state: &State<'h>, step: &PrefixOp<'h>) -> impl IntoIterator<Item = State<'h>> {
        let is = |read: u32| {
            state.prefix.is_some_and(|at| at.first == read && at.len as usize == self.sorted[read as usize].len())
        };
        let whole = |prefix, start, end| State { prefix, words: Shown::Whole { start, end } };
        match (step, state.prefix) {
            (&PrefixOp::Get(read), _) => is(read).then_some(*state),
            (&PrefixOp::Cas(old, prefix, end), _) => is(old).then(|| whole(prefix, "", end)),
            (&PrefixOp::Put(prefix, end), _) => Some(whole(prefix, "", end)),
            (&PrefixOp::Append(end), Some(at)) => Some(whole(self.extend(at, end), self.text(at), end)),
            (&PrefixOp::Append(end), None) => Some(State { prefix: None, words: Shown::Ending(end) }),
        }
    }

    fn show(&self, state: &State) -> String {
        match state.words {
            Shown::Whole { start, end } => brief(&[start, end].concat().into()),
            Shown::Ending(end) => format!("a value that ends in {}", brief(&end.into())),
        }
    }

    fn looks_the_same(&self, one: &State, other: &State) -> bool {
        one == other && (one.prefix.is_some() || one.words == other.words)
    }

    fn state_bytes(&self, _: &State) -> usize {
        0
    }

    fn is_read_only(&self, step: &PrefixOp) -> bool {
        matches!(step, PrefixOp::Get(_))
    }

    fn interchangeable(&self, one: &PrefixOp, other: &PrefixOp) -> bool {
        matches!((one, other), (PrefixOp::Put(None, _), PrefixOp::Put(None, _))) || one == other
    }

    fn resets(&self, step: &PrefixOp) -> bool {
        matches!(step, PrefixOp::Put(..))
    }

    fn can_lead_to(&self, state: &State, step: &PrefixOp) -> bool {
        self.has_cas
            || matches!((state.prefix, step), (Some(at), PrefixOp::Get(read)) if (at.first..at.end).contains(read))
    }

    fn is_unpromising(&self, state: &State) -> bool {
        state.prefix.is_none()
    }
}

pub(crate) fn decide<'h>(kv: &Kv<'h>, ops: &[Timed<KvOp<'h>>], budget: &Budget) -> Finding {
    let (reads, ops) = lower(kv, ops);
    general::decide(&reads, &ops, budget, kv.describe)
}

pub(crate) fn order<'h>(kv: &Kv<'h>, ops: &[Timed<KvOp<'h>>], budget: &Budget) -> Option<Vec<u32>> {
    let (reads, ops) = lower(kv, ops);
    general::order(&reads, &ops, budget)
}

fn lower<'h>(kv: &Kv<'h>, ops: &[Timed<KvOp<'h>>]) -> (Reads<'h>, Vec<Timed<PrefixOp<'h>>>) {
    let sorted = ops.iter().filter_map(|op| op.op.observes()).sorted_unstable().dedup().collect();
    let reads = Reads { sorted, initial: kv.initial, has_cas: ops.iter().any(|op| matches!(op.op, KvOp::Cas { .. })) };
    let place = |text| reads.sorted.partition_point(|read| *read < text) as u32;
    let step = |op: &Timed<KvOp<'h>>| match op.op {
        KvOp::Get(text) => op.with(PrefixOp::Get(place(text))),
        KvOp::Cas { old, new } => op.with(PrefixOp::Cas(place(old), reads.find(new), new)),
        KvOp::Put(value) => op.with(PrefixOp::Put(reads.find(value), value)),
        KvOp::Append(suffix) => op.with(PrefixOp::Append(suffix)),
    };
    let ops = ops.iter().map(step).collect();
    (reads, ops)
}
