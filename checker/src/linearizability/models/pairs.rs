//! Jepsen's `[key value]` pairs: whether a history has them, and how they come apart.

use crate::history::{History, Operation, Result, Value, brief, contains};
use crate::options::Builtin;

const AMBIGUOUS: &str =
    "this could be a [key value] pair or one value; say which with --independent or --independent=false";

/// An operation with its key taken out of its values.
pub(super) struct View<'h> {
    pub key: Option<&'h Value>,
    pub f: &'h str,
    pub input: &'h Value,
    pub output: Option<&'h Value>,
    pub has_failed: bool,
    /// The old and new values of a `cas` that has the right shape.
    pub swap: Option<(&'h Value, &'h Value)>,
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

impl<'h> View<'h> {
    #[inline]
    pub fn of(op: &'h Operation, model: Builtin, is_paired: bool) -> Result<View<'h>, String> {
        let (key, input) = (op.input.key.as_deref(), &op.input.value);
        let whole =
            View { key, f: &op.input.f, input, output: op.output(), has_failed: op.failed(), swap: pair(input) };
        if is_paired { unpair(whole, model) } else { Ok(whole) }
    }

    /// What it does to a register or a string.
    pub fn effect(&self) -> Effect<'h> {
        let nil = Some(&Value::Null);
        let (observes, writes) = match self.f {
            _ if self.is_read() => (self.output, None),
            "delete" if self.found_nothing() => (nil, None),
            "delete" => (None, nil),
            "cas" => self.swap.unzip(),
            _ => (None, Some(self.input)),
        };
        Effect { observes, writes, appends: self.f == "append" }
    }

    pub fn is_read(&self) -> bool {
        is_read(self.f)
    }

    /// Whether a `delete` says that there was nothing to delete.
    pub fn found_nothing(&self) -> bool {
        self.output.is_some_and(|output| *output == false)
    }

    /// Some recorders put a `cas`'s or a lock's result in the `ok`, which would pass for a success.
    pub fn not_refused(&self) -> Result<(), String> {
        let no = &Value::Bool(false);
        if self.output.is_some_and(|output| output == no || (contains(output, no) && !contains(self.input, no))) {
            return Err(format!("the {} is ok with the value false; one that was refused must be a fail", self.f));
        }
        Ok(())
    }
}

fn is_read(f: &str) -> bool {
    matches!(f, "read" | "get")
}

fn pair(value: &Value) -> Option<(&Value, &Value)> {
    if let [first, second] = &value.as_array()?[..] { Some((first, second)) } else { None }
}

fn is_scalar(value: &Value) -> bool {
    !value.is_null() && !value.is_array()
}

/// Whether the value is a transaction's steps, such as `[[:r 0 nil]]`.
pub(super) fn is_steps(value: &Value) -> bool {
    let is_step = |step: &Value| {
        step.as_array().is_some_and(|parts| parts.len() == 3)
            && matches!(step[0].as_str(), Some("r" | "w" | "read" | "write" | "append"))
    };
    value.as_array().is_some_and(|steps| !steps.is_empty() && steps.iter().all(is_step))
}

/// Whether values are pairs. `given` is what the user said, if anything.
pub(super) fn recognise(history: &History, model: Builtin, given: Option<bool>) -> Result<bool> {
    let ops = &history.operations[..];
    if let Some(keyed) = ops.first().filter(|op| op.input.key.is_some()) {
        return match given {
            Some(true) => Err(keyed.input_error("the operations have key fields, so --independent does not apply")),
            _ => Ok(false),
        };
    }
    match (given.or(history.conventions.independent), model) {
        (Some(choice), _) => Ok(choice),
        (None, Builtin::MultiRegister) => Ok(ops.iter().any(is_keyed_transaction)),
        (None, Builtin::Mutex) => locks_are_keyed(ops),
        (None, Builtin::Kv) => Ok(ops.iter().any(|op| pair(&op.input.value).is_some() || answers_with_pair(op))),
        (None, _) => registers_are_keyed(ops),
    }
}

fn answers_with_pair(op: &Operation) -> bool {
    is_read(&op.input.f) && op.output().and_then(pair).is_some()
}

/// Whether it is a read of `[key nil]`. One such read among the first thousand settles that values are pairs.
pub(super) fn asks_with_pair(op: &Operation) -> bool {
    is_read(&op.input.f) && pair(&op.input.value).is_some_and(|(_, value)| value.is_null())
}

fn is_keyed_cas(op: &Operation) -> bool {
    match op.input.value.as_array().map(Vec::as_slice) {
        Some([key, swap]) => is_scalar(key) && pair(swap).is_some(),
        Some([key, _, _]) => is_scalar(key),
        _ => false,
    }
}

