//! JSON as Maelstrom passes it on: parsed and printed again, with every number intact.

use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::collections::BTreeMap;

/// What is nested deeper stays as it was written, which bounds the stack.
const DEEPEST: usize = 128;

/// The text of a value, in a form that equal values share. `serde_json::Value` would not do, since it
/// rounds long integers and some floats.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Json(String);

impl Json {
    fn of(raw: &RawValue, depth: usize) -> Json {
        let text = raw.get();
        Json(canonical(text, depth).unwrap_or_else(|| text.into()))
    }

    pub fn text(&self) -> &str {
        &self.0
    }
}

/// `None` if the text is to stay as it is.
fn canonical(text: &str, depth: usize) -> Option<String> {
    let part = |raw: &RawValue| Json::of(raw, depth + 1).0;
    match text.as_bytes().first().filter(|_| depth < DEEPEST)? {
        b'{' => {
            let fields: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
            let field = |(name, raw): (String, &RawValue)| format!("{}:{}", serde_json::Value::from(name), part(raw));
            Some(format!("{{{}}}", fields.into_iter().map(field).join(",")))
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            Some(format!("[{}]", items.into_iter().map(part).join(",")))
        }
        b'"' => serde_json::to_string(&serde_json::from_str::<String>(text).ok()?).ok(),
        _ if text.contains(['.', 'e', 'E']) => {
            text.parse::<f64>().ok().filter(|float| float.is_finite()).map(|float| format!("{float:?}"))
        }
        _ => None,
    }
}

impl Default for Json {
    fn default() -> Json {
        Json("null".into())
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Json, D::Error> {
        Ok(Json::of(&Box::<RawValue>::deserialize(deserializer)?, 0))
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.0).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

/// Where an object has a key twice, the last value stands, as in Maelstrom. Some libraries write such objects and
/// refuse to read them. Any other line is given back as it is.
pub(super) fn without_repeated_keys(line: &[u8]) -> Cow<'_, [u8]> {
    if check_keys(line).is_some() {
        return line.into();
    }
    serde_json::from_slice(line).map_or(line.into(), |Json(text)| text.into_bytes().into())
}

/// `None` if a key is repeated, or the line cannot be followed. Every message comes here, so it builds no values.
fn check_keys(line: &[u8]) -> Option<()> {
    // These are the keys of the objects that are open, and the place among them of each object's first.
    let (mut keys, mut starts) = (Vec::<Cow<[u8]>>::with_capacity(16), Vec::new());
    let (mut at, mut last_string, mut has_escapes) = (0, 0..0, false);
    while at < line.len() {
        match line[at] {
            b'{' => starts.push(keys.len()),
            b'}' => {
                let start = starts.pop()?;
                keys[start..].sort_unstable();
                keys[start..].is_sorted_by(|one, next| one != next).then_some(())?;
                keys.truncate(start);
            }
            b'"' => {
                let start = at;
                (at, has_escapes) = (at + 1, false);
                while at < line.len() && line[at] != b'"' {
                    has_escapes |= line[at] == b'\\';
                    at += if line[at] == b'\\' { 2 } else { 1 };
                }
                last_string = start + 1..at;
            }
            b':' if has_escapes => {
                let quoted = &line[last_string.start - 1..=last_string.end];
                keys.push(serde_json::from_slice::<String>(quoted).ok()?.into_bytes().into());
            }
            b':' => keys.push(line[last_string.clone()].into()),
            _ => {}
        }
        at += 1;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_of_a_repeated_key_stands_and_nothing_else_changes() {
        let passed_on = |line: &str| String::from_utf8(without_repeated_keys(line.as_bytes()).into()).unwrap();
        assert_eq!(
            passed_on(r#"{"b": [{"t": 1, "\u0074": 123456789012345678901234567890}], "a": 0.1}"#),
            r#"{"a":0.1,"b":[{"t":123456789012345678901234567890}]}"#
        );
        assert_eq!(passed_on(r#"{"a" : "}", "b": {"a": "\""}, "a" : 2}"#), r#"{"a":2,"b":{"a":"\""}}"#);
        assert_eq!(passed_on(r#"{"a\\": "\\", "b": 1, "a\\": 2}"#), r#"{"a\\":2,"b":1}"#);
        let malformed = [r#"{"a": 1, "a""#, "hello}", r#"{"a\"#, r#":{::}"#, r#"{"\x": 1}"#];
        for line in malformed.into_iter().chain([r#"{"b": {"b": 1.50, "a": null}, "a": "a", "c": "\"a\":"}"#]) {
            assert_eq!(passed_on(line), line);
        }
        let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
        assert_eq!(passed_on(&deep), deep);
    }
}
