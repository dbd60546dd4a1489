//! Checks a history against one of the built-in models of linearizability, and says how it was read.

use super::coverage::Coverage;
use super::keys::Keys;
use super::{kv, multi_register, mutex, pairs, refusals, register};
use crate::history::{Error, History, Result, Value};
use crate::options::{Builtin, NilReads, Options};
use crate::report::{Report, Verdict};

pub(crate) const READ_AS_PAIRS: &str = "values were read as [key value] pairs, and each key was checked alone";

/// Maelstrom's `lin-kv` is a `cas-register` whose refusals must be right as well.
pub(crate) fn check_lin_kv(history: &History, options: &Options) -> Result<Report> {
    let mut report = check(history, Builtin::CasRegister, options)?;
    if report.verdict != Verdict::Invalid
        && let Some(refusals) = refusals::check(history, options)?
    {
        report.merge(refusals);
    }
    Ok(report)
}

pub(crate) fn check(history: &History, model: Builtin, options: &Options) -> Result<Report> {
    if let Some(op) = history.operations.first().filter(|op| op.call == op.ret) {
        return Err(op.input_error(format!("process {} completes an operation that it did not invoke", op.process)));
    }
    let keys = Keys { history, model, options, paired: pairs::recognise(history, model, options.independent)? };
    let describe = &|position| history.describe(position);
    let mut report = match model {
        Builtin::Kv => kv::check(&keys, describe),
        Builtin::Register | Builtin::CasRegister => register::check(&keys, describe),
        Builtin::MultiRegister => multi_register::check(&keys, describe),
        Builtin::Mutex => mutex::check(&keys, describe),
        _ => Err(Error::Internal(format!("{model} is no model of linearizability"))),
    }?;
    if !options.allow_empty && model.is_register() {
        let mut coverage = Coverage::default();
        keys.cover(history.operations.iter(), &mut coverage);
        report.doubt_as_vacuous(coverage.lack());
    }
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
