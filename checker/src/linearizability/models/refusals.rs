//! In `lin-kv`, a `cas` that is refused says something of the register, and must be right about it.

use super::custom::{Model, check_model};
use crate::history::{Call, History, Operation, Outcome, Result, Value, brief, key_name};
use crate::options::Options;
use crate::report::Report;

/// The names of Maelstrom's errors 20 and 22, which our runs record as the `error` of such a `cas`.
const KEY_DOES_NOT_EXIST: &str = "key-does-not-exist";
const PRECONDITION_FAILED: &str = "precondition-failed";

/// Returns `None` if no `cas` was refused for a reason that can be checked.
pub(crate) fn check(history: &History, options: &Options) -> Result<Option<Report>> {
    if !history.operations().iter().any(|op| reason(op).is_some()) {
        return Ok(None);
    }
    // Each refused `cas` succeeds here, with the reason as its result.
    let answered = history.try_map(&|op| {
        let is_wanted = options.key.is_none() || op.input.key.as_deref().map(key_name) == options.key;
        let outcome = match reason(op) {
            _ if !is_wanted => Outcome::Fail,
            Some(reason) => Outcome::Ok(reason.into()),
            None => op.outcome.clone(),
        };
        Ok(Operation { outcome, ..op.clone() })
    })?;
    let mut report = check_model(&answered, &Refusing { initial: &options.initial }, &options.limits)?;
    report.anomalies.iter_mut().for_each(|anomaly| anomaly.kind = "wrong-refusal".into());
    Ok(Some(report))
}

/// Jepsen's `[key [old new]]` is left alone, as Maelstrom leaves it.
fn reason(op: &Operation) -> Option<&'static str> {
    let is_refused = op.failed() && &*op.input.f == "cas" && !op.input.value[1].is_array();
    [KEY_DOES_NOT_EXIST, PRECONDITION_FAILED].into_iter().find(|&reason| is_refused && op.error() == Some(reason))
}

fn refusal(call: &Call, output: Option<&Value>) -> Option<&'static str> {
    let output = output.filter(|_| &*call.f == "cas")?;
    [KEY_DOES_NOT_EXIST, PRECONDITION_FAILED].into_iter().find(|&reason| output == reason)
}

/// A register whose refusals say something of its value.
struct Refusing<'o> {
    initial: &'o Value,
}

impl Model for Refusing<'_> {
    type State = Value;
    type Input = Call;
    type Output = Value;

    fn initial(&self) -> Value {
        self.initial.clone()
    }

    fn step(&self, held: &Value, call: &Call, output: Option<&Value>) -> impl IntoIterator<Item = Value> {
        let is_expected = *held == call.value[0];
        let next = match (&*call.f, refusal(call, output)) {
            ("write", _) => Some(&call.value),
            ("cas", Some(KEY_DOES_NOT_EXIST)) => held.is_null().then_some(held),
            ("cas", Some(_)) => (!is_expected).then_some(held),
            ("cas", None) => is_expected.then_some(&call.value[1]),
            _ => output.is_none_or(|read| read == held).then_some(held),
        };
        next.cloned()
    }

    fn partition(&self, call: &Call) -> Option<String> {
        call.key.as_deref().map(key_name)
    }

    fn is_read_only(&self, call: &Call, output: Option<&Value>) -> bool {
        &*call.f == "read" || refusal(call, output).is_some()
    }

    fn show(&self, held: &Value) -> String {
        brief(held)
    }

    fn describe(&self, call: &Call, output: Option<&Value>) -> String {
        match (refusal(call, output), output) {
            (Some(reason), _) => format!("cas {} → {reason}", call.value),
            (None, Some(read)) if &*call.f == "read" => format!("read → {read}"),
            _ => format!("{} {}", call.f, call.value),
        }
    }
}
