//! Decides one key, checks the evidence, and makes an anomaly as short and as exact as it can.

use super::confirm::Confirmation;
use super::diagnosis::may_follow_from_loss;
use super::diagnosis::trim::{as_witnessed, shortest_ending, trim};
use super::search::evidence::dead_end;
use super::subhistory::{Describe, Finding, Subhistory, Timed, Violation};
use crate::history::Error;
use crate::options::Budget;
use crate::report::{Coverage, MOST_OPS, Method};

/// What a model supplies so that a key can be decided, and the answer checked.
pub(crate) trait KeyChecker<T>: Sync {
    fn decide(&self, key: &Subhistory<T>, budget: &Budget) -> (Method, Finding);

    /// Holds a linearization against the model and real time.
    fn replay(&self, key: &Subhistory<T>, order: &[u32]) -> Result<(), String>;

    /// Checks a violation's witness by a second method.
    fn confirm(&self, key: &Subhistory<T>, violation: &Violation, budget: &Budget) -> Confirmation;

    fn describe(&self) -> Describe<'_>;

    /// What the key's successes could have shown. Where the model cannot tell, any success counts.
    fn coverage(&self, key: &Subhistory<T>) -> Coverage {
        if key.ops.iter().any(Timed::is_ok) { Coverage::FULL } else { Coverage::default() }
    }

    /// Whether `observer` may have seen `write`. `None` if the model cannot tell.
    fn could_explain(&self, _write: &T, _observer: &T) -> Option<bool> {
        None
    }

    /// A truer name for the violation, if the model knows one.
    fn rename(&self, _key: &Subhistory<T>, _violation: &Violation, _budget: &Budget) -> Option<Violation> {
        None
    }

    /// An acknowledged write that the final reads of an invalid key lack, if the model can tell.
    fn loss(&self, _key: &Subhistory<T>) -> Option<Violation> {
        None
    }

    /// A sentence on how the check itself may be at fault.
    fn advice(&self, _key: &Subhistory<T>, _violation: &Violation) -> Option<String> {
        None
    }
}

/// A finding whose evidence has been checked.
pub(crate) struct Decision {
    pub method: Method,
    pub finding: Finding,
    pub is_unconfirmed: bool,
}

pub(crate) fn decide<T: Clone>(
    key: &Subhistory<T>,
    checker: &impl KeyChecker<T>,
    budget: &Budget,
) -> Result<Decision, Error> {
    let (method, mut finding) = checker.decide(key, budget);
    let mut is_unconfirmed = false;
    match &mut finding {
        Finding::Order(order) => {
            checker.replay(key, order).map_err(Error::Internal)?;
            order.iter_mut().for_each(|position| *position = key.ops[*position as usize].id);
        }
        Finding::Violation(violation) => {
            match confirm(key, checker, violation, budget) {
                Confirmation::Confirmed => {}
                Confirmation::TooLarge => is_unconfirmed = true,
                Confirmation::Contradicted => {
                    let claim = &violation.explanation;
                    return Err(Error::Internal(format!(
                        "a second method finds an order that disproves this: {claim}"
                    )));
                }
            }
            refine(key, checker, method, violation, budget);
        }
        Finding::GaveUp(_) | Finding::Undecidable(_) => {}
    }
    Ok(Decision { method, finding, is_unconfirmed })
}

fn confirm<T>(
    key: &Subhistory<T>,
    checker: &impl KeyChecker<T>,
    violation: &mut Violation,
    budget: &Budget,
) -> Confirmation {
    violation.witness.sort_unstable();
    violation.witness.dedup_by_key(|&mut (id, _)| id);
    checker.confirm(key, violation, budget)
}

fn refine<T: Clone>(
    key: &Subhistory<T>,
    checker: &impl KeyChecker<T>,
    method: Method,
    violation: &mut Violation,
    budget: &Budget,
) {
    if method == Method::Search
        && violation.witness.len() > MOST_OPS
        && let Some(shorter) = shorten(key, checker, violation, &budget.for_evidence())
    {
        *violation = shorter;
    }
    let holds = |other: &mut Violation| {
        confirm(key, checker, other, budget) == Confirmation::Confirmed
            && (method == Method::Graph || fails_no_sooner(key, checker, other, budget))
    };
    if let Some(mut renamed) = checker.rename(key, violation, &budget.for_evidence())
        && holds(&mut renamed)
    {
        *violation = renamed;
    }
    if may_follow_from_loss(violation)
        && let Some(mut loss) = checker.loss(key)
        && holds(&mut loss)
    {
        *violation = loss;
    }
    if let Some(advice) = checker.advice(key, violation) {
        violation.explanation += &advice;
    }
}

