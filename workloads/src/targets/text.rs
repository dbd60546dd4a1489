//! Values as a store that holds text keeps them.

pub use checker::as_text;

/// The answer to a request that found `text`. Garbage is kept, so that the checker sees it too.
#[cfg(any(feature = "store", feature = "clients"))]
pub fn as_value(request: &crate::Request, text: &str) -> serde_json::Value {
    text.parse::<i64>().ok().filter(|_| request.f == "read").map_or_else(|| text.into(), Into::into)
}
