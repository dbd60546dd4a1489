//! Judges each key of a history alone.

use super::finals::Clients;
use super::findings::Findings;
use super::holds::Crashes;
use super::ops::{Key, by_key};
use super::set::{self, EarlierReads};
use super::{bank, counter, ids, lock, queue};
use crate::history::{Error, Result};
use crate::options::Builtin::{
    self, Bank, Broadcast, Counter, GCounter, GSet, Lock, PnCounter, Set, SetFull, TotalQueue, UniqueIds,
};
use crate::options::{Consistency, Options};
use crate::report::{Report, Verdict};
use crate::spool::Sequence;

pub(crate) fn check(history: Sequence, model: Builtin, options: &Options) -> Result<Report> {
    if !options.initial.is_null() && !matches!(model, Counter | PnCounter | GCounter | Bank) {
        return Err(Error::Input("this model starts empty, so --initial does not apply to it".into()));
    }
    let earlier_reads = match options.consistency {
        _ if !model.takes_consistency() => EarlierReads::Ignored,
        None => EarlierReads::Binding,
        Some(levels) if levels.for_transactions() == Consistency::StrictSerializable.into() => EarlierReads::Fresh,
        Some(_) => return Err(Error::Input("the only level that set-full takes is strict-serializable".into())),
    };
    let (report, deadline) = (Report::counting(history.counts()), options.limits.deadline());
    let mut findings = Findings { history, options, key: Key::default(), report, lack: None, has_observation: false };
    let crashes = if model == Lock { Crashes::of(history) } else { Crashes::default() };
    by_key(history, options, |key, ops| {
        findings.key = key;
        let findings = &mut findings;
        match model {
            Set | SetFull => set::check(ops, earlier_reads, Clients::Interchangeable, findings),
            Broadcast | GSet => set::check(ops, earlier_reads, Clients::BoundToNodes, findings),
            Counter => counter::check(ops, findings),
            PnCounter | GCounter => counter::check_replicated(ops, findings),
            TotalQueue => queue::check(ops, findings),
            UniqueIds => ids::check(ops, findings),
            Lock => lock::check(&Vec::from_iter(ops.iter()), &crashes, findings),
            Bank => bank::check(ops, deadline, findings),
            _ => Err(Error::Internal(format!("{model} is no model of a collection"))),
        }
    })?;
    let Findings { mut report, lack, has_observation, .. } = findings;
    report.summary.checked = Some(demand(model, earlier_reads, options).into());
    let rests_on_its_end = !matches!(model, Counter | UniqueIds | Bank | Lock);
    if options.is_unfinished && rests_on_its_end && report.verdict == Verdict::Valid {
        report.doubt("the history is unfinished, so what the system ended with is not known");
    }
    if !options.allow_empty && report.verdict == Verdict::Valid && !has_observation {
        report.doubt_as_vacuous(lack.or(Some("nothing was found to be in place")));
    }
    Ok(report)
}

fn demand(model: Builtin, earlier_reads: EarlierReads, options: &Options) -> &'static str {
    match model {
        _ if earlier_reads == EarlierReads::Fresh => {
            "that each read of a set holds all that was added, and nothing else"
        }
        Set => "that every node ends with all that was added to a set, and none shows anything else",
        Counter => "that each read of a counter is a sum that the adds allow",
        PnCounter | GCounter => "that every node ends at the sum of the adds, and no read is beyond them",
        TotalQueue => "that all that enters a queue comes out, and nothing else does",
        Lock if options.exclusive => {
            "that tokens rise, that none works once a higher one is granted, and that holders never overlap"
        }
        Lock => "that tokens rise, and that none works once a higher one is granted",
        UniqueIds => "that no id is given twice",
        Bank => "that each read shows all the accounts, with the same total, and that final reads show every transfer",
        _ => "that every node ends with all that was added to a set or read in it, and none shows anything else",
    }
}
