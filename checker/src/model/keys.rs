//! Splits a history by key, whether that is a `key` field or the first half of a `[key value]` pair.

use super::{Builtin, Options, lacks};
use crate::history::{Timed, brief};
use crate::judge::Key;
use crate::{Error, History, Operation, Value};
use foldhash::HashMap;
use rayon::prelude::*;
use std::ops::Range;
use std::sync::Arc;

pub(super) struct Keys<'h> {
    pub history: &'h History,
    pub model: Builtin,
    pub options: &'h Options,
    pub paired: bool,
}

const AMBIGUOUS: &str =
    "this could be a [key value] pair or one value; say which with --independent or --independent=false";

/// An operation with its key taken out of its values.
pub(super) struct View<'h> {
    pub key: Option<&'h Value>,
    pub f: &'h str,
    pub input: &'h Value,
    pub output: Option<&'h Value>,
}

impl View<'_> {
    /// Some recorders put a `cas`'s or a lock's result in the `ok`, which would pass for a success.
    pub fn not_refused(&self) -> Result<(), String> {
        if self.output == Some(&Value::Bool(false)) {
            return Err(format!("the {} is ok with the value false; one that was refused must be a fail", self.f));
        }
        Ok(())
    }
}

pub(super) fn pair(value: &Value) -> Option<(&Value, &Value)> {
    if let [first, second] = &value.as_array()?[..] { Some((first, second)) } else { None }
}

