//! Judges each key of a history alone.

use super::finals::Clients;
use super::findings::Findings;
use super::ops::by_key;
use super::set::EarlierReads;
use super::{bank, counter, ids, queue, set};
use crate::history::{Compact, Error};
use crate::options::{Consistency, Options};
use crate::report::{Report, Verdict};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Collection {
    Set,
    SetFull,
    /// This is `set-full` as Maelstrom runs it.
    ReplicatedSet,
    Counter,
    /// This counter need be right only in the end.
    ReplicatedCounter,
    Queue,
    Ids,
    Bank,
}

pub(crate) fn check(history: Compact, collection: Collection, options: &Options) -> Result<Report, Error> {
    let takes_initial = matches!(collection, Collection::Counter | Collection::ReplicatedCounter | Collection::Bank);
    if !options.initial.is_null() && !takes_initial {
        return Err(Error::Input("this model starts empty, so --initial does not apply to it".into()));
    }
    let forbids_stale = options.consistency == Some(Consistency::StrictSerializable);
    let is_set_full = matches!(collection, Collection::SetFull | Collection::ReplicatedSet);
    if is_set_full && options.consistency.is_some() && !forbids_stale {
        return Err(Error::Input("the only level that set-full takes is strict-serializable".into()));
    }
    let mut report = Report::of_compact(history);
    report.summary.checked = Some(demand(collection, forbids_stale).into());
    let earlier_reads = if forbids_stale { EarlierReads::Fresh } else { EarlierReads::Binding };
    let deadline = options.limits.deadline();
    let mut lack = None;
    for key in &by_key(history, options)? {
        let findings = &mut Findings {
            history,
            key,
            report: &mut report,
            is_unfinished: options.is_unfinished,
            allows_empty: options.allow_empty,
            lack: &mut lack,
        };
        match collection {
            Collection::Set => set::check(&key.ops, EarlierReads::Ignored, Clients::Interchangeable, findings),
            Collection::SetFull => set::check(&key.ops, earlier_reads, Clients::Interchangeable, findings),
            Collection::ReplicatedSet => set::check(&key.ops, earlier_reads, Clients::BoundToNodes, findings),
            Collection::Counter => counter::check(&key.ops, &options.initial, findings),
            Collection::ReplicatedCounter => counter::check_replicated(&key.ops, &options.initial, findings),
            Collection::Queue => queue::check(&key.ops, findings),
            Collection::Ids => ids::check(&key.ops, findings),
            Collection::Bank => bank::check(&key.ops, options, deadline, findings),
        }?;
    }
    let rests_on_its_end = !matches!(collection, Collection::Counter | Collection::Ids | Collection::Bank);
    if options.is_unfinished && rests_on_its_end && report.verdict == Verdict::Valid {
        report.doubt("the history is unfinished, so what the system ended with is not known");
    }
    if !options.allow_empty && report.verdict == Verdict::Valid && !report.has_observation {
        let lack = lack.as_deref().unwrap_or("nothing was found to be in place");
        let lack = if report.ops.ok == 0 { "no operation succeeded" } else { lack };
        report.doubt_as_vacuous(lack);
    }
    Ok(report)
}

fn demand(collection: Collection, forbids_stale: bool) -> &'static str {
    match collection {
        Collection::SetFull | Collection::ReplicatedSet if forbids_stale => {
            "that each read of a set holds all that was added, and nothing else"
        }
        Collection::Set => "that every node ends with all that was added to a set, and none shows anything else",
        Collection::SetFull | Collection::ReplicatedSet => {
            "that every node ends with all that was added to a set or read in it, and none shows anything else"
        }
        Collection::Counter => "that each read of a counter is a sum that the adds allow",
        Collection::ReplicatedCounter => "that every node ends at the sum of the adds, and no read is beyond them",
        Collection::Queue => "that all that enters a queue comes out, and nothing else does",
        Collection::Ids => "that no id is given twice",
        Collection::Bank => {
            "that each read shows all the accounts, with the same total, and that final reads show every transfer"
        }
    }
}
