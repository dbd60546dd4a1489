//! How JSON values are compared, and how they are put into words.

use serde_json::Value;

pub(super) const INEXACT: &str = "a number is too large to compare exactly; write it as a string";

/// A string as it is, and any other value as JSON. Reports give keys so, and `--key` names them so.
pub fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// The items of a list. Any other value has none.
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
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

/// A value as JSON, with nothing left out.
pub(crate) fn unabridged(value: &Value) -> String {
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

/// Whether `value` is `pattern` with something in place of each nil.
pub(crate) fn fits(pattern: &Value, value: &Value) -> bool {
    match (pattern, value) {
        (Value::Null, _) => true,
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| fits(ours, theirs))
        }
        (Value::Object(ours), Value::Object(theirs)) => {
            ours.len() == theirs.len()
                && ours.iter().all(|(name, ours)| theirs.get(name).is_some_and(|theirs| fits(ours, theirs)))
        }
        _ => pattern == value,
    }
}

/// Whether `wanted` is the value or any part of it.
pub(crate) fn contains(value: &Value, wanted: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| contains(item, wanted)),
        Value::Object(fields) => fields.values().any(|field| contains(field, wanted)),
        _ => value == wanted,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_value_is_cut_between_its_elements() {
        let text: String = (10_000..10_020).map(|number| format!("{number};")).collect();
        assert_eq!(brief(&text.into()), r#""10000;…10016;10017;10018;10019;""#);
    }
}
