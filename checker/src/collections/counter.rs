//! A counter. Each read lies between what must have been added and what may have been, and each final
//! read is a sum of whole adds.

use super::finals::{Clients, Finals};
use super::findings::{Evidence, Findings, other_reads};
use super::ops::Op;
use super::sums::Sums;
use crate::history::{Datum, Error, IndexMap, Result, Value};
use itertools::Itertools;

struct Amount<'a, 'h> {
    op: &'a Op<'h>,
    amount: i128,
}

struct Read<'a, 'h> {
    op: &'a Op<'h>,
    value: i128,
    least: i128,
    most: i128,
}

/// Gives the sum of the adds of one sign that had reached their `moment` before a given time.
fn running_sum(adds: &[Amount], sign: i128, moment: fn(&Op) -> u32) -> impl Fn(u32) -> i128 + use<> {
    let own = adds.iter().filter(|add| add.amount.signum() == sign);
    let mut sums: Vec<(u32, i128)> = own.map(|add| (moment(add.op), add.amount)).sorted_unstable().collect();
    (1..sums.len()).for_each(|at| sums[at].1 += sums[at - 1].1);
    move |time| sums[..sums.partition_point(|&(other, _)| other < time)].last().map_or(0, |&(_, sum)| sum)
}

fn integer(op: &Op, value: &Datum) -> Result<i128> {
    let Datum::Integer(number) = value else { return Err(op.input_error("a counter's values are integers", value)) };
    Ok((*number).into())
}

/// One key's operations.
struct Counter<'a, 'h> {
    start: i128,
    /// The adds that did not fail.
    adds: Vec<Amount<'a, 'h>>,
    reads: Vec<Read<'a, 'h>>,
}

impl<'a, 'h> Counter<'a, 'h> {
    /// A read for which `may_lag` holds need not show any add.
    fn of(ops: &'a [Op<'h>], initial: &Value, may_lag: impl Fn(&Op) -> bool) -> Result<Counter<'a, 'h>> {
        let start = if initial.is_null() { Some(0) } else { initial.as_i64() };
        let start = i128::from(start.ok_or(Error::Input("a counter's initial value is an integer".into()))?);
        let amount = |op: &'a Op<'h>| Ok(Amount { op, amount: integer(op, op.argument())? });
        let adds = ops.iter().filter(|op| op.f == "add" && !op.entry.failed()).map(amount);
        let adds: Vec<Amount> = adds.collect::<Result<_>>()?;
        let [may_be_up, may_be_down] = [1, -1].map(|sign| running_sum(&adds, sign, |add| add.entry.call));
        let [is_up, is_down] = [1, -1].map(|sign| running_sum(&adds, sign, |add| add.acknowledged()));
        let read = |op: &'a Op<'h>| {
            let output = op.output.as_deref().filter(|output| !output.is_nil());
            let fresh_as_of = if may_lag(op) { 0 } else { op.entry.call };
            Ok(Read {
                op,
                value: output.map_or(Ok(0), |output| integer(op, output))?,
                least: start + is_up(fresh_as_of) + may_be_down(op.entry.ret),
                most: start + may_be_up(op.entry.ret) + is_down(fresh_as_of),
            })
        };
        let reads = ops.iter().filter(|op| op.is_ok("read")).map(read).collect::<Result<_>>()?;
        Ok(Counter { start, adds, reads })
    }

    /// A read shows something if an add had to be in it, or is.
    fn demand_observation(&self, findings: &mut Findings) {
        let first_add = self.adds.iter().filter(|add| add.amount != 0).map(|add| add.op.acknowledged()).min();
        let shows_something =
            |read: &Read| read.value != self.start || first_add.is_some_and(|add| add < read.op.entry.call);
        findings.count("reads", self.reads.len());
        findings.observe_unless(match self.reads.iter().any(shows_something) {
            true => None,
            false if self.reads.is_empty() => Some("the counter was never read"),
            false => Some("the counter was never read after anything was added to it"),
        });
    }

    /// Each final read must be the sum of the acknowledged adds and of some choice among the others. One that is less
    /// is an anomaly of the kind `short`. Returns the reads that are right.
    fn judge_finals<'r>(
        &self,
        states: Vec<&'r Read<'a, 'h>>,
        short: &str,
        findings: &mut Findings,
    ) -> Vec<&'r Read<'a, 'h>> {
        let mut right = Vec::new();
        let mut wrong = IndexMap::<&str, Vec<(&Read, String, bool)>>::default();
        let mut most_lost = 0;
        for read in states {
            let begun = self.adds.iter().take_while(|add| add.op.entry.call < read.op.entry.ret);
            let (certain, open): (Vec<_>, Vec<_>) = begun.partition(|add| add.op.acknowledged() < read.op.entry.call);
            let base = self.start + certain.iter().map(|add| add.amount).sum::<i128>();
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
            let evidence = evidence(&[*read], &self.adds);
            blame(findings, kind, format!("{words}{}", other_reads(reads.len())), evidence);
        }
        right
    }
}

