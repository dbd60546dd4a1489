//! Hands a history to the checker of a built-in model.

use super::echo;
use crate::history::{Call, Datum, Error, History, Result, normalise_numbers};
use crate::options::{Builtin, Family, Limits, NilReads, Options};
use crate::report::{Report, allowing_for_ties, in_every_reading};
use crate::spool::Sequence;
use crate::{collections, linearizability, logs, sequential, transactions, watches};
use std::time::Duration;
use strum::IntoEnumIterator;

/// Checks a history against a built-in model.
pub fn check(history: &History, model: Builtin, options: &Options) -> Result<Report> {
    let mut options = normalised(options)?;
    options.is_unfinished |= history.gap.is_some();
    let check = |history: &History| {
        check_as(history, model, &options).map_err(|error| with_advice(error, history, model, &options))
    };
    in_every_reading(history, &|history| allowing_for_ties(history, &check))
}

pub(crate) fn normalised(options: &Options) -> Result<Options> {
    let mut options = options.clone();
    normalise_numbers(&mut options.initial)
        .map_err(|reason| Error::Input(format!("in the initial value, {reason}")))?;
    Ok(options)
}

/// Checks a packed history against a model of transactions, of a collection or of logs, without unpacking it.
/// Transactions must all be held in memory, and so must every operation whose function the model lacks.
pub(crate) fn check_compact(all: Sequence, model: Builtin, options: &Options) -> Result<Report> {
    let history = all.held;
    // Jepsen's tests give transactions other names too, such as `read` and `write` in the one for long forks.
    let is_transaction = |position: u32| {
        let entry = history.entry(position);
        model.family() == Family::Transactions && entry.output().unwrap_or(&entry.input).is_transaction()
    };
    let is_unknown = |&position: &u32| !model.functions().contains(&history.f(position)) && !is_transaction(position);
    if let Some(position) = (0..history.entries.len() as u32).find(is_unknown) {
        return Err(history.input_error(position, model.lacks(&Call::new(history.f(position), ()))));
    }
    if options.nil_reads == NilReads::Unknown {
        return Err(Error::Input(format!("--nil-reads unknown does not apply to the {model} model")));
    }
    let options = &normalised(options)?;
    let mut report = match model.family() {
        Family::Transactions => transactions::check(history, model, options),
        Family::Logs => logs::check(all, options),
        _ => collections::check(all, model, options),
    }?;
    report.sort_anomalies();
    Ok(report)
}

fn check_as(history: &History, model: Builtin, options: &Options) -> Result<Report> {
    let mut report = match model.family() {
        _ if model.is_register() => return sequential::check(history, model, options),
        Family::Linearizability => return linearizability::check(history, model, options),
        Family::Transactions | Family::Collections | Family::Logs => {
            let mut options = options.clone();
            options.independent = options.independent.or(history.conventions.independent);
            return history.with_compact(|compact| check_compact(compact.into(), model, &options));
        }
        Family::Watches => watches::check(validated(history, model)?, options)?,
        Family::Echo => echo::check(validated(history, model)?, options),
        Family::LinKv => linearizability::check_lin_kv(validated(history, model)?, options)?,
    };
    report.sort_anomalies();
    Ok(report)
}

/// Refuses a history with an operation that the model does not have.
fn validated(history: &History, model: Builtin) -> Result<&History> {
    match history.operations.iter().find(|op| !model.functions().contains(&&*op.input.f)) {
        Some(op) => Err(op.input_error(model.lacks(&op.input))),
        None => Ok(history),
    }
}

/// Names another model only after trying it on the whole history.
fn with_advice(error: Error, history: &History, model: Builtin, options: &Options) -> Error {
    let Error::Line { line, reason } = error else { return error };
    let mut hurried = options.clone();
    hurried.limits = Limits { timeout: Duration::ZERO, ..Default::default() };
    let takes_the_same = |other: Builtin| matches!((model, other), (Builtin::CasRegister, Builtin::Register));
    let mut others: Vec<Builtin> = Builtin::iter().filter(|&other| other != model && !takes_the_same(other)).collect();
    // A register would take each list of steps as one value, and so accept the history and misjudge it.
    if history.operations.first().is_some_and(|op| Datum::of(op.input.value.clone()).is_transaction()) {
        others.retain(|other| {
            *other == Builtin::MultiRegister || matches!(other.family(), Family::Transactions | Family::Logs)
        });
    }
    others.sort_by_key(|other| other.family() != model.family());
    match others.into_iter().find(|&other| check_as(history, other, &hurried).is_ok()) {
        Some(other) => Error::at(line, format!("{reason}; try the {other} model")),
        None => Error::at(line, reason),
    }
}
