//! Recognises an acknowledged write that is gone at the end. A key gets one anomaly, and the first that such a loss
//! causes is often a stale read, which says far less.

use super::case::with_its_writes;
use crate::history::History;
use crate::linearizability::datatype::Versioned;
use crate::linearizability::subhistory::{LOST_WRITE, Subhistory, Timed, Violation};
use std::collections::BTreeMap;

pub(crate) fn lost_for_good<T: Versioned>(key: &Subhistory<T>, initial: T, history: &History) -> Option<Violation> {
    let reads = final_states(key, history);
    let first_call = reads.iter().map(|read| read.call).min()?;
    let replaced_until = reads.iter().map(|read| last_source_end(key, read, initial)).collect::<Option<Vec<_>>>()?;
    let replaced_until = replaced_until.into_iter().max()?;
    let is_lost = |op: &&Timed<T>| {
        let is_acknowledged = op.op.is_write() && op.ret < first_call;
        is_acknowledged && op.call > replaced_until && !reads.iter().any(|read| read.op.shows(op.op))
    };
    let lost: Vec<&Timed<T>> = key.ops.iter().filter(is_lost).collect();
    let (write, read) = (*lost.first()?, *reads.first()?);
    let name = |id| history.describe(id);
    let from = match reads.len() {
        1 => format!("the final read, {}", name(read.id)),
        count => format!("the final reads of all {count} nodes, such as {}", name(read.id)),
    };
    let more = match lost.len() - 1 {
        0 => String::new(),
        1 => " So is 1 later write.".into(),
        count => format!(" So are {count} later writes."),
    };
    let explanation = format!("{} was acknowledged, and is missing from {from}.{more}", name(write.id));
    let witness = [write, read].into_iter().flat_map(|op| with_its_writes(key, op)).collect();
    Some(Violation { is_loss: true, witness, ..Violation::missed(LOST_WRITE, explanation, write.id, read.id) })
}

/// Each node's last final read that succeeded.
fn final_states<'a, T: Versioned>(key: &'a Subhistory<T>, history: &History) -> Vec<&'a Timed<T>> {
    let operation = |op: &Timed<T>| &history.operations[op.id as usize];
    let reads = key.ops.iter().filter(|op| op.is_ok() && !op.op.is_write() && operation(op).is_final());
    let by_node: BTreeMap<_, _> = reads.map(|read| (operation(read).node(), read)).collect();
    by_node.into_values().collect()
}

/// The latest moment at which a write that the read's value can start from may have replaced the value. Whatever
/// began after that must show in the read. `None` if the value has no source, which is another anomaly.
fn last_source_end<T: Versioned>(key: &Subhistory<T>, read: &Timed<T>, initial: T) -> Option<u32> {
    let sources = key.ops.iter().filter(|write| write.call < read.ret && read.op.can_start_from(write.op));
    sources.map(|write| write.ret).max().or(read.op.can_start_from(initial).then_some(0))
}
