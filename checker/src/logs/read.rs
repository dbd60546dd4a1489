//! Reads Jepsen's steps where they lie in the packed history.

use super::index::{Index, Log, Message, NONE, Record, Role, some};
use crate::history::{Compact, Datum, Error, Items, LogFields, Packed, Result, Value, brief, key_name};
use foldhash::HashMap;
use itertools::Itertools;

const STEPS: &str = r#"the value must be a list of steps, each ["send", key, message] or ["poll"]"#;
const SENT: &str = r#"a send completes as ["send", key, [offset, message]], whose offset is an integer or nil"#;
const POLLED: &str = r#"a poll completes as ["poll", {key: [[offset, message], ...]}]"#;

pub(super) struct Reader<'h> {
    pub index: Index<'h>,
    /// A table for each key keeps the lookups among the few keys that are in use at a time.
    by_value: Vec<ByValue>,
    /// The records that are not their message's first, by message and offset.
    later_records: HashMap<(u32, Option<i64>), u32>,
    keys: HashMap<Packed<'h>, u32>,
}

/// One key's messages, by value.
#[derive(Default)]
struct ByValue {
    /// Most workloads count each key's values from 1, and those need no hashing and a tenth of the memory.
    counted: Vec<u32>,
    others: HashMap<Datum, u32>,
}

impl ByValue {
    /// Sends may be a little out of order, so a value that is this far ahead still counts as in turn.
    const SLACK: usize = 64;

    /// Where the number of a value's message is kept. It is [`NONE`] if the value is new.
    fn slot(&mut self, value: &Datum) -> &mut u32 {
        let place = if let Datum::Integer(number) = *value { usize::try_from(number).ok() } else { None };
        match place.filter(|&place| place < self.counted.len() + Self::SLACK && !self.others.contains_key(value)) {
            Some(place) => {
                self.counted.resize(self.counted.len().max(place + 1), NONE);
                &mut self.counted[place]
            }
            None => self.others.entry(value.clone()).or_insert(NONE),
        }
    }
}

fn steps(value: &Datum) -> Option<Items<'_>> {
    value.as_packed()?.items()
}

/// An `[offset, message]` pair.
fn pair(pair: Packed) -> Option<(Option<i64>, Datum)> {
    let (offset, message) = pair.items()?.collect_tuple()?;
    Some((if offset.is_nil() { None } else { Some(offset.as_i64()?) }, Datum::of_packed(message)))
}

