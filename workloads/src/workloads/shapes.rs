//! What an answer may look like.

use checker::events::Request;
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
pub(super) fn value_after(request: &Request, result: &Value) -> Value {
    match &*request.f {
        "delete" => Value::Null,
        "cas" => result[1].clone(),
        _ => result.clone(),
    }
}

/// A number in quotes is the client's slip, but other text is garbage that the system returned.
pub(super) fn integer(result: Value) -> Result<Value, String> {
    let is_garbage = result.as_str().is_some_and(|text| text.trim().parse::<f64>().is_err());
    let whole = result.as_f64().filter(|number| number.fract() == 0.0 && result.is_f64());
    match whole {
        Some(number) => Ok((number as i64).into()),
        None if result.is_i64() || result.is_null() || is_garbage => Ok(result),
        None => Err("the value of a read must be an integer or null".into()),
    }
}

/// Null is the empty list.
pub(super) fn integers(result: Value) -> Result<Value, String> {
    let mistake = |_| "what is read must be a list of integers, or null".to_string();
    match result {
        Value::Null => Ok(result),
        Value::Array(elements) => elements.into_iter().map(integer).collect::<Result<_, _>>().map_err(mistake),
        _ => Err(mistake(String::new())),
    }
}
