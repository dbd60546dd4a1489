//! What a stream needs to judge a history a few operations of one key at a time.
//!
//! A whole check looks at all the operations to learn how to read each. Here that is settled by the
//! first ones, and every later one must bear it out.

use super::check::check;
use super::keys::Keys;
use super::pairs::{self, View};
use super::small_register::{Proof, SmallRegister};
use super::{kv, register};
use crate::history::{Datum, Entry, Error, History, Operation, Value, normalise_numbers};
use crate::options::{Builtin, Limits, Options};
use crate::report::Report;

pub(crate) struct Incremental {
    model: Builtin,
    options: Options,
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

/// What an operation has to do with its key's value.
#[derive(Default)]
pub(crate) struct Effect<'h> {
    /// The whole value that it must find.
    pub observes: Option<&'h Value>,
    pub writes: Option<&'h Value>,
    /// It adds to the value, and does not replace it.
    pub appends: bool,
}

impl Effect<'_> {
    /// Whether the value after it is known, whatever came before.
    pub fn pins_the_value(&self) -> bool {
        self.observes.is_some() || (self.writes.is_some() && !self.appends)
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Incremental {
    /// [`Incremental::new`] wants this many of the history's first operations.
    pub const OPENING: usize = 1000;

    /// Returns `None` for a model whose keys do not hold one value each, and for options that a check would refuse.
    pub fn new(opening: &History, model: Builtin, options: &Options) -> Option<Incremental> {
        if !matches!(model, Builtin::Kv | Builtin::Register | Builtin::CasRegister) {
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
        Some(Incremental { model, options, keying, empty_is_nil: register::empty_is_nil(opening) })
    }

    pub fn has_key_fields(&self) -> bool {
        self.keying == Keying::Fields
    }

    pub fn has_pairs(&self) -> bool {
        self.keying == Keying::Pairs
    }

    /// The options for a part, with which it is read as the whole would be.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Whether a whole check would read the operation as this does, whatever else the history holds.
    pub fn reads_alike(&self, op: &Operation) -> bool {
        if self.keying == Keying::NoneSoFar && pairs::hints_at_pairs(op, self.model) {
            return false;
        }
        match &*op.input.f {
            _ if self.model == Builtin::Kv => true,
            "get" => self.empty_is_nil,
            "cas" => !self.view(op).is_ok_and(|view| register::may_be_versioned(&view)),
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

    /// A quick proof that one key's entries are valid after `start`, where there is one.
    pub fn prove(&self, entries: &[&Entry], start: &Datum) -> Option<Proof> {
        let register = SmallRegister::new(self.model, self.options.nil_reads, self.has_pairs());
        register.filter(|_| !self.options.always_search)?.prove(entries, start)
    }

    /// Judges a part that begins with the key holding `start`.
    pub fn check(&self, part: &History, start: &Datum, limits: Limits) -> Result<Report, Error> {
        let initial = start.unpack();
        check(part, self.model, &Options { initial, limits, ..self.options.clone() })
    }

    /// Refuses what [`Incremental::check`] would, and judges nothing.
    pub fn validate(&self, part: &History) -> Result<(), Error> {
        let keys = Keys { history: part, model: self.model, options: &self.options, paired: self.has_pairs() };
        if self.model == Builtin::Kv { kv::validate(&keys) } else { register::validate(&keys) }
    }

    fn view<'h>(&self, op: &'h Operation) -> Result<View<'h>, String> {
        if self.has_pairs() { pairs::unpair(op, self.model) } else { Ok(View::plain(op)) }
    }

    pub fn effect<'h>(&self, op: &'h Operation) -> Effect<'h> {
        let Ok(view) = self.view(op) else { return Effect::default() };
        let nil = Some(&Value::Null);
        let (observes, writes) = match view.f {
            _ if view.is_read() => (view.output, None),
            "delete" if view.found_nothing() => (nil, None),
            "delete" => (None, nil),
            "cas" => view.swap.unzip(),
            _ => (None, Some(view.input)),
        };
        Effect { observes, writes, appends: view.f == "append" }
    }

    /// The key's value when these operations have taken effect, given from the last back.
    pub fn value_after(&self, start: &Datum, backwards: impl Iterator<Item = Operation>) -> Datum {
        let mut whole = None;
        let mut appended = Vec::new();
        for op in backwards {
            let effect = self.effect(&op);
            match effect.writes {
                Some(suffix) if effect.appends => appended.push(text(suffix).to_owned()),
                written => whole = written.cloned(),
            }
            if whole.is_some() {
                break;
            }
        }
        let whole = whole.unwrap_or_else(|| start.unpack());
        if appended.is_empty() {
            return Datum::of(whole);
        }
        appended.push(text(&whole).into());
        appended.reverse();
        Datum::text(&appended.concat())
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
