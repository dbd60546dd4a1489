//! Looks for a sequential order by trying every way to interleave the processes. It needs no value to be unique.

use super::steps::{Id, Steps};
use crate::options::{Budget, Exhausted};
use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash};

/// With 128 bits, no two states that a search can reach will share a fingerprint.
fn fingerprint(part: impl Hash + Copy) -> u128 {
    let [high, low] = [1, 2].map(|seed| u128::from(FixedState::with_seed(seed).hash_one(part)));
    (high << 64) | low
}

/// How many of the steps that are left must find a value, and how many could write it.
#[derive(Clone, Copy, Default)]
struct Demand {
    finders: isize,
    writers: isize,
}

struct Search<'a> {
    steps: &'a Steps<'a>,
    /// How many steps of each process have been taken.
    progress: Vec<usize>,
    /// The steps of unknown outcome, and whether each has been taken.
    optional: Vec<(Id, bool)>,
    values: Vec<String>,
    demand: Vec<HashMap<&'a str, Demand>>,
    has_appends: Vec<bool>,
    /// Each step taken, with its key's value and the fingerprint before it.
    taken: Vec<(Id, Option<String>, u128)>,
    state: u128,
}

/// Returns `None` if there is no order.
pub(super) fn find(steps: &Steps, budget: &mut Budget) -> Result<Option<Vec<Id>>, Exhausted> {
    let mut search = Search::new(steps);
    let mut seen = HashSet::default();
    // For each state on the way here, how many steps led to it, and how many moves from it have been tried.
    let mut path: Vec<(usize, usize)> = Vec::new();
    loop {
        budget.step(3 * size_of::<u128>() * seen.len())?;
        search.take_reads();
        if search.heads().next().is_none() {
            return Ok(Some(search.taken.iter().map(|&(id, ..)| id).collect()));
        }
        path.extend(seen.insert(search.state).then_some((search.taken.len(), 0)));
        loop {
            let Some((length, tried)) = path.last_mut() else { return Ok(None) };
            search.undo_to(*length);
            *tried += 1;
            if let Some(&id) = search.moves().get(*tried - 1) {
                search.take(id);
                break;
            }
            path.pop();
        }
    }
}

impl<'a> Search<'a> {
    fn new(steps: &'a Steps<'a>) -> Search<'a> {
        let mut search = Search {
            steps,
            progress: vec![0; steps.processes.len()],
            optional: steps.iter().filter(|(_, step)| !step.is_ok()).map(|(id, _)| (id, false)).collect(),
            values: vec![steps.accesses.initial.to_string(); steps.keys()],
            demand: vec![HashMap::default(); steps.keys()],
            has_appends: vec![false; steps.keys()],
            taken: Vec::new(),
            state: 0,
        };
        for (id, step) in steps.iter() {
            search.has_appends[step.key] |= step.appends;
            search.count(id, 1);
        }
        search
    }

    fn count(&mut self, id: Id, change: isize) {
        let step = self.steps.get(id);
        if let Some(found) = step.finds.filter(|_| step.is_ok()) {
            self.demand[step.key].entry(found).or_default().finders += change;
        }
        if let Some(written) = step.writes {
            self.demand[step.key].entry(written).or_default().writers += change;
        }
    }

    fn head(&self, process: usize) -> Option<Id> {
        self.steps.processes[process].get(self.progress[process]).copied()
    }

    fn heads(&self) -> impl Iterator<Item = Id> {
        (0..self.progress.len()).filter_map(|process| self.head(process))
    }

    fn finds_its_value(&self, id: Id) -> bool {
        let step = self.steps.get(id);
        step.finds.is_none_or(|found| found == self.values[step.key])
    }

    /// A read that can be taken now loses nothing by it.
    fn take_reads(&mut self) {
        for process in 0..self.progress.len() {
            while let Some(id) = self.head(process)
                && self.steps.get(id).writes.is_none()
                && self.finds_its_value(id)
            {
                self.take(id);
            }
        }
    }

    /// The writes that can be taken, the earliest first. One of unknown outcome comes last, unless a read waits for it.
    fn moves(&self) -> Vec<Id> {
        let steps = self.steps;
        let has_begun = |id: Id| steps.get(id).rank <= self.progress[steps.get(id).process];
        let optional = self.optional.iter().filter(|&&(id, is_taken)| !is_taken && has_begun(id)).map(|&(id, _)| id);
        let is_possible =
            |&id: &Id| steps.get(id).writes.is_some() && self.finds_its_value(id) && !self.strands_a_read(id);
        let mut moves: Vec<Id> = self.heads().chain(optional).filter(is_possible).collect();
        let awaited: HashSet<_> = self.heads().map(|id| (steps.get(id).key, steps.get(id).finds)).collect();
        let is_idle = |id: Id| !steps.get(id).is_ok() && !awaited.contains(&(steps.get(id).key, steps.get(id).writes));
        moves.sort_by_cached_key(|&id| (is_idle(id), id));
        moves
    }

    /// Whether the write would replace a value that another step must find, and that nothing can bring back.
    fn strands_a_read(&self, id: Id) -> bool {
        let step = self.steps.get(id);
        let Demand { finders, writers } =
            self.demand[step.key].get(&*self.values[step.key]).copied().unwrap_or_default();
        !self.has_appends[step.key] && writers == 0 && finders > isize::from(step.is_ok() && step.finds.is_some())
    }

    fn mark(&mut self, id: Id, is_taken: bool) {
        let step = self.steps.get(id);
        match self.optional.binary_search_by_key(&id, |&(id, _)| id) {
            Ok(place) => self.optional[place].1 = is_taken,
            Err(_) => self.progress[step.process] = step.rank + usize::from(is_taken),
        }
        self.count(id, if is_taken { -1 } else { 1 });
    }

    fn take(&mut self, id: Id) {
        let step = self.steps.get(id);
        let value = &mut self.values[step.key];
        self.taken.push((id, step.writes.map(|_| value.clone()), self.state));
        self.state ^= fingerprint(id) ^ fingerprint((step.key, value.as_str()));
        step.apply(value);
        self.state ^= fingerprint((step.key, value.as_str()));
        self.mark(id, true);
    }

    fn undo_to(&mut self, length: usize) {
        while self.taken.len() > length
            && let Some((id, value, state)) = self.taken.pop()
        {
            if let Some(value) = value {
                self.values[self.steps.get(id).key] = value;
            }
            self.state = state;
            self.mark(id, false);
        }
    }
}
