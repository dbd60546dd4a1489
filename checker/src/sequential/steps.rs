//! The operations of all keys, each in its place in its process.

use crate::history::{History, NEVER, Operation};
use crate::linearizability::Accesses;
use foldhash::HashMap;

/// A step's position among the steps. The numbers past the last stand for each key's initial value.
pub(super) type Id = u32;

/// An operation that did or may have taken effect. One of unknown outcome comes after its process's earlier steps,
/// and before none.
pub(super) struct Step<'a> {
    pub op: &'a Operation,
    pub key: usize,
    pub process: usize,
    /// How many steps of its process had succeeded before it.
    pub rank: usize,
    pub finds: Option<&'a str>,
    pub writes: Option<&'a str>,
    pub appends: bool,
}

impl Step<'_> {
    pub fn is_ok(&self) -> bool {
        self.op.output().is_some()
    }

    pub fn acknowledged(&self) -> u32 {
        if self.is_ok() { self.op.ret } else { NEVER }
    }

    /// Changes the value as the step would, whatever it finds.
    pub fn apply(&self, value: &mut String) {
        if self.writes.is_some() && !self.appends {
            value.clear();
        }
        value.push_str(self.writes.unwrap_or_default());
    }
}

pub(super) struct Steps<'a> {
    all: Vec<Step<'a>>,
    /// Each process's steps that succeeded.
    pub processes: Vec<Vec<Id>>,
    pub history: &'a History,
    pub accesses: &'a Accesses<'a>,
}

impl<'a> Steps<'a> {
    pub fn new(history: &'a History, accesses: &'a Accesses<'a>) -> Steps<'a> {
        let (mut all, mut processes, mut numbers) = (Vec::new(), Vec::<Vec<Id>>::new(), HashMap::default());
        for (id, access) in (0..).zip(&accesses.possible) {
            let op = &history.operations[access.position as usize];
            let process = *numbers.entry(op.process).or_insert(processes.len());
            processes.resize_with(numbers.len(), Vec::new);
            let (finds, writes) = (access.finds.as_deref(), access.writes.as_deref());
            let (key, rank) = (access.key as usize, processes[process].len());
            all.push(Step { op, key, process, rank, finds, writes, appends: access.appends });
            processes[process].extend(op.output().map(|_| id));
        }
        Steps { all, processes, history, accesses }
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn keys(&self) -> usize {
        self.accesses.keys.len()
    }

    pub fn get(&self, id: Id) -> &Step<'a> {
        &self.all[id as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &Step<'a>)> {
        (0..).zip(&self.all)
    }

    pub fn initial(&self, key: usize) -> Id {
        (self.len() + key) as Id
    }

    pub fn is_initial(&self, id: Id) -> bool {
        id as usize >= self.len()
    }

    /// The last step of its process to succeed before it.
    pub fn previous(&self, id: Id) -> Option<Id> {
        let Step { process, rank, .. } = *self.get(id);
        Some(self.processes[process][rank.checked_sub(1)?])
    }

    /// Whether one process made both steps, in this order.
    pub fn precedes(&self, one: Id, other: Id) -> bool {
        let (one, other) = (self.get(one), self.get(other));
        one.process == other.process && one.is_ok() && one.rank < other.rank
    }

    /// Such as `#12`.
    pub fn cite(&self, id: Id) -> String {
        format!("#{}", self.get(id).op.index)
    }

    /// Such as `#12 (write 3 on k1)`.
    pub fn describe(&self, id: Id) -> String {
        let Step { op, key, .. } = *self.get(id);
        let name = self.accesses.keys[key].as_ref().filter(|_| self.keys() > 1 && !self.accesses.is_paired);
        let on_key = name.map_or(String::new(), |name| format!(" on {}", name.escape_debug()));
        format!("#{} ({}{on_key})", op.index, op.summary())
    }

    /// Whether the order has every step that succeeded, keeps each process's own order, and explains every read.
    pub fn replay(&self, order: &[Id]) -> bool {
        let mut values = vec![self.accesses.initial.to_string(); self.keys()];
        let mut is_done = vec![false; self.len()];
        for &id in order {
            let step = self.get(id);
            let is_next = !is_done[id as usize] && self.previous(id).is_none_or(|previous| is_done[previous as usize]);
            if !is_next || step.finds.is_some_and(|found| found != values[step.key]) {
                return false;
            }
            step.apply(&mut values[step.key]);
            is_done[id as usize] = true;
        }
        self.iter().all(|(id, step)| is_done[id as usize] || !step.is_ok())
    }
}
