//! Links a register's operations: a `cas` extends the write of its old value.

use super::links::{Graph, Id, NONE};
use crate::linearizability::datatype::{Register, RegisterOp, Token, Versioned};
use crate::linearizability::subhistory::{Finding, LOST_WRITE, Subhistory};
use foldhash::{HashMap, HashMapExt};

/// The write of each value. Counters, the usual source of unique values, get a plain table.
struct Writers {
    lowest: Token,
    table: Vec<Id>,
    others: HashMap<Token, Id>,
}

impl Writers {
    /// Returns `None` if a value is written twice.
    fn of(key: &Subhistory<RegisterOp>, initial: Token) -> Option<Writers> {
        let writes = || (0..).zip(&key.ops).filter_map(|(id, op)| Some((op.op.writes()?, id)));
        let (lowest, highest) =
            writes().fold((Token::MAX, 0), |(low, high), (value, _)| (low.min(value), high.max(value)));
        let span = highest.saturating_sub(lowest) as usize + 1;
        let (table, others) = if span <= 4 * key.ops.len() { (span, 1) } else { (0, key.ops.len()) };
        let mut writers = Writers { lowest, table: vec![NONE; table], others: HashMap::with_capacity(others) };
        for (value, id) in writes().chain([(initial, key.ops.len() as Id)]) {
            let slot = writers.table.get_mut(value.wrapping_sub(lowest) as usize);
            if std::mem::replace(slot.unwrap_or_else(|| writers.others.entry(value).or_insert(NONE)), id) != NONE {
                return None;
            }
        }
        Some(writers)
    }

    fn get(&self, value: Token) -> Option<Id> {
        let slot = self.table.get(value.wrapping_sub(self.lowest) as usize);
        slot.or_else(|| self.others.get(&value)).copied().filter(|&id| id != NONE)
    }
}

/// Decides a key from the order that its values force. Returns `None` if the key needs the search.
pub(crate) fn decide(register: &Register, key: &Subhistory<RegisterOp>) -> Option<Finding> {
    let writers = Writers::of(key, register.initial)?;
    let mut graph = Graph::new(&key.ops, |_| false, register.describe);

    for (first, _) in (0..).zip(&key.ops).filter(|(_, op)| op.is_ok()) {
        // A `cas` of unknown outcome counts from when it is first seen, and then so does its old value.
        let mut id = first;
        while let Some(value) = graph.op(id).op.observes() {
            let Some(version) = writers.get(value) else {
                let failed = key.failed.iter().find(|op| op.op.writes() == Some(value));
                let unwritten = graph.unwritten(id, register.tokens.show(value), failed.map(|op| op.id), &[]);
                return Some(Finding::Violation(Box::new(unwritten)));
            };
            let newly_kept = version != graph.initial() && !graph.is_kept(version);
            if graph.op(id).op.writes().is_none() {
                graph.read(id, version);
            } else if graph.node(version).child != NONE {
                let rival = graph.node(version).child;
                let (one, other, old) = (graph.name(rival), graph.name(id), register.tokens.show(value));
                let text = format!(
                    "{one} and {other} both took effect, but {old} was written only once, so one of them was lost."
                );
                return Some(Finding::Violation(Box::new(graph.violation(
                    LOST_WRITE,
                    text,
                    id,
                    &[version, rival, id],
                    &[],
                ))));
            } else {
                graph.link(version, id);
            }
            if !newly_kept {
                break;
            }
            graph.see(version, id);
            id = version;
        }
    }
    Some(graph.finish())
}
