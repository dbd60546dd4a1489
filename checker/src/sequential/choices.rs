//! Decides a level over every choice of the writes that the reads saw.

use super::sources::{Execution, Sources};
use super::steps::{Id, Steps};
use super::violation::{Judgement, Violation};
use super::{order, search, sessions};
use crate::options::{Budget, Exhausted, Levels};
use std::collections::{BTreeMap, BTreeSet};

const VALUES_REPEAT: &str = " Values repeat, and it is no better if the reads saw other writes.";
/// Looking at this many processes costs about as much as one step of any other kind.
const BREADTH_OF_A_STEP: usize = 32;

/// How hard to try where values repeat.
#[derive(Clone)]
pub(super) struct Effort {
    pub budget: Budget,
    /// About how many steps may be looked at.
    pub patience: u64,
}

/// What is certain to be broken, whichever writes the ambiguous reads saw.
fn refute_certain(steps: &Steps, sources: &Sources, judge: &mut dyn FnMut(&Execution) -> Judgement) -> Judgement {
    let Some(mut violation) = judge(&Execution::new(steps, &sources.certain()))? else { return Ok(None) };
    violation.grounds = Execution::new(steps, &sources.likeliest).with_support(violation.grounds);
    Ok(Some(violation))
}

/// Gives an order, which has yet to be replayed, or the reason that there is none.
pub(super) fn sequential(
    steps: &Steps,
    sources: &Sources,
    effort: &Effort,
) -> Result<Result<Vec<Id>, Violation>, Exhausted> {
    let budget = || effort.budget.with_steps(effort.patience);
    if sources.ambiguous.is_empty() {
        return order::find(&Execution::new(steps, &sources.likeliest), &mut budget());
    }
    if let Some(violation) =
        refute_certain(steps, sources, &mut |execution| Ok(order::find(execution, &mut budget())?.err()))?
    {
        return Ok(Err(violation));
    }
    let mut brief = effort.budget.with_steps(1000 + 10 * steps.len() as u64);
    let likeliest = match order::find(&Execution::new(steps, &sources.likeliest), &mut brief) {
        Ok(Ok(order)) if is_whole(sources) => return Ok(Ok(order)),
        found => found.ok().and_then(Result::err),
    };
    // Each move of this search looks at every process, and at every step of unknown outcome.
    let breadth = steps.processes.len() + steps.iter().filter(|(_, step)| !step.is_ok()).count();
    let moves = effort.patience / (breadth / BREADTH_OF_A_STEP).max(1) as u64;
    if let Some(order) = search::find(steps, &mut effort.budget.with_steps(moves))? {
        return Ok(Ok(order));
    }
    let mut violation = likeliest.unwrap_or_else(|| {
        let (execution, read) = (Execution::new(steps, &sources.likeliest), sources.ambiguous[0]);
        let explanation = format!("No order explains {} together with the other reads.", steps.describe(read));
        Violation::new(&execution, "sequential-cycle", explanation, vec![read])
    });
    violation.explanation += VALUES_REPEAT;
    violation.grounds = steps.iter().map(|(id, _)| id).collect();
    Ok(Err(violation))
}

/// Whether a chain was found for every ambiguous read.
fn is_whole(sources: &Sources) -> bool {
    sources.ambiguous.iter().all(|&read| sources.likeliest.0[read as usize].is_some())
}

/// A violation rests on the chains of a few reads. The last ambiguous one among them gets its next chain, and one that
/// has none left passes the blame to the reads that refuted its chains.
pub(super) fn guarantees(steps: &Steps, sources: &Sources, levels: Levels, effort: &Effort) -> Judgement {
    let mut budget = effort.budget.clone();
    let mut judge = |execution: &Execution| sessions::judge(execution, levels, &mut budget);
    let certain = refute_certain(steps, sources, &mut judge)?;
    if certain.is_some() || sources.ambiguous.is_empty() {
        return Ok(certain);
    }
    if !is_whole(sources) {
        return Err(Exhausted::Steps);
    }
    let mut choice = sources.likeliest.clone();
    // For each read that has left its likeliest chain, how many it has tried, and the earlier reads that refuted them.
    let mut moved = BTreeMap::<Id, (usize, BTreeSet<Id>)>::new();
    let mut first: Option<Violation> = None;
    for _ in 0..=effort.patience / (steps.len() as u64 + 50) {
        effort.budget.check_time()?;
        let Some(violation) = judge(&Execution::new(steps, &choice))? else { return Ok(None) };
        let is_ambiguous = |id: &Id| sources.ambiguous.binary_search(id).is_ok();
        let mut blamed: BTreeSet<Id> = violation.grounds.iter().copied().filter(is_ambiguous).collect();
        let first = first.get_or_insert_with(|| violation.clone());
        first.grounds.extend(violation.grounds);
        loop {
            let Some(read) = blamed.pop_last() else {
                first.explanation += VALUES_REPEAT;
                return Ok(Some(first.clone()));
            };
            for later in moved.split_off(&(read + 1)).into_keys() {
                choice.0[later as usize].clone_from(&sources.likeliest.0[later as usize]);
            }
            let (tried, refuted_by) = moved.entry(read).or_default();
            *tried += 1;
            refuted_by.append(&mut blamed);
            match sources.chains(read, *tried + 1) {
                (mut chains, _) if chains.len() > *tried => {
                    choice.0[read as usize] = chains.pop();
                    break;
                }
                (_, true) => blamed = std::mem::take(refuted_by),
                (_, false) => return Err(Exhausted::Steps),
            }
        }
    }
    Err(Exhausted::Steps)
}