/// Unless this holds for some operation, [`recognise`] finds no pairs in a register's or a string's history.
pub(super) fn hints_at_pairs(op: &Operation, model: Builtin) -> bool {
    if model != Builtin::Kv && &*op.input.f == "cas" {
        return is_keyed_cas(op);
    }
    pair(&op.input.value).is_some() || answers_with_pair(op)
}

fn is_keyed_transaction(op: &Operation) -> bool {
    let is_keyed = |value| pair(value).is_some_and(|(_, steps)| steps.is_null() || is_steps(steps));
    is_keyed(&op.input.value) || op.output().is_some_and(is_keyed)
}

/// A lock's value is otherwise free, so a pair could be a key and a value, or say a holder and a fence.
fn locks_are_keyed(ops: &[Operation]) -> Result<bool> {
    let mut pairs = ops.iter().filter_map(|op| Some((op, pair(&op.input.value)?)));
    if pairs.clone().any(|(_, (_, value))| value.is_null()) {
        return Ok(true);
    }
    let first_key = pairs.clone().next().map(|(_, (key, _))| key);
    match pairs.find(|(_, (key, _))| Some(*key) != first_key) {
        Some((op, _)) => Err(op.input_error(AMBIGUOUS)),
        None => Ok(false),
    }
}

/// Looks for shapes that make no sense unless the first half is a key.
fn registers_are_keyed(ops: &[Operation]) -> Result<bool> {
    let of = |functions: &'static [&str]| ops.iter().filter(move |op| functions.contains(&&*op.input.f));
    let is_pair = |op: &Operation| pair(&op.input.value).is_some();
    let writes = || of(&["write", "put"]).filter(|op| !op.input.value.is_null());
    let reads = || of(&["read", "get"]);

    let all_write_pairs = writes().all(is_pair);
    // Among plain values that include pairs, only the first reads count, to keep this quick.
    if reads().take(if all_write_pairs { usize::MAX } else { 1000 }).any(asks_with_pair) {
        return Ok(true);
    }
    if !all_write_pairs {
        return Ok(false);
    }
    let asks_with_bare_key = |op: &Operation| {
        let asked = &op.input.value;
        let names_it = |answer| pair(answer).map_or(writes().next().is_some(), |(key, _)| key == asked);
        is_scalar(asked) && op.output().is_some_and(|answer| answer != asked && names_it(answer))
    };
    // In a register that holds pairs, one odd `cas` can look like one on a key.
    let swaps_are_keyed = of(&["cas"]).all(is_keyed_cas) && of(&["cas"]).nth(1).is_some();
    if swaps_are_keyed || reads().any(asks_with_bare_key) {
        return Ok(true);
    }
    let doubtful = writes().chain(of(&["cas"]).filter(|op| is_keyed_cas(op))).min_by_key(|op| op.call);
    doubtful.map_or(Ok(false), |op| Err(op.input_error(AMBIGUOUS)))
}

/// Takes the key out of an operation of a history that has pairs.
fn unpair(whole: View<'_>, model: Builtin) -> Result<View<'_>, String> {
    let not_a_pair = |value| format!("{} is not a [key value] pair", brief(value));
    let needs_no_value = whole.is_read() || whole.f == "delete" || model == Builtin::Mutex;
    let (asked, input) = match whole.input.as_array().map(Vec::as_slice) {
        Some([key, old, new]) if whole.f == "cas" => {
            return Ok(View { key: Some(key), swap: Some((old, new)), ..whole });
        }
        Some([key, value]) => (Some(key), value),
        _ if whole.input.is_null() && (whole.is_read() || whole.f == "txn" || whole.has_failed) => (None, whole.input),
        _ if needs_no_value && is_scalar(whole.input) => (Some(whole.input), &Value::Null),
        _ => return Err(not_a_pair(whole.input)),
    };
    // A completion may leave out the key that its invocation gave.
    let keyed_answer = whole.output.filter(|answer| *answer != input || answer == &whole.input).and_then(pair);
    let (key, output) = match (asked, keyed_answer.filter(|_| !whole.output.is_some_and(is_steps))) {
        (Some(asked), Some((answered, _))) if asked != answered => {
            let [asked, answered] = [asked, answered].map(brief);
            return Err(format!("the operation is invoked on key {asked} and completes on key {answered}"));
        }
        (_, Some((key, output))) => (Some(key), Some(output)),
        (None, None) if whole.output.is_some() => return Err(not_a_pair(whole.output.unwrap_or(whole.input))),
        (asked, None) => (asked, whole.output),
    };
    Ok(View { key, input, output, swap: pair(input), ..whole })
}
