//! Checks a history against a built-in model, and says how it was read.

use super::keys::Keys;
use super::{Builtin, Family, NilReads, Options, kv, multi_register, mutex, pairs, register};
use crate::history::{Compact, Datum, normalise_numbers};
use crate::judge::allowing_for_ties;
use crate::maelstrom::{echo, refusals};
use crate::reading_doubts::in_every_reading;
use crate::{Call, Error, History, Report, Value, Verdict, collections, logs, transactions};
use std::mem::discriminant;
use std::time::Duration;

pub(crate) const READ_AS_PAIRS: &str = "values were read as [key value] pairs, and each key was checked alone";

/// Checks a history against a built-in model.
pub fn check(history: &History, model: Builtin, options: &Options) -> Result<Report, Error> {
    let mut options = normalised(options)?;
    options.is_unfinished |= history.gap.is_some();
    in_every_reading(history, |history| check_in_order(history, model, &options))
}

fn check_in_order(history: &History, model: Builtin, options: &Options) -> Result<Report, Error> {
    let report = check_as(history, model, options).map_err(|error| with_advice(error, history, model, options))?;
    let tie_break = history.tie_break.as_ref().map(|operations| {
        let history = History { operations: operations.clone(), reading: history.reading, ..History::default() };
        move || check_as(&history, model, options)
    });
    allowing_for_ties(report, tie_break)
}

fn normalised(options: &Options) -> Result<Options, Error> {
    let mut options = options.clone();
    normalise_numbers(&mut options.initial)
        .map_err(|reason| Error::Input(format!("in the initial value, {reason}")))?;
    Ok(options)
}

/// As [`check`], for a model of transactions or of a collection.
pub(crate) fn check_compact(history: Compact, model: Builtin, options: &Options) -> Result<Report, Error> {
    // Jepsen's tests give transactions other names too, such as `read` and `write` in the one for long forks.
    let is_transaction = |position: u32| {
        let entry = history.entry(position);
        matches!(model.family(), Family::Transactions(_)) && entry.output().unwrap_or(&entry.input).is_transaction()
    };
    let is_unknown = |&position: &u32| !model.functions().contains(&history.f(position)) && !is_transaction(position);
    if let Some(position) = (0..history.entries.len() as u32).find(is_unknown) {
        return Err(history.refusal(position, model.lacks(&Call::new(history.f(position), ()))));
    }
    if options.nil_reads == NilReads::Unknown {
        return Err(Error::Input(format!("--nil-reads unknown does not apply to the {model} model")));
    }
    let options = normalised(options)?;
    let mut report = match model.family() {
        Family::Transactions(datatype) => transactions::check(history, datatype, &options),
        Family::Collection(collection) => collections::check(history, collection, &options),
        _ => Err(Error::Internal(format!("the {model} model needs whole values"))),
    }?;
    report.sort_anomalies();
    Ok(report)
}

pub(super) fn check_as(history: &History, model: Builtin, options: &Options) -> Result<Report, Error> {
    let mut report = match model.family() {
        Family::Linearizability => return check_linearizability(history, model, options),
        Family::Transactions(_) | Family::Collection(_) => {
            let mut options = options.clone();
            options.independent = options.independent.or(history.reading.independent);
            return history.with_compact(|compact| check_compact(compact, model, &options));
        }
        Family::Logs => logs::check(vetted(history, model)?, options)?,
        Family::Echo => echo::check(vetted(history, model)?, options),
        Family::LinKv => check_lin_kv(vetted(history, model)?, options)?,
    };
    report.sort_anomalies();
    Ok(report)
}

/// Refuses a history with an operation that the model does not have.
fn vetted(history: &History, model: Builtin) -> Result<&History, Error> {
    match history.operations.iter().find(|op| !model.functions().contains(&&*op.input.f)) {
        Some(op) => Err(op.refusal(model.lacks(&op.input))),
        None => Ok(history),
    }
}

fn check_lin_kv(history: &History, options: &Options) -> Result<Report, Error> {
    let mut report = check_linearizability(history, Builtin::CasRegister, options)?;
    if report.verdict != Verdict::Invalid
        && let Some(refusals) = refusals::check(history, options)?
    {
        report.merge(refusals);
    }
    Ok(report)
}

fn check_linearizability(history: &History, model: Builtin, options: &Options) -> Result<Report, Error> {
    if let Some(op) = history.operations.first().filter(|op| op.call == op.ret) {
        return Err(op.refusal(format!("process {} completes an operation that it did not invoke", op.process)));
    }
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
        _ => Err(Error::Internal(format!("{model} is no model of linearizability"))),
    }?;
    for anomaly in &mut report.anomalies {
        let alone = pairs::recognise(&history.witness(&anomaly.witness), model, None);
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
    let mut others: Vec<Builtin> = Builtin::all().filter(|&other| other != model && !takes_the_same(other)).collect();
    // A register would take each list of steps as one value, and so accept the history and misjudge it.
    if history.operations.first().is_some_and(|op| Datum::of(op.input.value.clone()).is_transaction()) {
        others.retain(|other| matches!(other, Builtin::MultiRegister | Builtin::ListAppend | Builtin::RwRegister));
    }
    others.sort_by_key(|other| discriminant(&other.family()) != discriminant(&model.family()));
    match others.into_iter().find(|&other| check_as(history, other, &hurried).is_ok()) {
        Some(other) => Error::at(line, format!("{reason}; try the {other} model")),
        None => Error::at(line, reason),
    }
}
