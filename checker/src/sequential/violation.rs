//! What breaks a level, and how it becomes an anomaly.

use super::sources::Execution;
use super::steps::{Id, Steps};
use crate::history::{Operation, Witness};
use crate::linearizability::has_element;
use crate::options::Exhausted;
use crate::report::{Anomaly, Edge, MOST_OPS, Relation};
use itertools::Itertools;
use std::collections::BTreeSet;

/// What a check of one execution finds.
pub(super) type Judgement = Result<Option<Violation>, Exhausted>;

#[derive(Clone)]
pub(super) struct Violation {
    pub kind: &'static str,
    pub explanation: String,
    /// The steps that a reader should look at. The first is the one that went wrong.
    pub named: Vec<Id>,
    pub cycle: Vec<(Id, Id, Relation)>,
    /// Every step that it rests on. Any choice that gives these the same chains has it too.
    pub grounds: BTreeSet<Id>,
    /// The position in the history of a write that failed, and was read.
    pub failed_write: Option<u32>,
}

impl Violation {
    pub fn new(execution: &Execution, kind: &'static str, explanation: String, named: Vec<Id>) -> Violation {
        let named: Vec<Id> = named.into_iter().filter(|&id| !execution.steps.is_initial(id)).unique().collect();
        let grounds = execution.with_support(named.iter().copied());
        Violation { kind, explanation, named, cycle: Vec::new(), grounds, failed_write: None }
    }

    /// Finds a read whose value no writes can have made. No level allows one.
    pub fn of_unwritten_value(execution: &Execution) -> Option<Violation> {
        let steps = execution.steps;
        let (read, _) = execution.reads().find(|(_, chain)| chain.is_empty())?;
        let (step, found) = (steps.get(read), steps.get(read).finds.unwrap_or_default());
        let failed = steps.accesses.failed.iter().filter(|failed| failed.key as usize == step.key).find(|failed| {
            let is_shown = |text: &str| text == found || (failed.appends && has_element(found, text));
            failed.writes.as_deref().is_some_and(is_shown)
        });
        let (kind, what) = match failed {
            Some(failed) => {
                ("failed-write-seen", format!("shows {}, which failed", steps.history.describe(failed.position)))
            }
            None => ("unwritten-value", "found a value that no writes can have made".into()),
        };
        let mut violation = Violation::new(execution, kind, format!("{} {what}.", steps.describe(read)), vec![read]);
        violation.failed_write = failed.map(|failed| failed.position);
        Some(violation)
    }

    pub fn into_anomaly(self, steps: &Steps) -> Anomaly {
        let failed = self.failed_write.map(|position| &steps.history.operations[position as usize]);
        let ops = |ids: Vec<Id>| -> Vec<&Operation> {
            ids.into_iter().map(|id| steps.get(id).op).chain(failed).sorted_by_key(|op| op.call).collect()
        };
        let named = ops(self.named.iter().copied().take(MOST_OPS.max(self.cycle.len())).collect());
        let index = |id| steps.get(id).op.index;
        let key = self.named.iter().map(|&id| steps.get(id).key).all_equal_value().ok();
        Anomaly {
            key: key.and_then(|key| steps.accesses.keys[key].clone()),
            ops: named.iter().map(|op| op.index).collect(),
            culprit: Some(index(self.named[0])),
            cycle: self.cycle.iter().map(|&(from, to, relation)| Edge::new(index(from), index(to), relation)).collect(),
            witness: Witness {
                named: named.iter().map(|op| op.call).collect(),
                independent: steps.accesses.is_paired.then_some(true),
                ..Witness::keeping(ops(self.grounds.iter().copied().collect()))
            },
            ..Anomaly::new(self.kind, self.explanation)
        }
    }
}
