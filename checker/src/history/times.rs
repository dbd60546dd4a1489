//! The `time` field: holding it against the file's order, and ordering a history by it.

use super::{Annotation, NEVER, Operation};
use foldhash::HashMap;
use std::str::FromStr;
use std::time::UNIX_EPOCH;

/// What tells which of two events came first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// Their positions in the file.
    #[default]
    File,
    /// Their `time` fields, as for several clients' logs that were joined. All must come from one clock.
    Time,
}

impl FromStr for Order {
    type Err = String;

    fn from_str(name: &str) -> Result<Order, String> {
        match name {
            "file" => Ok(Order::File),
            "time" => Ok(Order::Time),
            _ => Err("the orders are file and time".into()),
        }
    }
}

/// In the file's own unit, so that both nanoseconds and fractions of seconds are exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Time {
    units: i64,
    billionths: u32,
}

impl Time {
    pub fn whole(units: i64) -> Time {
        Time { units, billionths: 0 }
    }

    fn in_billionths(billionths: i128) -> Option<Time> {
        let units = billionths.div_euclid(1_000_000_000).try_into().ok()?;
        Some(Time { units, billionths: billionths.rem_euclid(1_000_000_000) as u32 })
    }

    /// A number, or a UTC time in RFC 3339.
    pub fn parse(text: &str) -> Option<Time> {
        if let Ok(whole) = text.parse::<i64>() {
            return Some(Time::whole(whole));
        }
        if let Ok(float) = text.parse::<f64>() {
            return Time::in_billionths((float * 1e9) as i128).filter(|_| float.is_finite());
        }
        let moment = humantime::parse_rfc3339_weak(text.trim_end_matches("-00:00")).ok()?;
        Time::in_billionths(moment.duration_since(UNIX_EPOCH).ok()?.as_nanos() as i128)
    }
}

/// An invocation's time and line.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub(super) struct Beginning {
    pub time: Time,
    pub line: usize,
}

/// When an operation began and, if it did, ended.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub start: Time,
    pub end: Option<Time>,
}

/// Among events with the same time, which come first. Operations that touch are concurrent, except
/// that a client's next operation follows its last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Invocation,
    Handover,
    Completion,
}

#[derive(Clone, Copy)]
enum Subject {
    Invocation(usize),
    Completion(usize),
    Annotation(usize),
}

#[derive(Clone, Copy)]
struct Moment {
    time: Time,
    rank: Rank,
    position_in_file: u32,
    subject: Subject,
}

/// A client that ends one operation and begins the next at the same time.
struct Handover {
    time: Time,
    process: i64,
    from: usize,
    to: usize,
}

/// Puts the operations and annotations in the order of their times.
///
/// If several clients hand over at one time, no order of the events keeps each client's own order
/// without also ordering one client's operations before another's. The operations are then left
/// concurrent, and the result is the other choice.
pub(super) fn reorder(
    operations: &mut Vec<Operation>,
    spans: &[Span],
    annotations: &mut [Annotation],
    annotation_times: &[Time],
) -> Option<Vec<Operation>> {
    let handovers = handovers(operations, spans);
    let mut sole_client = HashMap::<Time, Option<i64>>::default();
    for handover in &handovers {
        let client = sole_client.entry(handover.time).or_insert(Some(handover.process));
        *client = client.filter(|&process| process == handover.process);
    }
    let (exact, contested): (Vec<&Handover>, Vec<&Handover>) =
        handovers.iter().partition(|handover| sole_client[&handover.time].is_some());

    let mut moments = moments(operations, spans, annotations, annotation_times);
    keep_order(&mut moments, &exact);
    let tie_break = (!contested.is_empty()).then(|| {
        let mut moments = moments.clone();
        keep_order(&mut moments, &contested);
        renumbered(operations.clone(), moments, annotations)
    });
    *operations = renumbered(std::mem::take(operations), moments, annotations);
    annotations.sort_by_key(|annotation| annotation.position);
    tie_break
}

fn handovers(operations: &[Operation], spans: &[Span]) -> Vec<Handover> {
    let mut previous = HashMap::default();
    let handover = |(to, op): (usize, &Operation)| {
        let from: usize = previous.insert(op.process, to)?;
        let time = spans[to].start;
        let touches = operations[from].output().is_some() && spans[from].end == Some(time);
        touches.then_some(Handover { time, process: op.process, from, to })
    };
    operations.iter().enumerate().filter_map(handover).collect()
}

/// Operation n has the moments 2n and 2n + 1, and the annotations follow.
fn moments(operations: &[Operation], spans: &[Span], annotations: &[Annotation], times: &[Time]) -> Vec<Moment> {
    let mut moments = Vec::new();
    for (number, (op, span)) in operations.iter().zip(spans).enumerate() {
        let subject = Subject::Invocation(number);
        moments.push(Moment { time: span.start, rank: Rank::Invocation, position_in_file: op.call, subject });
        let time = span.end.unwrap_or(span.start);
        let subject = Subject::Completion(number);
        moments.push(Moment { time, rank: Rank::Completion, position_in_file: op.ret, subject });
    }
    for (number, (annotation, &time)) in annotations.iter().zip(times).enumerate() {
        let position_in_file = annotation.position as u32;
        moments.push(Moment { time, rank: Rank::Invocation, position_in_file, subject: Subject::Annotation(number) });
    }
    moments
}

fn keep_order(moments: &mut [Moment], handovers: &[&Handover]) {
    for handover in handovers {
        moments[2 * handover.from + 1].rank = Rank::Handover;
        moments[2 * handover.to].rank = Rank::Handover;
    }
}

fn renumbered(
    mut operations: Vec<Operation>,
    mut moments: Vec<Moment>,
    annotations: &mut [Annotation],
) -> Vec<Operation> {
    moments.retain(|moment| moment.position_in_file != NEVER);
    moments.sort_by_key(|moment| (moment.time, moment.rank, moment.position_in_file));
    for (position, moment) in (1..).zip(moments) {
        match moment.subject {
            Subject::Invocation(number) => operations[number].call = position,
            Subject::Completion(number) => operations[number].ret = position,
            Subject::Annotation(number) => annotations[number].position = position as usize - 1,
        }
    }
    operations.sort_by_key(|op| op.call);
    operations
}
