//! The verdict on many runs together.

use checker::Verdict;
use reports::Batch;

/// The worst of the runs' verdicts. A run that broke down proved nothing, and nor does a batch that left
/// something untried.
pub fn of_batch(batch: &Batch) -> Verdict {
    let is_incomplete = batch.runs.len() < batch.breadth
        || !batch.gaps.is_empty()
        || (batch.must_reach_all && !batch.never_reached().is_empty());
    let verdicts = batch.runs.iter().map(|run| run.verdict().unwrap_or(Verdict::Unknown));
    verdicts.chain(is_incomplete.then_some(Verdict::Unknown)).max().unwrap_or(Verdict::Unknown)
}
