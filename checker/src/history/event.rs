//! One event of a file, with the fields that matter as they were written.

use super::packed::Packed;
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

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Event<'a> {
    pub line: usize,
    pub index: Option<u64>,
    pub time: Option<Time>,
    pub process: Value,
    pub kind: Option<Cow<'a, str>>,
    pub f: Option<Cow<'a, str>>,
    pub key: Packed,
    /// `None` if the field is missing.
    pub value: Option<Packed>,
    pub node: Option<Cow<'a, str>>,
    pub error: Option<Cow<'a, str>>,
    /// Its key or value holds a number that may have been rounded, as only an annotation's may.
    pub is_inexact: bool,
}

pub(super) const INEXACT: &str = "a number is too large to compare exactly; write it as a string";

impl Event<'_> {
    pub fn set_key(&mut self, key: Value) {
        self.key = self.pack(key);
    }

    pub fn set_value(&mut self, value: Value) {
        self.value = Some(self.pack(value));
    }

    fn pack(&mut self, mut value: Value) -> Packed {
        self.is_inexact |= normalise_numbers(&mut value).is_err();
        Packed::of(value)
    }
}

/// Makes `1.0` the same number as `1`. A float beyond 2⁵³ was rounded when it was read, so two
/// that differ could pass for the same.
pub(crate) fn normalise_numbers(value: &mut Value) -> Result<(), String> {
    match value {
        Value::Number(number) if number.is_f64() => {
            let float = number.as_f64().unwrap_or_default();
            if float.abs() >= 2f64.powi(53) {
                return Err(INEXACT.into());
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
