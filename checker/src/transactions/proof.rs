//! Proves a long history strictly serializable without holding it, and so valid at every level. Whatever this cannot
//! prove goes to `check`, so it never says "invalid".

use super::accesses::Datatype;
use super::outlines::{Key, Outline, Outlines, Step, Uniqueness};
use super::{check, replay, windows};
use crate::history::{Compact, Entry, NEVER, Outcome, Result};
use crate::options::{Builtin, Options};
use crate::report::Report;
use crate::spool::Sequence;
use std::panic::resume_unwind;
use std::sync::mpsc;

/// Whether a proof is worth trying is judged from this many transactions.
const OPENING: usize = 5000;
const BATCH: usize = 2048;
const BATCHES_AHEAD: usize = 8;

/// Gives the report that [`check::check`] would, if that is valid at every level. `all` has the outlines of all the
/// transactions that the history does not hold in memory.
pub(crate) fn prove(history: Sequence, all: &mut Outlines, options: &Options) -> Result<Option<Report>> {
    let is_unanswered = |key: &Key| key.is_asked && !key.is_answered && !options.is_unfinished;
    if run(history, all, options) != Some(true) || all.keys.values().any(is_unanswered) {
        return Ok(None);
    }
    let has_final_state = !options.is_unfinished && all.keys.values().any(|key| key.is_answered);
    check::strictly_serializable(all.datatype, history.counts(), has_final_state, options).map(Some)
}

/// Whether the start of a history already shows that [`prove`] will fail.
pub(crate) fn rules_out_proof(history: Compact, model: Builtin, options: &Options) -> bool {
    let end = history.entries.get(OPENING).map_or(NEVER, |entry| entry.call);
    let as_it_stood = |entry: &Entry| match entry.ret > end {
        true => Entry { ret: NEVER, outcome: Outcome::Info, ..entry.clone() },
        false => entry.clone(),
    };
    let entries: Vec<Entry> = history.entries.iter().take(OPENING).map(as_it_stood).collect();
    let opening = Compact { entries: &entries, ..history };
    Outlines::of(model).and_then(|mut all| run(opening.into(), &mut all, options)).is_none()
}

/// Returns `None` unless it finds a serial order that keeps real time, and the values are unique. Otherwise it says
/// whether any transaction reads another's write.
fn run(history: Sequence, all: &mut Outlines, options: &Options) -> Option<bool> {
    let held = all.outline(history.held, &Vec::from_iter(0..history.held.entries.len() as u32))?;
    let mut values: Vec<Uniqueness> = all.keys.values().map(Uniqueness::of).collect();
    held.iter().flatten().flat_map(Outline::written_keys).for_each(|key| values[key].writes_to_come += 1);

    let load = |place| history.spooled.map_or(Vec::new(), |(spool, _)| spool.get(place));
    let mut outlines = all.runs.merged(|_| true, load, held.into_iter().flatten(), |outline: &Outline| outline.call);
    let (sender, batches) = mpsc::sync_channel(BATCHES_AHEAD);
    // This goes on beside the replay, which can use only one core.
    let fetch = move || loop {
        let batch: Vec<Outline> = outlines.by_ref().take(BATCH).collect();
        for (key, step) in batch.iter().flat_map(|outline| &outline.steps) {
            if let Step::Write(value) = step {
                values[*key as usize].add(value)?;
            }
        }
        if batch.is_empty() {
            return Some(());
        }
        sender.send(batch).ok()?;
    };
    std::thread::scope(|scope| {
        let (fetching, outlines) = (scope.spawn(fetch), batches.into_iter().flatten());
        let found = match all.datatype {
            Datatype::Lists => replay::replay(all.keys.values(), outlines),
            _ => windows::replay(history, &all.keys, outlines, options),
        };
        fetching.join().unwrap_or_else(|panic| resume_unwind(panic)).and(found)
    })
}
