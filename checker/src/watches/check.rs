//! Judges each watched key or prefix alone, since a sharded system has no one order of revisions.

use super::findings::{Finding, Findings};
use super::ops::{Ops, Watched};
use super::revisions::Revisions;
use super::streams::{Watcher, streams};
use crate::history::{Error, History, Operation, Result};
use crate::options::Options;
use crate::report::{Report, Verdict};

pub(crate) fn check(history: &History, options: &Options) -> Result<Report> {
    if !options.initial.is_null() {
        return Err(Error::Input("this model starts empty, so --initial does not apply to it".into()));
    }
    let ops = Ops::of(history, options.key.as_deref())?;
    let compactions = Compactions::of(&ops);
    let mut findings = Findings::new(history);
    let mut open_end = None;
    for (key, watched) in &ops.watched {
        let lack = check_key(watched, &compactions, options, &mut findings)?;
        open_end = open_end.or(lack.map(|lack| format!("on key {}, {lack}", key.escape_debug())));
        findings.finish_key(key, watched.polls[0].op);
    }

    let mut report = findings.report;
    let demand = "that each watch delivers every update once, whole and in the order of revisions, and catches up";
    report.summary.checked = Some(demand.into());
    if report.verdict == Verdict::Valid && options.is_unfinished {
        report.doubt("the history is unfinished, so whether the watchers caught up is not known");
    }
    if report.verdict == Verdict::Valid && !options.allow_empty {
        let has_events = report.summary.figures.get("events").is_some_and(|&count| count > 0);
        report.doubt_as_vacuous((!has_events).then_some("no watch delivered an event"));
        open_end.filter(|_| has_events).into_iter().for_each(|lack| report.doubt(lack));
    }
    if ops.unwatched > 0 {
        report.note(format!("no watch covers {} of the updates, so nothing checks them", ops.unwatched));
    }
    Ok(report)
}

/// Returns why the history does not show that the watchers caught up, if it does not.
fn check_key<'h>(
    watched: &Watched<'h>,
    compactions: &Compactions<'h>,
    options: &Options,
    findings: &mut Findings<'h>,
) -> Result<Option<String>> {
    let known = Revisions::of(watched, findings)?;
    let streams = streams(&watched.polls)?;
    let (mut furthest, mut cut_short, mut refusals) = (0, None, 0);
    for stream in &streams {
        let watcher = Watcher::follow(stream, &known, findings);
        furthest = furthest.max(watcher.position);
        if let Some((op, revision, position)) = watcher.refusal {
            refusals += 1;
            compactions.judge(op, revision, position, findings);
        }
        if !options.is_unfinished {
            cut_short = cut_short.or(watcher.judge_end(findings));
        }
    }
    let summary = &mut findings.report.summary;
    summary.count("events", watched.polls.iter().map(|poll| poll.events().count()).sum());
    summary.count("watches", streams.len());
    summary.count("compacted", refusals);

    let newest = known.by_revision.last_key_value().map(|(&revision, _)| revision);
    let unreached = newest.filter(|&newest| newest > furthest);
    Ok(cut_short
        .map(|op| format!("{} was still catching up when its watcher stopped", op.located()))
        .or(unreached.map(|newest| format!("no watcher got as far as revision {newest}, so its event may be lost"))))
}

/// What the clients asked the system to forget. A `compact` counts for every key.
struct Compactions<'h> {
    /// One that succeeded, which shows that the system compacts on request.
    example: Option<&'h Operation>,
    /// Each that asked for more than all before it.
    rising: Vec<(&'h Operation, u64)>,
}

impl<'h> Compactions<'h> {
    fn of(ops: &Ops<'h>) -> Compactions<'h> {
        let mut rising = ops.compactions.clone();
        rising.dedup_by(|later, kept| later.1 <= kept.1);
        Compactions { example: ops.compactions.iter().map(|&(op, _)| op).find(|op| op.output().is_some()), rising }
    }

    fn judge(&self, op: &'h Operation, revision: u64, position: u64, findings: &mut Findings<'h>) {
        let asked = self.rising[..self.rising.partition_point(|(compact, _)| compact.call < op.ret)].last();
        let (but, others) = match (asked, self.example) {
            _ if revision <= position => (format!("it wanted only those after revision {position}"), Vec::new()),
            (Some(&(compact, most)), Some(example)) if most < revision => {
                (format!("no compact had asked for more than #{}, with {most}", compact.index), vec![example, compact])
            }
            (None, Some(example)) => ("no compact had begun".into(), vec![example]),
            _ => return,
        };
        findings.blame("false-compaction", revision, || Finding {
            explanation: format!(
                "{} was refused because the events up to revision {revision} were gone, but {but}.",
                op.located()
            ),
            ops: others.into_iter().chain([op]).collect(),
            links: Vec::new(),
        });
    }
}
