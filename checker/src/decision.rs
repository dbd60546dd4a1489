//! Decides one key, checks the evidence, and makes an anomaly as short and as exact as it can.

use crate::confirm::Confirmation;
use crate::diagnosis::trim::trim;
use crate::finding::{Describe, Finding, Key, Violation};
use crate::history::Timed;
use crate::limits::Budget;
use crate::report::MOST_OPS;
use crate::search::evidence::dead_end;
use crate::{Error, Method};

pub(crate) trait Judge<T>: Sync {
    fn decide(&self, key: &Key<T>, budget: &Budget) -> (Method, Finding);

    /// Holds a linearization against the model and real time.
    fn replay(&self, key: &Key<T>, order: &[u32]) -> Result<(), String>;

    /// Checks a violation's witness by a second method.
    fn confirm(&self, key: &Key<T>, violation: &Violation) -> Confirmation;

    fn describe(&self) -> Describe<'_>;

    /// Whether the operation, having succeeded, shows anything of the state.
    fn observes(&self, _op: &T) -> bool {
        true
    }

    /// Whether `observer` may have seen `write`. `None` if the model cannot tell.
    fn could_explain(&self, _write: &T, _observer: &T) -> Option<bool> {
        None
    }

    /// A truer name for the violation, if the model knows one.
    fn rename(&self, _key: &Key<T>, _violation: &Violation) -> Option<Violation> {
        None
    }

    /// A sentence on how the check itself may be at fault.
    fn advice(&self, _key: &Key<T>, _violation: &Violation) -> Option<String> {
        None
    }
}

/// A finding whose evidence has been checked.
pub(crate) struct Decision {
    pub method: Method,
    pub finding: Finding,
    pub is_unconfirmed: bool,
}

pub(crate) fn decide<T: Clone>(key: &Key<T>, judge: &impl Judge<T>, budget: &Budget) -> Result<Decision, Error> {
    let (method, mut finding) = judge.decide(key, budget);
    let mut is_unconfirmed = false;
    match &mut finding {
        Finding::Order(order) => {
            judge.replay(key, order).map_err(Error::Internal)?;
            order.iter_mut().for_each(|position| *position = key.ops[*position as usize].id);
        }
        Finding::Violation(violation) => {
            match confirm(key, judge, violation) {
                Confirmation::Confirmed => {}
                Confirmation::TooLarge => is_unconfirmed = true,
                Confirmation::Contradicted => {
                    let claim = &violation.explanation;
                    return Err(Error::Internal(format!(
                        "a second method finds an order that disproves this: {claim}"
                    )));
                }
            }
            polish(key, judge, method, violation, budget);
        }
        Finding::GaveUp(_) | Finding::Undecidable(_) => {}
    }
    Ok(Decision { method, finding, is_unconfirmed })
}

fn confirm<T>(key: &Key<T>, judge: &impl Judge<T>, violation: &mut Violation) -> Confirmation {
    violation.witness.sort_unstable();
    violation.witness.dedup_by_key(|&mut (id, _)| id);
    judge.confirm(key, violation)
}

fn polish<T: Clone>(key: &Key<T>, judge: &impl Judge<T>, method: Method, violation: &mut Violation, budget: &Budget) {
    if method == Method::Search
        && violation.witness.len() > MOST_OPS
        && let Some(shorter) = shorten(key, judge, violation, &budget.for_evidence())
    {
        *violation = shorter;
    }
    if let Some(mut renamed) = judge.rename(key, violation)
        && confirm(key, judge, &mut renamed) == Confirmation::Confirmed
    {
        *violation = renamed;
    }
    if let Some(advice) = judge.advice(key, violation) {
        violation.explanation += &advice;
    }
}

fn shorten<T: Clone>(key: &Key<T>, judge: &impl Judge<T>, found: &Violation, budget: &Budget) -> Option<Violation> {
    let culprit = key.ops.iter().find(|op| op.id == found.culprit)?;
    let traces_values = judge.could_explain(&culprit.op, &culprit.op).is_some();
    // Without the write that it saw, a stale read would look like a read of nothing known.
    let is_source = |op: &&Timed<T>| {
        let is_witnessed = found.witness.binary_search_by_key(&op.id, |&(id, _)| id).is_ok();
        is_witnessed && op.id != culprit.id && judge.could_explain(&op.op, &culprit.op) == Some(true)
    };
    let pinned: Vec<u32> = key.ops.iter().rfind(is_source).map(|op| op.id).into_iter().chain([culprit.id]).collect();
    let fails_alike = |ops| {
        let part = Key { ops, ..Key::new(None) };
        let (_, Finding::Violation(mut again)) = judge.decide(&part, budget) else { return None };
        let has_same_state = again.states.iter().any(|state| found.states.contains(state));
        let has_same_reason = if traces_values { again.kind != "unwritten-value" } else { has_same_state };
        // The second method offers back what was left out.
        let is_alike = again.culprit == found.culprit && has_same_reason;
        (is_alike && confirm(key, judge, &mut again) == Confirmation::Confirmed).then_some(*again)
    };
    let shorter = trim(&key.ops, found, &pinned, budget, fails_alike)?;
    if shorter.states.is_empty() || found.states.is_empty() {
        return Some(shorter);
    }
    // The possible states are those of the whole history.
    let is_kept = |op: &&Timed<T>| shorter.witness.iter().any(|&(id, _)| id == op.id);
    let kept: Vec<_> = key.ops.iter().filter(is_kept).map(|op| op.with(())).collect();
    let reworded =
        dead_end(&kept, found.culprit, found.kind == "impossible-read", found.states.clone(), judge.describe());
    Some(Violation { witness: shorter.witness, ..reworded })
}
