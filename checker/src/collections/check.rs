//! Judges each key of a history alone.

use super::findings::Findings;
use super::ops::by_key;
use super::{bank, counter, ids, queue, set, set_full};
use crate::history::Compact;
use crate::{Consistency, Error, Options, Report, Verdict};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Collection {
    Set,
    SetFull,
    Counter,
    Queue,
    Ids,
    Bank,
}

pub(crate) fn check(history: Compact, collection: Collection, options: &Options) -> Result<Report, Error> {
    if !options.initial.is_null() && !matches!(collection, Collection::Counter | Collection::Bank) {
        return Err(Error::Input("this model starts empty, so --initial does not apply to it".into()));
    }
    let forbids_stale = options.consistency == Some(Consistency::StrictSerializable);
    if collection == Collection::SetFull && options.consistency.is_some() && !forbids_stale {
        return Err(Error::Input("the only level that set-full takes is strict-serializable".into()));
    }
    let mut report = Report::of_compact(history);
    report.summary.checked = Some(demand(collection, forbids_stale).into());
    for key in &by_key(history, options)? {
        let findings = &mut Findings { history, key, report: &mut report };
        match collection {
            Collection::Set => set::check(&key.ops, findings),
            Collection::SetFull => set_full::check(&key.ops, forbids_stale, findings),
            Collection::Counter => counter::check(&key.ops, &options.initial, findings),
            Collection::Queue => queue::check(&key.ops, findings),
            Collection::Ids => ids::check(&key.ops, findings),
            Collection::Bank => bank::check(&key.ops, options, findings),
        }?;
    }
    // Jepsen calls a counter that was never read valid, and public histories rely on that.
    if collection == Collection::Counter {
        report.has_observation = report.ops.ok > 0;
        if report.summary.figures.get("reads") == Some(&0) {
            report.note("the counter was never read, so nothing could have shown it to be wrong".into());
        }
    }
    if !options.allow_empty && report.verdict == Verdict::Valid && !report.has_observation {
        let lack = if report.ops.ok == 0 { "no operation succeeded" } else { "nothing was found to be in place" };
        report.doubt(format!("{lack}, so the history proves nothing"));
    }
    Ok(report)
}

fn demand(collection: Collection, forbids_stale: bool) -> &'static str {
    match collection {
        Collection::Set => "that the last read of a set holds all that was added, and no read anything else",
        Collection::SetFull if forbids_stale => "that each read of a set holds all that was added, and nothing else",
        Collection::SetFull => "that what is added to a set comes to stay, and nothing else appears",
        Collection::Counter => "that each read of a counter is a sum that the adds allow",
        Collection::Queue => "that all that enters a queue comes out, and nothing else does",
        Collection::Ids => "that no id is given twice",
        Collection::Bank => "that each read shows all the accounts, with the same total",
    }
}
