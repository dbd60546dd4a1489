//! Splits a history by key, whether that is a `key` field or the first half of a `[key value]` pair.

use super::coverage::Coverage;
use super::pairs::{Effect, View};
use crate::history::{Error, History, Operation, Result, Value, key_name};
use crate::linearizability::check_keys::check_keys;
use crate::linearizability::decision::KeyChecker;
use crate::linearizability::subhistory::{Subhistory, Timed};
use crate::options::{Builtin, NilReads, Options};
use crate::report::Report;
use foldhash::HashMap;
use rayon::prelude::*;
use std::borrow::Borrow;
use std::ops::Range;
use std::sync::Arc;

pub(super) struct Keys<'h> {
    pub history: &'h History,
    pub model: Builtin,
    pub options: &'h Options,
    pub paired: bool,
}

impl<'h> Keys<'h> {
    pub fn view<'o>(&self, op: &'o Operation) -> Result<View<'o>, String> {
        View::of(op, self.model, self.paired)
    }

    /// Whether `""` counts as nil. It does in a history with `get`, which may give either for a missing key.
    pub fn empty_is_nil(&self) -> bool {
        let has_get = || self.history.operations.iter().take(1000).any(|op| &*op.input.f == "get");
        self.model == Builtin::Kv || self.history.conventions.empty_is_nil.unwrap_or_else(has_get)
    }

    /// Adds the successes among these operations on registers or strings to `coverage`, until they prove something.
    pub fn cover(&self, ops: impl Iterator<Item = impl Borrow<Operation>>, coverage: &mut Coverage) {
        let Options { initial, nil_reads, key: wanted, .. } = self.options;
        let empty_is_nil = self.empty_is_nil();
        let is_unset = |value: &Value| value.is_null() || (empty_is_nil && *value == "");
        let is_change = |value: &Value| value != initial && !(is_unset(value) && is_unset(initial));
        let is_wanted = |view: &View| view.output.is_some() && (wanted.is_none() || view.key.map(key_name) == *wanted);
        for op in ops {
            if coverage.proves_something {
                return;
            }
            let op = op.borrow();
            let Some(view) = self.view(op).ok().filter(is_wanted) else { continue };
            let Effect { observes, writes, appends } = view.effect();
            let finds_change = match observes {
                Some(seen) if !view.is_read() || *nil_reads == NilReads::Unset => Some(is_change(seen)),
                // Whoever lets nil match anything has said that a register's reads are enough, whatever they find.
                Some(_) if self.model != Builtin::Kv => Some(true),
                seen => seen.filter(|seen| !seen.is_null()).map(is_change),
            };
            let writes_change = writes.is_some_and(|value| if appends { *value != "" } else { is_change(value) });
            coverage.add(view.key.cloned(), Timed::new(0, op, ()), is_unset(initial), finds_change, writes_change);
        }
    }

    pub fn check<T: Clone + Sync>(&self, keys: &[Subhistory<T>], checker: &impl KeyChecker<T>) -> Result<Report> {
        check_keys(&self.history.operations, keys, checker, &|op| self.history.describe(op), &self.options.limits)
    }

    /// `lower` gives `Ok(None)` for an operation that says nothing, such as a read with no result.
    pub fn split<T: Send>(&self, lower: impl Lower<'h, T>) -> Result<Vec<Subhistory<T>>> {
        let count = self.history.operations.len();
        let size = count.div_ceil(rayon::current_num_threads()).max(20_000);
        let stretch = |part: usize| self.split_stretch(part * size..count.min((part + 1) * size), &lower);
        let stretches: Vec<_> = match count.div_ceil(size) {
            0 | 1 => vec![stretch(0)],
            parts => (0..parts).into_par_iter().map(stretch).collect(),
        };
        let (mut pieces, mut slots) = (Vec::<Vec<Subhistory<T>>>::new(), HashMap::default());
        for stretch in stretches {
            for (value, piece) in stretch? {
                let slot = *slots.entry(value).or_insert(pieces.len());
                pieces.resize_with(slots.len(), Vec::new);
                pieces[slot].push(piece);
            }
        }
        if let Some(wanted) = &self.options.key {
            pieces.retain(|key| key[0].name.as_ref() == Some(wanted));
            if pieces.is_empty() {
                return Err(Error::no_key(wanted));
            }
        }
        let join = |mut key: Subhistory<T>, piece: Subhistory<T>| {
            key.ops.extend(piece.ops);
            key.failed.extend(piece.failed);
            key.counts.merge(piece.counts);
            key
        };
        Ok(pieces.into_par_iter().with_min_len(32).filter_map(|pieces| pieces.into_iter().reduce(join)).collect())
    }

    fn split_stretch<T>(&self, positions: Range<usize>, lower: &impl Lower<'h, T>) -> Result<Vec<Piece<'h, T>>> {
        let ops = &self.history.operations;
        let (mut keys, mut by_value) = (Vec::new(), HashMap::default());
        // A file's `key` and `f` fields are shared, and an address is quicker to look up than a value.
        let (mut by_address, mut known_functions) = (HashMap::default(), Vec::new());
        for (position, op) in positions.clone().zip(&ops[positions]) {
            if !known_functions.contains(&op.input.f.as_ptr()) {
                if !self.model.functions().contains(&&*op.input.f) {
                    return Err(op.input_error(self.model.lacks(&op.input)));
                }
                known_functions.extend((known_functions.len() < 8).then_some(op.input.f.as_ptr()));
            }
            if ops[0].input.key.is_some() != op.input.key.is_some() {
                return Err(op.input_error("some operations have a key field and some have none"));
            }
            let view = self.view(op).map_err(|reason| op.input_error(reason))?;
            let lowered = lower(&view).map_err(|reason| op.input_error(reason))?;
            if self.paired && view.key.is_none() {
                continue;
            }
            let mut find = || {
                *by_value.entry(view.key).or_insert_with(|| {
                    keys.push((view.key, Subhistory { name: view.key.map(key_name), ..Subhistory::new(Vec::new()) }));
                    keys.len() - 1
                })
            };
            let slot = match op.input.key.as_ref().filter(|key| !self.paired && Arc::strong_count(key) > 1) {
                Some(key) => *by_address.entry(Arc::as_ptr(key)).or_insert_with(find),
                None => find(),
            };
            let key = &mut keys[slot].1;
            key.counts.add(&op.outcome);
            let list = if op.failed() { &mut key.failed } else { &mut key.ops };
            list.extend(lowered.map(|lowered| Timed::new(position, op, lowered)));
        }
        Ok(keys)
    }
}

/// One key's operations within one stretch of the history.
type Piece<'h, T> = (Option<&'h Value>, Subhistory<T>);

/// Turns an operation into a model's own form.
pub(super) trait Lower<'h, T>: Fn(&View<'h>) -> Result<Option<T>, String> + Sync {}

impl<'h, T, F: Fn(&View<'h>) -> Result<Option<T>, String> + Sync> Lower<'h, T> for F {}
