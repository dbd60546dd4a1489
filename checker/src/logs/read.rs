//! Reads Jepsen's steps where they lie in the packed history.

use super::index::{Index, Log, Message, NONE, Op, Record, Role, some};
use crate::history::{Datum, Entry, Error, Items, LogFields, Packed, Result, Value, brief, key_name};
use foldhash::HashMap;
use itertools::Itertools;
use rmp::encode::ByteBuf;

const STEPS: &str = r#"the value must be a list of steps, each ["send", key, message] or ["poll"]"#;
const SENT: &str = r#"a send completes as ["send", key, [offset, message]], whose offset is an integer or nil"#;
const POLLED: &str = r#"a poll completes as ["poll", {key: [[offset, message], ...]}]"#;

/// A key's table is dropped once the key has been idle for as many operations as it has messages, and this many more.
const LEAST_IDLE: u32 = 4;
/// A table that has had to be made this often is kept.
const MOST_REBUILDS: u8 = 4;

pub(super) struct Reader<'h> {
    pub index: Index<'h>,
    /// The operation that is being read, and its line.
    pub op: u32,
    line: u32,
    /// A table for each key keeps the lookups among the few keys that are in use at a time.
    tables: Vec<Table>,
    /// The keys that have a table, and the operation at which the idle ones next lose theirs.
    awake: Vec<u32>,
    next_sweep: u32,
    /// The records that are not their message's first, by message and offset.
    later_records: HashMap<(u32, Option<i64>), u32>,
    keys: HashMap<Box<[u8]>, u32>,
    /// Room in which to pack a value.
    packed: ByteBuf,
}

