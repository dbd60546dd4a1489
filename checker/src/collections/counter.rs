//! A counter. Each read lies between what must have been added and what may have been, and each final
//! read is a sum of whole adds.

use super::bounds::{Bounds, Read, Wrong, amount};
use super::finals::{Clients, Finals};
use super::findings::{Evidence, Findings, other_reads};
use super::ops::{Op, Ops};
use super::sums::Sums;
use crate::history::{Error, IndexMap, NEVER, Result};
use std::rc::Rc;

struct Add {
    call: u32,
    acknowledged: u32,
    amount: i128,
}

struct FinalRead<'h> {
    op: Op<'h>,
    value: i128,
}

/// One key's operations, and what a first pass over them shows.
struct Counter<'h> {
    ops: Ops<'h>,
    start: i128,
    reads: usize,
    has_negative_add: bool,
    final_reads: Vec<FinalRead<'h>>,
    /// The sum that every final read must show, and the adds that some may lack.
    settled: i128,
    unsettled: Vec<Add>,
}

impl<'h> Counter<'h> {
    /// `is_final` says which of the final states must be a sum of whole adds.
    fn of(
        ops: Ops<'h>,
        finals: &Finals,
        is_final: impl Fn(&Op) -> bool,
        findings: &mut Findings,
    ) -> Result<Counter<'h>> {
        let initial = &findings.options.initial;
        let start = if initial.is_null() { Some(0) } else { initial.as_i64() };
        let start = i128::from(start.ok_or(Error::Input("a counter's initial value is an integer".into()))?);
        let (final_reads, unsettled) = Default::default();
        let mut counter =
            Counter { ops, start, reads: 0, has_negative_add: false, final_reads, settled: start, unsettled };
        let (mut first_add, mut shows_something) = (NEVER, false);
        for op in ops.iter() {
            let Some(value) = amount(&op)? else { continue };
            let (call, acknowledged) = (op.entry.call, op.acknowledged());
            if op.f == "read" {
                counter.reads += 1;
                // A read shows something if an add had to be in it, or is.
                shows_something |= value != start || first_add < call;
                counter.final_reads.extend((finals.is_state(&op) && is_final(&op)).then_some(FinalRead { op, value }));
                continue;
            }
            counter.has_negative_add |= value < 0;
            first_add = first_add.min(if value == 0 { NEVER } else { acknowledged });
            if acknowledged < finals.start() {
                counter.settled += value;
            } else {
                counter.unsettled.push(Add { call, acknowledged, amount: value });
            }
        }
        findings.count("reads", counter.reads);
        findings.observe_unless(match shows_something {
            true => None,
            false if counter.reads == 0 => Some("the counter was never read"),
            false => Some("the counter was never read after anything was added to it"),
        });
        Ok(counter)
    }

    /// Each final read must be the sum of the acknowledged adds and of some choice among the others. One that is less
    /// is an anomaly of the kind `short`. Returns the reads that are right.
    fn judge_finals(&self, short: &str, findings: &mut Findings) -> Vec<&FinalRead<'h>> {
        let mut right = Vec::new();
        let mut wrong = IndexMap::<&str, Vec<(&FinalRead, String, bool)>>::default();
        let mut most_lost = 0;
        for read in &self.final_reads {
            let begun = self.unsettled.iter().take_while(|add| add.call < read.op.entry.ret);
            let (certain, open): (Vec<_>, Vec<_>) = begun.partition(|add| add.acknowledged < read.op.entry.call);
            let base = self.settled + certain.iter().map(|add| add.amount).sum::<i128>();
            let sums = Sums::of(open.iter().map(|add| add.amount).collect());
            let (located, value) = (read.op.located(), read.value);
            if sums.contains(value - base) {
                if !sums.is_exact {
                    findings.doubt(format!(
                        "the adds of unknown outcome have too many sums to judge the final read {located}"
                    ));
                }
                right.push(read);
                continue;
            }
            let [least, most] = [base + sums.least(), base + sums.most()];
            let allowed = match least < most {
                true => format!("allow only some sums from {least} to {most}"),
                false => format!("come to {base}"),
            };
            let is_short = read.value < least;
            let loss = if is_short { format!(", so {} is lost", least - read.value) } else { String::new() };
            let words = format!("The final read {located} is {value}, but the adds {allowed}{loss}.");
            wrong.entry(if is_short { short } else { "wrong-sum" }).or_default().push((read, words, is_short));
            most_lost = most_lost.max(least - read.value);
        }
        findings.count("lost", usize::try_from(most_lost).unwrap_or(usize::MAX));
        findings.count("wrong-sum", wrong.values().map(Vec::len).sum());
        for (kind, reads) in wrong {
            let (read, words, is_short) = reads.iter().min_by_key(|(read, ..)| read.value).expect("it has one");
            let blame = if *is_short { Findings::blame_loss } else { Findings::blame };
            let evidence = self.evidence(&[&read.op], read.op.entry.ret);
            blame(findings, kind, format!("{words}{}", other_reads(reads.len())), evidence);
        }
        right
    }

    /// Names these reads, with the adds that had begun by the `end`.
    fn evidence(&self, reads: &[&Op], end: u32) -> Evidence {
        let begun = self.ops.iter().take_while(|op| op.entry.call < end);
        Evidence::naming(reads.iter().copied()).supported_by(begun.filter(|op| op.f == "add" && !op.entry.failed()))
    }

    /// A witness keeps the `final_states`, without which the wrong read would pass for one of them.
    fn judge_bounds(&self, bounds: &Bounds, final_states: &[Op], findings: &mut Findings) {
        for (side, wrong) in [("too-low", &bounds.too_low), ("too-high", &bounds.too_high)] {
            findings.count(side, wrong.count);
            let Some((_, Read { op, value, least, most })) = &wrong.first else { continue };
            let allowed = if least == most { format!("only {least}") } else { format!("from {least} to {most}") };
            let others = other_reads(wrong.count);
            let explanation = format!("{op} read {value}, but the adds up to then allow {allowed}.{others}");
            let end = final_states.iter().map(|state| state.entry.ret).fold(op.entry.ret, u32::max);
            findings.blame(&format!("read-{side}"), explanation, self.evidence(&[op], end).supported_by(final_states));
        }
    }

    /// Where nothing is taken away, no read is below one that had ended when it began.
    fn judge_order(&self, falls: &Wrong<[Rc<Read>; 2]>, findings: &mut Findings) {
        findings.count("non-monotonic", falls.count);
        let Some((_, [earlier, later])) = &falls.first else { return };
        let (Read { op, value, .. }, Read { op: other, value: higher, .. }) = (&**later, &**earlier);
        let explanation =
            format!("{op} read {value}, though {other} had read {higher} before it began, and no add is negative.");
        let evidence = self.evidence(&[other, op], op.entry.ret);
        findings.blame("non-monotonic-read", explanation + &other_reads(falls.count), evidence);
    }
}

