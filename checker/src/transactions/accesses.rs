//! The steps of all transactions, sorted by key.

use super::queries::Queries;
use crate::history::{Compact, Datum, Entry, IndexSet, Items, Packed, Result, brief, key_name};
use crate::options::Options;
use rayon::prelude::*;

const TRANSACTIONS_AT_ONCE: usize = 4096;
const RULE: &str = "a completion must repeat its invocation's steps, with only what was read filled in";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Datatype {
    Lists,
    Registers,
    /// Registers that can be deleted, which is a write of nil, and read by a predicate.
    Rows,
}

/// The event that a micro-operation stands in. An invocation may leave out the value of a read.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Invocation,
    Completion,
}

/// One micro-operation of a transaction, without its key.
#[derive(Clone, Copy)]
pub(super) struct Access<'h> {
    /// The transaction's position in the history.
    pub txn: u32,
    pub is_write: bool,
    pub value: Packed<'h>,
}

impl<'h> Access<'h> {
    /// What a read of a list returned. Nil is the empty list.
    pub fn list(&self) -> Items<'h> {
        self.value.items().unwrap_or_default()
    }
}

/// The first of a list's longest reads, which gives the order of its appends.
pub(super) fn longest_read<'h>(accesses: &[Access<'h>]) -> Option<Access<'h>> {
    accesses.iter().filter(|access| !access.is_write).rev().max_by_key(|read| read.list().len()).copied()
}

#[derive(Clone, Copy)]
pub(super) struct MicroOp<'h> {
    pub key: Packed<'h>,
    pub access: Access<'h>,
}

pub(super) struct Accesses<'h> {
    pub history: Compact<'h>,
    pub datatype: Datatype,
    /// What a register holds before its first write.
    pub initial: Packed<'h>,
    /// It is empty unless the keys are rows.
    pub queries: Queries<'h>,
    keys: IndexSet<Packed<'h>>,
    /// Key n has `all[starts[n]..starts[n + 1]]`, in the order of the history.
    starts: Vec<usize>,
    all: Vec<Access<'h>>,
}

