//! Reads a history of logs, in either of the two shapes that `docs/maelstrom.md` lists.
//!
//! Maelstrom records Jepsen's micro-operations, and leaves out the offsets that a poll asked for and all
//! that concerns commits. Our own runs record those too.

use crate::history::{Error, History, Operation, Result, Value, brief, items, key_name};
use foldhash::HashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// An offset for each key.
pub(super) type Offsets = BTreeMap<String, i64>;

/// The result of a poll, as a history for [`Builtin::Log`](crate::Builtin::Log) holds it.
#[derive(Default, Serialize, Deserialize)]
pub struct Polled {
    /// The `[offset, message]` pairs of each key that had any.
    pub msgs: BTreeMap<String, Vec<(i64, Value)>>,
    /// Whether the highest of them were then committed, if that is known.
    pub committed: Option<bool>,
}

impl Polled {
    /// The highest offset of each key.
    pub fn highest(&self) -> BTreeMap<String, i64> {
        let highest = |list: &[(i64, Value)]| list.iter().map(|&(offset, _)| offset).max();
        self.msgs.iter().filter_map(|(key, list)| Some((key.clone(), highest(list)?))).collect()
    }
}

pub(super) struct Send<'h> {
    pub op: &'h Operation,
    pub key: String,
    pub message: &'h Value,
    /// This is `None` unless the send succeeded.
    pub offset: Option<i64>,
}

/// A poll that succeeded.
pub(super) struct Poll<'h> {
    pub op: &'h Operation,
    /// The offset at which each key's messages had to start, where that is known.
    pub from: Offsets,
    /// For a final poll, the offset that each key had to reach.
    pub through: Offsets,
    pub result: Polled,
}

/// A successful request for the committed offsets.
pub(super) struct Listing<'h> {
    pub op: &'h Operation,
    pub offsets: Offsets,
    /// The keys that it asked for, if it is a final one.
    pub final_keys: Vec<String>,
}

#[derive(Default)]
pub(super) struct Ops<'h> {
    pub sends: Vec<Send<'h>>,
    pub polls: Vec<Poll<'h>>,
    pub listings: Vec<Listing<'h>>,
    /// Whether it is in Maelstrom's shape, whose final polls look like any others.
    pub has_micro_ops: bool,
    /// When the first poll that never ended began. It may have committed any offset.
    pub first_open_poll: Option<u32>,
    /// In Maelstrom's shape, the next offset of each key that a process has polled.
    places: HashMap<i64, Offsets>,
}

/// Nil stands for an empty map or list.
fn parse<T: DeserializeOwned + Default>(op: &Operation, value: &Value, wanted: &str) -> Result<T> {
    let parsed = Option::<T>::deserialize(value).map_err(|_| refusal(op, wanted, value))?;
    Ok(parsed.unwrap_or_default())
}

fn refusal(op: &Operation, wanted: &str, found: &Value) -> Error {
    op.input_error(format!("{wanted}, and not {}", brief(found)))
}

/// The arguments of an operation's only micro-operation, if its value has that shape.
fn micro_op<'v>(value: &'v Value, f: &str) -> Option<&'v [Value]> {
    let [only] = items(value) else { return None };
    items(only).split_first().filter(|(name, _)| *name == f).map(|(_, arguments)| arguments)
}

impl<'h> Ops<'h> {
    pub fn of(history: &'h History) -> Result<Ops<'h>> {
        let mut ops = Ops::default();
        for op in history.operations() {
            match (&*op.input.f, op.output()) {
                ("send", _) => ops.take_send(op)?,
                ("poll", _) if micro_op(&op.input.value, "poll").is_some() => ops.take_micro_poll(op)?,
                ("poll" | "drain" | "tail", Some(output)) => ops.take_poll(op, output)?,
                ("poll", None) if op.interval().1.is_none() => _ = ops.first_open_poll.get_or_insert(op.call),
                ("list", Some(output)) => ops.listings.push(Listing {
                    op,
                    offsets: parse(op, output, "a list returns a map from keys to offsets")?,
                    final_keys: op.input.value.as_object().into_iter().flat_map(|keys| keys.keys().cloned()).collect(),
                }),
                ("assign" | "crash", _) => _ = ops.places.remove(&op.process),
                _ => {}
            }
        }
        Ok(ops)
    }

    fn take_send(&mut self, op: &'h Operation) -> Result<()> {
        let micro = micro_op(&op.input.value, "send");
        self.has_micro_ops |= micro.is_some();
        let [key, message] = micro.unwrap_or(items(&op.input.value)) else {
            return Err(refusal(op, r#"a send is [key, message] or [["send", key, message]]"#, &op.input.value));
        };
        let offset = |output: &Value| {
            let offset = if micro.is_some() { &output[0][2][0] } else { output };
            offset.as_i64().ok_or_else(|| refusal(op, "a send that is ok returns its offset", output))
        };
        self.sends.push(Send { op, key: key_name(key), message, offset: op.output().map(offset).transpose()? });
        Ok(())
    }

    fn take_micro_poll(&mut self, op: &'h Operation) -> Result<()> {
        self.has_micro_ops = true;
        let places = self.places.entry(op.process).or_default();
        let Some(output) = op.output() else {
            // The client may have moved on all the same.
            places.clear();
            return Ok(());
        };
        let wanted = r#"a poll returns [["poll", {key: [[offset, message], ...]}]]"#;
        micro_op(output, "poll").ok_or_else(|| refusal(op, wanted, output))?;
        let lists: BTreeMap<String, Option<Vec<(i64, Value)>>> = parse(op, &output[0][1], wanted)?;
        let msgs = lists.into_iter().filter_map(|(key, list)| Some((key, list?))).collect();
        let result = Polled { msgs, committed: Some(false) };
        let mut from = Offsets::new();
        for (key, highest) in result.highest() {
            from.extend(places.insert(key.clone(), highest.saturating_add(1)).map(|place| (key, place)));
        }
        self.polls.push(Poll { op, from, through: Offsets::new(), result });
        Ok(())
    }

    fn take_poll(&mut self, op: &'h Operation, output: &Value) -> Result<()> {
        let f = &*op.input.f;
        let asked: Offsets = parse(op, &op.input.value, &format!("a {f} takes a map from keys to offsets"))?;
        let result = parse(op, output, &format!("a {f} returns msgs, a map from keys to lists of [offset, message]"))?;
        let from = asked.iter().map(|(key, &offset)| (key.clone(), if f == "drain" { 0 } else { offset })).collect();
        let through = if f == "poll" { Offsets::new() } else { asked };
        self.polls.push(Poll { op, from, through, result });
        Ok(())
    }
}
