//! A history's operations, placed on its recording's time axis.

use super::recording::{POSITION, Recording};
use super::timings::End;
use anyhow::Result;
use checker::events::Request;
use checker::{History, Operation, Outcome, Report, as_text};
use itertools::Itertools;
use serde_json::Value;
use std::collections::HashMap;

/// The operations that a report shows, with the events around them.
pub struct Timeline<'a> {
    pub(crate) recording: &'a Recording,
    pub(crate) history: &'a History,
    /// In the order of `History::operations`.
    pub(crate) ops: Vec<Placed<'a>>,
}

/// An operation with its place in time, and in the system's keys and shards.
pub struct Placed<'a> {
    pub operation: &'a Operation,
    pub start: u64,
    /// `None` if the operation never ended.
    pub end: Option<u64>,
    pub outcome: End,
    pub key: Option<String>,
    pub shard: Option<u32>,
    /// The group of each attempt at a write that was not refused, and whether the last was taken for a repeat.
    pub groups: Vec<u32>,
    pub is_repeat: bool,
}

impl<'a> Timeline<'a> {
    /// Places the operations of `history`, which may be only a part of the run that `recording` is of.
    /// Without times in the recording, each is placed by its position among the events.
    pub fn new(recording: &'a Recording, history: &'a History, report: &Report) -> Result<Timeline<'a>> {
        let has_keys = report.keys.iter().any(|key| key.key.is_some());
        let place = |operation: &'a Operation| {
            // Jepsen's tests of independent keys write each value as `[key value]`.
            let paired_key = || operation.output().unwrap_or(&operation.input.value).get(0).filter(|_| has_keys);
            let key = operation.input.key.as_deref().or_else(paired_key).map(as_text);
            let (start, end) = operation.interval();
            let time = |position: usize| position as u64 * POSITION;
            let outcome = match operation.outcome {
                Outcome::Ok(_) => End::Ok,
                Outcome::Fail => End::Fail,
                Outcome::Info => End::Info,
            };
            let (shard, groups, is_repeat) = Default::default();
            Placed { operation, start: time(start), end: end.map(time), outcome, key, shard, groups, is_repeat }
        };
        let mut ops = history.operations().iter().map(place).collect_vec();
        let timed = ops.iter_mut().filter(|_| recording.timed);
        let mut by_index: HashMap<u64, &mut Placed> = timed.map(|op| (op.index(), op)).collect();
        recording.timings.each(|timing| {
            if let Some(op) = by_index.get_mut(&timing.index) {
                (op.start, op.end, op.shard) = (timing.start, timing.end(), timing.shard);
                (op.groups, op.is_repeat) = (timing.groups.clone(), timing.is_repeat);
            }
        })?;
        Ok(Timeline { recording, history, ops })
    }

    /// The place in `ops` of the operation with this `index`. Indices nearly always rise, but need not.
    pub(crate) fn position(&self, index: u64) -> Option<usize> {
        let found = self.ops.binary_search_by_key(&index, Placed::index).ok();
        found.or_else(|| self.ops.iter().position(|op| op.index() == index))
    }
}

impl Placed<'_> {
    pub fn index(&self) -> u64 {
        self.operation.index
    }

    pub fn is_ok(&self) -> bool {
        self.outcome == End::Ok
    }

    /// Whether it is known to write nothing.
    pub fn is_read(&self) -> bool {
        let input = &self.operation.input;
        let steps = if &*input.f == "txn" { input.value.clone() } else { Value::Null };
        &*input.f == "query" || Request::new(&input.f, steps).is_read()
    }

    /// When the operation ended, or else when it began.
    pub fn last_seen(&self) -> u64 {
        self.end.unwrap_or(self.start)
    }

    /// The keys of a transaction's steps, or the one key of any other operation.
    pub fn keys(&self) -> Vec<String> {
        let input = &self.operation.input;
        let steps = input.value.as_array().filter(|_| &*input.f == "txn" && input.key.is_none()).into_iter().flatten();
        let keys =
            steps.filter(|step| step[0].is_string()).map(|step| as_text(&step[1])).sorted().dedup().collect_vec();
        if keys.is_empty() { self.key.iter().cloned().collect() } else { keys }
    }
}