impl<'h> Accesses<'h> {
    pub fn of(
        history: Compact<'h>,
        datatype: Datatype,
        initial: Packed<'h>,
        options: &Options,
    ) -> Result<Accesses<'h>> {
        if datatype == Datatype::Rows {
            let mut steps = Vec::new();
            let queries = Queries::of(history, options, |txn, is_write, (key, value)| {
                steps.push(MicroOp { key, access: Access { txn, is_write, value } });
            })?;
            return Ok(Accesses { queries, ..Accesses::sorted(history, datatype, initial, vec![steps]) });
        }
        let count = history.entries.len();
        let read_chunk = |start: usize| {
            let mut steps = Vec::new();
            let end = count.min(start + TRANSACTIONS_AT_ONCE);
            (start as u32..end as u32).try_for_each(|txn| read_micro_ops(history, datatype, txn, &mut steps))?;
            Ok(steps)
        };
        let chunks: Vec<Result<_>> = (0..count).into_par_iter().step_by(TRANSACTIONS_AT_ONCE).map(read_chunk).collect();
        Ok(Accesses::sorted(history, datatype, initial, chunks.into_iter().collect::<Result<_, _>>()?))
    }

    fn sorted(history: Compact<'h>, datatype: Datatype, initial: Packed<'h>, chunks: Vec<Vec<MicroOp<'h>>>) -> Self {
        let mut keys = IndexSet::default();
        let numbers: Vec<u32> = chunks.iter().flatten().map(|step| keys.insert_full(step.key).0 as u32).collect();
        let mut starts = vec![0; keys.len() + 1];
        numbers.iter().for_each(|&key| starts[key as usize] += 1);
        let mut total = 0;
        starts.iter_mut().for_each(|start| total += std::mem::replace(start, total));

        let mut next = starts.clone();
        let mut all = vec![Access { txn: 0, is_write: false, value: Packed::NIL }; total];
        for (step, key) in chunks.into_iter().flatten().zip(numbers) {
            all[next[key as usize]] = step.access;
            next[key as usize] += 1;
        }
        Accesses { history, datatype, initial, queries: Queries::default(), keys, starts, all }
    }

    pub fn transactions(&self) -> u32 {
        self.history.entries.len() as u32
    }

    /// Whether each transaction writes.
    pub fn writers(&self) -> Vec<bool> {
        let mut writes = vec![false; self.history.entries.len()];
        self.all.iter().for_each(|access| writes[access.txn as usize] |= access.is_write);
        writes
    }

    pub fn keys(&self) -> u32 {
        self.keys.len() as u32
    }

    /// Whether the one had succeeded when the other first appears in the history.
    pub fn is_acknowledged_before(&self, earlier: u32, later: u32) -> bool {
        self.history.entry(earlier).is_ok() && self.history.entry(earlier).ret < self.history.entry(later).call
    }

    /// The keys that an invocation asks to read, apart from those that no write or successful read names.
    pub fn keys_read_by(&self, entry: &'h Entry) -> impl Iterator<Item = u32> {
        keys_read_by(entry, self.datatype).filter_map(|key| self.number_of(key))
    }

    pub fn number_of(&self, key: Packed) -> Option<u32> {
        Some(self.keys.get_index_of(&self.queries.key(key))? as u32)
    }

    /// Whether a write of this value is a delete. Deletes are all alike, so a read does not tell whose it found.
    pub fn is_delete(&self, value: Packed) -> bool {
        self.datatype == Datatype::Rows && value.is_nil()
    }

    pub fn key(&self, key: u32) -> Packed<'h> {
        self.keys[key as usize]
    }

    pub fn key_name(&self, key: u32) -> String {
        key_name(&self.keys[key as usize].unpack())
    }

    /// Names a key as an explanation does, such as `key "x"`.
    pub fn key_in_words(&self, key: u32) -> String {
        format!("key {}", in_words(self.keys[key as usize]))
    }

    pub fn on_key(&self, key: u32) -> &[Access<'h>] {
        &self.all[self.starts[key as usize]..self.starts[key as usize + 1]]
    }

    /// One transaction's accesses to a key.
    pub fn by(&self, txn: u32, key: u32) -> &[Access<'h>] {
        let all = self.on_key(key);
        &all[all.partition_point(|access| access.txn < txn)..all.partition_point(|access| access.txn <= txn)]
    }

    /// The access to a key that is wanted, and lies nearest to a transaction.
    pub fn nearest(&self, key: u32, txn: u32, wanted: impl Fn(&Access) -> bool) -> Option<Access<'h>> {
        let all = self.on_key(key);
        let middle = all.partition_point(|access| access.txn < txn);
        let outwards = (0..all.len()).flat_map(|distance| [middle.checked_sub(distance + 1), Some(middle + distance)]);
        outwards.filter_map(|place| all.get(place?)).find(|access| wanted(access)).copied()
    }

    /// The transaction that wrote a value, which is one that failed only if no other did.
    pub fn writer(&self, key: u32, value: Packed, near: u32) -> Option<u32> {
        let writes_it = |access: &Access| access.is_write && access.value == value;
        let may_have = |access: &Access| writes_it(access) && !self.history.entry(access.txn).failed();
        Some(self.nearest(key, near, may_have).or_else(|| self.nearest(key, near, writes_it))?.txn)
    }
}

pub(super) fn in_words(value: Packed) -> String {
    brief(&value.unpack())
}

