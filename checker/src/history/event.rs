//! One event of a file, with the fields that matter as they were written.

use super::times::Time;
use serde_json::Value;
use std::borrow::Cow;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum EventType {
    Invoke,
    Ok,
    Fail,
    Info,
}

impl EventType {
    pub fn named(name: &str) -> Option<EventType> {
        match name {
            "invoke" => Some(Self::Invoke),
            "ok" => Some(Self::Ok),
            "fail" => Some(Self::Fail),
            "info" => Some(Self::Info),
            _ => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Event<'a> {
    pub line: usize,
    pub index: Option<u64>,
    pub time: Option<Time>,
    pub process: Value,
    pub kind: Option<Cow<'a, str>>,
    pub f: Option<Cow<'a, str>>,
    pub key: Value,
    /// `None` if the field is missing.
    pub value: Option<Value>,
    pub node: Option<Cow<'a, str>>,
    pub error: Option<Cow<'a, str>>,
}

/// Makes `1.0` the same number as `1`. A float beyond 2⁵³ was rounded when it was read, so two
/// that differ could pass for the same.
pub(crate) fn normalise_numbers(value: &mut Value) -> Result<(), String> {
    match value {
        Value::Number(number) if number.is_f64() => {
            let float = number.as_f64().unwrap_or_default();
            if float.abs() >= 2f64.powi(53) {
                return Err("a number is too large to compare exactly; write it as a string".into());
            }
            if float.fract() == 0.0 {
                *value = (float as i64).into();
            }
            Ok(())
        }
        Value::Array(items) => items.iter_mut().try_for_each(normalise_numbers),
        Value::Object(fields) => fields.values_mut().try_for_each(normalise_numbers),
        _ => Ok(()),
    }
}