/// A counter whose replicas need agree only in the end.
pub(super) fn check_replicated(ops: Ops, findings: &mut Findings) -> Result<()> {
    let (finals, is_unfinished) = (Finals::of(ops, Clients::BoundToNodes), findings.options.is_unfinished);
    let is_final = |read: &Op| !is_unfinished && (finals.is_marked || read.entry.call > finals.load_end);
    let counter = Counter::of(ops, &finals, is_final, findings)?;
    let unread = "the counter was not read after its last add, so what it ended with is not known";
    let unread = (counter.final_reads.is_empty() && counter.reads > 0).then(|| unread.into());
    let outdated = |read: &Op| format!("no read after {} shows what that node ended with", read.located());
    findings.doubt_missing_reads(finals.gap(true).or(unread).or(finals.outdated.first().map(outdated)));
    let right = counter.judge_finals("wrong-sum", findings);
    let bounds = Bounds::of(ops, counter.start, |_| true, |read| !(finals.is_state(read) && is_final(read)))?;
    counter.judge_bounds(&bounds, &finals.states, findings);

    // Without nodes, two reads may be of one replica, with an add of unknown outcome between them.
    let mut of_nodes = right.into_iter().filter(|read| read.op.node.is_some());
    if let Some(one) = of_nodes.next()
        && let Some(other) = of_nodes.find(|other| other.value != one.value && other.op.node != one.op.node)
    {
        let [first, second] = [one, other].map(|read| format!("{} is {}", read.op.located(), read.value));
        let evidence = counter.evidence(&[&one.op, &other.op], other.op.entry.ret);
        findings.blame("final-reads-differ", format!("The final read {first}, and {second}."), evidence);
    }
    Ok(())
}

pub(super) fn check(ops: Ops, findings: &mut Findings) -> Result<()> {
    let (finals, is_unfinished) = (Finals::of(ops, Clients::Interchangeable), findings.options.is_unfinished);
    let counter = Counter::of(ops, &finals, |_| finals.is_marked && !is_unfinished, findings)?;
    let has_finals = !counter.final_reads.is_empty();
    let right = if has_finals { counter.judge_finals("lost-write", findings) } else { Vec::new() };
    findings.doubt_missing_reads(finals.gap(false));

    let may_lag = |read: &Op| finals.is_superseded(read) || (is_unfinished && read.entry.is_final);
    // A final read that is wrong has been reported already.
    let is_judged = |read: &Op| {
        !has_finals || !finals.is_state(read) || right.iter().any(|right| right.op.entry.call == read.entry.call)
    };
    let bounds = Bounds::of(ops, counter.start, may_lag, is_judged)?;
    counter.judge_bounds(&bounds, if finals.is_marked { &finals.states } else { &[] }, findings);
    if !counter.has_negative_add {
        counter.judge_order(&bounds.falls, findings);
    }
    let curves = ["read", "the most possible", "the least possible"];
    findings.draw("Each read, less the least that it could be", curves, bounds.points);
    Ok(())
}
