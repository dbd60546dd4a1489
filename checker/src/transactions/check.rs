//! Checks a history of transactions that is held in memory.

use super::accesses::{Accesses, Datatype};
use super::durability::Durability;
use super::final_state::FinalStates;
use super::inference::infer;
use super::levels::{self, say_what_was_wanted, wanted};
use super::observation;
use crate::history::{Compact, Error, Packed, Result, pack};
use crate::options::{Builtin, Consistency, Options};
use crate::report::{Counts, Report};

pub(crate) fn check(history: Compact, model: Builtin, options: &Options) -> Result<Report> {
    let datatype = match model {
        Builtin::ListAppend => Datatype::Lists,
        Builtin::Predicate => Datatype::Rows,
        _ => Datatype::Registers,
    };
    refuse_what_does_not_apply(datatype, options)?;
    let initial = pack(options.initial.clone());
    let mut all = Accesses::of(history, datatype, Packed::new(&initial), options)?;
    let mut report = Report::of_compact(history);
    let mut found = infer(&all);
    if let Some((value, anomaly)) = observation::undeclared_initial(&all, &found.bad_reads)? {
        // The rest is judged as if that value had been given, so that only what would remain is reported.
        report.add(anomaly);
        all.initial = value;
        drop(found);
        found = infer(&all);
    }
    let states = FinalStates::of(&all, options);
    let durability = Durability::infer(&all, &states, &mut found);
    levels::judge(&all, &found, &states, &durability, options, report)
}

/// The report on a history that is known to be strictly serializable, and to show something.
pub(super) fn strictly_serializable(
    datatype: Datatype,
    ops: Counts,
    has_final_state: bool,
    options: &Options,
) -> Result<Report> {
    refuse_what_does_not_apply(datatype, options)?;
    let mut report = Report::counting(ops);
    report.summary.satisfied = Consistency::of_transactions().collect();
    if has_final_state {
        report.summary.count("lost", 0);
    }
    say_what_was_wanted(wanted(options), &mut report.summary);
    Ok(report)
}

fn refuse_what_does_not_apply(datatype: Datatype, options: &Options) -> Result<()> {
    let reason = if options.key.is_some() || options.independent == Some(true) {
        "transactions span keys, so neither --key nor --independent applies to them"
    } else if datatype == Datatype::Lists && !options.initial.is_null() {
        "lists start empty, so --initial does not apply to them"
    } else if datatype == Datatype::Rows && !options.initial.is_null() {
        "rows start absent, or as an init operation makes them, so --initial does not apply to them"
    } else {
        return Ok(());
    };
    Err(Error::Input(reason.into()))
}
