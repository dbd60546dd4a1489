//! A batch's reports, its summary for the terminal, and its exit code.

use super::scores::{self, Bug};
use crate::support::exit::Exit;
use crate::support::terminal::{command_on, print};
use crate::verdict;
use anyhow::Result;
use checker::Verdict;
use reports::{Batch, write_file};
use std::path::Path;

pub(super) fn write_reports(batch: &Batch, folder: &Path) -> Result<()> {
    let verdict = verdict::of_batch(batch);
    write_file(&folder.join("index.html"), reports::index_page(batch, verdict))?;
    write_file(&folder.join("junit.xml"), batch.junit())?;
    write_file(&folder.join("summary.md"), batch.markdown(verdict)?)
}

pub(super) fn conclude(batch: &Batch, folder: &Path, bugs: &[Bug], json: bool) -> Result<Exit> {
    if batch.planted {
        return scores::tell(batch, folder, bugs, json).map(|verdict| breakdown(batch).unwrap_or(verdict.into()));
    }
    let verdict = verdict::of_batch(batch);
    let invalid = batch.runs.iter().filter(|run| run.verdict() == Some(Verdict::Invalid)).count();
    let failure_rate = invalid as f64 / batch.runs.len().max(1) as f64;
    if json {
        print(serde_json::json!({
            "format": 1,
            "verdict": verdict,
            "failure_rate": failure_rate,
            "runs": batch.runs,
            "failures": batch.failures(),
            "missing": batch.gaps,
            "skipped": batch.skipped,
            "never_reached": batch.never_reached(),
        }))?;
    } else {
        let verdict = verdict.to_string().to_uppercase();
        print(format_args!("{verdict}: {}; failure rate {:.0}%", batch.tally(), failure_rate * 100.0))?;
        batch.gaps.iter().try_for_each(|gap| print(format_args!("missing: {gap}")))?;
        batch.failures().iter().try_for_each(|failure| print(format_args!("kind:    {failure}")))?;
        for run in batch.runs.iter().filter(|run| run.verdict() != Some(Verdict::Valid)) {
            print(format_args!("{:<8} {}", run.outcome(), run.repeat))?;
            if run.results.as_ref().is_some_and(|results| results.simulated) {
                print(format_args!("replay:  {}", command_on("replay", &folder.join(&run.name))))?;
            }
        }
        if batch.must_reach_all && !batch.never_reached().is_empty() {
            print(format_args!("never reached: {}", batch.never_reached().join(", ")))?;
        }
        print(format_args!("index:   {}", folder.join("index.html").display()))?;
    }
    Ok(breakdown(batch).filter(|_| invalid == 0).unwrap_or(verdict.into()))
}

/// The exit code for the runs that gave no verdict, if there are any.
fn breakdown(batch: &Batch) -> Option<Exit> {
    let is_ours = batch.runs.iter().filter(|run| run.results.is_none()).map(|run| !run.refused).max()?;
    Some(if is_ours { Exit::Internal } else { Exit::BadInput })
}
