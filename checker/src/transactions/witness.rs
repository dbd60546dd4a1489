//! A few transactions as a history of their own. What they read from others is left out, since nobody
//! in the witness would have written it.

use super::accesses::{Accesses, Datatype, MicroOp, read_micro_ops};
use super::row_witness;
use crate::history::{Packed, Result, Trimmed, Value};
use crate::report::Anomaly;
use foldhash::HashSet;
use itertools::Itertools;
use serde_json::json;

/// Gives the anomaly a witness of these transactions. The `telling` values, each after its key, stay even if nobody
/// wrote them.
pub(super) fn add(all: &Accesses, mut anomaly: Anomaly, txns: &[u32], telling: &[[Packed; 2]]) -> Result<Anomaly> {
    if all.datatype == Datatype::Rows {
        return row_witness::add(all, anomaly, txns);
    }
    let txns: Vec<u32> = txns.iter().copied().sorted().dedup().collect();
    let mut steps = Vec::new();
    txns.iter().try_for_each(|&txn| read_micro_ops(all.history, all.datatype, txn, &mut steps))?;
    let writes = steps.iter().filter(|step| step.access.is_write);
    let written: HashSet<[Packed; 2]> = writes.map(|step| [step.key, step.access.value]).collect();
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
