//! Each committed transaction's steps in its own order, with every read traced to its writer.

use crate::history::{Packed, Result};
use crate::report::Relation;
use crate::transactions::accesses::{Access, Accesses, Datatype, read_micro_ops};
use crate::transactions::dependencies::Dependencies;
use foldhash::{HashMap, HashSet};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Step {
    /// The `source` is the other transaction whose version was read, or `None` for an untouched key.
    Read {
        key: u32,
        source: Option<u32>,
    },
    Write {
        key: u32,
    },
}

/// It is meant for a history that keeps read committed, in which every read is of a committed version.
pub(in crate::transactions) struct Steps {
    pub(super) datatype: Datatype,
    /// Transaction n has `all[starts[n]..starts[n + 1]]`.
    starts: Vec<usize>,
    all: Vec<Step>,
    /// For each transaction, its client's last one that succeeded.
    pub(super) previous: Vec<Option<u32>>,
    /// For each list, the writer of the last element that was ever read. The reads fix the order up to that one.
    /// Registers have none.
    pub(super) last_shown: Vec<Option<u32>>,
}

impl Steps {
    pub fn of(all: &Accesses, found: &Dependencies) -> Result<Steps> {
        let has_committed = |txn| found.has_committed(all.history, txn);
        let repeated: HashSet<u32> = found.repeated.iter().map(|&(key, _)| key).collect();
        let writers_of = |key| -> HashMap<Packed, u32> {
            let writes = all.on_key(key).iter().filter(|access| access.is_write && has_committed(access.txn));
            writes.map(|write| (write.value, write.txn)).collect()
        };
        let writers: Vec<_> = (0..all.keys()).map(writers_of).collect();

        let (mut starts, mut steps, mut micro_ops) = (vec![0], Vec::new(), Vec::new());
        for txn in 0..all.transactions() {
            if has_committed(txn) {
                read_micro_ops(all.history, all.datatype, txn, &mut micro_ops)?;
            }
            steps.extend(micro_ops.drain(..).filter_map(|micro_op| {
                let key = all.number_of(micro_op.key).filter(|key| !repeated.contains(key))?;
                step(all.datatype, key, micro_op.access, &writers[key as usize])
            }));
            starts.push(steps.len());
        }

        let mut previous = vec![None; all.transactions() as usize];
        for edge in found.edges.iter().filter(|edge| edge.relation == Relation::Process) {
            previous[edge.to as usize] = Some(edge.from);
        }
        let last_shown_of = |key: u32| {
            let reads = all.on_key(key).iter().filter(|access| !access.is_write && all.datatype == Datatype::Lists);
            writers[key as usize].get(&reads.max_by_key(|read| read.list().len())?.list().last()?).copied()
        };
        let last_shown = (0..all.keys()).map(last_shown_of).collect();
        Ok(Steps { datatype: all.datatype, starts, all: steps, previous, last_shown })
    }

    pub(super) fn transactions(&self) -> u32 {
        self.previous.len() as u32
    }

    pub(super) fn keys(&self) -> usize {
        self.last_shown.len()
    }

    pub(super) fn by(&self, txn: u32) -> &[Step] {
        &self.all[self.starts[txn as usize]..self.starts[txn as usize + 1]]
    }

    pub(super) fn is_update(&self, txn: u32) -> bool {
        self.by(txn).iter().any(|step| matches!(step, Step::Write { .. }))
    }
}

/// Returns `None` for a read of a register that finds its own transaction's write, which says nothing of others.
fn step(datatype: Datatype, key: u32, access: Access, writers: &HashMap<Packed, u32>) -> Option<Step> {
    let source = match datatype {
        _ if access.is_write => return Some(Step::Write { key }),
        Datatype::Registers | Datatype::Rows => writers.get(&access.value).copied(),
        Datatype::Lists => {
            let list = access.list();
            let backwards = (0..list.len()).rev().filter_map(|offset| list.after(offset).next());
            backwards.filter_map(|element| writers.get(&element).copied()).find(|&writer| writer != access.txn)
        }
    };
    (source != Some(access.txn)).then_some(Step::Read { key, source })
}
