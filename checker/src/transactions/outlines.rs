//! Transactions cut down to what a proof of strict serializability needs. Where all reads of a list are prefixes of one
//! list, that is kept once, and a read is only its length.

use super::accesses::{Access, Datatype, MicroOp, keys_read_by, read_micro_ops};
use crate::history::{Compact, Datum, Entry, IndexMap, Items, NEVER, Packed, Result};
use crate::options::Builtin;
use crate::spool::{Block, Runs, Spool};
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::hash::BuildHasher;

const TRANSACTIONS_AT_ONCE: usize = 1024;

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Step {
    /// A read of a list, with the number of its elements.
    Length(u32),
    /// A read of a register.
    Read(Datum),
    /// A write or an append.
    Write(Datum),
}

/// A transaction that did not fail.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Outline {
    pub call: u32,
    /// This is [`NEVER`] unless it succeeded.
    pub ret: u32,
    /// Each has the number of its key.
    pub steps: Vec<(u32, Step)>,
}

impl Outline {
    pub fn written_keys(&self) -> impl Iterator<Item = usize> {
        self.steps.iter().filter(|(_, step)| matches!(step, Step::Write(_))).map(|&(key, _)| key as usize)
    }
}

/// What the whole history shows of a key.
#[derive(Default)]
pub(super) struct Key {
    /// A list's longest read or a register's last, packed. It is empty if there is none.
    read: Vec<u8>,
    /// For a register, when that was invoked.
    pub read_at: u32,
    /// How many steps of the spooled outlines write to it.
    pub writes: u32,
    /// Whether a final read of it was tried, and whether one showed its state.
    pub is_asked: bool,
    pub is_answered: bool,
}

/// Looks for a value that is written to a key twice, since `check` would then give no verdict. It holds hashes, and
/// only until the key's last write.
pub(super) struct Uniqueness {
    hashes: Vec<u64>,
    pub writes_to_come: u32,
}

impl Uniqueness {
    pub fn of(key: &Key) -> Uniqueness {
        Uniqueness { hashes: Vec::new(), writes_to_come: key.writes }
    }

    /// Returns `None` at the last write, if two may have had one value.
    pub fn add(&mut self, value: &Datum) -> Option<()> {
        self.hashes.push(foldhash::quality::FixedState::default().hash_one(value));
        self.writes_to_come -= 1;
        let differ = |all: Vec<u64>| all.into_iter().sorted_unstable().tuple_windows().all(|(one, next)| one != next);
        (self.writes_to_come > 0 || differ(std::mem::take(&mut self.hashes))).then_some(())
    }
}

impl Key {
    pub fn read(&self) -> Packed<'_> {
        if self.read.is_empty() { Packed::NIL } else { Packed::new(&self.read) }
    }

    pub fn elements(&self) -> Items<'_> {
        self.read().items().unwrap_or_default()
    }

    /// Returns `None` unless one of the read and the longest so far is a prefix of the other.
    fn take_list(&mut self, read: Access) -> Option<Step> {
        let (known, list) = (self.elements(), read.list());
        if list.len() <= known.len() {
            known.starts_with(&list).then_some(())?;
        } else {
            list.starts_with(&known).then_some(())?;
            read.value.bytes().clone_into(&mut self.read);
        }
        Some(Step::Length(list.len() as u32))
    }

    fn take_value(&mut self, read: Access, call: u32) -> Step {
        if call > self.read_at {
            self.read_at = call;
            read.value.bytes().clone_into(&mut self.read);
        }
        Step::Read(Datum::of_packed(read.value))
    }
}

/// The outlines of the transactions that have left memory, and what they showed of the keys.
pub(crate) struct Outlines {
    pub(super) datatype: Datatype,
    pub(super) keys: IndexMap<Datum, Key>,
    pub(super) runs: Runs,
}

impl Outlines {
    /// Returns `None` for a model that has no such proof.
    pub fn of(model: Builtin) -> Option<Outlines> {
        let datatype = match model {
            Builtin::ListAppend => Datatype::Lists,
            Builtin::RwRegister => Datatype::Registers,
            _ => return None,
        };
        Some(Outlines { datatype, keys: IndexMap::default(), runs: Runs::default() })
    }

    /// Adds the transactions at these positions to a run. Returns false if the history turns out to be one that no
    /// proof will be found for.
    pub fn add(&mut self, history: Compact, txns: &[u32], spool: &Spool, run: usize) -> Result<bool> {
        let Some(mut blocks) = self.outline(history, txns) else { return Ok(false) };
        blocks.retain(|block| !block.is_empty());
        blocks.iter().flatten().flat_map(Outline::written_keys).for_each(|key| self.keys[key].writes += 1);
        let put = |block: Vec<Outline>| Ok((spool.put_plainly(&block)?, block[0].call..=block[block.len() - 1].call));
        self.runs.extend(run, blocks.into_par_iter().map(put).collect::<Result<Vec<Block>>>()?);
        Ok(true)
    }

    /// Notes what the transactions show of the keys. It does no harm to give one again.
    pub(super) fn outline(&mut self, history: Compact, txns: &[u32]) -> Option<Vec<Vec<Outline>>> {
        let split = |txns: &[u32]| {
            let mut steps = Vec::with_capacity(4 * txns.len());
            txns.iter().try_for_each(|&txn| read_micro_ops(history, self.datatype, txn, &mut steps)).ok()?;
            Some(steps)
        };
        let chunks: Vec<Vec<MicroOp>> = txns.par_chunks(TRANSACTIONS_AT_ONCE).map(split).collect::<Option<_>>()?;
        let mut blocks = Vec::new();
        for (txns, steps) in txns.chunks(TRANSACTIONS_AT_ONCE).zip(&chunks) {
            let (mut block, mut rest) = (Vec::with_capacity(txns.len()), &steps[..]);
            for &txn in txns {
                let entry = history.entry(txn);
                (entry.f == Entry::TXN && entry.has_invocation()).then_some(())?;
                let own = rest.split_off(..rest.iter().take_while(|step| step.access.txn == txn).count())?;
                if entry.is_final {
                    self.note_final_reads(entry, own);
                }
                if !entry.failed() {
                    let ret = if entry.is_ok() { entry.ret } else { NEVER };
                    block.push(Outline { call: entry.call, ret, steps: self.steps(entry.call, own)? });
                }
            }
            blocks.push(block);
        }
        Some(blocks)
    }

    fn key(&mut self, key: Packed) -> (u32, &mut Key) {
        let entry = self.keys.entry(Datum::of_packed(key));
        (entry.index() as u32, entry.or_default())
    }

    fn steps(&mut self, call: u32, own: &[MicroOp]) -> Option<Vec<(u32, Step)>> {
        let mut steps = Vec::with_capacity(own.len());
        for &MicroOp { key, access } in own {
            let (datatype, (number, key)) = (self.datatype, self.key(key));
            let step = match datatype {
                _ if access.is_write => Step::Write(Datum::of_packed(access.value)),
                Datatype::Lists => key.take_list(access)?,
                _ => key.take_value(access, call),
            };
            steps.push((number, step));
        }
        Some(steps)
    }

    fn note_final_reads(&mut self, entry: &Entry, own: &[MicroOp]) {
        if !entry.is_ok() {
            return keys_read_by(entry, self.datatype).for_each(|key| self.key(key).1.is_asked = true);
        }
        // A read that follows its own transaction's write shows nothing of the state.
        for first in own.iter().unique_by(|step| step.key).filter(|step| !step.access.is_write) {
            self.key(first.key).1.is_answered = true;
        }
    }
}
