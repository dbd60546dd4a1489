//! What an answer may look like.

use checker::events::Request;
use serde_json::{Value, json};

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

/// The integer that a float such as 1.0 stands for.
pub fn whole(value: &Value) -> Option<Value> {
    value.as_f64().filter(|number| value.is_f64() && number.fract() == 0.0).map(|number| (number as i64).into())
}

/// A number in quotes is the client's slip, but other text is garbage that the system returned.
pub(super) fn integer(result: Value) -> Result<Value, String> {
    let is_garbage = result.as_str().is_some_and(|text| text.trim().parse::<f64>().is_err());
    match whole(&result) {
        Some(number) => Ok(number),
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

/// Checks what a read found, and gives it as it is to be recorded.
type Found = fn(Value) -> Result<Value, String>;

/// A transaction's steps must come back as they were asked, but for the values of reads, which `found` checks.
pub fn steps(asked: &Value, answered: &Value, found: Found) -> Result<Vec<Value>, String> {
    steps_with(asked, answered, &[("r", found)])
}

/// Like [`steps`], for several kinds of read, each by its name.
pub(super) fn steps_with(asked: &Value, answered: &Value, reads: &[(&str, Found)]) -> Result<Vec<Value>, String> {
    let asked = asked.as_array().map_or(&[][..], Vec::as_slice);
    let answered = answered.as_array().filter(|steps| steps.len() == asked.len());
    let answered = answered.ok_or("the value of a txn must be its steps, with what each read found")?;
    let read = |f: &Value| reads.iter().find(|(name, _)| f == name).map(|&(_, found)| found);
    let step = |(asked, answered): (&Value, &Value)| match (answered.as_array().map(Vec::as_slice), read(&asked[0])) {
        (Some([f, key, value]), Some(found)) if asked[0] == *f && asked[1] == *key => {
            Ok(json!([f, key, found(value.clone())?]))
        }
        _ if answered == asked => Ok(asked.clone()),
        _ => Err(format!("the step {asked} must come back in its place, with only a read's value filled in")),
    };
    asked.iter().zip(answered).map(step).collect()
}
