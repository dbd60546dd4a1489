//! Follows one written value through the reads of its key.

use crate::analysis::context::{Card, Context};
use crate::analysis::timeline::Placed;
use crate::analysis::timings::End;
use checker::Relation;
use itertools::Itertools;
use serde_json::Value;

/// The number or the text that an operation writes. That of a `cas`, or of Jepsen's `[key value]`, comes last.
pub fn written<'a>(op: &Placed<'a>) -> Option<&'a Value> {
    let input = &op.operation.input;
    let value = std::iter::successors(Some(&input.value), |value| value.as_array()?.last()).last()?;
    let is_simple = value.is_number() || value.as_str().is_some_and(|text| !text.is_empty());
    Some(value).filter(|_| is_simple && !op.is_read() && &*input.f != "txn")
}

/// Whether the write adds to its key's value, so that the next write does not simply replace it.
pub fn accumulates(op: &Placed) -> bool {
    matches!(&*op.operation.input.f, "append" | "add" | "broadcast")
}

/// What a read of one key returned, if it succeeded.
pub fn shown<'a>(op: &Placed<'a>) -> Option<&'a Value> {
    let output = op.operation.output().filter(|_| matches!(&*op.operation.input.f, "read" | "get"))?;
    if op.key.is_some() && op.operation.input.key.is_none() { output.get(1) } else { Some(output) }
}

fn occurrences(read: &Value, value: &Value) -> usize {
    match (read, value) {
        (Value::Array(elements), _) => elements.iter().filter(|element| *element == value).count(),
        (Value::String(whole), Value::String(part)) => whole.split_inclusive(';').filter(|own| own == part).count(),
        _ => usize::from(read == value),
    }
}

/// The write that an anomaly is about, if one stands out.
pub fn subject<'a>(card: &Card<'a>) -> Option<&'a Placed<'a>> {
    let Card { anomaly, incident, .. } = card;
    let writes = || incident.ops.iter().copied().filter(|op| !card.is_culprit(op) && !op.is_read());
    let times_read = |op: &Placed| Some(occurrences(shown(card.culprit()?)?, written(op)?));
    let is_missed = |op: &&Placed| {
        let mut edges = anomaly.cycle.iter().chain(&anomaly.links);
        edges.any(|edge| edge.relation == Relation::Rw && Some(edge.from) == anomaly.culprit && edge.to == op.index())
    };
    let came_again = |op: &&Placed| op.groups.len() > 1 || !incident.late_copies(op).is_empty();
    (writes().find(|op| times_read(op) > Some(1)))
        .or_else(|| writes().find(|op| op.outcome == End::Fail))
        .or_else(|| writes().filter(|_| card.is_duplicate()).find(came_again))
        .or_else(|| writes().find(is_missed))
        .or_else(|| writes().exactly_one().ok())
}

/// The reads between which a value came to be as the marked read has it.
pub struct Sightings<'a> {
    /// How often the marked read has the value.
    pub times: usize,
    /// The last read before that with another number of them, and that number.
    pub before: Option<(&'a Placed<'a>, usize)>,
    /// The first read after that one which agrees with the marked read. It may be the marked read.
    pub first: &'a Placed<'a>,
    /// False if another write may have replaced the value. Then `first` is the marked read, which only shows the loss.
    pub is_first: bool,
    /// If the marked read lacks the value, the next read that has it, and how many reads came later in all.
    pub again: Option<&'a Placed<'a>>,
    pub later: usize,
}

impl<'a> Sightings<'a> {
    /// There are none unless it is plain from a read whether it has the value, and that no other write gave it.
    pub fn of(context: &Context<'a>, card: &Card<'a>, write: &'a Placed<'a>) -> Option<Sightings<'a>> {
        let (value, culprit) = (written(write)?, card.culprit()?);
        let (read, ops) = (shown(culprit)?, context.on_key_of(write));
        let has = |f: &str| ops.clone().any(|op| &*op.operation.input.f == f);
        let is_sum = has("add") && !read.is_array();
        let runs_together =
            has("append") && !read.is_array() && !value.as_str().is_some_and(|text| text.ends_with(';'));
        let is_unique = ops.clone().filter(|op| written(op) == Some(value)).count() == 1;
        if is_sum || runs_together || !is_unique || read.is_object() || write.key != culprit.key {
            return None;
        }
        let reads =
            ops.filter(|op| op.last_seen() > write.start).filter_map(|op| Some((op, occurrences(shown(op)?, value))));
        let reads = reads.sorted_by_key(|(op, _)| op.last_seen()).collect_vec();
        let times = occurrences(read, value);
        let earlier = &reads[..reads.partition_point(|(op, _)| op.last_seen() <= culprit.last_seen())];
        let before = earlier.iter().copied().rfind(|&(_, own)| own != times && own > 0);
        // A read that overlaps the write or the sighting may lack the value with no harm done.
        let since = before.map(|(op, _)| op.last_seen()).max((times == 0).then(|| write.last_seen())).unwrap_or(0);
        let first = earlier.iter().find(|&&(op, own)| own == times && op.start >= since).map_or(culprit, |&(op, _)| op);
        // A read may well lack a value that another write has replaced, even if that write is lost in its turn.
        let replaces = |op: &Placed| !op.is_read() && !accumulates(op) && op.outcome != End::Fail;
        let is_between = |op: &Placed| op.start < first.last_seen() && (!op.is_ok() || op.last_seen() > write.start);
        let is_first = times > 0 || !context.on_key_of(write).any(|op| replaces(op) && is_between(op));
        let first = if is_first { first } else { culprit };
        let later = reads.iter().filter(|(op, _)| op.start > culprit.last_seen());
        let again = later.clone().find(|&&(_, own)| times == 0 && own > 0).map(|&(op, _)| op);
        Some(Sightings { times, before, first, is_first, again, later: later.count() })
    }
}
