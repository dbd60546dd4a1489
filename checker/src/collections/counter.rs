//! A counter. Each read lies between what must have been added and what may have been.

use super::findings::{Evidence, Findings, other_reads};
use super::ops::Op;
use crate::history::Datum;
use crate::{Error, Value};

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

/// A sum as it grows with time.
struct Running {
    times: Vec<u32>,
    /// Before each of the times, and after the last.
    sums: Vec<i128>,
}

impl Running {
    fn of(changes: impl Iterator<Item = (u32, i128)>) -> Running {
        let mut changes: Vec<_> = changes.collect();
        changes.sort_unstable();
        let mut sums = vec![0];
        changes.iter().for_each(|&(_, amount)| sums.push(sums[sums.len() - 1] + amount));
        Running { times: changes.into_iter().map(|(time, _)| time).collect(), sums }
    }

    fn before(&self, time: u32) -> i128 {
        self.sums[self.times.partition_point(|&other| other < time)]
    }
}

/// The adds of one sign.
struct Adds {
    invoked: Running,
    acknowledged: Running,
}

impl Adds {
    fn of(adds: &[Amount], sign: i128) -> Adds {
        let own = || adds.iter().filter(|add| add.amount.signum() == sign);
        Adds {
            invoked: Running::of(own().map(|add| (add.op.entry.call, add.amount))),
            acknowledged: Running::of(own().map(|add| (add.op.acknowledged(), add.amount))),
        }
    }
}

fn integer(op: &Op, value: &Datum) -> Result<i128, Error> {
    let Datum::Integer(number) = value else { return Err(op.refusal("a counter's values are integers", value)) };
    Ok((*number).into())
}

pub(super) fn check<'a, 'h>(ops: &'a [Op<'h>], initial: &Value, findings: &mut Findings) -> Result<(), Error> {
    let start = if initial.is_null() { Some(0) } else { initial.as_i64() };
    let start = i128::from(start.ok_or(Error::Input("a counter's initial value is an integer".into()))?);
    let amount = |op: &'a Op<'h>| Ok(Amount { op, amount: integer(op, op.argument())? });
    let adds = ops.iter().filter(|op| op.f == "add" && !op.entry.failed()).map(amount);
    let adds: Vec<Amount> = adds.collect::<Result<_, Error>>()?;
    let up = Adds::of(&adds, 1);
    let down = Adds::of(&adds, -1);
    let read = |op: &'a Op<'h>| {
        let output = op.output.as_deref().filter(|output| !output.is_nil());
        Ok(Read {
            op,
            value: output.map_or(Ok(0), |output| integer(op, output))?,
            least: start + up.acknowledged.before(op.entry.call) + down.invoked.before(op.entry.ret),
            most: start + up.invoked.before(op.entry.ret) + down.acknowledged.before(op.entry.call),
        })
    };
    let reads: Vec<Read> = ops.iter().filter(|op| op.is_ok("read")).map(read).collect::<Result<_, Error>>()?;

    findings.count("reads", reads.len());
    judge_bounds(&reads, &adds, findings);
    if down.invoked.times.is_empty() {
        judge_order(&reads, &adds, findings);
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

fn adds_before<'a, 'h>(read: &Read, adds: &[Amount<'a, 'h>]) -> Vec<&'a Op<'h>> {
    adds.iter().map(|add| add.op).take_while(|add| add.entry.call < read.op.entry.ret).collect()
}

fn judge_bounds(reads: &[Read], adds: &[Amount], findings: &mut Findings) {
    let low: Vec<&Read> = reads.iter().filter(|read| read.value < read.least).collect();
    let high: Vec<&Read> = reads.iter().filter(|read| read.value > read.most).collect();
    for (side, wrong) in [("too-low", low), ("too-high", high)] {
        findings.count(side, wrong.len());
        let Some(&first @ Read { op, value, least, most }) = wrong.first() else { continue };
        let allowed = if least == most { format!("only {least}") } else { format!("from {least} to {most}") };
        let explanation = format!(
            "{} read {value}, but the adds up to then allow {allowed}.{}",
            op.cited(),
            other_reads(wrong.len())
        );
        let evidence = Evidence { named: vec![op], supporting: adds_before(first, adds), element: None };
        findings.blame(&format!("read-{side}"), explanation, evidence);
    }
}

/// Where nothing is taken away, no read is below one that had ended when it began.
fn judge_order(reads: &[Read], adds: &[Amount], findings: &mut Findings) {
    let in_bounds = || reads.iter().filter(|read| (read.least..=read.most).contains(&read.value));
    let mut by_end: Vec<&Read> = in_bounds().collect();
    by_end.sort_unstable_by_key(|read| read.op.entry.ret);
    let mut ended = by_end.into_iter().peekable();
    let mut highest = None::<&Read>;
    let mut falls = Vec::new();
    for read in in_bounds() {
        while let Some(earlier) = ended.next_if(|earlier| earlier.op.entry.ret < read.op.entry.call) {
            highest = highest.filter(|highest| highest.value > earlier.value).or(Some(earlier));
        }
        falls.extend(highest.filter(|highest| highest.value > read.value).map(|highest| [highest, read]));
    }
    findings.count("non-monotonic", falls.len());
    let Some(&[earlier, later]) = falls.first() else { return };
    let explanation = format!(
        "{} read {}, though {} had read {} before it began, and no add is negative.{}",
        later.op.cited(),
        later.value,
        earlier.op.cited(),
        earlier.value,
        other_reads(falls.len())
    );
    let evidence = Evidence { named: vec![earlier.op, later.op], supporting: adds_before(later, adds), element: None };
    findings.blame("non-monotonic-read", explanation, evidence);
}
