//! Decides one key, checks the evidence, and makes an anomaly as short and as exact as it can.

use super::confirm::Confirmation;
use super::search::evidence::{dead_end, trim};
use super::subhistory::{Describe, Finding, Subhistory, Timed, Violation};
use crate::history::{Error, Result};
use crate::options::Budget;
use crate::report::{MOST_OPS, Method};
use itertools::Itertools;

/// What a model supplies so that a key can be decided, and the answer checked.
pub(crate) trait KeyChecker<T>: Sync {
    fn decide(&self, key: &Subhistory<T>, budget: &Budget) -> (Method, Finding);

    /// Holds a linearization against the model and real time.
    fn replay(&self, key: &Subhistory<T>, order: &[u32]) -> Result<(), String>;

    /// Checks a violation's witness by a second method.
    fn confirm(&self, key: &Subhistory<T>, violation: &Violation, budget: &Budget) -> Confirmation;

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

/// A witness that is cut to its last few operations keeps this many at most.
const LONGEST_ENDING: usize = 40;
/// Each try at extending a witness checks much of the key again, so a longer key goes without.
const LONGEST_KEY_TO_EXTEND: usize = 1000;

/// All that it takes to decide one key.
pub(crate) struct Judge<'a, T, C> {
    pub key: &'a Subhistory<T>,
    pub checker: &'a C,
    pub describe: Describe<'a>,
    pub budget: Budget,
}