/// Whether the witness alone has an order right up to the culprit, and so shows no anomaly of its own making.
fn fails_no_sooner<T: Clone>(
    key: &Subhistory<T>,
    checker: &impl KeyChecker<T>,
    violation: &Violation,
    budget: &Budget,
) -> bool {
    let alone = Subhistory { ops: as_witnessed(&key.ops, violation), ..Subhistory::new(None) };
    let Some(culprit) = alone.ops.iter().find(|op| op.id == violation.culprit) else { return false };
    let witness = alone.ops.iter().map(|op| (op.id, op.ret < culprit.ret)).collect();
    checker.confirm(&alone, &Violation { witness, ..Violation::default() }, budget) == Confirmation::Contradicted
}

fn shorten<T: Clone>(
    key: &Subhistory<T>,
    checker: &impl KeyChecker<T>,
    found: &Violation,
    budget: &Budget,
) -> Option<Violation> {
    let culprit = key.ops.iter().find(|op| op.id == found.culprit)?;
    let traces_values = checker.could_explain(&culprit.op, &culprit.op).is_some();
    // Without the write that it saw, a stale read would look like a read of nothing known.
    let is_source = |op: &&Timed<T>| {
        let is_witnessed = found.witness.binary_search_by_key(&op.id, |&(id, _)| id).is_ok();
        is_witnessed && op.id != culprit.id && checker.could_explain(&op.op, &culprit.op) == Some(true)
    };
    let pinned: Vec<u32> = key.ops.iter().rfind(is_source).map(|op| op.id).into_iter().chain([culprit.id]).collect();
    // The second method offers back what `whole` has and the witness lacks.
    let fails_alike = |part: &Subhistory<T>, whole: &Subhistory<T>| {
        let (_, Finding::Violation(mut again)) = checker.decide(part, budget) else { return None };
        let has_same_state = again.states.iter().any(|state| found.states.contains(state));
        let has_same_reason = if traces_values { again.kind != "unwritten-value" } else { has_same_state };
        let is_alike = again.culprit == found.culprit && has_same_reason;
        let is_confirmed = is_alike && confirm(whole, checker, &mut again, budget) == Confirmation::Confirmed;
        (is_confirmed && fails_no_sooner(key, checker, &again, budget)).then_some(*again)
    };
    let part = |ops| Subhistory { ops, ..Subhistory::new(None) };
    let trimmed = trim(&key.ops, found, &pinned, budget, |ops| fails_alike(&part(ops), key));
    // Where the state is a count of all that came before, as with a lock, anything offered back upsets it.
    let is_still_long = !traces_values && trimmed.as_ref().unwrap_or(found).witness.len() > 2 * MOST_OPS;
    let fails_alone = |ops| {
        let ending = part(ops);
        fails_alike(&ending, &ending)
    };
    let ending = is_still_long.then(|| shortest_ending(&key.ops, found, culprit, fails_alone)).flatten();
    Some(with_true_states(key, checker, ending.or(trimmed)?, found))
}

/// The possible states are those of the whole history.
fn with_true_states<T>(
    key: &Subhistory<T>,
    checker: &impl KeyChecker<T>,
    shorter: Violation,
    found: &Violation,
) -> Violation {
    if shorter.states.is_empty() || found.states.is_empty() {
        return shorter;
    }
    let is_kept = |op: &&Timed<T>| shorter.witness.iter().any(|&(id, _)| id == op.id);
    let kept: Vec<_> = key.ops.iter().filter(is_kept).map(|op| op.with(())).collect();
    let is_read = found.kind == "impossible-read";
    let reworded = dead_end(&kept, found.culprit, is_read, found.states.clone(), checker.describe());
    Violation { witness: shorter.witness, ..reworded }
}
