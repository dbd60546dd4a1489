//! What reads of untouched keys show. They may reveal a first value that the check was not told of. By themselves they
//! prove nothing, since the weaker levels let every read miss every write, and so pass a system that stores nothing.

use super::absences;
use super::accesses::{Access, Accesses, Datatype, in_words};
use super::bad_read::{BadRead, Flaw};
use super::evidence;
use crate::history::{NEVER, Packed, Result};
use crate::report::{Anomaly, initial_value_advice};
use itertools::Itertools;

/// Why the history proves nothing, if it does not.
///
/// The small textbook anomalies, such as write skew, read only untouched keys and yet tell the levels apart.
/// Such a history counts, provided that no read in it could have been expected to find anything.
pub(super) fn lack(all: &Accesses, rules_out_a_level: bool) -> Option<&'static str> {
    if all.datatype == Datatype::Rows {
        return lack_of_rows(all, rules_out_a_level);
    }
    let keys = || 0..all.keys();
    let accesses = || keys().flat_map(|key| all.on_key(key));
    if keys().any(|key| reads_anothers_write(all, key)) {
        None
    } else if accesses().all(|access| access.is_write) {
        Some("no read succeeded")
    } else if !accesses().any(|access| access.is_write && all.history.entry(access.txn).is_ok()) {
        Some("no transaction that writes succeeded, and every read found its key untouched")
    } else if rules_out_a_level && !keys().any(|key| is_read_after_a_write(all, key)) {
        None
    } else {
        Some("no transaction ever read another's write")
    }
}

/// The textbook phantom finds no rows at all, and counts on the same terms.
fn lack_of_rows(all: &Accesses, rules_out_a_level: bool) -> Option<&'static str> {
    let is_omitted_after_a_write = |key: u32| {
        let acknowledged = first_acknowledgement(all, key);
        absences::of_key(all, key).any(|absence| all.history.entry(absence.reader).call > acknowledged)
    };
    if all.queries.count == 0 {
        Some("no predicate read succeeded")
    } else if all.queries.has_foreign_row || (rules_out_a_level && !(0..all.keys()).any(is_omitted_after_a_write)) {
        None
    } else {
        Some("no predicate read ever found another transaction's row")
    }
}

fn reads_anothers_write(all: &Accesses, key: u32) -> bool {
    all.on_key(key).chunk_by(|one, next| one.txn == next.txn).any(|own| {
        let is_foreign = |value: Packed| !own.iter().any(|access| access.is_write && access.value == value);
        own.iter().filter(|access| !access.is_write).any(|read| match all.datatype {
            Datatype::Lists => read.list().any(is_foreign),
            _ => read.value != all.initial && is_foreign(read.value),
        })
    })
}

/// When the first write to the key was acknowledged.
fn first_acknowledgement(all: &Accesses, key: u32) -> u32 {
    let writers = all.on_key(key).iter().filter(|access| access.is_write).map(|write| all.history.entry(write.txn));
    writers.filter(|entry| entry.is_ok()).map(|entry| entry.ret).min().unwrap_or(NEVER)
}

fn is_read_after_a_write(all: &Accesses, key: u32) -> bool {
    let acknowledged = first_acknowledgement(all, key);
    all.on_key(key).iter().any(|access: &Access| !access.is_write && all.history.entry(access.txn).call > acknowledged)
}

/// The value that untouched keys seem to hold, and one anomaly that stands for all the reads of it.
pub(super) fn undeclared_initial<'h>(
    all: &Accesses<'h>,
    bad_reads: &[BadRead<'h>],
) -> Result<Option<(Packed<'h>, Anomaly)>> {
    let unwritten = || bad_reads.iter().filter(|bad_read| matches!(bad_read.flaw, Flaw::Unwritten { .. }));
    let finds_initial = |access: &Access| !access.is_write && access.value == all.initial;
    let confirms_initial = || (0..all.keys()).any(|key| all.on_key(key).iter().any(finds_initial));
    if all.datatype != Datatype::Registers || unwritten().next().is_none() || confirms_initial() {
        return Ok(None);
    }
    // A key's bad reads stand together, with the earliest read first.

    let is_untouched =
        |bad_read: &&BadRead| all.history.entry(bad_read.read.txn).call <= first_acknowledgement(all, bad_read.key);
    let firsts = unwritten().unique_by(|bad_read| bad_read.key);
    let Some(first) = firsts.filter(is_untouched).min_by_key(|bad_read| bad_read.read.txn) else { return Ok(None) };

    let value = first.read.value;
    let mut anomaly = evidence::of_bad_read(all, first)?;
    let others = unwritten().filter(|bad_read| bad_read.read.value == value).count() - 1;
    match others {
        0 => {}
        1 => anomaly.explanation += &format!(" One more read found {} where nobody wrote it.", in_words(value)),
        _ => anomaly.explanation += &format!(" {others} more reads found {} where nobody wrote it.", in_words(value)),
    }
    anomaly.explanation += &initial_value_advice(Some(&value.unpack()));
    Ok(Some((value, anomaly)))
}