/// Adds a transaction's micro-operations to `steps`. Its reads are left out unless it succeeded.
pub(super) fn read_micro_ops<'h>(
    history: Compact<'h>,
    datatype: Datatype,
    txn: u32,
    steps: &mut Vec<MicroOp<'h>>,
) -> Result<()> {
    let (entry, refuse) = (history.entry(txn), |reason: String| history.input_error(txn, reason));
    if entry.key.is_some() {
        return Err(history.input_error(txn, "a transaction names its keys in its steps, and has no key field"));
    }
    let value = entry.output().unwrap_or(&entry.input);
    let Some(items) = steps_of(value) else {
        let which = if entry.is_ok() { "that is ok " } else { "" };
        let value = brief(&value.unpack());
        return Err(refuse(format!("a transaction {which}has a list of steps as its value, and not {value}")));
    };
    let side = if entry.is_ok() { Side::Completion } else { Side::Invocation };
    // An invocation with no steps leaves them to its completion.
    let mut asked = steps_of(&entry.input).filter(|asked| entry.is_ok() && !asked.is_empty());
    let mut mismatch = asked
        .filter(|asked| asked.len() != items.len())
        .map(|asked| format!("this transaction has {} steps, but completes with {}; {RULE}", asked.len(), items.len()));
    for item in items {
        let step = split_micro_op(item, datatype, side, txn).map_err(refuse)?;
        if let Some(asked) = asked.as_mut().and_then(Items::next).filter(|&asked| asked != item && mismatch.is_none()) {
            mismatch = compare(asked, item, step, datatype).err();
        }
        let Access { is_write, value, .. } = step.access;
        let is_list = datatype == Datatype::Lists && !is_write;
        if is_list && !value.is_nil() && value.items().is_none() {
            return Err(refuse(format!("a read returns a list or nil, and not {}", in_words(value))));
        }
        if entry.has_set && is_list && step.access.list().len() > 1 {
            let reason = "this transaction's completion holds a set, which has no order; a read must return a list";
            return Err(history.input_error(txn, reason));
        }
        if is_write || entry.is_ok() {
            steps.push(step);
        }
    }
    mismatch.map_or(Ok(()), |reason| Err(refuse(reason)))
}

/// The keys that an invocation asks to read.
pub(super) fn keys_read_by(entry: &Entry, datatype: Datatype) -> impl Iterator<Item = Packed<'_>> {
    let items = steps_of(&entry.input).unwrap_or_default();
    let steps = items.filter_map(move |item| split_micro_op(item, datatype, Side::Invocation, 0).ok());
    steps.filter(|step| !step.access.is_write).map(|step| step.key)
}

fn steps_of(value: &Datum) -> Option<Items<'_>> {
    value.as_packed().and_then(Packed::items)
}

/// A completion may fill in values and nothing else. Otherwise what was really asked would never be judged.
fn compare(asked: Packed, answered: Packed, after: MicroOp, datatype: Datatype) -> Result<(), String> {
    let before = split_micro_op(asked, datatype, Side::Invocation, 0)?;
    let may_fill_in = !before.access.is_write || before.access.value.is_nil();
    let is_same = before.key == after.key
        && before.access.is_write == after.access.is_write
        && (may_fill_in || before.access.value == after.access.value);
    if is_same {
        Ok(())
    } else {
        Err(format!("the step {} completes as {}; {RULE}", in_words(asked), in_words(answered)))
    }
}

#[inline]
fn split_micro_op(step: Packed<'_>, datatype: Datatype, side: Side, txn: u32) -> Result<MicroOp<'_>, String> {
    let mut parts = step.items().filter(|parts| parts.len() <= 3).unwrap_or_default();
    let (f, key) = (parts.next().and_then(Packed::as_text), parts.next());
    let may_lack_value = side == Side::Invocation && matches!(f, Some(b"r" | b"read"));
    let (Some(f), Some(key), Some(value)) = (f, key, parts.next().or(may_lack_value.then_some(Packed::NIL))) else {
        return Err(format!("a step is [function key value], and not {}", in_words(step)));
    };
    let is_write = match (f, datatype) {
        (b"r" | b"read", _) => false,
        (b"append", Datatype::Lists) | (b"w" | b"write", Datatype::Registers) => true,
        _ => {
            let (model, write) =
                if datatype == Datatype::Lists { ("list-append", "append") } else { ("rw-register", "w") };
            return Err(format!("the {model} model has no step {:?}, only r and {write}", String::from_utf8_lossy(f)));
        }
    };
    Ok(MicroOp { key, access: Access { txn, is_write, value } })
}
