//! Values as a store that holds text keeps them.

use serde_json::Value;

/// A string as it is, and anything else as JSON.
pub fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// The answer to a request that found `text`. Garbage is kept, so that the checker sees it too.
#[cfg(any(feature = "store", feature = "clients"))]
pub fn as_value(request: &crate::Request, text: &str) -> Value {
    text.parse::<i64>().ok().filter(|_| request.f == "read").map_or_else(|| text.into(), Value::from)
}
