//! What the answer to a write may look like.

use reports::events::Request;
use serde_json::Value;

/// A write's result says nothing, so its argument is recorded. But "ok, false" may well mean "not done".
pub fn written(request: &Request, result: &Value) -> Result<Value, String> {
    if *result == false || (request.f == "cas" && *result == 0) {
        return Err(format!(
            "a {} that was not done must have the type fail, and not ok with the value {result}",
            request.f
        ));
    }
    Ok(request.value.clone())
}

/// The key's value just after an operation that succeeded, unless that was an append.
pub(super) fn left_by(request: &Request, result: &Value) -> Value {
    match &*request.f {
        "delete" => Value::Null,
        "cas" => result[1].clone(),
        _ => result.clone(),
    }
}
