//! G0 among registers. A value that every node ends with is the key's last version, whatever the level.

use super::evidence::{Findings, cited, finals, successes};
use checker::{History, Operation, Report, Value};
use std::collections::{BTreeMap, HashMap};

struct Step {
    key: u64,
    value: Option<u64>,
}

fn steps(op: &Operation, f: &str) -> Vec<Step> {
    let all = op.output().and_then(Value::as_array).into_iter().flatten();
    all.filter(|step| step[0] == f)
        .filter_map(|step| Some(Step { key: step[1].as_u64()?, value: step[2].as_u64() }))
        .collect()
}

pub(super) fn check(history: &History) -> Report {
    let mut findings = Findings::new(history, "");
    let mut writers = HashMap::new();
    for op in successes(history, "txn") {
        writers.extend(steps(op, "w").into_iter().map(|Step { key, value }| ((key, value), op)));
    }
    let mut by_keys = BTreeMap::<String, Vec<&Operation>>::new();
    finals(history, "txn")
        .into_iter()
        .for_each(|read| by_keys.entry(read.input.value.to_string()).or_default().push(read));
    let agreed = by_keys.values().filter(|reads| reads.iter().all(|read| read.output() == reads[0].output()));
    for read in agreed.map(|reads| reads[0]) {
        let [one, other] = &steps(read, "r")[..] else { continue };
        let writer = |step: &Step| writers.get(&(step.key, step.value)).copied();
        let Some((first, second)) = writer(one).zip(writer(other)) else { continue };
        let wrote = |op: &Operation, key| steps(op, "w").iter().any(|step| step.key == key);
        if first.index != second.index && wrote(first, other.key) && wrote(second, one.key) {
            let explanation = format!(
                "{} and {} both wrote keys {} and {}, and each wrote over the other: in the end every node has the first one's value in key {2}, and the second one's in key {3}.",
                cited(first),
                cited(second),
                one.key,
                other.key,
            );
            findings.blame("G0", &[first, second, read], explanation);
        }
    }
    findings.report
}
