//! Values as a store that holds text keeps them.

pub use checker::as_text;

/// The answer to a request that found `text`. Garbage is kept, so that the checker sees it too.
#[cfg(any(feature = "store", feature = "clients"))]
pub fn as_value(request: &crate::Request, text: &str) -> serde_json::Value {
    if request.f == "read" { integer_or_text(text) } else { text.into() }
}

/// What was written as an integer.
#[cfg(any(feature = "store", feature = "clients"))]
pub fn integer_or_text(text: &str) -> serde_json::Value {
    text.parse::<i64>().map_or_else(|_| text.into(), Into::into)
}
