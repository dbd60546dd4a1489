//! What a stream needs to judge a history a few operations of one key at a time.
//!
//! A whole check looks at all the operations to learn how to read each. Here that is settled by the
//! first ones, and every later one must bear it out.

use super::check::check;
use super::coverage::Coverage;
use super::keys::Keys;
use super::pairs::{self, Effect, View};
use super::{kv, register, small_register};
use crate::history::{Datum, Entry, History, Operation, Result, Value, normalise_numbers};
use crate::options::{Builtin, Limits, NilReads, Options};
use crate::report::{Method, Report};

pub(crate) struct Incremental {
    model: Builtin,
    /// The options for a part, with which it is read as the whole would be.
    pub options: Options,
    keying: Keying,
    empty_is_nil: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Keying {
    Fields,
    Pairs,
    /// The user has said that there are no keys.
    None,
    NoneSoFar,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Incremental {
    /// [`Incremental::new`] wants this many of the history's first operations.
    pub const OPENING: usize = 1000;

    /// Returns `None` for a model whose keys do not hold one value each, for a level that spans keys, and for
    /// options that a check would refuse.
    pub fn new(opening: &History, model: Builtin, options: &Options) -> Option<Incremental> {
        if !model.is_register() || options.weaker_register_levels().is_some() {
            return None;
        }
        let keying = match (&opening.operations.first()?.input.key, options.independent) {
            (Some(_), Some(true)) => return None,
            (Some(_), _) => Keying::Fields,
            (None, Some(true)) => Keying::Pairs,
            (None, Some(false)) => Keying::None,
            (None, None) if opening.operations.iter().any(pairs::asks_with_pair) => Keying::Pairs,
            (None, None) => Keying::NoneSoFar,
        };
        let independent = Some(keying == Keying::Pairs);
        let mut options = Options { independent, key: None, allow_empty: true, ..options.clone() };
        normalise_numbers(&mut options.initial).ok()?;
        let empty_is_nil = Keys { history: opening, model, options: &options, paired: false }.empty_is_nil();
        Some(Incremental { model, options, keying, empty_is_nil })
    }

    pub fn has_key_fields(&self) -> bool {
        self.keying == Keying::Fields
    }

    pub fn has_pairs(&self) -> bool {
        self.keying == Keying::Pairs
    }

    /// Whether a whole check would read the operation as this does, whatever else the history holds.
    pub fn reads_alike(&self, op: &Operation) -> bool {
        if self.keying == Keying::NoneSoFar && pairs::hints_at_pairs(op, self.model) {
            return false;
        }
        match &*op.input.f {
            _ if self.model == Builtin::Kv => true,
            "get" => self.empty_is_nil,
            "cas" => !View::of(op, self.model, self.has_pairs()).is_ok_and(|view| register::may_be_versioned(&view)),
            _ => true,
        }
    }

    pub fn part(&self, operations: Vec<Operation>) -> History {
        let mut history = History { operations, ..History::default() };
        history.conventions.empty_is_nil = Some(self.empty_is_nil);
        history
    }

    pub fn initial(&self) -> Datum {
        Datum::of(self.options.initial.clone())
    }

    /// An order that proves one key's entries valid after `start`, if one is quickly found.
    pub fn prove(&self, entries: &[&Entry], start: &Datum) -> Option<(Method, Vec<u32>)> {
        let applies =
            self.model != Builtin::Kv && self.options.nil_reads == NilReads::Unset && !self.options.always_search;
        applies.then(|| small_register::prove(entries, start, self.model == Builtin::CasRegister, self.has_pairs()))?
    }

    /// Judges a part that begins with the key holding `start`.
    pub fn check(&self, part: &History, start: &Datum, limits: Limits) -> Result<Report> {
        let initial = start.unpack();
        check(part, self.model, &Options { initial, limits, ..self.options.clone() })
    }

    /// Refuses what [`Incremental::check`] would, and judges nothing.
    pub fn validate(&self, part: &History) -> Result<()> {
        if self.model == Builtin::Kv { kv::validate(&self.keys(part)) } else { register::validate(&self.keys(part)) }
    }

    /// Adds what the operations could have shown to `coverage`.
    pub fn cover(&self, ops: impl Iterator<Item = Operation>, coverage: &mut Coverage) {
        self.keys(&self.part(Vec::new())).cover(ops, coverage);
    }

    fn keys<'h>(&'h self, history: &'h History) -> Keys<'h> {
        Keys { history, model: self.model, options: &self.options, paired: self.has_pairs() }
    }

    pub fn effect<'h>(&self, op: &'h Operation) -> Effect<'h> {
        View::of(op, self.model, self.has_pairs()).map(|view| view.effect()).unwrap_or_default()
    }

    /// The key's value when these operations have taken effect, given from the last back.
    pub fn value_after(&self, start: &Datum, mut backwards: impl Iterator<Item = Operation>) -> Datum {
        let mut appended = Vec::new();
        let last_whole = backwards.find_map(|op| {
            let Effect { writes, appends, .. } = self.effect(&op);
            appended.extend(writes.filter(|_| appends).cloned());
            writes.filter(|_| !appends).cloned()
        });
        let whole = last_whole.unwrap_or_else(|| start.unpack());
        if appended.is_empty() {
            return Datum::of(whole);
        }
        Datum::text(&appended.iter().chain([&whole]).rev().map(text).collect::<String>())
    }

    /// Whether a write of `written` can have had a part in any of the `observed` values.
    pub fn may_explain(&self, written: &Value, observed: &foldhash::HashSet<Value>) -> bool {
        if self.model == Builtin::Kv {
            return observed.iter().any(|seen| text(seen).contains(text(written)));
        }
        let is_empty = |value: &Value| value.is_null() || *value == "";
        observed.contains(written) || (is_empty(written) && observed.iter().any(is_empty))
    }
}
