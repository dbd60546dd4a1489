//! What to try next, with the boldest cut first.

use super::candidate::Candidate;
use nemesis::ScheduledStep;
use reports::Clues;

/// This many of the likeliest steps are tried alone.
const SUSPECTS: usize = 3;
/// How far back from an anomaly's first operation the steps are kept, in seconds.
const WINDOWS: [f64; 2] = [2.0, 10.0];

/// Whether `later` waits for a site while `step` has a node down, and so may need that node's recovery.
fn leads_up_to(step: &ScheduledStep, later: Option<&ScheduledStep>) -> bool {
    later.is_some_and(|later| later.when.is_some() && (step.at..step.at + step.lasts).contains(&later.at))
}

/// What the failing run itself suggests.
pub(super) fn from_clues(failing: &Candidate, clues: &Clues) -> Vec<Candidate> {
    let mut suspects: Vec<Candidate> = Vec::new();
    for &suspect in &clues.steps {
        let alone = failing.keeping(|place, step| place == suspect || leads_up_to(step, failing.steps.get(suspect)));
        let alone = alone.tightened();
        let kind = |one: &Candidate| {
            one.steps.last().map(|step| (step.fault.clone(), step.variant.clone(), step.when.clone()))
        };
        if suspects.len() < SUSPECTS && suspects.iter().all(|known| kind(known) != kind(&alone)) {
            suspects.push(alone.without_fault_knobs(|_| true));
        }
    }
    let until_anomaly = failing.cut_after(clues.to_seconds);
    let window = |reach| until_anomaly.keeping(|_, step| step.at + step.lasts >= clues.from_seconds - reach);
    let windows = WINDOWS.map(|reach| window(reach).tightened());
    suspects.into_iter().chain(windows).chain([until_anomaly]).collect()
}

/// Leaves out halves of the steps, then quarters, and so on down to single ones.
pub(super) fn with_fewer_steps(failing: &Candidate) -> Vec<Candidate> {
    let tight = failing.tightened();
    // If the idle time is still there, the failure seems to need it.
    let needs_time = is_smaller(&tight, failing);
    let bare = failing.keeping(|_, _| false);
    let mut proposals = vec![tight, bare.tightened(), bare];
    let sizes = std::iter::successors(Some(failing.steps.len()), |&size| (size > 1).then(|| size.div_ceil(2)));
    for size in sizes.skip(1) {
        for part in 0..failing.steps.len().div_ceil(size) {
            let rest = failing.keeping(|place, _| place / size != part);
            proposals.push(if needs_time { rest } else { rest.tightened() });
        }
    }
    proposals
}

/// Whether `one` has fewer steps, or else so much less time that it is worth a run.
pub(super) fn is_smaller(one: &Candidate, other: &Candidate) -> bool {
    (one.steps.len(), one.time_limit) < (other.steps.len(), other.time_limit * 0.85)
}