impl<'h> Keys<'h> {
    pub fn recognise(history: &'h History, model: Builtin, options: &'h Options) -> Result<Keys<'h>, Error> {
        let ops = &history.operations;
        let could_be_paired =
            |op: &Operation| op.input.key.is_none() && (op.input.value.is_null() || pair(&op.input.value).is_some());
        // Shapes that make no sense unless the first half is a key.
        let must_be_paired = |op: &Operation| {
            pair(&op.input.value).is_some_and(|(key, value)| match &*op.input.f {
                "write" => false,
                "read" => value.is_null(),
                "cas" => pair(value).is_some() && !key.is_array() && !key.is_null(),
                "txn" => value.is_array() && !key.is_array() && !key.is_null(),
                "acquire" | "release" => value.is_null(),
                _ => true,
            })
        };
        let paired = match options.independent {
            Some(true) if ops.first().is_some_and(|op| op.input.key.is_some()) => {
                return Err(ops[0].error("the operations have key fields, so --independent does not apply"));
            }
            Some(choice) => choice,
            None if !ops.iter().all(could_be_paired) => {
                // Pairs with a stray plain value among them, as opposed to plain values that include pairs.
                ops.first().is_some_and(|op| op.input.key.is_none())
                    && ops.iter().take(1000).any(|op| &*op.input.f == "read" && must_be_paired(op))
            }
            // In a register that holds pairs, an odd `cas` can look like one on a key.
            None if ops.iter().any(|op| &*op.input.f != "cas" && must_be_paired(op)) => true,
            None if ops.iter().filter(|op| &*op.input.f == "cas").map(must_be_paired).reduce(|all, one| all && one)
                == Some(true)
                && ops.iter().filter(|op| must_be_paired(op)).nth(1).is_some() =>
            {
                true
            }
            None => match ops
                .iter()
                .find(|op| must_be_paired(op) || (&*op.input.f == "write" && pair(&op.input.value).is_some()))
            {
                Some(op) => return Err(op.error(AMBIGUOUS)),
                None => false,
            },
        };
        Ok(Keys { history, model, options, paired })
    }

    pub fn view(&self, op: &'h Operation) -> Result<View<'h>, String> {
        let plain = View { key: op.input.key.as_deref(), f: &op.input.f, input: &op.input.value, output: op.output() };
        if !self.paired {
            return Ok(plain);
        }
        let split = |value| pair(value).ok_or_else(|| format!("{} is not a [key value] pair", brief(value)));
        if !matches!(plain.f, "read" | "get" | "txn") {
            let (key, input) = split(plain.input)?;
            if let Some((answered, _)) = plain.output.and_then(pair).filter(|(answered, _)| *answered != key) {
                return Err(format!("the operation is invoked on key {key} and completes on key {answered}"));
            }
            return Ok(View { key: Some(key), input, ..plain });
        }
        let (input, output) =
            ((!plain.input.is_null()).then(|| split(plain.input)).transpose()?, plain.output.map(split).transpose()?);
        if let (Some((asked, _)), Some((answered, _))) = (input, output)
            && asked != answered
        {
            return Err(format!("the operation is invoked on key {asked} and completes on key {answered}"));
        }
        let key = input.or(output).map(|(key, _)| key);
        Ok(View {
            key,
            input: input.map_or(plain.input, |(_, value)| value),
            output: output.map(|(_, value)| value),
            ..plain
        })
    }

    /// `lower` gives `Ok(None)` for an operation that says nothing, such as a read with no result.
    pub fn split<T: Send>(&self, functions: &[&str], lower: impl Lower<'h, T>) -> Result<Vec<Key<T>>, Error> {
        let count = self.history.operations.len();
        let size = count.div_ceil(rayon::current_num_threads()).max(20_000);
        let stretch = |part: usize| self.split_stretch(part * size..count.min((part + 1) * size), functions, &lower);
        let stretches: Vec<_> = match count.div_ceil(size) {
            0 | 1 => vec![stretch(0)],
            parts => (0..parts).into_par_iter().map(stretch).collect(),
        };
        let (mut pieces, mut slots) = (Vec::<Vec<Key<T>>>::new(), HashMap::default());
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
                return Err(Error::Input(format!("the history has no key {wanted:?}")));
            }
        }
        let join = |mut key: Key<T>, piece: Key<T>| {
            key.ops.extend(piece.ops);
            key.failed.extend(piece.failed);
            key.counts.merge(piece.counts);
            key
        };
        Ok(pieces.into_par_iter().with_min_len(32).filter_map(|pieces| pieces.into_iter().reduce(join)).collect())
    }

    fn split_stretch<T>(
        &self,
        positions: Range<usize>,
        functions: &[&str],
        lower: &impl Lower<'h, T>,
    ) -> Result<Vec<Piece<'h, T>>, Error> {
        let ops = &self.history.operations;
        let (mut keys, mut by_value) = (Vec::new(), HashMap::default());
        // A file's `key` and `f` fields are shared, and an address is quicker to look up than a value.
        let (mut by_address, mut known_functions) = (HashMap::default(), Vec::new());
        for (position, op) in positions.clone().zip(&ops[positions]) {
            if !known_functions.contains(&op.input.f.as_ptr()) {
                if !functions.contains(&&*op.input.f) {
                    return Err(op.error(lacks(self.model, &op.input)));
                }
                known_functions.extend((known_functions.len() < 8).then_some(op.input.f.as_ptr()));
            }
            if ops[0].input.key.is_some() != op.input.key.is_some() {
                return Err(op.error("some operations have a key field and some have none"));
            }
            let view = self.view(op).map_err(|reason| op.error(reason))?;
            let lowered = lower(&view).map_err(|reason| op.error(reason))?;
            if self.paired && view.key.is_none() {
                continue;
            }
            let mut find = || {
                *by_value.entry(view.key).or_insert_with(|| {
                    keys.push((
                        view.key,
                        Key::new(view.key.map(|key| key.as_str().map_or_else(|| key.to_string(), String::from))),
                    ));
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
type Piece<'h, T> = (Option<&'h Value>, Key<T>);

/// Turns an operation into a model's own form.
pub(super) trait Lower<'h, T>: Fn(&View<'h>) -> Result<Option<T>, String> + Sync {}

impl<'h, T, F: Fn(&View<'h>) -> Result<Option<T>, String> + Sync> Lower<'h, T> for F {}
