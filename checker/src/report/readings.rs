//! Holds a verdict against what the file itself leaves open: the order of its events, and what is missing from it.

use super::verdict::{Report, Verdict};
use crate::history::{Disagreement, History, Result};
use crate::options::{Consistency, Timing};

/// Judges some operations, and looks at nothing else.
type Check<'a, I, O> = &'a dyn Fn(&History<I, O>) -> Result<Report>;

/// Judges a history in each way that its file allows.
pub(crate) fn in_every_reading<I, O>(history: &History<I, O>, check: Check<I, O>) -> Result<Report> {
    let mut report = check(history)?;
    if let Some((disagreement, by_time)) = history.by_time.as_deref()
        && !lines_suffice(disagreement, report.verdict)
    {
        report = reconciled(report, check(by_time)?, disagreement)?;
    }
    allow_for_gap(&mut report, history.gap.as_deref());
    Ok(report)
}

/// A history whose times left some order open is valid only if it is also valid with the ties broken.
pub(crate) fn allowing_for_ties<I, O>(history: &History<I, O>, check: Check<I, O>) -> Result<Report> {
    let mut report = check(history)?;
    let Some(tie_break) = &history.tie_break else { return Ok(report) };
    if report.verdict != Verdict::Valid {
        report.summary.keep_satisfied(|level| level.timing() != Timing::RealTime && level != Consistency::Linearizable);
        return Ok(report);
    }
    let other = check(tie_break)?;
    report.summary.keep_satisfied(|level| other.summary.satisfied.contains(&level));
    if other.verdict != Verdict::Valid {
        report.doubt("the verdict depends on the order of events that have the same time; record finer times");
    }
    Ok(report)
}

/// Whether the verdict by the order of the lines stands, with no need to order the history by its times.
pub(crate) fn lines_suffice(disagreement: &Disagreement, verdict: Verdict) -> bool {
    verdict != Verdict::Invalid && disagreement.times_add_no_order
}

fn reconciled(mut by_lines: Report, by_time: Report, disagreement: &Disagreement) -> Result<Report> {
    by_lines.summary.keep_satisfied(|level| by_time.summary.satisfied.contains(&level));
    // Logs that were joined and share no clock are invalid in both orders, for reasons that each order makes up.
    let shares_a_culprit =
        || by_lines.anomalies.iter().any(|one| by_time.anomalies.iter().any(|other| one.culprit == other.culprit));
    match (by_lines.verdict, by_time.verdict) {
        (Verdict::Valid, Verdict::Valid) | (Verdict::Unknown, Verdict::Unknown | Verdict::Valid) => Ok(by_lines),
        (Verdict::Valid, Verdict::Unknown) => {
            by_time.notes.into_iter().for_each(|note| by_lines.note(note));
            by_lines.doubt("the times disagree with the order of the lines, and by its times the history is undecided");
            Ok(by_lines)
        }
        (Verdict::Invalid, Verdict::Invalid) if !disagreement.is_opposite || shares_a_culprit() => Ok(by_lines),
        (Verdict::Invalid, Verdict::Invalid) => Err(disagreement.input_error("each order shows other anomalies")),
        (lines, times) => {
            Err(disagreement.input_error(&format!("the history is {lines} by its lines and {times} by its times")))
        }
    }
}

/// An anomaly in what is there stands, but what is missing may have held one.
pub(crate) fn allow_for_gap(report: &mut Report, gap: Option<&str>) {
    if gap.is_some() {
        report.summary.prove_no_level();
    }
    if let Some(gap) = gap.filter(|_| report.verdict != Verdict::Invalid) {
        report.doubt(format!("{gap}; what is missing may have held an anomaly"));
    }
}
