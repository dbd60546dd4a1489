//! The `register` and `cas-register` models.

use super::NilReads;
use super::keys::Keys;
use super::pairs::{View, is_steps};
use super::unknown_values::UnknownValues;
use crate::confirm::{Confirmation, confirm};
use crate::datatype::register::{Register, RegisterOp, Token, Tokens};
use crate::decision::Judge;
use crate::diagnosis::{self, Surroundings, Versioned, initial};
use crate::exercise::Exercise;
use crate::finding::{Describe, Finding, Key, Violation};
use crate::history::brief;
use crate::judge::judge;
use crate::limits::Budget;
use crate::{Error, History, Method, Operation, Report, Value, graph, replay::replay, search};

const UNKNOWN_VALUES: &str =
    "the verdict depends on what a write of unknown outcome wrote, and its invocation does not say";

struct RegisterJudge<'a> {
    register: Register<'a>,
    around: Surroundings<'a>,
    unknown_values: UnknownValues<'a>,
    always_search: bool,
}

/// As in the kv model, a `get` of a missing key may give "" or nil.
pub(super) fn empty_is_nil(history: &History) -> bool {
    let has_get = || history.operations.iter().take(1000).any(|op| &*op.input.f == "get");
    history.reading.empty_is_nil.unwrap_or_else(has_get)
}

/// Whether a `cas` could be `[version [old new]]`.
pub(super) fn may_be_versioned(view: &View) -> bool {
    view.swap.is_some_and(|(old, new)| old.is_number() && new.is_array())
}

/// Refuses what [`check`] would, and judges nothing.
pub(super) fn vet(keys: &Keys) -> Result<(), Error> {
    keys.split(|view| lower(view, keys, &|_| 0)).map(drop)
}

pub(super) fn check<'a>(keys: &Keys<'a>, describe: Describe<'a>) -> Result<Report, Error> {
    let options = keys.options;
    let tokens = Tokens::default();
    let empty_is_nil = empty_is_nil(keys.history);
    let token = |value: &'a Value| tokens.of(if empty_is_nil && *value == "" { &Value::Null } else { value });
    let initial = token(&options.initial);
    let mut split = keys.split(|view| lower(view, keys, &token))?;
    let unknown_values = UnknownValues::of(keys);
    split.iter_mut().for_each(|key| unknown_values.guess(key, initial, &tokens));
    let register = Register { initial, tokens, describe };
    let around = Surroundings { history: keys.history, describe };
    let register = RegisterJudge { register, around, unknown_values, always_search: options.always_search };
    let mut report = judge(&keys.history.operations, &split, &register, &options.limits, true)?;
    // Whoever lets nil match anything has said that such reads are enough.
    let is_read = |op: &&Operation| op.output().is_some() && matches!(&*op.input.f, "read" | "get");
    let mut reads = keys.history.operations.iter().filter(is_read);
    if options.nil_reads == NilReads::Unknown && reads.any(|op| keys.is_wanted(op)) {
        report.note_exercise(Exercise::FULL);
    }
    if !options.allow_empty {
        report.demand_observation();
    }
    Ok(report)
}

fn lower<'h>(view: &View<'h>, keys: &Keys, token: &impl Fn(&'h Value) -> Token) -> Result<Option<RegisterOp>, String> {
    if view.is_read() {
        if is_steps(view.input) {
            return Err("this read is a list of steps, and a register holds one value".into());
        }
        let seen = view.output.filter(|value| !(value.is_null() && keys.options.nil_reads == NilReads::Unknown));
        return Ok(seen.map(|value| RegisterOp::Read(token(value))));
    }
    if view.f == "delete" {
        let unset = token(&Value::Null);
        return Ok(Some(if view.found_nothing() { RegisterOp::Read(unset) } else { RegisterOp::Write(unset) }));
    }
    if view.f != "cas" {
        return Ok(Some(RegisterOp::Write(token(view.input))));
    }
    view.not_refused()?;
    if may_be_versioned(view) && writes_only_lists(keys) {
        return Err(
            "this cas looks like [version [old new]], and the cas-register model needs [[version old] [version new]]"
                .into(),
        );
    }
    match view.swap.map(|(old, new)| (token(old), token(new))) {
        Some((old, new)) if old == new => Ok(view.output.map(|_| RegisterOp::Read(old))),
        Some((old, new)) => Ok(Some(RegisterOp::Cas(old, new))),
        None if view.has_failed && view.input.is_null() => Ok(None),
        None if keys.paired => Err("a cas on a key takes [key [old new]] or [key old new]".into()),
        None => Err(format!("cas takes [old new], and not {}", brief(view.input))),
    }
}

