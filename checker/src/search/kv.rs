//! The `kv` model for the general search. A value matters only as the start of something that is
//! read, so a state is a place in the sorted reads, and all other values are one state.

use super::{Machine, general};
use crate::history::{Timed, brief};
use crate::judge::Finding;
use crate::limits::Budget;
use crate::model::kv::{Kv, KvOp};

/// The first `len` bytes of the reads from `first` up to `end`, and of no others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Prefix {
    first: u32,
    end: u32,
    len: u32,
}

#[derive(PartialEq)]
enum Step<'h> {
    /// Which of the sorted reads.
    Get(u32),
    Put(Option<Prefix>),
    Append(&'h str),
}

struct Reads<'h> {
    sorted: Vec<&'h str>,
    initial: &'h str,
}

impl Reads<'_> {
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

impl Machine<Step<'_>> for Reads<'_> {
    type State = Option<Prefix>;

    fn initial(&self) -> Option<Prefix> {
        self.find(self.initial)
    }

    fn step(&self, state: &Option<Prefix>, step: &Step) -> impl IntoIterator<Item = Option<Prefix>> {
        match *step {
            Step::Get(read) => {
                state.filter(|at| at.first == read && at.len as usize == self.sorted[read as usize].len()).map(Some)
            }
            Step::Put(value) => Some(value),
            Step::Append(suffix) => Some(state.and_then(|at| self.extend(at, suffix))),
        }
    }

    fn show(&self, state: &Option<Prefix>) -> String {
        state.map_or("a value that no read starts with".into(), |at| {
            brief(&self.sorted[at.first as usize][..at.len as usize].into())
        })
    }

    fn is_read_only(&self, step: &Step) -> bool {
        matches!(step, Step::Get(_))
    }

    fn interchangeable(&self, one: &Step, other: &Step) -> bool {
        one == other
    }

    fn resets(&self, step: &Step) -> bool {
        matches!(step, Step::Put(_))
    }

    fn can_lead_to(&self, state: &Option<Prefix>, step: &Step) -> bool {
        matches!((state, step), (Some(at), Step::Get(read)) if (at.first..at.end).contains(read))
    }

    fn is_unpromising(&self, state: &Option<Prefix>) -> bool {
        state.is_none()
    }
}

pub(crate) fn decide<'h>(kv: &Kv<'h>, ops: &[Timed<KvOp<'h>>], budget: &Budget) -> Finding {
    let mut sorted: Vec<&str> =
        ops.iter().filter_map(|op| if let KvOp::Get(text) = op.op { Some(text) } else { None }).collect();
    sorted.sort_unstable();
    sorted.dedup();
    let reads = Reads { sorted, initial: kv.initial };
    let step = |op: &Timed<KvOp<'h>>| match op.op {
        KvOp::Get(text) => op.with(Step::Get(reads.sorted.partition_point(|read| *read < text) as u32)),
        KvOp::Put(value) => op.with(Step::Put(reads.find(value))),
        KvOp::Append(suffix) => op.with(Step::Append(suffix)),
    };
    general::decide(&reads, &ops.iter().map(step).collect::<Vec<_>>(), budget, kv.describe)
}
