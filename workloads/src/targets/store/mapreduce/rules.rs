//! Judges a MapReduce history. Its operations must be linearizable as registers, which also holds
//! every output file to the sequential run's. On top of that come the rules for tasks and phases.

use checker::{Anomaly, Builtin, Checker, History, Operation, Options, Report, Value, Witness};
use std::collections::{HashMap, HashSet};

fn is_done(state: &Value) -> bool {
    state.as_str().is_some_and(|state| state.starts_with("done"))
}

fn rank(phase: &Value) -> Option<usize> {
    ["mapping", "reducing", "done"].iter().position(|name| phase == name)
}

pub struct Rules;

impl Checker for Rules {
    fn check(&self, history: &History, options: &Options) -> Result<Report, checker::Error> {
        let mut report = checker::check(history, Builtin::CasRegister, options)?;
        report.anomalies.iter_mut().for_each(|anomaly| explain_wrong_output(anomaly, history.operations()));
        check_tasks(history.operations(), &mut report);
        Ok(report)
    }
}

fn name(op: &Operation) -> String {
    format!("#{} ({})", op.index, op.summary())
}

fn explain_wrong_output(anomaly: &mut Anomaly, ops: &[Operation]) {
    let is_of_output = anomaly.key.as_ref().is_some_and(|key| key.starts_with("output/"));
    let Some(read) = ops.iter().find(|op| is_of_output && Some(op.index) == anomaly.culprit) else { return };
    let write = ops.iter().find(|op| op.input.key == read.input.key && &*op.input.f == "write");
    let right = write.map_or(&Value::Null, |op| &op.input.value);
    anomaly.kind = "wrong-output".into();
    anomaly.explanation = format!("{} found a published file that is not the sequential run's, {right}.", name(read));
}

fn check_tasks(ops: &[Operation], report: &mut Report) {
    // By key: the operation that finished a task, and the first to show each phase of a job.
    let (mut finished, mut phases, mut reported) = (HashMap::new(), HashMap::new(), HashSet::new());
    for (position, op) in ops.iter().enumerate() {
        let key = op.input.key.as_ref().and_then(|key| key.as_str()).filter(|key| key.starts_with("mapreduce/"));
        let (Some(key), Some(output)) = (key, op.output()) else { continue };
        let (job, subject) = key.rsplit_once('/').expect("it starts with a folder");
        let (old, new) =
            if &*op.input.f == "cas" { (Some(&op.input.value[0]), &op.input.value[1]) } else { (None, output) };
        let ended_before = |earlier: &&usize| ops[**earlier].interval().1 < Some(op.interval().0);
        let broken = if subject == "phase" {
            for phase in 0..=rank(new).unwrap_or(0) {
                phases.entry((job, phase)).or_insert(position);
            }
            old.filter(|old| rank(new) != Some(rank(old).map_or(0, |old| old + 1)))
                .map(|_| ("phase-out-of-order", None, "does not take the job to its next phase"))
        } else if old.is_some_and(is_done) {
            Some(("task-left-done", finished.get(key).copied(), "changed a task that was done"))
        } else if is_done(new) {
            old.and_then(|_| finished.insert(key, position))
                .map(|first| ("task-done-twice", Some(first), "completed a task for the second time"))
        } else {
            let over = phases.get(&(job, if subject.starts_with("map") { 1 } else { 2 })).filter(ended_before);
            over.map(|&phase| ("task-not-done", Some(phase), "shows a task unfinished after its phase had ended"))
        };
        if let Some((kind, earlier, what)) = broken.filter(|_| reported.insert(key)) {
            let since = earlier.map_or(String::new(), |earlier| format!(", after {}", name(&ops[earlier])));
            let mut anomaly = Anomaly::new(kind, format!("{} {what}{since}.", name(op)));
            (anomaly.key, anomaly.culprit) = (Some(key.into()), Some(op.index));
            let named = || earlier.into_iter().chain([position]);
            anomaly.ops = named().map(|position| ops[position].index).collect();
            let involved = |&other: &usize| named().any(|at| other <= at && ops[other].input.key == ops[at].input.key);
            anomaly.witness = Witness::keeping((0..=position).filter(involved).map(|other| &ops[other]));
            report.add(anomaly);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use checker::{Call, Recorder};
    use serde_json::json;

    /// Each step is a key and its new state, reached by a `cas` from the one before.
    fn kinds(steps: &[(&str, &str)]) -> Vec<String> {
        let (recorder, mut states) = (Recorder::new(), HashMap::new());
        for &(key, state) in steps {
            let value = json!([states.insert(key, state), state]);
            recorder.invoke(0, Call::new("cas", value.clone()).on(format!("mapreduce/job0/{key}"))).ok(value);
        }
        let report = Rules.check(&recorder.finish(), &Options::default()).unwrap();
        report.anomalies.into_iter().map(|anomaly| anomaly.kind).collect()
    }

    #[test]
    fn each_rule_can_fail() {
        let start = [("phase", "mapping"), ("map-0", "running 1"), ("map-0", "done 1")];
        let then = |more: &[(&str, &str)]| kinds(&[&start, more].concat());
        assert!(then(&[("phase", "reducing"), ("reduce-0", "running 1")]).is_empty());
        assert_eq!(then(&[("map-0", "pending 1")]), ["task-left-done"]);
        assert_eq!(then(&[("phase", "done")]), ["phase-out-of-order"]);
        assert_eq!(then(&[("phase", "reducing"), ("map-1", "running 1")]), ["task-not-done"]);
    }
}
