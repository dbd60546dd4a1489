//! Recognises a stale read on a key that had to be searched, such as one with deletes.

use super::versioned::{Context, Versioned};
use crate::linearizability::subhistory::{STALE_READ, Subhistory, Timed, Violation};
use crate::report::Relation::{Realtime, Rw, Wr};

pub(super) fn stale_read<T: Versioned>(key: &Subhistory<T>, found: &Violation, context: &Context) -> Option<Violation> {
    let read = key.ops.iter().find(|op| op.id == found.culprit).filter(|_| found.kind == "impossible-read")?;
    let sources: Vec<_> = key.ops.iter().filter(|write| write.call < read.ret && read.op.shows(write.op)).collect();
    // Where values repeat, which write a read saw is a guess.
    let has_one_origin =
        key.ops.iter().filter(|write| read.op.starts_with(write.op) && !write.op.is_delete()).count() <= 1;
    let source = *sources.iter().max_by_key(|write| write.ret).filter(|_| has_one_origin)?;
    let is_missed = |op: &&Timed<T>| op.op.is_write() && op.call > source.ret && op.ret < read.call;
    let missed = key.ops.iter().filter(is_missed).find(|op| found.witness.contains(&(op.id, true)))?;
    let name = context.describe;
    Some(Violation {
        kind: STALE_READ,
        explanation: format!(
            "{} saw what {} left, and missed {}, which came later and was acknowledged before the read began.",
            name(read.id),
            name(source.id),
            name(missed.id)
        ),
        ops: vec![source.id, missed.id, read.id],
        cycle: vec![(read.id, missed.id, Rw), (missed.id, read.id, Realtime)],
        links: vec![(source.id, missed.id, Realtime), (source.id, read.id, Wr)],
        ..found.clone()
    })
}
