//! Proves a key invalid from the spool, without holding all its operations.
//!
//! Leaving out a read, or a write that can have had no part in what any other operation saw, allows every
//! order that the whole key does. So if what is left is invalid, the key is.

use super::context::Context;
use crate::history::{Entry, Operation, Result, Value};
use crate::spool::Place;
use foldhash::HashSet;
use std::collections::BTreeMap;

/// A stale read needs a later write to show it.
const OVERWRITES: usize = 3;

struct Selection<'a> {
    context: &'a Context<'a>,
    /// The calls of the operations that a failed window blames.
    blamed: HashSet<u32>,
    last_blamed: u32,
    overwrites: usize,
    observed: HashSet<Value>,
    kept: BTreeMap<u32, Entry>,
}

/// The operations that a failed window blames, with all that could explain them. `None` if those are too many.
pub(super) fn suspects(
    blamed: &[&Entry],
    open: &[&Entry],
    newest: Option<Place>,
    context: &Context,
) -> Result<Option<Vec<Entry>>> {
    let calls = || blamed.iter().map(|entry| entry.call);
    let mut selection = Selection {
        context,
        last_blamed: calls().max().unwrap_or(0),
        blamed: calls().collect(),
        overwrites: 0,
        observed: HashSet::default(),
        kept: BTreeMap::new(),
    };
    selection.consider(blamed);
    // A `cas` that is kept brings another value to explain.
    loop {
        let values = selection.observed.len();
        selection.consider(open);
        let spool = context.spool;
        spool.each_block(newest, |_| true, |block| selection.consider(&Vec::from_iter(&block)))?;
        if selection.is_too_large() || selection.kept.is_empty() {
            return Ok(None);
        }
        if selection.observed.len() == values {
            return Ok(Some(selection.kept.into_values().collect()));
        }
    }
}

impl Selection<'_> {
    fn is_too_large(&self) -> bool {
        self.kept.len() > self.context.tuning.many_ops
    }

    fn consider(&mut self, entries: &[&Entry]) {
        if self.is_too_large() {
            return;
        }
        let ops = self.context.names.operations(entries.iter().copied());
        for (op, &entry) in ops.iter().zip(entries).rev() {
            if !self.kept.contains_key(&op.call) && self.wants(op) {
                let observed = self.context.model.effect(op).observes.filter(|_| !op.failed());
                self.observed.extend(observed.cloned());
                self.kept.insert(op.call, entry.clone());
            }
        }
    }

    fn wants(&mut self, op: &Operation) -> bool {
        let model = self.context.model;
        let effect = model.effect(op);
        let explains = effect.writes.is_some_and(|written| model.may_explain(written, &self.observed));
        if explains || self.blamed.contains(&op.call) {
            return true;
        }
        let is_blind = effect.writes.is_some() && effect.observes.is_none();
        let overwrites = is_blind && op.output().is_some() && op.ret < self.last_blamed && self.overwrites < OVERWRITES;
        self.overwrites += usize::from(overwrites);
        overwrites
    }
}
