//! Checks a history against a built-in model, and says how it was read.

use super::keys::Keys;
use super::{Builtin, NilReads, Options, kv, multi_register, mutex, pairs, register};
use crate::history::normalise_numbers;
use crate::judge::allowing_for_ties;
use crate::{Error, History, Report, Value};
use std::time::Duration;

pub(crate) const READ_AS_PAIRS: &str = "values were read as [key value] pairs, and each key was checked alone";

/// Checks a history against a built-in model.
pub fn check(history: &History, model: Builtin, options: &Options) -> Result<Report, Error> {
    let mut options = options.clone();
    normalise_numbers(&mut options.initial)
        .map_err(|reason| Error::Input(format!("in the initial value, {reason}")))?;
    let report = check_as(history, model, &options).map_err(|error| with_advice(error, history, model, &options))?;
    let tie_break = history.tie_break.as_ref().map(|operations| {
        let history = History { operations: operations.clone(), reading: history.reading, ..History::default() };
        move || check_as(&history, model, &options)
    });
    allowing_for_ties(report, tie_break)
}

pub(super) fn check_as(history: &History, model: Builtin, options: &Options) -> Result<Report, Error> {
    let keys = Keys { history, model, options, paired: pairs::recognise(history, model, options.independent)? };
    let describe = &|position: u32| {
        let op = &history.operations[position as usize];
        format!("#{} ({})", op.index, op.summary())
    };
    let mut report = match model {
        Builtin::Kv => kv::check(&keys, describe),
        Builtin::Register | Builtin::CasRegister => register::check(&keys, describe),
        Builtin::MultiRegister => multi_register::check(&keys, describe),
        Builtin::Mutex => mutex::check(&keys, describe),
    }?;
    for anomaly in &mut report.anomalies {
        let alone = pairs::recognise(&history.excerpt(&anomaly.witness), model, None);
        anomaly.witness.independent = (alone.ok() != Some(keys.paired)).then_some(keys.paired);
    }
    if keys.paired {
        report.notes.push(READ_AS_PAIRS.into());
    }
    if options.nil_reads == NilReads::Unset && blames_read_of_nil(&keys, &report) {
        let note = "an anomaly rests on a read of nil, taken to mean \"unset\"; \
                    Knossos lets nil match anything, as does --nil-reads unknown";
        report.notes.push(note.into());
    }
    Ok(report)
}

fn blames_read_of_nil(keys: &Keys, report: &Report) -> bool {
    let culprits: Vec<u64> = report.anomalies.iter().take(10).filter_map(|anomaly| anomaly.culprit).collect();
    let mut blamed = keys.history.operations.iter().filter(|op| culprits.contains(&op.index) && &*op.input.f == "read");
    !culprits.is_empty() && blamed.any(|op| keys.view(op).is_ok_and(|view| view.output.is_some_and(Value::is_null)))
}

/// Names another model only after trying it on the whole history.
fn with_advice(error: Error, history: &History, model: Builtin, options: &Options) -> Error {
    let Error::Line { line, reason } = error else { return error };
    let mut hurried = options.clone();
    hurried.limits = crate::Limits { timeout: Duration::ZERO, ..Default::default() };
    let takes_the_same = |other: Builtin| matches!((model, other), (Builtin::CasRegister, Builtin::Register));
    match Builtin::all()
        .find(|&other| other != model && !takes_the_same(other) && check_as(history, other, &hurried).is_ok())
    {
        Some(other) => Error::at(line, format!("{reason}; try the {other} model")),
        None => Error::at(line, reason),
    }
}
