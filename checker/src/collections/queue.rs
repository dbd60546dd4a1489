//! A queue as a multiset: what goes in comes out at least once, in any order, and nothing else does.

use super::elements::{Elements, Unexplained};
use super::findings::{Alike, Evidence, Findings};
use super::ops::{Op, Ops, in_words};
use crate::history::{Datum, Result};

/// The errors with which Jepsen's clients fail a dequeue that found nothing.
const EMPTY: [&str; 2] = ["empty", "exhausted"];

#[derive(Default)]
struct Queue<'h> {
    /// The last operation to find or leave the queue empty.
    emptying: Option<Op<'h>>,
    /// The drains that succeeded.
    drains: usize,
    unknown_dequeues: usize,
    has_unknown_drain: bool,
    unexplained: Unexplained,
    acknowledged: usize,
    /// The elements that came out, those of them that were not acknowledged, and their further copies.
    ok: usize,
    recovered: usize,
    duplicated: usize,
    /// The acknowledged enqueues whose values never came out. They are gone if they came before the emptying, and may
    /// otherwise be left in the queue. Those that began after it are late.
    gone: Alike,
    left: usize,
    late: usize,
}

pub(super) fn check(ops: Ops, findings: &mut Findings) -> Result<()> {
    let mut queue = Queue::of(ops);
    ops.by_element(queue.drains, |class| queue.add(class))?;
    std::mem::take(&mut queue.unexplained).report(false, findings);
    if findings.options.is_unfinished {
        return Ok(());
    }
    findings.observe_unless((queue.ok == 0).then_some("nothing ever came out of the queue"));
    findings.count("acknowledged", queue.acknowledged);
    findings.count("ok", queue.ok);
    findings.count("recovered", queue.recovered);
    findings.count("duplicated", queue.duplicated);
    queue.judge_missing(findings);
    Ok(())
}

fn found_nothing(dequeue: &Op) -> bool {
    let says_empty = |error: &str| EMPTY.contains(&error.trim_start_matches(':'));
    let failed_as_empty = || dequeue.entry.failed() && dequeue.entry.error().is_some_and(says_empty);
    dequeue.entry.output().map_or_else(failed_as_empty, Datum::is_nil)
}

impl<'h> Queue<'h> {
    /// Takes in what concerns no one element. Where there is a drain, no dequeue counts as an emptying.
    fn of(ops: Ops<'h>) -> Queue<'h> {
        let (mut queue, mut has_drain) = (Queue::default(), false);
        for op in ops.iter() {
            queue.unknown_dequeues += usize::from(op.is_unknown("dequeue"));
            queue.drains += usize::from(op.is_ok("drain"));
            queue.has_unknown_drain |= op.is_unknown("drain");
            if op.f == "drain" && !std::mem::replace(&mut has_drain, true) {
                queue.emptying = None;
            }
            if op.is_ok("drain") || (!has_drain && op.f == "dequeue" && found_nothing(&op)) {
                queue.emptying = Some(op.without_result());
            }
        }
        queue
    }

    /// Takes in one class of the elements.
    fn add(&mut self, ops: &[Op]) -> Result<()> {
        let mut elements = Elements::of(ops, "enqueue");
        let mut takers = vec![Vec::<&Op>::new(); elements.all.len()];
        for op in ops.iter().filter(|op| op.is_ok("dequeue") || op.is_ok("drain")) {
            let single = || op.entry.output().filter(|value| !value.is_nil()).cloned().into_iter().collect();
            let values = if op.f == "drain" { op.elements()? } else { single() };
            values.into_iter().filter_map(|value| elements.admit(value, op)).for_each(|number| takers[number].push(op));
        }
        elements.add_unexplained(|taker| taker.entry.call, &mut self.unexplained);
        for ((&value, element), takers) in elements.all.iter().zip(&takers) {
            let mut acknowledged: Vec<&Op> = element.attempts.iter().copied().filter(|op| op.entry.is_ok()).collect();
            let ok = takers.len().min(element.possible_copies);
            self.acknowledged += acknowledged.len();
            self.ok += ok;
            self.recovered += ok.saturating_sub(acknowledged.len());
            self.duplicated += takers.len() - ok;
            acknowledged.sort_unstable_by_key(|op| op.entry.ret);
            for enqueue in acknowledged.into_iter().skip(takers.len()) {
                let Some(emptying) = self.emptying.as_ref().filter(|op| enqueue.entry.ret < op.entry.call) else {
                    self.left += 1;
                    self.late += usize::from(self.emptying.as_ref().is_none_or(|op| enqueue.entry.call > op.entry.ret));
                    continue;
                };
                self.gone.add(element.attempts[0].entry.call, value, || {
                    let same_value = element.attempts.iter().chain(takers).copied();
                    let before = format!("{enqueue} enqueued {} before {emptying} emptied the queue", in_words(value));
                    let evidence = Evidence::naming([enqueue, emptying]).supported_by(same_value).about(value);
                    (format!("{before}, and it never came out."), evidence)
                });
            }
        }
        Ok(())
    }

    fn judge_missing(self, findings: &mut Findings) {
        let (gone, takers) = (self.gone.count, self.unknown_dequeues);
        let lost = if self.has_unknown_drain { 0 } else { gone.saturating_sub(takers) };
        findings.count("lost", lost);
        findings.count("in-doubt", gone + self.left - lost);
        if let Some((mut explanation, evidence)) = self.gone.explained().filter(|_| lost > 0) {
            if takers > 0 {
                explanation +=
                    &format!(" Dequeues of unknown outcome may have taken any {takers} of these, but not all.");
            }
            findings.blame_loss("lost-element", explanation, evidence);
        } else if self.has_unknown_drain && gone + self.left > takers {
            findings.doubt("some elements never came out, and a drain of unknown outcome may have taken them");
        } else if self.late > 0 || 2 * self.left > self.acknowledged {
            let reason = "the queue was not drained after its last enqueue, so what never came out may be in it still";
            findings.doubt_missing_reads(Some(reason.into()));
        } else if gone > 0 {
            findings.report.note("some elements never came out, but dequeues of unknown outcome may have taken them");
        }
    }
}
