//! Orders a history by the times of its events.

use crate::history::{Annotation, History, NEVER, Operation, Time};
use foldhash::HashMap;
use std::str::FromStr;

/// What tells which of two events came first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// Their positions in the file, held against their `time` fields. Where the two disagree, the verdict must not
    /// depend on which is right, or else the history is refused. A file whose invocations were written only with their
    /// completions is ordered by time.
    #[default]
    Auto,
    /// Their positions in the file, whatever their times say.
    File,
    /// Their `time` fields, as for several clients' logs that were joined. All must come from one clock.
    Time,
}

impl FromStr for Order {
    type Err = String;

    fn from_str(name: &str) -> Result<Order, String> {
        match name {
            "auto" => Ok(Order::Auto),
            "file" => Ok(Order::File),
            "time" => Ok(Order::Time),
            _ => Err("the orders are auto, file and time".into()),
        }
    }
}

/// When an operation began and, if it did, ended.
#[derive(Clone, Copy)]
pub(super) struct Span {
    start: Time,
    end: Option<Time>,
}

/// Finds each operation's span from the time of each event. The error is an operation that lacks a time which matters.
pub(super) fn spans<'h>(operations: &'h [Operation], times: &[Option<Time>]) -> Result<Vec<Span>, &'h Operation> {
    let at = |position: u32| times.get(position as usize - 1).copied().flatten();
    let span = |op: &'h Operation| match (at(op.call), at(op.ret)) {
        (Some(start), end) if end.is_some() || op.output().is_none() => {
            Ok(Span { start, end: end.map(|end| end.max(start)) })
        }
        _ => Err(op),
    };
    operations.iter().map(span).collect()
}

/// Whether no client begins an operation before its last success has ended, as it seems to if its clock steps back.
pub(super) fn clients_keep_their_order(operations: &[Operation], spans: &[Span]) -> bool {
    let mut ends = HashMap::default();
    let follows = |(op, span): (&Operation, &Span)| {
        ends.insert(op.process, span.end.filter(|_| op.output().is_some())).flatten() <= Some(span.start)
    };
    operations.iter().zip(spans).all(follows)
}

/// The order among events with the same time. Operations that touch are concurrent, except that a client's next
/// operation follows its last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Invocation,
    Handover,
    Completion,
}

#[derive(Clone, Copy)]
enum Source {
    Invocation(usize),
    Completion(usize),
    Annotation(usize),
}

#[derive(Clone, Copy)]
struct Moment {
    time: Time,
    rank: Rank,
    position_in_file: u32,
    source: Source,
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
/// concurrent, and the history's tie break is the other choice.
pub(super) fn by_time(history: &mut History, spans: &[Span], times: &[Option<Time>]) {
    let History { operations, annotations, .. } = history;
    let latest = |note: &Annotation| times[..=note.position].iter().rev().find_map(|&time| time).unwrap_or_default();
    let annotation_times: &Vec<Time> = &annotations.iter().map(latest).collect();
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
    history.conventions.by_time = true;
    let conventions = history.conventions;
    history.tie_break = tie_break.map(|operations| Box::new(History { operations, conventions, ..History::default() }));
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
        let source = Source::Invocation(number);
        moments.push(Moment { time: span.start, rank: Rank::Invocation, position_in_file: op.call, source });
        let time = span.end.unwrap_or(span.start);
        let source = Source::Completion(number);
        moments.push(Moment { time, rank: Rank::Completion, position_in_file: op.ret, source });
    }
    for (number, (annotation, &time)) in annotations.iter().zip(times).enumerate() {
        let position_in_file = annotation.position as u32;
        moments.push(Moment { time, rank: Rank::Invocation, position_in_file, source: Source::Annotation(number) });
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
        match moment.source {
            Source::Invocation(number) => operations[number].call = position,
            Source::Completion(number) => operations[number].ret = position,
            Source::Annotation(number) => annotations[number].position = position as usize - 1,
        }
    }
    operations.sort_by_key(|op| op.call);
    operations
}
