//! One event in JSON.

use super::event::{Parsed, Problem, too_deep};
use crate::history::{Event, Time};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use std::borrow::Cow;

/// The fields that are left raw may hold anything in an annotation.
#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Fields<'a> {
    index: Option<&'a RawValue>,
    time: Option<&'a RawValue>,
    process: Value,
    #[serde(rename = "type")]
    kind: Option<&'a RawValue>,
    f: Option<&'a RawValue>,
    key: Value,
    #[serde(deserialize_with = "present")]
    value: Option<Value>,
    node: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
    #[serde(rename = "final")]
    is_final: Value,
    #[serde(rename = "final?")]
    is_final_in_jepsen: Value,
    /// JSON has no sets, so a history that was read from EDN is written with this mark.
    #[serde(rename = "holds-set")]
    has_set: Value,
    #[serde(rename = "rebalance-log")]
    rebalances: Value,
}

impl<'a> Fields<'a> {
    fn into_event(self) -> Event<'a> {
        let [node, error] = [self.node, self.error].map(|field| field.map(text).unwrap_or_default());
        let (kind, f) = (self.kind.map(text), self.f.map(text));
        let mut event = Event { process: self.process, kind, f, node, error, ..Event::default() };
        event.rest.index = self.index.and_then(|index| index.get().parse().ok());
        event.rest.time = self.time.and_then(|time| Time::parse(&text(time)));
        event.rest.is_final = self.is_final == true || self.is_final_in_jepsen == true;
        event.rest.has_set = self.has_set == true;
        event.set_rebalances(self.rebalances);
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

pub(super) fn parse(text: &str) -> Parsed<'_> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Fields>();
    match text.starts_with('{').then(|| stream.next()).flatten() {
        Some(Ok(fields)) => Ok((Some(fields.into_event()), stream.byte_offset())),
        Some(Err(error)) if error.is_eof() => Err(Problem::Unfinished),
        Some(Err(error)) => {
            let message = error.to_string();
            let reason = message.rsplit_once(" at line ").map_or(&*message, |(reason, _)| reason);
            Err(Problem::Malformed(reason.replace("recursion limit exceeded", &too_deep())))
        }
        None => Err(Problem::Malformed("expected an event, which is a JSON object".into())),
    }
}
