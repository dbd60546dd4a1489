//! Sequential consistency and the session guarantees, decided by trying everything that their definitions allow.

use checker::Consistency::{MonotonicReads, MonotonicWrites, ReadYourWrites, WritesFollowReads};
use checker::Levels;
use itertools::Itertools;
use std::collections::{BTreeSet, HashSet};

pub const KEYS: usize = 3;

/// An operation that did not fail. Every key starts as the empty string.
#[derive(Clone, Debug, Default)]
pub struct Op {
    pub process: usize,
    pub key: usize,
    pub finds: Option<String>,
    pub writes: Option<String>,
    pub appends: bool,
    pub is_ok: bool,
}

impl Op {
    pub fn apply(&self, values: &mut [String; KEYS]) {
        if let Some(new) = &self.writes {
            values[self.key] = if self.appends { values[self.key].clone() + new } else { new.clone() };
        }
    }
}

fn precedes(ops: &[Op], one: usize, other: usize) -> bool {
    one < other && ops[one].is_ok && ops[one].process == ops[other].process
}

pub fn is_sequential(ops: &[Op]) -> bool {
    fn goes_on(ops: &[Op], done: u32, values: [String; KEYS], seen: &mut HashSet<(u32, [String; KEYS])>) -> bool {
        let left = || (0..ops.len()).filter(|id| done & 1 << id == 0);
        left().all(|id| !ops[id].is_ok)
            || seen.insert((done, values.clone()))
                && left().any(|id| {
                    let mut after = values.clone();
                    ops[id].apply(&mut after);
                    !left().any(|other| precedes(ops, other, id))
                        && ops[id].finds.as_ref().is_none_or(|found| *found == values[ops[id].key])
                        && goes_on(ops, done | 1 << id, after, seen)
                })
    }
    goes_on(ops, 0, Default::default(), &mut HashSet::new())
}

/// The write that a value starts from, unless that is the initial value, and the appends on top of it.
#[derive(Clone, Default)]
struct Seen {
    start: Option<usize>,
    appends: Vec<usize>,
}

impl Seen {
    fn all(&self) -> impl Iterator<Item = usize> + Clone {
        self.start.into_iter().chain(self.appends.iter().copied())
    }
}

fn ways_to_see(ops: &[Op], read: usize) -> Vec<Seen> {
    let Some(found) = &ops[read].finds else { return vec![Seen::default()] };
    let writes = (0..ops.len()).filter(|&id| id != read && ops[id].key == ops[read].key && ops[id].writes.is_some());
    let (appends, overwrites): (Vec<usize>, Vec<usize>) = writes.partition(|&id| ops[id].appends);
    let lists = (0..=appends.len()).flat_map(|count| appends.iter().copied().permutations(count));
    let starts = [None].into_iter().chain(overwrites.into_iter().map(Some));
    let ways = lists.cartesian_product(starts).map(|(appends, start)| Seen { start, appends });
    ways.filter(|seen| seen.all().map(|id| ops[id].writes.as_deref().unwrap()).collect::<String>() == *found).collect()
}

fn must_reflect(ops: &[Op], seen: &[Seen], levels: Levels, read: usize) -> BTreeSet<usize> {
    let before = |id| (0..id).filter(move |&other| precedes(ops, other, id));
    let written_before = |id| before(id).filter(|&other| ops[other].writes.is_some());
    let read_until = |id| before(id).chain([id]).flat_map(|other| seen[other].all());
    let mut due = BTreeSet::new();
    due.extend(written_before(read).filter(|_| levels.contains(ReadYourWrites)));
    due.extend(read_until(read).filter(|_| levels.contains(MonotonicReads)));
    for _ in ops {
        for known in due.clone().into_iter().chain(read_until(read)) {
            due.extend(written_before(known).filter(|_| levels.contains(MonotonicWrites)));
            due.extend(read_until(known).filter(|_| levels.contains(WritesFollowReads)));
        }
    }
    due
}

fn has_an_order(ops: &[Op], seen: &[Seen], levels: Levels, process: usize) -> bool {
    let writes = (0..ops.len()).filter(|&id| ops[id].writes.is_some()).collect_vec();
    let mut pairs = Vec::new();
    for (id, &later) in (0..ops.len()).cartesian_product(&writes) {
        let is_write = ops[id].writes.is_some();
        pairs.extend((is_write && precedes(ops, id, later)).then_some((id, later)));
        let counts = is_write || ops[id].process == process || levels.contains(WritesFollowReads);
        if counts && (id == later || precedes(ops, id, later)) {
            pairs.extend(seen[id].all().map(|write| (write, later)));
        }
    }
    for read in (0..ops.len()).filter(|&id| ops[id].process == process && ops[id].finds.is_some()) {
        let seen_here = &seen[read];
        pairs.extend(seen_here.start.into_iter().cartesian_product(seen_here.appends.iter().copied()));
        if levels.contains(MonotonicWrites) || levels.contains(WritesFollowReads) {
            pairs.extend(seen_here.all().tuple_windows::<(_, _)>());
        }
        for write in must_reflect(ops, seen, levels, read) {
            if ops[write].key == ops[read].key && !seen_here.all().contains(&write) {
                let Some(start) = seen_here.start else { return false };
                pairs.push((write, start));
            }
        }
    }
    fn can_order(left: &[usize], pairs: &[(usize, usize)]) -> bool {
        let may_lead = |write: &&usize| !pairs.iter().any(|(one, other)| other == *write && left.contains(one));
        let without = |write: &usize| left.iter().copied().filter(|other| other != write).collect_vec();
        left.is_empty() || left.iter().filter(may_lead).any(|write| can_order(&without(write), pairs))
    }
    can_order(&writes, &pairs)
}

pub fn keeps_guarantees(ops: &[Op], levels: Levels) -> bool {
    (0..ops.len()).filter(|&id| !ops[id].is_ok).powerset().any(|never| {
        let ops = (0..ops.len()).filter(|id| !never.contains(id)).map(|id| ops[id].clone()).collect_vec();
        let mut choices = (0..ops.len()).map(|read| ways_to_see(&ops, read)).multi_cartesian_product();
        choices.any(|seen| {
            ops.iter().map(|op| op.process).unique().all(|process| has_an_order(&ops, &seen, levels, process))
        })
    })
}
