//! Checks a history key by key: takes what has been read from the builder, and hands each key its part.

use super::context::{Context, LookError, Tuning};
use super::key_state::{KeyState, Status};
use super::window::NewOps;
use crate::history::{Builder, Datum, Entry, IndexSet, Names, Result, key_name};
use crate::linearizability::{Coverage, Incremental};
use crate::options::Options;
use crate::report::{Anomaly, Counts};
use crate::spool::Spool;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use rayon::prelude::*;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// Anomalies after this many have no witness, since a broken system can yield one for each key.
pub(super) const MOST_WITNESSES: usize = 1000;
/// Looks that decide nothing may take one part in this many of the time, and of the time limit at once.
const SPARE_TIME_PARTS: u32 = 4;
/// However many keys share `Tuning::patience`, each gets at least this much of it.
const LEAST_PATIENCE: usize = 256;

pub(super) struct ByKey {
    pub model: Incremental,
    pub spool: Spool,
    pub tuning: Tuning,
    /// The state of each key, by its number.
    pub keys: Vec<KeyState>,
    /// The outcomes of the operations on the wanted keys.
    pub counts: Counts,
    pub coverage: Coverage,
    pub wanted: Option<String>,
    /// Numbers the keys of a history of pairs.
    pair_keys: IndexSet<Datum>,
    /// The keys that may have a window in memory.
    awake: IndexSet<u32>,
    spare_time: Mutex<Duration>,
    last_look: Instant,
    refuted: HashSet<u32>,
}

/// One key's share of a look: its number, its state, and its new operations.
type Turn<'e> = (u32, KeyState, NewOps<'e>);

impl ByKey {
    pub fn new(model: Incremental, options: &Options, folder: PathBuf, tuning: Tuning) -> ByKey {
        ByKey {
            model,
            spool: Spool::new(folder, tuning.room),
            tuning,
            keys: Vec::new(),
            counts: Counts::default(),
            coverage: Coverage::default(),
            wanted: options.key.clone(),
            pair_keys: IndexSet::default(),
            awake: IndexSet::default(),
            spare_time: Mutex::new(options.limits.timeout / SPARE_TIME_PARTS),
            last_look: Instant::now(),
            refuted: HashSet::default(),
        }
    }

    /// The name by which reports give a key.
    pub fn key_name(&self, number: usize, names: &Names) -> Option<String> {
        let values = if self.model.has_pairs() { &self.pair_keys } else { &names.keys };
        Some(key_name(&values.get_index(number)?.unpack()))
    }

    /// Takes what has ended, which at the last look is everything, and adds the new anomalies to `found`.
    /// After an error, whatever has left the builder is in the spool.
    pub fn look(&mut self, builder: &mut Builder, is_last: bool, found: &mut Vec<Anomaly>) -> Result<(), LookError> {
        self.spool.take_annotations_and_times(builder)?;
        let mut turns = self.turns(builder, is_last).ok_or(LookError::NeedsWhole)?;
        self.earn_spare_time();
        let share = self.tuning.patience / self.awake.len().max(turns.len()).max(1);
        let patience = share.max(LEAST_PATIENCE).min(self.tuning.patience);
        let context = &Context {
            model: &self.model,
            names: &builder.names,
            spool: &self.spool,
            tuning: Tuning { patience, ..self.tuning },
            spare_time: &self.spare_time,
        };
        let take = |(_, state, new_ops): &mut Turn| state.take(new_ops, context);
        let outcomes: Vec<Result<Counts, LookError>> = turns.par_iter_mut().map(take).collect();
        let wanted = turns.iter().filter(|(_, state, _)| !matches!(state.status, Status::Unwanted));
        let (ended, mut unpacker) = (wanted.flat_map(|(.., new_ops)| &new_ops.ended), builder.names.unpacker());
        self.model.cover(ended.map(|entry| unpacker.unpack(entry)), &mut self.coverage);
        turns.into_iter().for_each(|turn| self.end_turn(turn, builder.events, found));
        if is_last {
            builder.entries = Vec::new()
        } else {
            builder.drop_ended()
        }
        outcomes.iter().flatten().for_each(|&counts| self.counts.merge(counts));
        match outcomes.into_iter().filter_map(Result::err).min_by_key(urgency) {
            Some(look_error) => Err(look_error),
            None => Ok(self.rest_idle_keys(builder.events)?),
        }
    }

