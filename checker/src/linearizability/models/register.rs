//! The `register` and `cas-register` models.

use super::keys::Keys;
use super::pairs::{View, is_steps};
use super::unknown_values::UnknownValues;
use crate::history::{Error, History, Operation, Value, brief};
use crate::linearizability::check_keys::check_keys;
use crate::linearizability::confirm::{Confirmation, confirm};
use crate::linearizability::datatype::register::{Register, RegisterOp, Token, Tokens};
use crate::linearizability::decision::KeyChecker;
use crate::linearizability::diagnosis::{self, Context, Versioned, initial};
use crate::linearizability::replay::replay;
use crate::linearizability::subhistory::{Describe, Finding, Subhistory, Violation};
use crate::linearizability::{graph, search};
use crate::options::{Budget, NilReads};
use crate::report::{Coverage, Method, Report, initial_value_advice};

const UNKNOWN_VALUES: &str =
    "the verdict depends on what a write of unknown outcome wrote, and its invocation does not say";

struct RegisterChecker<'a> {
    register: Register<'a>,
    context: Context<'a>,
    unknown_values: UnknownValues<'a>,
    always_search: bool,
}

/// Whether `""` counts as nil. It does in a history with `get`, which may give either for a missing key.
pub(super) fn empty_is_nil(history: &History) -> bool {
    let has_get = || history.operations.iter().take(1000).any(|op| &*op.input.f == "get");
    history.conventions.empty_is_nil.unwrap_or_else(has_get)
}

/// Whether a `cas` could be `[version [old new]]`.
pub(super) fn may_be_versioned(view: &View) -> bool {
    view.swap.is_some_and(|(old, new)| old.is_number() && new.is_array())
}

/// Refuses what [`check`] would, and judges nothing.
pub(super) fn validate(keys: &Keys) -> Result<(), Error> {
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
    let context = Context { history: keys.history, describe };
    let register = RegisterChecker { register, context, unknown_values, always_search: options.always_search };
    let mut report = check_keys(&keys.history.operations, &split, &register, &options.limits, true)?;
    // Whoever lets nil match anything has said that such reads are enough.
    let is_read = |op: &&Operation| op.output().is_some() && matches!(&*op.input.f, "read" | "get");
    let mut reads = keys.history.operations.iter().filter(is_read);
    if options.nil_reads == NilReads::Unknown && reads.any(|op| keys.is_wanted(op)) {
        report.note_coverage(Coverage::FULL);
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

impl RegisterChecker<'_> {
    fn decide_as_it_stands(&self, key: &Subhistory<RegisterOp>, budget: &Budget) -> (Method, Finding) {
        match (!self.always_search).then(|| graph::register::decide(&self.register, key)).flatten() {
            Some(finding) => (Method::Graph, finding),
            None => (Method::Search, search::register::decide(&self.register, &key.ops, budget)),
        }
    }
}

impl KeyChecker<RegisterOp> for RegisterChecker<'_> {
    fn decide(&self, key: &Subhistory<RegisterOp>, budget: &Budget) -> (Method, Finding) {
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

    fn replay(&self, key: &Subhistory<RegisterOp>, order: &[u32]) -> Result<(), String> {
        let mut value = self.register.initial;
        replay(&key.ops, order, |op| apply(value, op.op).map(|after| value = after).is_some())
    }

    fn confirm(&self, key: &Subhistory<RegisterOp>, violation: &Violation, budget: &Budget) -> Confirmation {
        let step = |&value: &Token, &op: &RegisterOp| Vec::from_iter(apply(value, op));
        let could_explain = |write: &RegisterOp, observer: &RegisterOp| observer.shows(*write);
        confirm(&key.ops, &violation.witness, self.register.initial, step, could_explain, RegisterOp::eq, budget)
    }

    fn coverage(&self, key: &Subhistory<RegisterOp>) -> Coverage {
        coverage(key, self.register.initial)
    }

    fn describe(&self) -> Describe<'_> {
        self.register.describe
    }

    fn could_explain(&self, write: &RegisterOp, observer: &RegisterOp) -> Option<bool> {
        Some(observer.shows(*write))
    }

    fn rename(&self, key: &Subhistory<RegisterOp>, violation: &Violation, budget: &Budget) -> Option<Violation> {
        diagnosis::rename(key, violation, &self.context, &|key| self.decide_as_it_stands(key, budget).1.into_order())
    }

    fn loss(&self, key: &Subhistory<RegisterOp>) -> Option<Violation> {
        diagnosis::lost_for_good(key, RegisterOp::Write(self.register.initial), &self.context)
    }

    fn advice(&self, key: &Subhistory<RegisterOp>, violation: &Violation) -> Option<String> {
        let tokens = &self.register.tokens;
        let starts_unset = tokens.value(self.register.initial).is_null();
        let read = initial::first_observer(key, violation).filter(|_| starts_unset)?;
        let is_unwritten = !key.ops.iter().chain(&key.failed).any(|op| op.call < read.ret && read.op.shows(op.op));
        let seen = tokens.value(read.op.observes()?);
        is_unwritten.then(|| initial_value_advice(Some(&seen)))
    }
}

pub(super) fn coverage(key: &Subhistory<RegisterOp>, initial: Token) -> Coverage {
    let successes = key.ops.iter().filter(|op| op.is_ok());
    Coverage::of_all(successes.map(|op| Coverage::of(op.op.observes(), op.op.writes(), initial)))
}

/// The value after the operation, if it is possible.
pub(super) fn apply(value: Token, op: RegisterOp) -> Option<Token> {
    match op {
        RegisterOp::Read(seen) => (seen == value).then_some(value),
        RegisterOp::Write(new) => Some(new),
        RegisterOp::Cas(old, new) => (old == value).then_some(new),
    }
}
