//! Tries each diagnosis in turn. The two that need no search, a failed write and a stale read, are here.

use super::case::Case;
use super::repeat::Linearize;
use crate::linearizability::datatype::Versioned;
use crate::linearizability::subhistory::{STALE_READ, Timed, Violation};
use crate::report::MOST_OPS;
use crate::report::Relation::{Realtime, Wr};

impl<T: Versioned> Case<'_, T> {
    /// A better explanation of what happened to a register or a string, if there is one.
    pub fn rename(&self, linearize: Linearize<T>) -> Option<Violation> {
        if matches!(self.found.kind, "duplicate-append" | "failed-write-seen" | "unwritten-value") {
            return None;
        }
        let named = self.applied_twice().or_else(|| self.failed_write_seen());
        named.or_else(|| self.applied_again(linearize)).or_else(|| self.stale_read())
    }

    /// A read of a write that was reported as not done, where other writes have the same value.
    fn failed_write_seen(&self) -> Option<Violation> {
        let (key, read) = (self.key, self.culprit()?);
        // A `cas` fails all the time, and so would seem to explain anything.
        let fits =
            |write: &&Timed<T>| write.op.is_overwrite() && write.call < read.ret && read.op.starts_with(write.op);
        let failed = key.failed.iter().rfind(fits).filter(|write| !write.op.is_delete())?;
        // "12" starts with "1", and owes nothing to it.
        let is_appended = |op: &Timed<T>| read.op.shows(op.op) && !read.op.starts_with(op.op);
        if !read.op.finds_just(failed.op) && !key.ops.iter().any(is_appended) {
            return None;
        }
        let is_between =
            |op: &&Timed<T>| op.call > self.history.operations[failed.id as usize].ret && op.ret < read.call;
        if key.ops.iter().filter(is_between).any(|op| op.op.is_write() || !op.op.starts_with(failed.op)) {
            return None;
        }
        let [reader, writer] = self.names([read, failed]);
        let seen = format!("{reader} saw the value of {writer}, which was reported as certainly not done.");
        let explanation = format!("{seen} Without that write: {}", self.found.explanation);
        let mut named = Violation { kind: "failed-write-seen", explanation, ..self.found.clone() };
        if named.ops.len() >= MOST_OPS {
            named.ops.remove(0);
            named.ops.extend((!named.ops.contains(&read.id)).then_some(read.id));
        }
        named.ops.push(failed.id);
        named.links.push((failed.id, read.id, Wr));
        named.witness.push((failed.id, true));
        Some(named)
    }

    /// A stale read on a key that had to be searched, such as one with deletes.
    fn stale_read(&self) -> Option<Violation> {
        let Case { key, found, .. } = *self;
        let read = self.culprit().filter(|_| found.kind == "impossible-read")?;
        let sources = key.ops.iter().filter(|write| write.call < read.ret && read.op.shows(write.op));
        // Where values repeat, which write a read saw is a guess.
        let origins = key.ops.iter().filter(|write| read.op.starts_with(write.op) && !write.op.is_delete()).count();
        let source = sources.max_by_key(|write| write.ret).filter(|_| origins <= 1)?;
        let is_missed = |op: &&Timed<T>| op.op.is_write() && op.call > source.ret && op.ret < read.call;
        let missed = key.ops.iter().filter(is_missed).find(|op| found.completes(op.id) == Some(true))?;
        let [reader, old, new] = self.names([read, source, missed]);
        let order = "which came later and was acknowledged before the read began";
        let explanation = format!("{reader} saw what {old} left, and missed {new}, {order}.");
        Some(Violation {
            ops: vec![source.id, missed.id, read.id],
            links: vec![(source.id, missed.id, Realtime), (source.id, read.id, Wr)],
            states: found.states.clone(),
            witness: found.witness.clone(),
            ..Violation::missed(STALE_READ, explanation, missed.id, read.id)
        })
    }
}