impl<'h> Reader<'h> {
    pub fn new(history: Compact<'h>) -> Reader<'h> {
        let (keys, logs, messages, records, roles, sent, polled, assigned, rebalanced, starts, proofs) =
            Default::default();
        let index =
            Index { history, keys, logs, messages, records, roles, sent, polled, assigned, rebalanced, starts, proofs };
        Reader { index, by_value: Vec::new(), later_records: HashMap::default(), keys: HashMap::default() }
    }

    pub fn refusal(&self, op: u32, wanted: &str, found: &Value) -> Error {
        self.index.history.input_error(op, format!("{wanted}, and not {}", brief(found)))
    }

    /// Keys go by their names, since the key 3 of a send is the field "3" in the result of a poll.
    pub fn key(&mut self, name: &str) -> u32 {
        let key = self.index.keys.number(name);
        if key as usize == self.by_value.len() {
            self.by_value.push(ByValue::default());
            self.index.logs.push(Log::default());
        }
        key
    }

    fn packed_key(&mut self, packed: Packed<'h>) -> u32 {
        self.keys.get(&packed).copied().unwrap_or_else(|| {
            let key = self.key(&key_name(&packed.unpack()));
            self.keys.insert(packed, key);
            key
        })
    }

    fn record(&mut self, key: u32, offset: Option<i64>, value: Datum) -> (u32, &mut Message) {
        let Index { messages, records, logs, .. } = &mut self.index;
        let unused = records.len() as u32;
        let slot = self.by_value[key as usize].slot(&value);
        if *slot == NONE {
            *slot = messages.len() as u32;
            let [sender, poller, ok_poller] = [NONE; 3];
            logs[key as usize].messages.push(*slot);
            messages.push(Message { value, key, sender, poller, ok_poller, record: unused, is_repeated: false });
        }
        let number = *slot;
        let message = &mut messages[number as usize];
        let record = match records.get(message.record as usize) {
            Some(first) if first.offset != offset => *self.later_records.entry((number, offset)).or_insert(unused),
            _ => message.record,
        };
        if record == unused {
            records.push(Record { offset, message: number, shown_by: NONE, next: NONE });
        }
        (record, message)
    }

    pub fn add_sent(&mut self, op: u32, key: u32, offset: Option<i64>, value: Datum) {
        let history = self.index.history;
        let (record, message) = self.record(key, offset, value);
        match some(message.sender) {
            Some(_) if history.entry(op).failed() => {}
            Some(earlier) if !history.entry(earlier).failed() => message.is_repeated = true,
            _ => message.sender = op,
        }
        self.index.sent.push(record);
    }

    pub fn add_polled(&mut self, op: u32, key: u32, offset: Option<i64>, value: Datum) {
        let history = self.index.history;
        let (record, message) = self.record(key, offset, value);
        let entry = history.entry(op);
        let is_first = |other: u32| other == NONE || entry.ret < history.entry(other).ret;
        if is_first(message.poller) {
            message.poller = op;
        }
        if entry.is_ok() && is_first(message.ok_poller) {
            message.ok_poller = op;
        }
        self.index.polled.push(record);
    }

    /// Closes what has been added for the next operation.
    pub fn end_operation(&mut self, role: Role) {
        self.index.roles.push(role);
        self.index.sent.end_list();
        self.index.polled.end_list();
    }

    /// Reads an operation in Jepsen's shape.
    pub fn take(&mut self, op: u32) -> Result<Role> {
        let entry = self.index.history.entry(op);
        if let Some(LogFields { rebalances, .. }) = entry.log.as_deref().filter(|log| !log.rebalances.is_nil()) {
            let rebalances = rebalances.unpack();
            let lists = rebalances.as_array().and_then(|all| all.iter().map(|one| one.get("keys")).collect());
            let keys = lists.and_then(|lists| self.keys_among(lists));
            let wanted = "a rebalance-log is a list of maps, each with a list of keys";
            self.index.rebalanced.insert(op, keys.ok_or_else(|| self.refusal(op, wanted, &rebalances))?);
        }
        match self.index.history.f(op) {
            f @ ("assign" | "subscribe") => {
                let value = entry.input.unpack();
                let keys = self.keys_among(vec![&value]);
                let keys = keys.ok_or_else(|| self.refusal(op, &format!("{f} takes a list of keys"), &value))?;
                self.index.assigned.insert(op, keys);
                Ok(if f == "assign" { Role::Assign } else { Role::Subscribe })
            }
            "crash" => Ok(Role::Crash),
            "debug-topic-partitions" => Ok(Role::None),
            _ => self.take_steps(op),
        }
    }

    /// Nil stands for an empty list.
    fn keys_among(&mut self, lists: Vec<&Value>) -> Option<Vec<u32>> {
        let mut keys = Vec::new();
        for list in lists.into_iter().filter(|list| !list.is_null()) {
            keys.extend(list.as_array()?.iter().map(|key| self.key(&key_name(key))));
        }
        Some(keys.into_iter().sorted_unstable().dedup().collect())
    }

    /// The completion has the last word on each step that it lists, and the invocation gives the rest.
    fn take_steps(&mut self, op: u32) -> Result<Role> {
        let entry = self.index.history.entry(op);
        let result = entry.output().or(entry.log.as_deref().map(|log| &log.partial)).unwrap_or(&Datum::Nil);
        let [asked, answered] = [&entry.input, result].map(|value| {
            let list = if value.is_nil() { Some(Items::default()) } else { steps(value) };
            list.ok_or_else(|| self.refusal(op, STEPS, &value.unpack()))
        });
        let (asked, answered) = (asked?, answered?);
        let is_answered = !entry.has_invocation();
        let all = answered.map(|step| (step, true)).chain(asked.after(answered.len()).map(|step| (step, is_answered)));
        let mut role = Role::None;
        for (step, is_answered) in all {
            let mut parts = step.items().unwrap_or_default();
            let mistake = match (parts.next().and_then(Packed::as_str), parts.next(), parts.next(), parts.next()) {
                (Some("send"), Some(key), Some(sent), None) => {
                    self.take_send(op, key, sent, is_answered).is_none().then_some(SENT)
                }
                (Some("poll"), polled, None, None) => {
                    role = Role::Poll;
                    let polled = polled.filter(|polled| is_answered && !polled.is_nil());
                    polled.and_then(|polled| self.take_poll(op, polled).is_none().then_some(POLLED))
                }
                _ => Some(STEPS),
            };
            if let Some(wanted) = mistake {
                return Err(self.refusal(op, wanted, &step.unpack()));
            }
        }
        Ok(role)
    }

    fn take_send(&mut self, op: u32, key: Packed<'h>, sent: Packed, is_answered: bool) -> Option<()> {
        let (offset, value) =
            if is_answered && sent.items().is_some() { pair(sent)? } else { (None, Datum::of_packed(sent)) };
        let key = self.packed_key(key);
        self.add_sent(op, key, offset, value);
        Some(())
    }

    fn take_poll(&mut self, op: u32, polled: Packed<'h>) -> Option<()> {
        for (key, pairs) in polled.fields()?.tuples::<(_, _)>() {
            let key = self.packed_key(key);
            for item in if pairs.is_nil() { Items::default() } else { pairs.items()? } {
                let (offset, value) = pair(item)?;
                self.add_polled(op, key, offset, value);
            }
        }
        Some(())
    }

    pub fn finish(mut self) -> Index<'h> {
        drop(self.by_value);
        self.index.settle();
        self.index
    }
}
