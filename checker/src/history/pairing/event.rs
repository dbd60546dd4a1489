//! One event of a file, with the fields that matter as they were written.

use crate::history::{Datum, Time, normalise_numbers};
use serde_json::Value;
use std::borrow::Cow;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum EventType {
    #[default]
    Invoke,
    Ok,
    Fail,
    Info,
}

impl EventType {
    pub fn named(name: &str) -> Option<EventType> {
        match name {
            "invoke" => Some(Self::Invoke),
            "ok" => Some(Self::Ok),
            "fail" => Some(Self::Fail),
            "info" => Some(Self::Info),
            _ => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Event<'a> {
    pub line: usize,
    pub index: Option<u64>,
    pub time: Option<Time>,
    pub process: Value,
    pub kind: Option<Cow<'a, str>>,
    pub f: Option<Cow<'a, str>>,
    pub key: Datum,
    /// This is `None` if the field is missing.
    pub value: Option<Datum>,
    pub node: Option<Cow<'a, str>>,
    pub error: Option<Cow<'a, str>>,
    /// Its key or value holds a number that may have been rounded, as only an annotation's may.
    pub is_inexact: bool,
    /// It is marked as a final read.
    pub is_final: bool,
    /// Its value is or holds an EDN set.
    pub has_set: bool,
}

/// An event that is known to be a client's, and to have all that it needs.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct ClientEvent<'a> {
    pub line: usize,
    pub index: Option<u64>,
    pub time: Option<Time>,
    pub process: i64,
    pub kind: EventType,
    /// The function's number in [`Names`](crate::history::Names).
    pub f: u32,
    pub key: Datum,
    pub value: Option<Datum>,
    /// The node and the error are empty if the event has none.
    pub node: &'a str,
    pub error: &'a str,
    pub is_final: bool,
    pub has_set: bool,
}

impl Event<'_> {
    /// Takes its key and its value.
    pub fn as_clients(&mut self, process: i64, kind: EventType, f: u32) -> ClientEvent<'_> {
        ClientEvent {
            line: self.line,
            index: self.index,
            time: self.time,
            process,
            kind,
            f,
            key: std::mem::take(&mut self.key),
            value: self.value.take(),
            node: self.node.as_deref().unwrap_or_default(),
            error: self.error.as_deref().unwrap_or_default(),
            is_final: self.is_final,
            has_set: self.has_set,
        }
    }

    pub fn set_key(&mut self, key: Value) {
        self.key = self.pack(key);
    }

    pub fn set_value(&mut self, value: Value) {
        self.value = Some(self.pack(value));
    }

    fn pack(&mut self, mut value: Value) -> Datum {
        self.is_inexact |= normalise_numbers(&mut value).is_err();
        Datum::of(value)
    }
}
