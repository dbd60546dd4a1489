//! Holds each read of a counter between what must have been added and what may have been, in one pass.

use super::chart::Points;
use super::ops::{Op, Ops};
use crate::history::{Datum, NEVER, Result};
use std::collections::BTreeMap;
use std::rc::Rc;

/// What an add adds, or what a read found. It is `None` for an add that failed, and for a read with no result.
pub(super) fn amount(op: &Op) -> Result<Option<i128>> {
    let value = match op.entry.output() {
        _ if op.f == "add" && !op.entry.failed() => op.argument(),
        Some(Datum::Nil) => return Ok(Some(0)),
        Some(found) => found,
        None => return Ok(None),
    };
    let Datum::Integer(number) = value else { return Err(op.input_error("a counter's values are integers", value)) };
    Ok(Some((*number).into()))
}

pub(super) struct Read<'h> {
    pub op: Op<'h>,
    pub value: i128,
    pub least: i128,
    pub most: i128,
}

/// The reads that are wrong in one way, and what is known of the first to have begun.
pub(super) struct Wrong<T> {
    pub count: usize,
    pub first: Option<(u32, T)>,
}

impl<T> Default for Wrong<T> {
    fn default() -> Wrong<T> {
        Wrong { count: 0, first: None }
    }
}

impl<T> Wrong<T> {
    fn add(&mut self, call: u32, read: T) {
        self.count += 1;
        self.first = self.first.take().filter(|&(other, _)| other < call).or(Some((call, read)));
    }
}

#[derive(Default)]
pub(super) struct Bounds<'h> {
    pub too_low: Wrong<Read<'h>>,
    pub too_high: Wrong<Read<'h>>,
    /// Each is a read, after a higher one that had ended when it began. Both are within their bounds.
    pub falls: Wrong<[Rc<Read<'h>>; 2]>,
    /// Each read and the most that it could be, less the least that it could be.
    pub points: Points<3>,
    /// The sums of the adds that have begun, and of those that are acknowledged. The negative ones come first.
    begun: [i128; 2],
    acknowledged: [i128; 2],
    highest: Option<Rc<Read<'h>>>,
}

/// An operation that will succeed.
enum Running<'h> {
    Add(i128),
    /// Its bounds so far have only the acknowledged adds. `highest` is that of the reads before it.
    Read {
        read: Read<'h>,
        highest: Option<Rc<Read<'h>>>,
    },
}

impl<'h> Bounds<'h> {
    /// A read for which `may_lag` holds need not show any add. Those that are not `is_judged` are only drawn.
    pub fn of(
        ops: Ops<'h>,
        start: i128,
        may_lag: impl Fn(&Op) -> bool,
        is_judged: impl Fn(&Op) -> bool,
    ) -> Result<Bounds<'h>> {
        let (mut bounds, mut by_end) = (Bounds::default(), BTreeMap::new());
        for op in ops.iter().map(Some).chain([None]) {
            let now = op.as_ref().map_or(NEVER, |op| op.entry.call);
            while let Some(ended) = by_end.first_entry().filter(|running| *running.key() < now) {
                bounds.end(ended.remove(), &is_judged);
            }
            let Some(op) = op else { break };
            let Some(value) = amount(&op)? else { continue };
            if op.f == "add" {
                bounds.begun[usize::from(value > 0)] += value;
                by_end.extend(op.entry.is_ok().then_some((op.entry.ret, Running::Add(value))));
                continue;
            }
            let ([down, up], highest) =
                if may_lag(&op) { ([0; 2], None) } else { (bounds.acknowledged, bounds.highest.clone()) };
            let read = Read { op, value, least: start + up, most: start + down };
            by_end.insert(read.op.entry.ret, Running::Read { read, highest });
        }
        Ok(bounds)
    }

    fn end(&mut self, ended: Running<'h>, is_judged: impl Fn(&Op) -> bool) {
        let (read, highest) = match ended {
            Running::Add(amount) => return self.acknowledged[usize::from(amount > 0)] += amount,
            Running::Read { read, highest } => (read, highest),
        };
        let read = Read { least: read.least + self.begun[0], most: read.most + self.begun[1], ..read };
        let call = read.op.entry.call;
        self.points.add(read.op.entry.index, [read.value - read.least, read.most - read.least, 0]);
        if !is_judged(&read.op) {
            return;
        }
        if read.value < read.least {
            return self.too_low.add(call, read);
        }
        if read.value > read.most {
            return self.too_high.add(call, read);
        }
        let read = Rc::new(read);
        if let Some(higher) = highest.filter(|highest| highest.value > read.value) {
            self.falls.add(call, [higher, read.clone()]);
        }
        self.highest = self.highest.take().filter(|highest| highest.value > read.value).or(Some(read));
    }
}