#[derive(Default)]
struct Table {
    by_value: Option<ByValue>,
    messages: u32,
    last_used: u32,
    builds: u8,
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
    pub fn new(index: Index<'h>) -> Reader<'h> {
        let (tables, awake, later_records, keys, packed) = Default::default();
        Reader { index, op: 0, line: 0, tables, awake, next_sweep: 0, later_records, keys, packed }
    }

    pub fn refusal(&self, wanted: &str, found: &Value) -> Error {
        Error::at(self.line as usize, format!("{wanted}, and not {}", brief(found)))
    }

    /// Keys go by their names, since the key 3 of a send is the field "3" in the result of a poll.
    pub fn key(&mut self, name: &str) -> u32 {
        let key = self.index.keys.number(name);
        if key as usize == self.tables.len() {
            self.tables.push(Table::default());
            self.index.logs.push(Log { last_message: NONE, last_record: NONE, order: 0..0 });
        }
        key
    }

    fn packed_key(&mut self, packed: Packed) -> u32 {
        self.keys.get(packed.bytes()).copied().unwrap_or_else(|| {
            let key = self.key(&key_name(&packed.unpack()));
            self.keys.insert(packed.bytes().into(), key);
            key
        })
    }

    /// Gives the numbers of the record and of its message.
    fn record(&mut self, key: u32, offset: Option<i64>, value: Datum, is_shown: bool) -> (u32, u32) {
        let table = &mut self.tables[key as usize];
        table.last_used = self.op;
        let by_value = table.by_value.get_or_insert_with(|| {
            table.builds += 1;
            self.awake.extend((table.builds < MOST_REBUILDS).then_some(key));
            let mut by_value = ByValue::default();
            for message in self.index.messages_of(key) {
                *by_value.slot(&self.index.value(message)) = message;
            }
            by_value
        });
        let Index { messages, values, records, logs, .. } = &mut self.index;
        let (unused, slot) = (records.len() as u32, by_value.slot(&value));
        let record = if *slot == NONE {
            *slot = messages.len() as u32;
            table.messages += 1;
            let earlier = std::mem::replace(&mut logs[key as usize].last_message, *slot);
            messages.push(Message::new(key, earlier, unused));
            self.packed.as_mut_vec().clear();
            value.pack_into(&mut self.packed);
            self.packed.as_slice().iter().for_each(|&byte| values.push(byte));
            values.end_list();
            unused
        } else {
            let first = messages.get(*slot as usize).record;
            let is_same = records.get(first as usize).offset() == offset;
            if is_same { first } else { *self.later_records.entry((*slot, offset)).or_insert(unused) }
        };
        if record == unused {
            let next = std::mem::replace(&mut logs[key as usize].last_record, record);
            records.push(Record::new(key, offset, *slot, next));
        }
        if is_shown && records.get(record as usize).shown_by == NONE {
            records.get_mut(record as usize).show(self.op);
        }
        (record, *slot)
    }

    pub fn add_sent(&mut self, key: u32, offset: Option<i64>, value: Datum) {
        let (record, message) = self.record(key, offset, value, self.index.op(self.op).is_ok());
        let Index { messages, operations, sent, .. } = &mut self.index;
        let (message, failed) = (messages.get_mut(message as usize), |op: u32| operations.get(op as usize).failed());
        match some(message.sender) {
            Some(_) if failed(self.op) => {}
            Some(earlier) if !failed(earlier) => message.is_repeated = true,
            _ => message.sender = self.op,
        }
        sent.push(record);
    }

    pub fn add_polled(&mut self, entry: &Entry, key: u32, offset: Option<i64>, value: Datum) {
        let (record, number) = self.record(key, offset, value, true);
        let Message { poller, ok_poller, .. } = self.index.message(number);
        let is_first = |other: u32| other == NONE || entry.ret < self.index.op(other).ret;
        // The first poll to end is no later than the first that succeeded.
        if is_first(ok_poller) {
            let poller = if is_first(poller) { self.op } else { poller };
            let message = self.index.messages.get_mut(number as usize);
            (message.poller, message.ok_poller) = (poller, if entry.is_ok() { self.op } else { ok_poller });
        }
        self.index.polled.push(record);
    }

    pub fn begin_operation(&mut self, entry: &Entry) {
        (self.op, self.line) = (self.index.ops().end, entry.line);
        self.index.operations.push(Op::of(entry));
        self.index.last_ops.insert(entry.process, self.op);
    }

    pub fn end_operation(&mut self, role: Role) {
        let Index { operations, sent, polled, assigned, rebalanced, .. } = &mut self.index;
        operations.get_mut(self.op as usize).role = role;
        [sent, polled, assigned, rebalanced].into_iter().for_each(|lists| lists.end_list());
        if self.op >= self.next_sweep {
            self.awake.retain(|&key| {
                let table = &mut self.tables[key as usize];
                table.by_value.take_if(|_| self.op - table.last_used > table.messages + LEAST_IDLE).is_none()
            });
            self.next_sweep = self.op + self.awake.len() as u32;
        }
    }

    /// Reads an operation in Jepsen's shape.
    pub fn take(&mut self, entry: &Entry, f: &str) -> Result<Role> {
        if let Some(LogFields { rebalances, .. }) = entry.log_fields().filter(|log| !log.rebalances.is_nil()) {
            let rebalances = rebalances.unpack();
            let lists = rebalances.as_array().and_then(|all| all.iter().map(|one| one.get("keys")).collect());
            let keys = lists.and_then(|lists| self.keys_among(lists));
            let wanted = "a rebalance-log is a list of maps, each with a list of keys";
            let keys = keys.ok_or_else(|| self.refusal(wanted, &rebalances))?;
            keys.into_iter().for_each(|key| self.index.rebalanced.push(key));
        }
        match f {
            "assign" | "subscribe" => {
                let value = entry.input.unpack();
                let keys = self.keys_among(vec![&value]);
                let keys = keys.ok_or_else(|| self.refusal(&format!("{f} takes a list of keys"), &value))?;
                keys.into_iter().for_each(|key| self.index.assigned.push(key));
                Ok(if f == "assign" { Role::Assign } else { Role::Subscribe })
            }
            "crash" => Ok(Role::Crash),
            "debug-topic-partitions" => Ok(Role::None),
            _ => self.take_steps(entry),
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
    fn take_steps(&mut self, entry: &Entry) -> Result<Role> {
        let result = entry.output().or(entry.log_fields().map(|log| &log.partial)).unwrap_or(&Datum::Nil);
        let [asked, answered] = [&entry.input, result].map(|value| {
            let list = if value.is_nil() { Some(Items::default()) } else { steps(value) };
            list.ok_or_else(|| self.refusal(STEPS, &value.unpack()))
        });
        let (asked, answered) = (asked?, answered?);
        let is_answered = !entry.has_invocation();
        let all = answered.map(|step| (step, true)).chain(asked.after(answered.len()).map(|step| (step, is_answered)));
        let mut role = Role::None;
        for (step, is_answered) in all {
            let mut parts = step.items().unwrap_or_default();
            let mistake = match (parts.next().and_then(Packed::as_text), parts.next(), parts.next(), parts.next()) {
                (Some(b"send"), Some(key), Some(sent), None) => {
                    self.take_send(key, sent, is_answered).is_none().then_some(SENT)
                }
                (Some(b"poll"), polled, None, None) => {
                    role = Role::Poll;
                    let polled = polled.filter(|polled| is_answered && !polled.is_nil());
                    polled.and_then(|polled| self.take_poll(entry, polled).is_none().then_some(POLLED))
                }
                _ => Some(STEPS),
            };
            if let Some(wanted) = mistake {
                return Err(self.refusal(wanted, &step.unpack()));
            }
        }
        Ok(role)
    }

    fn take_send(&mut self, key: Packed, sent: Packed, is_answered: bool) -> Option<()> {
        let (offset, value) =
            if is_answered && sent.items().is_some() { pair(sent)? } else { (None, Datum::of_packed(sent)) };
        let key = self.packed_key(key);
        self.add_sent(key, offset, value);
        Some(())
    }

    fn take_poll(&mut self, entry: &Entry, polled: Packed) -> Option<()> {
        for (key, pairs) in polled.fields()?.tuples::<(_, _)>() {
            let key = self.packed_key(key);
            for item in if pairs.is_nil() { Items::default() } else { pairs.items()? } {
                let (offset, value) = pair(item)?;
                self.add_polled(entry, key, offset, value);
            }
        }
        Some(())
    }

    pub fn finish(mut self) -> Index<'h> {
        drop(self.tables);
        self.index.settle();
        self.index
    }
}
