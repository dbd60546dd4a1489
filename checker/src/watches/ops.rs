//! A history's operations, sorted by what is watched.

use crate::history::{Error, History, Operation, Result, Value, brief, key_name};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// One message from a watch. An `ok` of `watch` or `next` under [`Builtin::Watch`](crate::Builtin::Watch) has a
/// list of them as its value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WatchResponse {
    /// Each event's revision, key and value.
    Events(Vec<(u64, String, Value)>),
    /// Every event up to and including this revision has been delivered.
    Progress(u64),
    /// The events up to and including this revision are gone, which ends the watch.
    Compacted(u64),
}

impl WatchResponse {
    /// Reads the result of a `watch` or a `next`, or says what is wrong with its shape.
    pub fn list(result: &Value) -> Result<Vec<WatchResponse>, String> {
        let not_a_list = || format!("a watch returns a list of responses, and not {}", brief(result));
        let read = |response: &Value| {
            WatchResponse::deserialize(response).map_err(|_| {
                let shapes =
                    r#"{"events": [[revision, key, value], ...]}, {"progress": revision} or {"compacted": revision}"#;
                format!("a response is {shapes}, and not {}", brief(response))
            })
        };
        let responses: Vec<_> = result.as_array().ok_or_else(not_a_list)?.iter().map(read).collect::<Result<_, _>>()?;
        if responses.iter().rev().skip(1).any(|response| matches!(response, WatchResponse::Compacted(_))) {
            return Err("`compacted` ends a watch, so it must be the last response".into());
        }
        Ok(responses)
    }

    /// The highest revision that it names, or 0.
    pub fn revision(&self) -> u64 {
        match self {
            WatchResponse::Events(events) => events.iter().map(|&(revision, ..)| revision).max().unwrap_or(0),
            WatchResponse::Progress(revision) | WatchResponse::Compacted(revision) => *revision,
        }
    }
}

/// The part of an `update` or an `update-all` that one watch covers.
pub(super) struct Update<'h> {
    pub op: &'h Operation,
    pub changes: Vec<(String, &'h Value)>,
    pub acknowledged: Option<u64>,
}

/// A `watch` or a `next`.
pub(super) struct Poll<'h> {
    pub op: &'h Operation,
    pub after: Option<u64>,
    /// This is empty unless the operation succeeded.
    pub responses: Vec<WatchResponse>,
}

impl Poll<'_> {
    pub fn opens(&self) -> bool {
        &*self.op.input.f == "watch"
    }

    pub fn events(&self) -> impl Iterator<Item = &(u64, String, Value)> {
        self.responses.iter().flat_map(|response| match response {
            WatchResponse::Events(events) => &events[..],
            _ => &[],
        })
    }
}

/// The operations on one watched key or prefix, in the order of their invocations.
#[derive(Default)]
pub(super) struct Watched<'h> {
    pub updates: Vec<Update<'h>>,
    pub polls: Vec<Poll<'h>>,
}

pub(super) struct Ops<'h> {
    pub watched: BTreeMap<String, Watched<'h>>,
    /// Each `compact` that did not fail, with its revision.
    pub compactions: Vec<(&'h Operation, u64)>,
    /// How many acknowledged updates no watch covers.
    pub unwatched: usize,
}

fn revision(op: &Operation, what: &str, value: &Value) -> Result<u64> {
    let wrong = || format!("{what} is a revision, which is an integer from 0 up, and not {}", brief(value));
    value.as_u64().ok_or_else(|| op.input_error(wrong()))
}

fn key(op: &Operation) -> Result<String> {
    let missing = || op.input_error(format!("this {} has no key", op.input.f));
    op.input.key.as_deref().map(key_name).ok_or_else(missing)
}

fn poll(op: &Operation) -> Result<Poll<'_>> {
    let Operation { input, .. } = op;
    let is_implied = &*input.f == "next" && input.value.is_null();
    let after =
        (!is_implied).then(|| revision(op, &format!("the value of a {}", input.f), &input.value)).transpose()?;
    let responses = op.output().map(WatchResponse::list).transpose().map_err(|reason| op.input_error(reason))?;
    Ok(Poll { op, after, responses: responses.unwrap_or_default() })
}

fn changes(op: &Operation) -> Result<Vec<(String, &Value)>> {
    let value = &op.input.value;
    if &*op.input.f == "update" {
        return Ok(vec![(key(op)?, value)]);
    }
    let wrong = || format!("the value of an update-all is a map from keys to values, and not {}", brief(value));
    let changes = value.as_object().filter(|changes| !changes.is_empty()).ok_or_else(|| op.input_error(wrong()))?;
    Ok(changes.iter().map(|(key, value)| (key.clone(), value)).collect())
}

/// The names by which a key can be watched: each of its prefixes that ends in a slash, and itself.
fn names_covering(key: &str) -> impl Iterator<Item = &str> {
    key.match_indices('/').map(|(at, _)| &key[..=at]).chain((!key.ends_with('/')).then_some(key))
}

impl<'h> Ops<'h> {
    pub fn of(history: &'h History, only_key: Option<&str>) -> Result<Ops<'h>> {
        let named = |names: &'static [&str]| history.operations().iter().filter(|op| names.contains(&&*op.input.f));
        let mut ops = Ops { watched: BTreeMap::new(), compactions: Vec::new(), unwatched: 0 };
        for op in named(&["watch", "next"]) {
            ops.watched.entry(key(op)?).or_default().polls.push(poll(op)?);
        }
        for op in named(&["update", "update-all"]) {
            ops.take_update(op)?;
        }
        for op in named(&["compact"]).filter(|op| !op.failed()) {
            ops.compactions.push((op, revision(op, "the value of a compact", &op.input.value)?));
        }
        if let Some(wanted) = only_key {
            ops.watched.retain(|name, _| name == wanted);
            if ops.watched.is_empty() {
                return Err(Error::no_key(wanted));
            }
            ops.unwatched = 0;
        }
        Ok(ops)
    }

    fn take_update(&mut self, op: &'h Operation) -> Result<()> {
        let acknowledged = op.output().map(|result| revision(op, "the result of an update", result)).transpose()?;
        let mut is_watched = false;
        for (key, value) in changes(op)? {
            for name in names_covering(&key) {
                let Some(Watched { updates, .. }) = self.watched.get_mut(name) else { continue };
                is_watched = true;
                match updates.last_mut().filter(|last| last.op.call == op.call) {
                    Some(update) => update.changes.push((key.clone(), value)),
                    None => updates.push(Update { op, changes: vec![(key.clone(), value)], acknowledged }),
                }
            }
        }
        self.unwatched += usize::from(!is_watched && acknowledged.is_some());
        Ok(())
    }
}