impl<T: Clone, C: KeyChecker<T>> Judge<'_, T, C> {
    pub fn decide(&self) -> Result<Decision> {
        let (method, mut finding) = self.checker.decide(self.key, &self.budget);
        let mut is_unconfirmed = false;
        if let Finding::Order(order) = &mut finding {
            self.checker.replay(self.key, order).map_err(Error::Internal)?;
            order.iter_mut().for_each(|position| *position = self.key.ops[*position as usize].id);
        } else if let Finding::Violation(violation) = &mut finding {
            let confirmation = self.confirm(self.key, violation);
            if confirmation == Confirmation::Contradicted {
                let claim = &violation.explanation;
                return Err(Error::Internal(format!("a second method finds an order that disproves this: {claim}")));
            }
            is_unconfirmed = confirmation == Confirmation::TooLarge;
            self.refine(method, violation);
        }
        Ok(Decision { method, finding, is_unconfirmed })
    }

    /// The second method offers back what `whole` has and the witness lacks.
    fn confirm(&self, whole: &Subhistory<T>, violation: &mut Violation) -> Confirmation {
        violation.sort_witness();
        self.checker.confirm(whole, violation, &self.budget)
    }

    fn refine(&self, method: Method, violation: &mut Violation) {
        let is_long = method == Method::Search && violation.witness.len() > MOST_OPS;
        if let Some(shorter) = is_long.then(|| self.shorten(violation)).flatten() {
            *violation = shorter;
        }
        self.rename(method, violation);
        if method == Method::Graph && self.key.ops.len() <= LONGEST_KEY_TO_EXTEND {
            self.extend_witness(violation);
        }
        violation.explanation += &self.checker.advice(self.key, violation).unwrap_or_default();
    }

    fn rename(&self, method: Method, violation: &mut Violation) {
        let Judge { key, checker, budget, .. } = self;
        let confirmed = |mut other: Violation| {
            let is_confirmed = self.confirm(key, &mut other) == Confirmation::Confirmed;
            (is_confirmed && (method == Method::Graph || self.fails_no_sooner(&other))).then_some(other)
        };
        if let Some(renamed) = checker.rename(key, violation, &budget.for_evidence()).and_then(confirmed) {
            *violation = renamed;
        }
        // What losing a write leads to says less than the loss itself, but a duplicate is no such consequence.
        let is_duplicate = matches!(violation.kind, "duplicate-append" | "duplicate-write");
        if !is_duplicate && let Some(loss) = checker.loss(key).and_then(confirmed) {
            *violation = loss;
        }
    }

    /// An anomaly's name can rest on operations that its cycle does not need. This adds those to the witness, so that a
    /// check of the witness alone gives the same name.
    fn extend_witness(&self, violation: &mut Violation) {
        let (Judge { key, checker, describe, .. }, budget) = (self, self.budget.for_evidence());
        let failed = key.failed.iter().filter(|op| violation.completes(op.id).is_some()).cloned().collect_vec();
        let has_same_name = |ops: Vec<Timed<T>>| {
            let alone = Subhistory { failed: failed.clone(), ..Subhistory::new(ops) };
            let (method, Finding::Violation(mut again)) = checker.decide(&alone, &budget) else { return false };
            again.sort_witness();
            Judge { key: &alone, checker: *checker, describe: *describe, budget: budget.clone() }
                .rename(method, &mut again);
            again.kind == violation.kind
        };
        if has_same_name(violation.as_witnessed(&key.ops)) {
            return;
        }
        let extended = |ops: Vec<Timed<T>>| {
            let witness = ops.iter().chain(&failed).map(|op| (op.id, true)).collect();
            let mut longer = has_same_name(ops).then(|| Violation { witness, ..violation.clone() })?;
            (self.confirm(key, &mut longer) == Confirmation::Confirmed).then_some(longer)
        };
        let pinned = violation.witness.iter().map(|&(id, _)| id).collect_vec();
        if let Some(whole) = extended(key.ops.clone()) {
            *violation = trim(&key.ops, &pinned, &budget, extended).unwrap_or(whole);
        }
    }

    /// Whether the witness alone has an order right up to the culprit, and so shows no anomaly of its own making.
    fn fails_no_sooner(&self, violation: &Violation) -> bool {
        let alone = Subhistory::new(violation.as_witnessed(&self.key.ops));
        let Some(culprit) = alone.ops.iter().find(|op| op.id == violation.culprit) else { return false };
        let witness = alone.ops.iter().map(|op| (op.id, op.ret < culprit.ret)).collect();
        self.confirm(&alone, &mut Violation { witness, ..Violation::default() }) == Confirmation::Contradicted
    }

    fn shorten(&self, found: &Violation) -> Option<Violation> {
        let (Judge { key, checker, .. }, budget) = (self, &self.budget.for_evidence());
        let witness = found.as_witnessed(&key.ops);
        let culprit = key.ops.iter().find(|op| op.id == found.culprit)?;
        let traces_values = checker.could_explain(&culprit.op, &culprit.op).is_some();
        // Without the write that it saw, a stale read would look like a read of nothing known.
        let is_source =
            |op: &&Timed<T>| op.id != culprit.id && checker.could_explain(&op.op, &culprit.op) == Some(true);
        let pinned: Vec<u32> =
            witness.iter().rfind(is_source).map(|op| op.id).into_iter().chain([culprit.id]).collect();
        let fails_alike = |ops: Vec<Timed<T>>, whole: Option<&Subhistory<T>>| {
            let part = Subhistory::new(ops);
            let (_, Finding::Violation(mut again)) = checker.decide(&part, budget) else { return None };
            let has_same_state = again.states.iter().any(|state| found.states.contains(state));
            let has_same_reason = if traces_values { again.kind != "unwritten-value" } else { has_same_state };
            let is_alike = again.culprit == found.culprit && has_same_reason;
            let is_confirmed = is_alike && self.confirm(whole.unwrap_or(&part), &mut again) == Confirmation::Confirmed;
            (is_confirmed && self.fails_no_sooner(&again)).then_some(*again)
        };
        let mut shorter = trim(&witness, &pinned, budget, |ops| fails_alike(ops, Some(key)));
        // Where the state is a count of all that came before, as with a lock, anything offered back upsets it. Then
        // only the past is left out: operations that had ended before the culprit began, the earliest first.
        if !traces_values && shorter.as_ref().unwrap_or(found).witness.len() > 2 * MOST_OPS {
            let ends = witness.iter().map(|op| op.ret).filter(|&end| end < culprit.call).sorted();
            let after = |end| witness.iter().filter(|op| op.ret > end).cloned().collect();
            shorter = ends.rev().take(LONGEST_ENDING).find_map(|end| fails_alike(after(end), None)).or(shorter);
        }
        let shorter = shorter?;
        if shorter.states.is_empty() || found.states.is_empty() {
            return Some(shorter);
        }
        // The possible states are those of the whole history.
        let kept: Vec<_> = key.ops.iter().filter(|op| shorter.completes(op.id).is_some()).cloned().collect();
        let reworded =
            dead_end(&kept, found.culprit, found.kind == "impossible-read", found.states.clone(), self.describe);
        Some(Violation { witness: shorter.witness, ..reworded })
    }
}
