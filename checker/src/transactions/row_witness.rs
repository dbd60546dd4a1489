//! A few transactions on rows as a history of their own. What a read did not find depends on every write of the key,
//! so it keeps only the keys that matter, with all their writers.

use super::absences;
use super::accesses::Accesses;
use super::queries::rows_of;
use super::row_steps::{self, Action, INIT, Step};
use crate::history::{Packed, Result, Trimmed, Value, key_name};
use crate::report::Anomaly;
use itertools::Itertools;
use serde_json::json;
use std::collections::BTreeSet;

/// Of a key with more writes than this, the witness has only those that its transactions read.
const MOST_WRITES: usize = 64;

pub(super) fn add(all: &Accesses, mut anomaly: Anomaly, named: &[u32]) -> Result<Anomaly> {
    let named: BTreeSet<u32> = named.iter().copied().collect();
    let keys = telling_keys(all, &anomaly, &named)?;
    let mut txns = named.clone();
    for &key in &keys {
        let writers = all.on_key(key).iter().filter(|access| access.is_write).map(|write| write.txn);
        let is_few = writers.clone().nth(MOST_WRITES).is_none();
        txns.extend(writers.filter(|&txn| is_few || Some(txn) == all.queries.init));
        let reads = named.iter().flat_map(|&txn| all.by(txn, key)).filter(|access| !access.is_write);
        txns.extend(reads.filter_map(|read| all.writer(key, read.value, read.txn)));
    }
    for &txn in &txns {
        let is_named = named.contains(&txn);
        let (mut asked, mut answered, mut made) = (Vec::new(), Vec::new(), serde_json::Map::new());
        for Step { action, source } in row_steps::of(all.history, txn)? {
            let needs_source = !is_named && !matches!(action, Action::Write(_));
            let has_source = |key, value| all.writer(key, value, txn).is_some_and(|writer| txns.contains(&writer));
            let kept = rows_of(&action).iter().filter_map(|&(key, value)| {
                let number = all.number_of(key).filter(|key| keys.contains(key))?;
                let stays = !needs_source || has_source(number, value);
                stays.then(|| [all.key(number).unpack(), value.unpack()])
            });
            let rows = kept.collect_vec();
            let Some(step) = source.map(Packed::unpack) else {
                made.extend(rows.into_iter().map(|[key, value]| (key_name(&key), value)));
                continue;
            };
            match action {
                Action::Select(..) if is_named => {
                    asked.push(json!(["rp", step[1], null]));
                    answered.push(json!(["rp", step[1], rows]));
                }
                Action::Select(..) | Action::Read(_) => {
                    asked.extend(rows.iter().map(|[key, _]| json!(["r", key, null])));
                    answered.extend(rows.iter().map(|[key, value]| json!(["r", key, value])));
                }
                Action::Write(_) if rows.is_empty() => {}
                Action::Write(_) => {
                    asked.push(step.clone());
                    answered.push(step);
                }
            }
        }
        let [input, output]: [Value; 2] = if all.history.f(txn) == INIT {
            [made.clone().into(), made.into()]
        } else {
            [asked.into(), answered.into()]
        };
        let entry = all.history.entry(txn);
        anomaly.witness.ops.push((entry.call, true));
        anomaly.witness.trimmed.push(Trimmed { input, outcome: entry.outcome.map(|_| output) });
    }
    Ok(anomaly)
}

/// The keys that the anomaly names. A loss, or one that names none, may also rest on any key that two of its
/// transactions have a part in.
fn telling_keys(all: &Accesses, anomaly: &Anomaly, named: &BTreeSet<u32>) -> Result<BTreeSet<u32>> {
    let names = anomaly.cycle.iter().filter_map(|edge| edge.key.as_ref()).chain(&anomaly.key).collect_vec();
    let mut keys = BTreeSet::new();
    for &txn in named {
        let steps = row_steps::of(all.history, txn)?;
        keys.extend(steps.iter().flat_map(|step| rows_of(&step.action)).filter_map(|&(key, _)| all.number_of(key)));
    }
    let is_shared = |key: u32| {
        let txns = all.on_key(key).iter().map(|access| access.txn);
        let txns = txns.chain(absences::of_key(all, key).map(|absence| absence.reader));
        !txns.filter(|txn| named.contains(txn)).all_equal()
    };
    let has_unnamed = names.is_empty() || anomaly.is_loss;
    let is_telling = |&key: &u32| names.contains(&&all.key_name(key)) || (has_unnamed && is_shared(key));
    Ok(keys.into_iter().filter(is_telling).collect())
}
