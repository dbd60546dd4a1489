//! Recognises an anomaly that may only be a starting value which the check was not told.

use super::versioned::Versioned;
use crate::Value;
use crate::finding::{Key, Violation};
use crate::history::Timed;

/// Longer values are not quoted in the advice.
const LONGEST: usize = 48;

/// The culprit, if nothing is known of the value from before it began.
pub(crate) fn first_observer<'a, T: Versioned>(key: &'a Key<T>, found: &Violation) -> Option<&'a Timed<T>> {
    let culprit = key.ops.iter().find(|op| op.id == found.culprit && op.op.is_observer())?;
    key.ops.iter().all(|op| op.ret > culprit.call).then_some(culprit)
}

/// A sentence for the explanation, with the value as a shell would need it.
pub(crate) fn advice(value: Option<&Value>) -> String {
    let json = value.map(Value::to_string);
    let is_plain = |json: &String| json.len() <= LONGEST && json.chars().all(|c| c != '\'' && !c.is_control());
    match json.filter(is_plain) {
        Some(json) if value.is_some_and(Value::is_number) => {
            format!(" If it starts with that value, check with --initial {json}.")
        }
        Some(json) => format!(" If it starts with that value, check with --initial '{json}'."),
        None => " If it does not start unset, give its first value with --initial.".into(),
    }
}
