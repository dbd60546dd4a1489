//! Values as a store that holds text keeps them.

use serde_json::Value;

/// A string as it is, and anything else as JSON.
pub fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// The answer to a request that found `text`. Garbage is kept, so that the checker sees it too.
#[cfg(any(feature = "store", feature = "clients"))]
pub fn as_value(request: &crate::Request, text: &str) -> Value {
    if request.f == "read" { integer_or_text(text) } else { text.into() }
}

/// What was written as an integer.
#[cfg(any(feature = "store", feature = "clients"))]
pub fn integer_or_text(text: &str) -> Value {
    text.parse::<i64>().map_or_else(|_| text.into(), Value::from)
}