    fn earn_spare_time(&mut self) {
        let passed = std::mem::replace(&mut self.last_look, Instant::now()).elapsed();
        let most = self.model.options.limits.timeout / SPARE_TIME_PARTS;
        let spare_time = self.spare_time.get_mut().expect("no holder panics");
        *spare_time = most.min(*spare_time + passed / SPARE_TIME_PARTS);
    }

    /// Returns `None` if the operation's key is not given in the same way as the others' are.
    fn key_number(&mut self, entry: &Entry) -> Option<u32> {
        match entry.key {
            Some(number) => self.model.has_key_fields().then_some(number),
            None if self.model.has_pairs() => Some(self.pair_keys.insert_full(entry.input.head()?).0 as u32),
            None => (!self.model.has_key_fields()).then_some(0),
        }
    }

    fn turns<'e>(&mut self, builder: &'e Builder, is_last: bool) -> Option<Vec<Turn<'e>>> {
        let mut by_key = HashMap::<u32, NewOps>::default();
        for entry in &builder.entries {
            let new_ops = by_key.entry(self.key_number(entry)?).or_default();
            if entry.is_open() && !is_last { new_ops.open.push(entry) } else { new_ops.ended.push(entry) }
        }
        // An operation that has merely begun cannot make a valid key invalid.
        let due = by_key.into_iter().filter(|(_, new_ops)| !new_ops.ended.is_empty());
        let begin = |(number, new_ops): (u32, NewOps<'e>)| {
            let place = number as usize;
            self.keys.resize_with(self.keys.len().max(place + 1), KeyState::default);
            if self.wanted.is_some() && self.wanted != self.key_name(place, &builder.names) {
                self.keys[place].status = Status::Unwanted;
            }
            (number, std::mem::take(&mut self.keys[place]), new_ops)
        };
        Some(due.sorted_unstable_by_key(|&(number, _)| number).map(begin).collect())
    }

    fn end_turn(&mut self, (number, mut state, _): Turn, now: u32, found: &mut Vec<Anomaly>) {
        if let Status::Invalid(refutation) = &mut state.status
            && self.refuted.insert(number)
        {
            if self.refuted.len() > MOST_WITNESSES {
                (refutation.anomaly.witness.ops, refutation.evidence) = Default::default();
            }
            found.push(refutation.anomaly.clone());
        }
        self.keys[number as usize] = KeyState { touched: now, ..state };
        self.awake.insert(number);
    }

    fn rest_idle_keys(&mut self, now: u32) -> Result<()> {
        for number in std::mem::take(&mut self.awake) {
            let state = &mut self.keys[number as usize];
            if now - state.touched < self.tuning.rest_after {
                self.awake.insert(number);
            } else {
                state.rest(&self.spool)?;
            }
        }
        Ok(())
    }

    /// Puts back all that has been taken from the builder.
    pub fn restore(self, builder: &mut Builder) -> Result<()> {
        self.spool.restore_annotations_and_times(builder)?;
        let mut entries = Vec::new();
        self.keys.iter().try_for_each(|state| self.spool.load(state.newest, &mut entries))?;
        builder.put_back(entries);
        Ok(())
    }
}

/// A refusal counts only if the history was read rightly, and then the first does.
fn urgency(look_error: &LookError) -> (u8, usize) {
    match look_error {
        LookError::Failed(_) => (0, 0),
        LookError::NeedsWhole => (1, 0),
        LookError::Refused { line, .. } => (2, *line),
    }
}
