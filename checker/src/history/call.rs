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

/// As reports give it, and as `--key` names it.
pub(crate) fn key_name(key: &Value) -> String {
    key.as_str().map_or_else(|| key.to_string(), String::from)
}

/// A value as JSON, with its middle left out if it is long. Appends differ at the end.
pub(crate) fn brief(value: &Value) -> String {
    let text = json(value);
    let letters: Vec<char> = text.chars().collect();
    if letters.len() <= 48 {
        return printable(&text);
    }
    // Half a number would be read as another number.
    let is_between_words = |&at: &usize| !letters[at - 1].is_alphanumeric();
    let start = (2..=12).rev().find(is_between_words).unwrap_or(10);
    let end = (letters.len() - 30..letters.len() - 2).find(is_between_words).unwrap_or(letters.len() - 10);
    printable(&letters[..start].iter().chain(&['…']).chain(&letters[end..]).collect::<String>())
}

/// The same with nothing left out.
pub(crate) fn whole(value: &Value) -> String {
    printable(&json(value))
}

fn json(value: &Value) -> String {
    if value.is_null() { "nil".into() } else { value.to_string() }
}

/// JSON leaves DEL and the C1 controls as they are, and a terminal would obey them.
fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control() { shown += &format!("\\u{:04x}", letter as u32) } else { shown.push(letter) }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_value_is_cut_between_its_elements() {
        let text: String = (10_000..10_020).map(|number| format!("{number};")).collect();
        assert_eq!(brief(&text.into()), r#""10000;…10016;10017;10018;10019;""#);
    }
}
