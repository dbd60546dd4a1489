//! Orders a history by the times of its events.

use crate::history::{History, NEVER, Operation, Time};
use foldhash::HashMap;
use itertools::Itertools;

/// What tells which of two events came first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase", parse_err_ty = String, parse_err_fn = unknown_order)]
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

fn unknown_order(_: &str) -> String {
    "the orders are auto, file and time".into()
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
    let handovers = handovers(&history.operations, spans);
    let clients = handovers.iter().map(|handover| (handover.time, handover.process)).unique();
    let clients_at = clients.counts_by(|(time, _)| time);
    let exact: Vec<&Handover> = handovers.iter().filter(|handover| clients_at[&handover.time] == 1).collect();
    history.conventions.by_time = true;
    if exact.len() < handovers.len() {
        let mut tie_break = history.clone();
        renumber(&mut tie_break, spans, times, &Vec::from_iter(&handovers));
        history.tie_break = Some(Box::new(History { annotations: Vec::new(), gap: None, ..tie_break }));
    }
    renumber(history, spans, times, &exact);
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

/// Gives each event its position in the order of the times. Events of equal time and rank keep the order of the file.
fn renumber(history: &mut History, spans: &[Span], times: &[Option<Time>], handovers: &[&Handover]) {
    let mut ranks = vec![[Rank::Invocation, Rank::Completion]; spans.len()];
    for handover in handovers {
        (ranks[handover.from][1], ranks[handover.to][0]) = (Rank::Handover, Rank::Handover);
    }
    let mut events = Vec::new();
    for ((op, span), [first, last]) in history.operations.iter_mut().zip(spans).zip(ranks) {
        events.push((span.start, first, &mut op.call));
        events.extend((op.ret != NEVER).then_some((span.end.unwrap_or(span.start), last, &mut op.ret)));
    }
    let mut notes: Vec<u32> = history.annotations.iter().map(|note| note.position as u32).collect();
    let latest = |position: u32| times[..=position as usize].iter().rev().find_map(|&time| time).unwrap_or_default();
    events.extend(notes.iter_mut().map(|position| (latest(*position), Rank::Invocation, position)));
    (1..).zip(events.into_iter().sorted()).for_each(|(number, (.., position))| *position = number);
    history.annotations.iter_mut().zip(notes).for_each(|(note, position)| note.position = position as usize - 1);
    history.annotations.sort_by_key(|note| note.position);
    history.operations.sort_by_key(|op| op.call);
}
