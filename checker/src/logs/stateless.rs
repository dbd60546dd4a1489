//! Reads the shape in which our own runs of Maelstrom programs are recorded, which `docs/maelstrom.md` lists.
//!
//! Each poll names its offsets, so no consumer has a place. Commits and listings are recorded too.

use super::index::Role;
use super::read::Reader;
use crate::history::{Datum, Entry, LogFields, Result, Value, items, key_name};
use foldhash::HashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// An offset for each key.
type Offsets = BTreeMap<String, i64>;

/// The result of a poll, as a run of a Maelstrom program records it for [`Builtin::Log`](crate::Builtin::Log).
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

pub(super) struct Commit {
    pub op: u32,
    pub offset: i64,
    pub is_acknowledged: bool,
}

/// A successful request for the committed offsets.
pub(super) struct Listing {
    pub op: u32,
    pub offsets: BTreeMap<u32, i64>,
    /// The keys that it asked for, if it is a final one.
    pub final_keys: Vec<u32>,
}

/// A successful final poll, and the offsets of each key that it had to return.
pub(super) struct Drain {
    pub op: u32,
    pub goals: Vec<(u32, RangeInclusive<i64>)>,
}

/// What only this shape records.
#[derive(Default)]
pub(super) struct Stateless {
    pub is_used: bool,
    pub commits: HashMap<u32, Vec<Commit>>,
    pub listings: Vec<Listing>,
    pub drains: Vec<Drain>,
    /// The operations that asked for a node's final state, however they ended.
    pub drain_attempts: Vec<u32>,
    pub final_listing_attempts: Vec<u32>,
    /// When the first poll that never ended began. It may have committed any offset.
    pub first_open_poll: Option<u32>,
}

pub(super) fn has_this_shape(entry: &Entry, f: &str) -> bool {
    match f {
        "send" | "poll" => {
            let has_steps = LogFields::has_steps(&entry.input) || entry.output().is_some_and(LogFields::has_steps);
            !has_steps && (entry.is_ok() || !entry.input.is_nil())
        }
        f => matches!(f, "list" | "drain" | "tail"),
    }
}

/// Nil stands for an empty map or list.
fn parse<T: DeserializeOwned + Default>(reader: &Reader, value: &Value, wanted: &str) -> Result<T> {
    let parsed = Option::<T>::deserialize(value).map_err(|_| reader.refusal(wanted, value))?;
    Ok(parsed.unwrap_or_default())
}

fn take_send(reader: &mut Reader, input: &Value, output: Option<Value>) -> Result<()> {
    let [key, message] = items(input) else {
        return Err(reader.refusal(r#"a send is [["send", key, message]] or [key, message]"#, input));
    };
    let offset =
        |output: Value| output.as_i64().ok_or_else(|| reader.refusal("a send that is ok returns its offset", &output));
    let offset = output.map(offset).transpose()?;
    let key = reader.key(&key_name(key));
    reader.add_sent(key, offset, Datum::of(message.clone()));
    Ok(())
}

impl Stateless {
    pub fn take(&mut self, reader: &mut Reader, entry: &Entry, f: &str) -> Result<Role> {
        self.is_used = true;
        let (op, input) = (reader.op, entry.input.unpack());
        self.drain_attempts.extend((f == "drain").then_some(op));
        self.final_listing_attempts.extend((f == "list" && input.is_object()).then_some(op));
        match (f, entry.output().map(Datum::unpack)) {
            ("send", output) => take_send(reader, &input, output)?,
            ("list", Some(output)) => {
                let offsets: Offsets = parse(reader, &output, "a list returns a map from keys to offsets")?;
                let offsets = offsets.into_iter().map(|(key, offset)| (reader.key(&key), offset)).collect();
                let final_keys = input.as_object().into_iter().flatten().map(|(key, _)| reader.key(key)).collect();
                self.listings.push(Listing { op, offsets, final_keys });
            }
            (_, Some(output)) => return self.take_poll(reader, entry, f, &input, &output).map(|()| Role::PollFrom),
            ("poll", None) if entry.is_open() => _ = self.first_open_poll.get_or_insert(entry.call),
            _ => {}
        }
        Ok(Role::None)
    }

    fn take_poll(&mut self, reader: &mut Reader, entry: &Entry, f: &str, input: &Value, output: &Value) -> Result<()> {
        let op = reader.op;
        let asked: Offsets = parse(reader, input, &format!(r#"a {f} takes [["poll"]] or a map from keys to offsets"#))?;
        let wanted = format!("a {f} returns msgs, a map from keys to lists of [offset, message]");
        let result: Polled = parse(reader, output, &wanted)?;
        let mut goals = Vec::new();
        for (key, offset) in asked {
            let (key, start) = (reader.key(&key), if f == "drain" { 0 } else { offset });
            reader.index.starts.insert((op, key), start);
            goals.push((key, start..=offset));
        }
        self.drains.extend((f != "poll").then_some(Drain { op, goals }));
        for (key, offset) in result.highest().into_iter().filter(|_| result.committed != Some(false)) {
            let commit = Commit { op, offset, is_acknowledged: result.committed.is_some() };
            self.commits.entry(reader.key(&key)).or_default().push(commit);
        }
        for (key, messages) in result.msgs {
            let key = reader.key(&key);
            messages
                .into_iter()
                .for_each(|(offset, message)| reader.add_polled(entry, key, Some(offset), Datum::of(message)));
        }
        Ok(())
    }
}
