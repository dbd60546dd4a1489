//! Recognises a read of a write that was reported as not done, where other writes have the same value.

use super::versioned::{Context, Versioned};
use crate::linearizability::subhistory::{Subhistory, Timed, Violation};
use crate::report::{MOST_OPS, Relation};

pub(super) fn failed_write_seen<T: Versioned>(
    key: &Subhistory<T>,
    found: &Violation,
    context: &Context,
) -> Option<Violation> {
    let read = key.ops.iter().find(|op| op.id == found.culprit)?;
    // A `cas` fails all the time, and so would seem to explain anything.
    let fits = |write: &&Timed<T>| write.op.is_overwrite() && write.call < read.ret && read.op.starts_with(write.op);
    let failed = key.failed.iter().rfind(fits).filter(|write| !write.op.is_delete())?;
    // "12" starts with "1", and owes nothing to it.
    let is_appended = |op: &Timed<T>| read.op.shows(op.op) && !read.op.starts_with(op.op);
    if !read.op.finds_just(failed.op) && !key.ops.iter().any(is_appended) {
        return None;
    }
    let is_between = |op: &&Timed<T>| op.call > context.ended(failed.id) && op.ret < read.call;
    if key.ops.iter().filter(is_between).any(|op| op.op.is_write() || !op.op.starts_with(failed.op)) {
        return None;
    }
    let mut named = found.clone();
    named.kind = "failed-write-seen";
    named.explanation = format!(
        "{} saw the value of {}, which was reported as certainly not done. Without that write: {}",
        (context.describe)(read.id),
        (context.describe)(failed.id),
        found.explanation
    );
    if named.ops.len() >= MOST_OPS {
        named.ops.remove(0);
        named.ops.extend((!named.ops.contains(&read.id)).then_some(read.id));
    }
    named.ops.push(failed.id);
    named.links.push((failed.id, read.id, Relation::Wr));
    named.witness.push((failed.id, true));
    Some(named)
}
