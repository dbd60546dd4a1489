//! What an operation in a file asks for, and how its values are put into words.

use serde_json::Value;
use std::sync::Arc;

/// What an operation in a file asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// The function, such as `read` or `append`.
    pub f: Arc<str>,
    /// The `key` field.
    pub key: Option<Arc<Value>>,
    /// The invocation's `value`.
    pub value: Value,
}

impl Call {
    /// A call with no key.
    pub fn new(f: &str, value: impl Into<Value>) -> Call {
        Call { f: f.into(), key: None, value: value.into() }
    }

    /// The same call on a key.
    pub fn on(self, key: impl Into<Value>) -> Call {
        Call { key: Some(Arc::new(key.into())), ..self }
    }
}

/// A value as JSON, with its middle left out if it is long. Appends differ at the end.
pub(crate) fn brief(value: &Value) -> String {
    let text: Vec<char> = if value.is_null() { "nil".into() } else { value.to_string() }.chars().collect();
    let shown = match text.len() {
        ..=48 => text,
        len => [&text[..10], &['…'], &text[len - 30..]].concat(),
    };
    // JSON leaves DEL and the C1 controls as they are, and a terminal would obey them.
    let printable =
        |letter: char| if letter.is_control() { format!("\\u{:04x}", letter as u32) } else { letter.into() };
    shown.into_iter().map(printable).collect()
}
