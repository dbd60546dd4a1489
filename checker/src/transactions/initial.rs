//! Recognises registers that start with a value which the check was not told of.

use super::accesses::{Access, Accesses, Datatype, in_words};
use super::fault::{Fault, What};
use super::{evidence, observation};
use crate::diagnosis::initial::advice;
use crate::history::Packed;
use crate::{Anomaly, Error};
use foldhash::HashSet;

/// The value that untouched keys seem to hold, and one anomaly that stands for all the reads of it.
pub(super) fn untold<'h>(all: &Accesses<'h>, faults: &[Fault<'h>]) -> Result<Option<(Packed<'h>, Anomaly)>, Error> {
    let unwritten = || faults.iter().filter(|fault| matches!(fault.what, What::Unwritten { .. }));
    let finds_initial = |access: &Access| !access.is_write && access.value == all.initial;
    let confirms_initial = || (0..all.keys()).any(|key| all.on_key(key).iter().any(finds_initial));
    if all.datatype != Datatype::Registers || unwritten().next().is_none() || confirms_initial() {
        return Ok(None);
    }
    // A key's faults stand together, with the earliest read first.
    let mut keys = HashSet::default();
    let is_untouched =
        |fault: &&Fault| all.history.entry(fault.read.txn).call <= observation::first_acknowledgement(all, fault.key);
    let firsts = unwritten().filter(|fault| keys.insert(fault.key));
    let Some(first) = firsts.filter(is_untouched).min_by_key(|fault| fault.read.txn) else { return Ok(None) };

    let value = first.read.value;
    let mut anomaly = evidence::of_fault(all, first)?;
    let others = unwritten().filter(|fault| fault.read.value == value).count() - 1;
    match others {
        0 => {}
        1 => anomaly.explanation += &format!(" One more read found {} where nobody wrote it.", in_words(value)),
        _ => anomaly.explanation += &format!(" {others} more reads found {} where nobody wrote it.", in_words(value)),
    }
    anomaly.explanation += &advice(Some(&value.unpack()));
    Ok(Some((value, anomaly)))
}
