//! The sentences on rows that a read did not find, or should not have.

use super::absences::{self, Absence, Versions};
use super::accesses::{Access, Accesses, in_words};
use super::bad_read::RowFlaw;
use super::dependencies::Dependency;
use super::predicate::Predicate;
use crate::history::Packed;

/// Names a write, such as `the 5 that #2 wrote`.
pub(super) fn write_in_words(all: &Accesses, txn: u32, value: Packed) -> String {
    match all.is_delete(value) {
        true => format!("the delete by {}", all.history.cite(txn)),
        false => format!("the {} that {} wrote", in_words(value), all.history.cite(txn)),
    }
}

fn last_write(all: &Accesses, txn: u32, key: u32) -> Option<String> {
    Some(write_in_words(all, txn, all.by(txn, key).iter().rfind(|access| access.is_write)?.value))
}

fn not_found(all: &Accesses, reader: u32, predicate: Option<Predicate>, key: &str) -> String {
    let reader = all.history.cite(reader);
    match predicate {
        Some(predicate) => format!("{reader} read {} and did not find {key}", predicate.in_words()),
        None => format!("{reader} did not find {key}"),
    }
}

fn absence_in_words(all: &Accesses, absence: &Absence, key: u32) -> String {
    not_found(all, absence.reader, absence.predicate, &all.key_in_words(key))
}

/// The sentence for a `wrp` or an `rwp` edge, if the history bears it out.
pub(super) fn of_edge(all: &Accesses, edge: Dependency) -> Option<String> {
    let Dependency { from, to, key, relation, .. } = edge;
    let versions = Versions::of(all, key);
    absences::behind(all, edge).find_map(|absence| {
        let (read, found) = (versions.choices(&absence), absence_in_words(all, &absence, key));
        if relation.is_anti_dependency() {
            let is_missed = read.showing.contains(&to) && versions.must_miss(&read, to);
            Some(format!("{found}, so it missed {}", last_write(all, to, key).filter(|_| is_missed)?))
        } else {
            let is_seen = !read.starts_hidden && read.hiding == [from];
            Some(format!("{found}, which only {} explains", last_write(all, from, key).filter(|_| is_seen)?))
        }
    })
}

/// The sentence for an edge that the search assumed between a read that did not find a row and a write of that row.
pub(super) fn of_assumed(all: &Accesses, edge: Dependency) -> Option<String> {
    let (order, writer) = if edge.relation.is_anti_dependency() { ("before", edge.to) } else { ("after", edge.from) };
    let found = absence_in_words(all, &absences::behind(all, edge).next()?, edge.key);
    Some(format!("{found}, {order} {}", last_write(all, writer, edge.key)?))
}

/// The sentence on a bad read of a row.
pub(super) fn of_flaw(all: &Accesses, read: Access, flaw: RowFlaw, predicate: Option<Predicate>) -> String {
    let absent = not_found(all, read.txn, predicate, "this key");
    let asked = format!("{} read {}", all.history.cite(read.txn), predicate.unwrap_or(Predicate::True).in_words());
    let explains =
        |write: Access| format!("{absent}, which {} would explain", write_in_words(all, write.txn, write.value));
    match flaw {
        RowFlaw::Missed { first } => format!(
            "{absent}, although it began with {}, and no other transaction deleted it or made it cease to match.",
            write_in_words(all, first.txn, first.value)
        ),
        RowFlaw::Unmatched => {
            format!("{asked} and found this key with {}, which does not match.", in_words(read.value))
        }
        RowFlaw::Repeated => format!("{asked} and found this key twice."),
        RowFlaw::Aborted { write } => {
            format!("{}. But that failed, and nothing committed explains it.", explains(write))
        }
        RowFlaw::Intermediate { write } => {
            format!(
                "{}. But that was not its last write to the key, and nothing committed explains it.",
                explains(write)
            )
        }
        RowFlaw::Internal { earlier } => {
            let did = if earlier.is_write { "written" } else { "read" };
            format!("{absent}, although it had itself {did} {} there.", in_words(earlier.value))
        }
    }
}
