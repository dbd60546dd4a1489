//! A queue as a multiset: what goes in comes out at least once, in any order, and nothing else does.

use super::elements::Elements;
use super::findings::{Evidence, Findings, likewise};
use super::ops::{Op, in_words};
use crate::history::{Datum, Result};

/// The errors with which Jepsen's clients fail a dequeue that found nothing.
const EMPTY: [&str; 2] = ["empty", "exhausted"];

pub(super) fn check(ops: &[Op], findings: &mut Findings) -> Result<()> {
    let mut elements = Elements::of(ops, "enqueue");
    let mut takers = vec![Vec::<&Op>::new(); elements.all.len()];
    for op in ops.iter().filter(|op| op.is_ok("dequeue") || op.is_ok("drain")) {
        let single = || op.output.as_deref().filter(|value| !value.is_nil()).cloned().into_iter().collect();
        let values = if op.f == "drain" { op.elements()? } else { single() };
        values.into_iter().filter_map(|value| elements.admit(value, op)).for_each(|number| takers[number].push(op));
    }
    elements.report_unexplained(false, findings);
    if findings.options.is_unfinished {
        return Ok(());
    }
    findings.observe_unless(takers.iter().all(Vec::is_empty).then_some("nothing ever came out of the queue"));

    let mut missing = Vec::new();
    for (element, takers) in elements.all.values().zip(&takers) {
        let mut acknowledged: Vec<&Op> = element.attempts.iter().copied().filter(|op| op.entry.is_ok()).collect();
        let ok = takers.len().min(element.possible_copies);
        findings.count("acknowledged", acknowledged.len());
        findings.count("ok", ok);
        findings.count("recovered", ok.saturating_sub(acknowledged.len()));
        findings.count("duplicated", takers.len() - ok);
        acknowledged.sort_unstable_by_key(|op| op.entry.ret);
        missing.extend(acknowledged.into_iter().skip(takers.len()));
    }
    let same_value = |enqueue: &Op| {
        let (number, _, element) = elements.all.get_full(enqueue.argument()).expect("it was enqueued");
        [&element.attempts[..], &takers[number]].concat()
    };
    judge_missing(ops, &missing, same_value, findings);
    Ok(())
}

/// The last operation to find or leave the queue empty.
fn last_emptying<'a, 'h>(ops: &'a [Op<'h>]) -> Option<&'a Op<'h>> {
    if ops.iter().any(|op| op.f == "drain") {
        return ops.iter().rfind(|op| op.is_ok("drain"));
    }
    let says_empty = |error: &str| EMPTY.contains(&error.trim_start_matches(':'));
    let failed_as_empty = |op: &Op| op.entry.failed() && op.entry.error.as_deref().is_some_and(says_empty);
    let found_nothing = |op: &&Op| op.output.as_deref().map_or_else(|| failed_as_empty(op), Datum::is_nil);
    ops.iter().filter(|op| op.f == "dequeue").rfind(found_nothing)
}

/// `missing` are the acknowledged enqueues whose values never came out.
fn judge_missing<'a, 'h>(
    ops: &'a [Op<'h>],
    missing: &[&'a Op<'h>],
    same_value: impl Fn(&Op) -> Vec<&'a Op<'h>>,
    findings: &mut Findings,
) {
    let emptying = last_emptying(ops);
    let (gone, left): (Vec<&Op>, Vec<&Op>) =
        missing.iter().partition(|enqueue| emptying.is_some_and(|op| enqueue.entry.ret < op.entry.call));
    let unknown = |f: &'static str| ops.iter().filter(move |op| op.f == f && !op.entry.is_ok() && !op.entry.failed());
    let takers = unknown("dequeue").count();
    let lost = if unknown("drain").next().is_some() { 0 } else { gone.len().saturating_sub(takers) };
    findings.count("lost", lost);
    findings.count("in-doubt", missing.len() - lost);
    if let Some(emptying) = emptying.filter(|_| lost > 0) {
        let caveat = match takers {
            0 => String::new(),
            _ => format!(" Dequeues of unknown outcome may have taken any {takers} of these, but not all."),
        };
        let (first, others) = (gone[0], likewise(gone.iter().map(|enqueue| enqueue.argument())));
        let value = in_words(first.argument());
        let explanation = format!(
            "{first} enqueued {value} before {emptying} emptied the queue, and it never came out.{others}{caveat}"
        );
        let evidence =
            Evidence { named: vec![first, emptying], supporting: same_value(first), element: Some(first.argument()) };
        findings.blame_loss("lost-element", explanation, evidence);
    } else if unknown("drain").next().is_some() && missing.len() > takers {
        findings.doubt("some elements never came out, and a drain of unknown outcome may have taken them");
    } else if left.iter().any(|enqueue| emptying.is_none_or(|op| enqueue.entry.call > op.entry.ret))
        || 2 * left.len() > ops.iter().filter(|op| op.is_ok("enqueue")).count()
    {
        let reason = "the queue was not drained after its last enqueue, so what never came out may be in it still";
        findings.doubt_missing_reads(Some(reason.into()));
    } else if !gone.is_empty() {
        findings.report.note("some elements never came out, but dequeues of unknown outcome may have taken them");
    }
}
