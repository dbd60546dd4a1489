//! One event of a file, with the fields that matter as they were written.

use crate::history::{Datum, LogFields, Time, normalise_numbers};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::borrow::Cow;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum EventType {
    #[default]
    Invoke,
    Ok,
    Fail,
    Info,
}

#[derive(Default)]
pub(crate) struct Event<'a> {
    pub process: Value,
    pub kind: Option<Cow<'a, str>>,
    pub f: Option<Cow<'a, str>>,
    pub node: Cow<'a, str>,
    pub error: Cow<'a, str>,
    /// Its key or value holds a number that may have been rounded, as only an annotation's may.
    pub is_inexact: bool,
    /// The other fields, which are the same whoever's event it turns out to be.
    pub rest: ClientEvent<'static>,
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
    /// This is `None` if the field is missing.
    pub value: Option<Datum>,
    /// The node and the error are empty if the event has none.
    pub node: &'a str,
    pub error: &'a str,
    /// It is marked as a final read.
    pub is_final: bool,
    /// Its value is or holds an EDN set.
    pub has_set: bool,
    pub log: Option<Box<LogFields>>,
}

// A larger one would be copied by a call.
const _: () = assert!(size_of::<ClientEvent>() <= 128);

impl Event<'_> {
    /// Takes its key and its value.
    pub fn as_clients(&mut self, process: i64, kind: EventType, f: u32) -> ClientEvent<'_> {
        ClientEvent { process, kind, f, node: &self.node, error: &self.error, ..std::mem::take(&mut self.rest) }
    }

    pub fn set_key(&mut self, key: Value) {
        self.rest.key = self.pack(key);
    }

    pub fn set_value(&mut self, value: Value) {
        self.rest.value = Some(self.pack(value));
    }

    pub fn set_rebalances(&mut self, rebalances: Value) {
        if rebalances.as_array().map_or(!rebalances.is_null(), |list| !list.is_empty()) {
            self.rest.log.get_or_insert_default().rebalances = Datum::of(rebalances);
        }
    }

    fn pack(&mut self, mut value: Value) -> Datum {
        self.is_inexact |= normalise_numbers(&mut value).is_err();
        Datum::of(value)
    }
}