/// Whether no plain write, among the first, could have put a number in the register.
fn writes_only_lists(keys: &Keys) -> bool {
    let writes = keys.history.operations.iter().take(1000).filter(|op| matches!(&*op.input.f, "write" | "put"));
    let mut values = writes.filter_map(|op| keys.view(op).ok()).map(|view| view.input).peekable();
    !keys.options.initial.is_number() && values.peek().is_some() && values.all(Value::is_array)
}

impl RegisterJudge<'_> {
    fn decide_as_it_stands(&self, key: &Key<RegisterOp>, budget: &Budget) -> (Method, Finding) {
        match (!self.always_search).then(|| graph::register::decide(&self.register, key)).flatten() {
            Some(finding) => (Method::Graph, finding),
            None => (Method::Search, search::register::decide(&self.register, &key.ops, budget)),
        }
    }
}

impl Judge<RegisterOp> for RegisterJudge<'_> {
    fn decide(&self, key: &Key<RegisterOp>, budget: &Budget) -> (Method, Finding) {
        let (method, finding) = self.decide_as_it_stands(key, budget);
        if !matches!(finding, Finding::Violation(_)) || !self.unknown_values.affect(key) {
            return (method, finding);
        }
        let generous = self.unknown_values.every_way(key, &self.register.tokens);
        match generous.map(|key| self.decide_as_it_stands(&key, budget)) {
            Some((_, Finding::Order(_))) | None => (method, Finding::Undecidable(UNKNOWN_VALUES)),
            Some(decided) => decided,
        }
    }

    fn replay(&self, key: &Key<RegisterOp>, order: &[u32]) -> Result<(), String> {
        let mut value = self.register.initial;
        replay(&key.ops, order, |op| apply(value, op.op).map(|after| value = after).is_some())
    }

    fn confirm(&self, key: &Key<RegisterOp>, violation: &Violation, budget: &Budget) -> Confirmation {
        let step = |&value: &Token, &op: &RegisterOp| Vec::from_iter(apply(value, op));
        let could_explain = |write: &RegisterOp, observer: &RegisterOp| observer.shows(*write);
        confirm(&key.ops, &violation.witness, self.register.initial, step, could_explain, RegisterOp::eq, budget)
    }

    fn exercise(&self, key: &Key<RegisterOp>) -> Exercise {
        exercise(key, self.register.initial)
    }

    fn describe(&self) -> Describe<'_> {
        self.register.describe
    }

    fn could_explain(&self, write: &RegisterOp, observer: &RegisterOp) -> Option<bool> {
        Some(observer.shows(*write))
    }

    fn rename(&self, key: &Key<RegisterOp>, violation: &Violation, budget: &Budget) -> Option<Violation> {
        diagnosis::rename(key, violation, &self.around, &|key| self.decide_as_it_stands(key, budget).1.into_order())
    }

    fn loss(&self, key: &Key<RegisterOp>) -> Option<Violation> {
        diagnosis::lost_for_good(key, RegisterOp::Write(self.register.initial), &self.around)
    }

    fn advice(&self, key: &Key<RegisterOp>, violation: &Violation) -> Option<String> {
        let tokens = &self.register.tokens;
        let starts_unset = tokens.value(self.register.initial).is_null();
        let read = initial::first_observer(key, violation).filter(|_| starts_unset)?;
        let is_unwritten = !key.ops.iter().chain(&key.failed).any(|op| op.call < read.ret && read.op.shows(op.op));
        let seen = tokens.value(read.op.observes()?);
        is_unwritten.then(|| initial::advice(Some(&seen)))
    }
}

pub(super) fn exercise(key: &Key<RegisterOp>, initial: Token) -> Exercise {
    let successes = key.ops.iter().filter(|op| op.is_ok());
    Exercise::of_all(successes.map(|op| Exercise::of(op.op.observes(), op.op.writes(), initial)))
}

/// The value after the operation, if it is possible.
pub(super) fn apply(value: Token, op: RegisterOp) -> Option<Token> {
    match op {
        RegisterOp::Read(seen) => (seen == value).then_some(value),
        RegisterOp::Write(new) => Some(new),
        RegisterOp::Cas(old, new) => (old == value).then_some(new),
    }
}
