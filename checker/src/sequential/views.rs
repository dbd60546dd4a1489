//! Which writes each of a process's reads must reflect, under some session guarantees.

use super::sources::Execution;
use super::steps::{Id, Steps};
use crate::options::Consistency::{self, MonotonicReads, MonotonicWrites, ReadYourWrites, WritesFollowReads};
use crate::options::Levels;
use crate::report::Relation;
use foldhash::{HashMap, HashSet};
use std::collections::BTreeSet;

/// How a write has come to concern the reader.
#[derive(Clone, Copy, Default)]
enum Cause {
    /// The reader made it.
    #[default]
    Own,
    /// This read of the reader's showed it.
    Read(Id),
    /// Its process went on to make this write, which concerns the reader.
    WrittenBefore(Id),
    /// A process saw it in this read, and went on to make this write, which concerns the reader.
    ReadBefore(Id, Id),
}

impl Cause {
    fn guarantee(self) -> Consistency {
        match self {
            Cause::Own => ReadYourWrites,
            Cause::Read(_) => MonotonicReads,
            Cause::WrittenBefore(_) => MonotonicWrites,
            Cause::ReadBefore(..) => WritesFollowReads,
        }
    }
}

/// A cause, and the number of the walk for which it holds. Numbering the walks spares clearing a table for each.
type Mark = (usize, Cause);

/// Follows one reader at a time.
pub(super) struct View<'a> {
    execution: &'a Execution<'a>,
    steps: &'a Steps<'a>,
    /// Whether each guarantee is asked for.
    asked: HashSet<Consistency>,
    /// For each read, the writes that it shows and its process's previous read of that key did not.
    pub news: Vec<Vec<Id>>,
    walk: usize,
    /// How many steps the last walk looked at.
    pub looked_at: usize,
    /// The writes that the reader has read or must reflect, and those that it must reflect.
    known: Vec<Mark>,
    due: Vec<Mark>,
    /// For each process, how many of its steps come before a write that is known.
    covered: Vec<usize>,
    /// For each key that the reader reads, the writes that are due, each after its [`View::series`].
    due_by_key: Vec<Option<BTreeSet<(usize, Id)>>>,
}

impl<'a> View<'a> {
    pub fn new(execution: &'a Execution<'a>, levels: Levels) -> View<'a> {
        let steps = execution.steps;
        let mut news = vec![Vec::new(); steps.len()];
        let mut previous = HashMap::<(usize, usize), &[Id]>::default();
        for (read, chain) in execution.reads() {
            let step = steps.get(read);
            let before = step.is_ok().then(|| previous.insert((step.process, step.key), chain)).flatten();
            let shared = chain.iter().zip(before.unwrap_or_default()).take_while(|(one, other)| one == other).count();
            news[read as usize].extend(chain[shared..].iter().filter(|&&write| !steps.is_initial(write)));
        }
        let marks = vec![Mark::default(); steps.len()];
        let (asked, covered, due_by_key) = (levels.iter().collect(), Vec::new(), Vec::new());
        View {
            execution,
            steps,
            asked,
            news,
            walk: 0,
            looked_at: 0,
            known: marks.clone(),
            due: marks,
            covered,
            due_by_key,
        }
    }

    /// Writes of one series are in every process's order as they are in the history.
    fn series(&self, write: Id) -> usize {
        let step = self.steps.get(write);
        if step.is_ok() { step.process } else { self.steps.processes.len() + write as usize }
    }

    /// Goes through one reader's steps. `lacks` is told of each read and each write that is due, but not shown.
    /// Of a series it is told only of the last such write.
    pub fn follow(&mut self, reader: &[Id], mut lacks: impl FnMut(Id, Id)) {
        (self.walk, self.looked_at) = (self.walk + 1, reader.len());
        self.covered = vec![0; self.steps.processes.len()];
        self.due_by_key = vec![None; self.steps.keys()];
        for &read in reader.iter().filter(|&&id| self.execution.chain(id).is_some()) {
            self.due_by_key[self.steps.get(read).key] = Some(BTreeSet::new());
        }
        let mut shown = HashSet::default();
        for &id in reader {
            if let Some(chain) = self.execution.chain(id) {
                self.learn(self.news[id as usize].iter().map(|&write| (write, Cause::Read(id))).collect());
                shown.clear();
                shown.extend(chain.iter().copied());
                let mut end = (usize::MAX, 0);
                while let Some(due) = &self.due_by_key[self.steps.get(id).key]
                    && let Some(&(series, write)) = due.range(..end).rfind(|(_, write)| !shown.contains(write))
                {
                    lacks(id, write);
                    self.looked_at += 1;
                    end = (series, 0);
                }
            }
            if self.steps.get(id).writes.is_some() && self.asked.contains(&ReadYourWrites) {
                self.learn(vec![(id, Cause::Own)]);
            }
        }
    }

    /// Takes in some writes, and whatever the guarantees say comes with them.
    fn learn(&mut self, mut writes: Vec<(Id, Cause)>) {
        let [keeps_reads, keeps_writes, follows_reads] =
            [MonotonicReads, MonotonicWrites, WritesFollowReads].map(|level| self.asked.contains(&level));
        while let Some((write, cause)) = writes.pop() {
            let (step, entry) = (self.steps.get(write), (self.series(write), write));
            if (keeps_reads || !matches!(cause, Cause::Read(_))) && self.due[write as usize].0 != self.walk {
                self.due[write as usize] = (self.walk, cause);
                self.due_by_key[step.key].iter_mut().for_each(|due| _ = due.insert(entry));
            }
            if self.known[write as usize].0 == self.walk {
                continue;
            }
            self.known[write as usize] = (self.walk, cause);
            let covered = &mut self.covered[step.process];
            let earlier = self.steps.processes[step.process].get(*covered..step.rank).unwrap_or_default();
            *covered = step.rank.max(*covered);
            self.looked_at += 1 + earlier.len();
            if keeps_writes {
                let written = earlier.iter().filter(|&&id| self.steps.get(id).writes.is_some());
                writes.extend(written.map(|&id| (id, Cause::WrittenBefore(write))));
            }
            if follows_reads {
                for &read in earlier.iter().chain([&write]) {
                    writes.extend(self.news[read as usize].iter().map(|&id| (id, Cause::ReadBefore(read, write))));
                }
            }
        }
    }

    /// The guarantee that made a write due in the last walk, and the steps that lead from the write to the read.
    pub fn why_due(&self, mut write: Id, read: Id) -> (Consistency, Vec<(Id, Id, Relation)>) {
        let mut cause = self.due[write as usize].1;
        let (guarantee, mut path) = (cause.guarantee(), Vec::new());
        loop {
            let (seen_in, next) = match cause {
                Cause::Own => (None, read),
                Cause::Read(seen_in) => (Some(seen_in), read),
                Cause::WrittenBefore(later) => (None, later),
                Cause::ReadBefore(seen_in, later) => (Some(seen_in), later),
            };
            path.extend(seen_in.map(|seen_in| (write, seen_in, Relation::Wr)));
            let last = seen_in.unwrap_or(write);
            path.extend((last != next).then_some((last, next, Relation::Process)));
            if matches!(cause, Cause::Own | Cause::Read(_)) {
                return (guarantee, path);
            }
            (write, cause) = (next, self.known[next as usize].1);
        }
    }
}
