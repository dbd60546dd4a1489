//! A few transactions as a history of their own. What they read from others is left out, since nobody
//! in the witness would have written it.

use super::accesses::{Access, Accesses, Datatype, MicroOp, longest_read, read_micro_ops};
use super::row_witness;
use crate::history::{Packed, Result, Trimmed, Value};
use crate::report::Anomaly;
use foldhash::HashSet;
use itertools::Itertools;
use serde_json::json;

/// Each transaction that is added to a witness brings reads of its own, which may call for more.
const MOST_ADDED: usize = 100;

/// Gives the anomaly a witness of these transactions. The `telling` values, each after its key, stay even if nobody
/// wrote them.
pub(super) fn add(all: &Accesses, mut anomaly: Anomaly, txns: &[u32], telling: &[[Packed; 2]]) -> Result<Anomaly> {
    if all.datatype == Datatype::Rows {
        return row_witness::add(all, anomaly, txns);
    }
    let txns: Vec<u32> = txns.iter().copied().sorted().dedup().collect();
    let steps = steps_of(all, &txns)?;
    let written = written_by(&steps);
    let stays = |key: Packed, value: Packed| written.contains(&[key, value]) || telling.contains(&[key, value]);

    let (write, mut steps) = (if all.datatype == Datatype::Lists { "append" } else { "w" }, steps.iter().peekable());
    for txn in txns {
        let (mut asked, mut answered) = (Vec::new(), Vec::new());
        while let Some(step) = steps.next_if(|step| step.access.txn == txn) {
            let Some(value) = trimmed_value(all, step, stays) else { continue };
            let (f, argument) = if step.access.is_write { (write, &value) } else { ("r", &Value::Null) };
            asked.push(json!([f, step.key.unpack(), argument]));
            answered.push(json!([f, step.key.unpack(), value]));
        }
        let entry = all.history.entry(txn);
        anomaly.witness.ops.push((entry.call, true));
        anomaly.witness.trimmed.push(Trimmed { input: asked.into(), outcome: entry.outcome.map(|_| answered.into()) });
    }
    Ok(anomaly)
}

fn steps_of<'h>(all: &Accesses<'h>, txns: &[u32]) -> Result<Vec<MicroOp<'h>>> {
    let mut steps = Vec::new();
    txns.iter().try_for_each(|&txn| read_micro_ops(all.history, all.datatype, txn, &mut steps))?;
    Ok(steps)
}

/// Each value comes after its key.
fn written_by<'h>(steps: &[MicroOp<'h>]) -> HashSet<[Packed<'h>; 2]> {
    steps.iter().filter(|step| step.access.is_write).map(|step| [step.key, step.access.value]).collect()
}

/// A list's longest read gives the order of its appends. Where reads disagree, another can be the longest in a witness,
/// and undo its cycle. This adds transactions until that is so for none of these keys.
pub(super) fn keeping_longest_reads(all: &Accesses, mut txns: Vec<u32>, keys: &[u32]) -> Result<Vec<u32>> {
    if all.datatype != Datatype::Lists {
        return Ok(txns);
    }
    let lists = keys.iter().filter_map(|&key| Some((key, longest_read(all.on_key(key))?))).collect_vec();
    for _ in 0..MOST_ADDED {
        txns = txns.into_iter().sorted().dedup().collect();
        let written = written_by(&steps_of(all, &txns)?);
        let Some(txn) = lists.iter().find_map(|&(key, longest)| next_needed(all, key, longest, &txns, &written)) else {
            break;
        };
        txns.push(txn);
    }
    Ok(txns)
}

/// The longest read's transaction, and then the writers of its elements, for as long as another read takes its place.
fn next_needed(all: &Accesses, key: u32, longest: Access, txns: &[u32], written: &HashSet<[Packed; 2]>) -> Option<u32> {
    let stays = |element: &Packed| written.contains(&[all.key(key), *element]);
    let mut reads = txns.iter().flat_map(|&txn| all.by(txn, key)).filter(|access| !access.is_write);
    if !txns.contains(&longest.txn) {
        return reads.any(|read| !longest.list().starts_with(&read.list())).then_some(longest.txn);
    }
    let rival = reads.rev().max_by_key(|read| read.list().filter(stays).count())?;
    if rival.list().filter(stays).eq(longest.list().filter(stays)) {
        return None;
    }
    // An element that both have would lengthen both.
    let shared: HashSet<Packed> = rival.list().collect();
    let left_out = longest.list().filter(|element| !stays(element)).sorted_by_key(|element| shared.contains(element));
    left_out.into_iter().find_map(|element| all.writer(key, element, longest.txn))
}

/// Returns `None` if the witness leaves the micro-operation out altogether.
fn trimmed_value(all: &Accesses, step: &MicroOp, stays: impl Fn(Packed, Packed) -> bool) -> Option<Value> {
    let MicroOp { key, access } = *step;
    match all.datatype {
        Datatype::Lists if !access.is_write => {
            Some(access.list().filter(|&element| stays(key, element)).map(Packed::unpack).collect())
        }
        _ => (access.value == all.initial || stays(key, access.value)).then(|| access.value.unpack()),
    }
}
