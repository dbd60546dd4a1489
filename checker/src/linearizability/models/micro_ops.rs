//! Reads a transaction's steps, and the registers' initial values.

use super::keys::Keys;
use super::pairs::View;
use crate::history::{Call, Value, brief, fits, key_name};
use crate::linearizability::datatype::{Token, Tokens};
use crate::options::NilReads;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct MicroOp {
    pub writes: bool,
    pub register: Token,
    pub value: Token,
}

/// A register's value at the start. A map gives each register its own, and nil to those that it lacks.
pub(super) fn initial_value<'h>(initial: &'h Value, register: &Value) -> &'h Value {
    let Some(by_name) = initial.as_object() else { return initial };
    by_name.get(&key_name(register)).unwrap_or(&Value::Null)
}

fn is_read(step: &Value) -> bool {
    step[0] == "read" || step[0] == "r"
}

/// Whether the completion has the invocation's steps, but for what was read or left nil.
fn completes(invoked: &Value, completed: &Value) -> bool {
    let (Some(invoked), Some(completed)) = (invoked.as_array(), completed.as_array()) else { return false };
    let agrees = |(asked, done): (&Value, &Value)| {
        (asked[1] == done[1] && fits(asked, done)) || (is_read(asked) && is_read(done) && asked[1] == done[1])
    };
    invoked.len() == completed.len() && invoked.iter().zip(completed).all(agrees)
}

/// Whether this recorder invokes writes with nil, and gives the value when they complete.
fn fills_in_writes(keys: &Keys) -> bool {
    let is_filled = |(asked, done): (&Value, &Value)| !is_read(asked) && asked[2].is_null() && !done[2].is_null();
    let fills = |view: View| match (view.input.as_array(), view.output.and_then(Value::as_array)) {
        (Some(asked), Some(done)) => asked.iter().zip(done).any(is_filled),
        _ => false,
    };
    keys.history.conventions.fills_in_values
        || keys.history.operations.iter().take(1000).any(|op| keys.view(op).is_ok_and(fills))
}

/// Leaves out the reads that say nothing.
pub(super) fn lower<'h>(view: &View<'h>, keys: &Keys, tokens: &Tokens<'h>) -> Result<Option<Vec<MicroOp>>, String> {
    if view.input.is_null() && view.output.is_none() && (view.is_read() || view.has_failed) {
        return Ok(None);
    }
    let only_writes = view.input.as_array().is_some_and(|steps| !steps.iter().any(is_read));
    let is_bare_acknowledgement = |output: &&Value| only_writes && (output.is_null() || **output == true);
    let listed = view.output.filter(|output| !is_bare_acknowledgement(output)).unwrap_or(view.input);
    let misshapen = || format!("{} is not a list of steps such as [\"read\", \"x\", 1]", brief(listed));
    if view.input.is_array() && !completes(view.input, listed) {
        return Err(format!("the {} completes as {}, which is not what was invoked", view.f, brief(listed)));
    }
    let is_open = view.output.is_none() && !view.has_failed;
    let mut steps = Vec::new();
    for step in listed.as_array().ok_or_else(misshapen)? {
        let Some([Value::String(f), register, content]) = step.as_array().map(Vec::as_slice) else {
            return Err(misshapen());
        };
        let writes = match f.as_str() {
            "read" | "r" if view.output.is_none() => continue,
            "read" | "r" if content.is_null() && keys.options.nil_reads == NilReads::Unknown => continue,
            "read" | "r" => false,
            "write" | "w" if is_open && content.is_null() && fills_in_writes(keys) => {
                let reason = "the outcome of this write is unknown, and so is its value; give that in the invocation";
                return Err(reason.into());
            }
            "write" | "w" => true,
            "append" => return Err(keys.model.lacks(&Call::new("txn", listed.clone()))),
            _ => return Err(misshapen()),
        };
        steps.push(MicroOp { writes, register: tokens.of(register), value: tokens.of(content) });
    }
    Ok(Some(steps))
}
