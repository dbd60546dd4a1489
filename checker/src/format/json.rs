//! One event in JSON.

use super::event::{Parsed, Problem};
use crate::history::{Event, Time};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use std::borrow::Cow;

/// The fields that are left raw may hold anything in an annotation.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields<'a> {
    #[serde(borrow)]
    index: Option<&'a RawValue>,
    #[serde(borrow)]
    time: Option<&'a RawValue>,
    process: Value,
    #[serde(rename = "type", borrow)]
    kind: Option<&'a RawValue>,
    #[serde(borrow)]
    f: Option<&'a RawValue>,
    key: Value,
    #[serde(deserialize_with = "present")]
    value: Option<Value>,
    #[serde(borrow)]
    node: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    #[serde(rename = "final")]
    is_final: Value,
    #[serde(rename = "final?")]
    is_final_in_jepsen: Value,
    /// JSON has no sets, so a history that was read from EDN is written with this mark.
    #[serde(rename = "holds-set")]
    has_set: Value,
}

impl<'a> Fields<'a> {
    fn into_event(self) -> Event<'a> {
        let mut event = Event {
            index: self.index.and_then(|index| index.get().parse().ok()),
            time: self.time.and_then(|time| Time::parse(&text(time))),
            process: self.process,
            kind: self.kind.map(text),
            f: self.f.map(text),
            node: self.node.map(text),
            error: self.error.map(text),
            is_final: self.is_final == true || self.is_final_in_jepsen == true,
            has_set: self.has_set == true,
            ..Event::default()
        };
        event.set_key(self.key);
        self.value.into_iter().for_each(|value| event.set_value(value));
        event
    }
}

/// A string's contents, or any other value as it was written.
fn text(field: &RawValue) -> Cow<'_, str> {
    let written = field.get();
    match written.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(contents) if !contents.contains('\\') => contents.into(),
        _ => serde_json::from_str::<String>(written).map_or(written.into(), Cow::Owned),
    }
}

/// Tells a null from a missing field.
fn present<'de, D: serde::Deserializer<'de>>(field: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(field).map(Some)
}

pub(super) fn parse(text: &str) -> Result<Parsed<'_>, Problem> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Fields>();
    match text.starts_with('{').then(|| stream.next()).flatten() {
        Some(Ok(fields)) => Ok(Parsed { event: Some(fields.into_event()), bytes: stream.byte_offset() }),
        Some(Err(error)) if error.is_eof() => Err(Problem::Unfinished),
        Some(Err(error)) => {
            let message = error.to_string();
            let reason = message.rsplit_once(" at line ").map_or(&*message, |(reason, _)| reason);
            Err(Problem::Malformed(
                reason.replace("recursion limit exceeded", "values nest deeper than the limit of 128"),
            ))
        }
        None => Err(Problem::Malformed("expected an event, which is a JSON object".into())),
    }
}