/// A counter whose replicas need agree only in the end.
pub(super) fn check_replicated(ops: &[Op], findings: &mut Findings) -> Result<()> {
    let counter = Counter::of(ops, &findings.options.initial, |_| true)?;
    let finals = Finals::of(ops, Clients::BoundToNodes);
    let is_after_load = |read: &Read| finals.is_marked || read.op.entry.call > finals.load_end;
    let is_final = |read: &&Read| !findings.options.is_unfinished && finals.is_state(read.op) && is_after_load(read);
    let (states, others): (Vec<&Read>, Vec<&Read>) = counter.reads.iter().partition(is_final);
    counter.demand_observation(findings);
    let unread = "the counter was not read after its last add, so what it ended with is not known";
    let unread = (states.is_empty() && !counter.reads.is_empty()).then(|| unread.into());
    let outdated = |read: &&Op| format!("no read after {} shows what that node ended with", read.located());
    findings.doubt_missing_reads(finals.gap(ops, true).or(unread).or(finals.outdated.first().map(outdated)));
    let right = counter.judge_finals(states, "wrong-sum", findings);
    judge_bounds(&others, &counter.adds, &finals.states, findings);

    // Without nodes, two reads may be of one replica, with an add of unknown outcome between them.
    let mut of_nodes = right.into_iter().filter(|read| read.op.node.is_some());
    if let Some(one) = of_nodes.next()
        && let Some(other) = of_nodes.find(|other| other.value != one.value && other.op.node != one.op.node)
    {
        let [first, second] = [one, other].map(|read| format!("{} is {}", read.op.located(), read.value));
        let evidence = evidence(&[one, other], &counter.adds);
        findings.blame("final-reads-differ", format!("The final read {first}, and {second}."), evidence);
    }
    Ok(())
}

pub(super) fn check(ops: &[Op], findings: &mut Findings) -> Result<()> {
    let finals = Finals::of(ops, Clients::Interchangeable);
    let is_unfinished = findings.options.is_unfinished;
    let may_lag = |read: &Op| finals.is_superseded(read) || (is_unfinished && read.entry.is_final);
    let counter = Counter::of(ops, &findings.options.initial, may_lag)?;
    let Counter { adds, reads, .. } = &counter;
    counter.demand_observation(findings);

    let is_final = |read: &&Read| finals.is_marked && !is_unfinished && finals.is_state(read.op);
    let (states, mut others): (Vec<&Read>, Vec<&Read>) = reads.iter().partition(is_final);
    if !states.is_empty() {
        others.extend(counter.judge_finals(states, "lost-write", findings));
        others.sort_unstable_by_key(|read| read.op.position);
    }
    findings.doubt_missing_reads(finals.gap(ops, false));
    judge_bounds(&others, adds, if finals.is_marked { &finals.states } else { &[] }, findings);
    if adds.iter().all(|add| add.amount >= 0) {
        judge_order(&others, may_lag, adds, findings);
    }
    let curve = |of: fn(&Read) -> i128| {
        reads.iter().map(|read| (read.op.entry.index, (of(read) - read.least) as f64)).collect()
    };
    let curves = vec![
        ("read", curve(|read| read.value)),
        ("the most possible", curve(|read| read.most)),
        ("the least possible", curve(|read| read.least)),
    ];
    findings.draw("Each read, less the least that it could be", curves);
    Ok(())
}

/// Names these reads, with the adds that had begun when the last of them ended.
fn evidence<'a, 'h>(reads: &[&Read<'a, 'h>], adds: &[Amount<'a, 'h>]) -> Evidence<'a, 'h> {
    let supporting = adds_before(reads[reads.len() - 1].op.entry.ret, adds);
    Evidence { named: reads.iter().map(|read| read.op).collect(), supporting, element: None }
}

fn adds_before<'a, 'h>(time: u32, adds: &[Amount<'a, 'h>]) -> Vec<&'a Op<'h>> {
    adds.iter().map(|add| add.op).take_while(|add| add.entry.call < time).collect()
}

/// A witness keeps the `final_states`, without which the wrong read would pass for one of them.
fn judge_bounds(reads: &[&Read], adds: &[Amount], final_states: &[&Op], findings: &mut Findings) {
    let low: Vec<&Read> = reads.iter().copied().filter(|read| read.value < read.least).collect();
    let high: Vec<&Read> = reads.iter().copied().filter(|read| read.value > read.most).collect();
    for (side, wrong) in [("too-low", low), ("too-high", high)] {
        findings.count(side, wrong.len());
        let Some(&&Read { op, value, least, most }) = wrong.first() else { continue };
        let allowed = if least == most { format!("only {least}") } else { format!("from {least} to {most}") };
        let others = other_reads(wrong.len());
        let explanation = format!("{op} read {value}, but the adds up to then allow {allowed}.{others}");
        let end = final_states.iter().map(|state| state.entry.ret).fold(op.entry.ret, u32::max);
        let supporting = [&adds_before(end, adds)[..], final_states].concat();
        let evidence = Evidence { named: vec![op], supporting, element: None };
        findings.blame(&format!("read-{side}"), explanation, evidence);
    }
}

/// Where nothing is taken away, no read is below one that had ended when it began.
fn judge_order(reads: &[&Read], may_lag: impl Fn(&Op) -> bool, adds: &[Amount], findings: &mut Findings) {
    let in_bounds = || reads.iter().copied().filter(|read| (read.least..=read.most).contains(&read.value));
    let mut ended = in_bounds().sorted_unstable_by_key(|read| read.op.entry.ret).peekable();
    let mut highest = None::<&Read>;
    let mut falls = Vec::new();
    for read in in_bounds().filter(|read| !may_lag(read.op)) {
        while let Some(earlier) = ended.next_if(|earlier| earlier.op.entry.ret < read.op.entry.call) {
            highest = highest.filter(|highest| highest.value > earlier.value).or(Some(earlier));
        }
        falls.extend(highest.filter(|highest| highest.value > read.value).map(|highest| [highest, read]));
    }
    findings.count("non-monotonic", falls.len());
    let Some(&[earlier, later]) = falls.first() else { return };
    let (Read { op, value, .. }, Read { op: other, value: higher, .. }) = (later, earlier);
    let explanation =
        format!("{op} read {value}, though {other} had read {higher} before it began, and no add is negative.");
    findings.blame("non-monotonic-read", explanation + &other_reads(falls.len()), evidence(&[earlier, later], adds));
}
