//! A few transactions as a history of their own. What they read from others is left out, since nobody
//! in the witness would have written it.

use super::accesses::{Accesses, Datatype, MicroOp, read_micro_ops};
use crate::history::{Error, Packed, Trimmed, Value, Witness};
use foldhash::HashSet;
use serde_json::json;

/// The `telling` values, each after its key, stay even if nobody wrote them.
pub(super) fn of(all: &Accesses, mut txns: Vec<u32>, telling: &[[Packed; 2]]) -> Result<Witness, Error> {
    txns.sort_unstable();
    txns.dedup();
    let mut steps = Vec::new();
    txns.iter().try_for_each(|&txn| read_micro_ops(all.history, all.datatype, txn, &mut steps))?;
    let writes = steps.iter().filter(|step| step.access.is_write);
    let written: HashSet<[Packed; 2]> = writes.map(|step| [step.key, step.access.value]).collect();
    let stays = |key: Packed, value: Packed| written.contains(&[key, value]) || telling.contains(&[key, value]);

    let trim = |&txn: &u32| {
        let own = &steps[steps.partition_point(|step| step.access.txn < txn)..];
        let own = own.iter().take_while(|step| step.access.txn == txn);
        let kept: Vec<(&MicroOp, Value)> =
            own.filter_map(|step| Some((step, trimmed_value(all, step, stays)?))).collect();
        let written = |step: &MicroOp, value: &Value| json!([function(all.datatype, step), step.key.unpack(), value]);
        let asked =
            |(step, value): &(&MicroOp, Value)| written(step, if step.access.is_write { value } else { &Value::Null });
        let answered = || kept.iter().map(|(step, value)| written(step, value)).collect();
        Trimmed { input: kept.iter().map(asked).collect(), output: all.history.entry(txn).is_ok().then(answered) }
    };
    Ok(Witness { trimmed: txns.iter().map(trim).collect(), ..Witness::keeping(txns.iter().map(|&txn| txn as usize)) })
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

fn function(datatype: Datatype, step: &MicroOp) -> &'static str {
    match datatype {
        _ if !step.access.is_write => "r",
        Datatype::Lists => "append",
        Datatype::Registers => "w",
    }
}
