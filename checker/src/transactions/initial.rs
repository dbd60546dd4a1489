//! Recognises registers that start with a value which the check was not told of.

use super::accesses::{Access, Accesses, Datatype, in_words};
use super::bad_read::{BadRead, Flaw};
use super::{evidence, observation};
use crate::history::{Error, Packed};
use crate::report::{Anomaly, initial_value_advice};
use foldhash::HashSet;

/// The value that untouched keys seem to hold, and one anomaly that stands for all the reads of it.
pub(super) fn undeclared<'h>(
    all: &Accesses<'h>,
    bad_reads: &[BadRead<'h>],
) -> Result<Option<(Packed<'h>, Anomaly)>, Error> {
    let unwritten = || bad_reads.iter().filter(|bad_read| matches!(bad_read.flaw, Flaw::Unwritten { .. }));
    let finds_initial = |access: &Access| !access.is_write && access.value == all.initial;
    let confirms_initial = || (0..all.keys()).any(|key| all.on_key(key).iter().any(finds_initial));
    if all.datatype != Datatype::Registers || unwritten().next().is_none() || confirms_initial() {
        return Ok(None);
    }
    // A key's bad reads stand together, with the earliest read first.
    let mut keys = HashSet::default();
    let is_untouched = |bad_read: &&BadRead| {
        all.history.entry(bad_read.read.txn).call <= observation::first_acknowledgement(all, bad_read.key)
    };
    let firsts = unwritten().filter(|bad_read| keys.insert(bad_read.key));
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
