//! The `register` and `cas-register` models.

use super::keys::Keys;
use super::pairs::{View, is_steps};
use super::unknown_values::UnknownValues;
use crate::history::{History, Result, Value, brief};
use crate::linearizability::confirm::{Confirmation, confirm};
use crate::linearizability::datatype::{Register, RegisterOp, Token, Tokens, Versioned};
use crate::linearizability::decision::KeyChecker;
use crate::linearizability::diagnosis::{self, Case};
use crate::linearizability::replay::replay;
use crate::linearizability::subhistory::{Describe, Finding, Subhistory, Violation};
use crate::linearizability::{graph, search};
use crate::options::{Budget, NilReads};
use crate::report::{Method, Report, initial_value_advice};

const UNKNOWN_VALUES: &str =
    "the verdict depends on what a write of unknown outcome wrote, and its invocation does not say";

type Key = Subhistory<RegisterOp>;

struct RegisterChecker<'a> {
    register: Register<'a>,
    history: &'a History,
    unknown_values: UnknownValues<'a>,
    always_search: bool,
}

/// Whether a `cas` could be `[version [old new]]`.
pub(super) fn may_be_versioned(view: &View) -> bool {
    view.swap.is_some_and(|(old, new)| old.is_number() && new.is_array())
}

/// Refuses what [`check`] would, and judges nothing.
pub(super) fn validate(keys: &Keys) -> Result<()> {
    keys.split(|view| lower(view, keys, &|_| 0)).map(drop)
}

pub(super) fn check<'a>(keys: &Keys<'a>, describe: Describe<'a>) -> Result<Report> {
    let options = keys.options;
    let tokens = Tokens::default();
    let empty_is_nil = keys.empty_is_nil();
    let token = |value: &'a Value| tokens.of(if empty_is_nil && *value == "" { &Value::Null } else { value });
    let initial = token(&options.initial);
    let mut split = keys.split(|view| lower(view, keys, &token))?;
    let unknown_values = UnknownValues::of(keys);
    split.iter_mut().for_each(|key| unknown_values.guess(key, initial, &tokens));
    let register = Register { initial, tokens, describe };
    let (history, always_search) = (keys.history, options.always_search);
    keys.check(&split, &RegisterChecker { register, history, unknown_values, always_search })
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
        let needed = "the cas-register model needs [[version old] [version new]]";
        return Err(format!("this cas looks like [version [old new]], and {needed}"));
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

/// Tries the graph check and a quick search first, unless `always_search` is set.
pub(super) fn decide(of: &Register, key: &Key, budget: &Budget, always_search: bool) -> (Method, Finding) {
    let quick = (!always_search).then(|| decide_quickly(of, key)).flatten();
    quick.unwrap_or_else(|| (Method::Search, search::register::decide(of, &key.ops, budget)))
}

/// Returns `None` if the key needs the full search.
pub(super) fn decide_quickly(of: &Register, key: &Key) -> Option<(Method, Finding)> {
    let by_search = || Some((Method::Search, Finding::Order(search::register::prove(&key.ops, of.initial)?)));
    graph::register::decide(of, key).map(|finding| (Method::Graph, finding)).or_else(by_search)
}

impl KeyChecker<RegisterOp> for RegisterChecker<'_> {
    fn decide(&self, key: &Key, budget: &Budget) -> (Method, Finding) {
        let (method, finding) = decide(&self.register, key, budget, self.always_search);
        if !matches!(finding, Finding::Violation(_)) || !self.unknown_values.affect(key) {
            return (method, finding);
        }
        let generous = self.unknown_values.every_way(key, &self.register.tokens);
        match generous.map(|key| decide(&self.register, &key, budget, self.always_search)) {
            Some((_, Finding::Order(_))) | None => (method, Finding::Undecidable(UNKNOWN_VALUES)),
            Some(decided) => decided,
        }
    }

    fn replay(&self, key: &Key, order: &[u32]) -> Result<(), String> {
        let mut value = self.register.initial;
        replay(&key.ops, order, |op| apply(value, op.op).map(|after| value = after).is_some())
    }

    fn confirm(&self, key: &Key, violation: &Violation, budget: &Budget) -> Confirmation {
        let step = |&value: &Token, &op: &RegisterOp| apply(value, op);
        let could_explain = |write: &RegisterOp, observer: &RegisterOp| observer.shows(*write);
        confirm(&key.ops, &violation.witness, self.register.initial, step, could_explain, RegisterOp::eq, budget)
    }

    fn could_explain(&self, write: &RegisterOp, observer: &RegisterOp) -> Option<bool> {
        Some(observer.shows(*write))
    }

    fn rename(&self, key: &Key, found: &Violation, budget: &Budget) -> Option<Violation> {
        let linearize = |key: &Key| decide(&self.register, key, budget, self.always_search).1.into_order();
        Case { key, found, history: self.history }.rename(&linearize)
    }

    fn loss(&self, key: &Key) -> Option<Violation> {
        diagnosis::lost_for_good(key, RegisterOp::Write(self.register.initial), self.history)
    }

    fn advice(&self, key: &Key, found: &Violation) -> Option<String> {
        let tokens = &self.register.tokens;
        let starts_unset = tokens.value(self.register.initial).is_null();
        let read = Case { key, found, history: self.history }.first_observer().filter(|_| starts_unset)?;
        let is_unwritten = !key.ops.iter().chain(&key.failed).any(|op| op.call < read.ret && read.op.shows(op.op));
        let seen = tokens.value(read.op.observes()?);
        is_unwritten.then(|| initial_value_advice(Some(&seen)))
    }
}

/// The value after the operation, if it is possible.
pub(super) fn apply(value: Token, op: RegisterOp) -> Option<Token> {
    match op {
        RegisterOp::Read(seen) => (seen == value).then_some(value),
        RegisterOp::Write(new) => Some(new),
        RegisterOp::Cas(old, new) => (old == value).then_some(new),
    }
}
