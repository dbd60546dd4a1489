//! What a history says of its logs, by number. An operation is known by its position, and a sent or polled message
//! takes four bytes however often it has been seen before.

use crate::history::{Compact, Datum, Interner, brief, located};
use foldhash::HashMap;

/// Stands for no operation and for no record. An `Option` would double the size of each.
pub(super) const NONE: u32 = u32::MAX;

pub(super) fn some(number: u32) -> Option<u32> {
    (number != NONE).then_some(number)
}

/// One value that was sent to a key, or polled from it.
pub(super) struct Message {
    pub value: Datum,
    pub key: u32,
    /// Its first send that did not fail, or else its first.
    pub sender: u32,
    /// The poll of it that ended first, and the first of those that succeeded.
    pub poller: u32,
    pub ok_poller: u32,
    /// Its first record while the history is read, and afterwards the one with the lowest offset in the log.
    pub record: u32,
    /// Several sends of it may have taken effect, so it is unclear which one a poll shows.
    pub is_repeated: bool,
}

/// A message at an offset.
pub(super) struct Record {
    pub offset: Option<i64>,
    pub message: u32,
    /// The first poll or committed send that puts the message there. Without one, the record is not in the log.
    pub shown_by: u32,
    /// The first record of its log with a higher offset.
    pub next: u32,
}

#[derive(Default)]
pub(super) struct Log {
    pub messages: Vec<u32>,
    /// Its records in the order of their offsets.
    pub order: Vec<u32>,
}

/// A list of numbers for each operation.
#[derive(Default)]
pub(super) struct Lists {
    items: Vec<u32>,
    ends: Vec<usize>,
}

impl Lists {
    pub fn push(&mut self, item: u32) {
        self.items.push(item);
    }

    pub fn end_list(&mut self) {
        self.ends.push(self.items.len());
    }

    pub fn of(&self, op: u32) -> &[u32] {
        let start = op.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.items[start..self.ends[op as usize]]
    }
}

/// What an operation does to its client's consumer.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    None,
    /// It polls from where the consumer stands.
    Poll,
    /// It polls from offsets that its request names, and moves no consumer.
    PollFrom,
    Assign,
    Subscribe,
    Crash,
}

pub(super) struct Index<'h> {
    pub history: Compact<'h>,
    pub keys: Interner,
    pub logs: Vec<Log>,
    pub messages: Vec<Message>,
    pub records: Vec<Record>,
    pub roles: Vec<Role>,
    /// The records that each operation sent and polled, in its own order.
    pub sent: Lists,
    pub polled: Lists,
    /// The keys of each `assign` and `subscribe`, and of each operation's rebalances. They are sorted.
    pub assigned: HashMap<u32, Vec<u32>>,
    pub rebalanced: HashMap<u32, Vec<u32>>,
    /// The offset that a poll asked for, by operation and key.
    pub starts: HashMap<(u32, u32), i64>,
    /// For each operation of unknown outcome that has turned out to have committed, its message that was polled first.
    pub proofs: HashMap<u32, u32>,
}

impl Index<'_> {
    pub fn ops(&self) -> std::ops::Range<u32> {
        0..self.history.entries.len() as u32
    }

    pub fn record(&self, record: u32) -> &Record {
        &self.records[record as usize]
    }

    pub fn message(&self, message: u32) -> &Message {
        &self.messages[message as usize]
    }

    pub fn message_of(&self, record: u32) -> &Message {
        self.message(self.record(record).message)
    }

    pub fn has_committed(&self, op: u32) -> bool {
        self.history.entry(op).is_ok() || self.proofs.contains_key(&op)
    }

    /// The record and its offset. For a step that gave no offset, these are what others have shown of its message.
    pub fn placed(&self, record: u32) -> Option<(u32, i64)> {
        let record = if self.record(record).offset.is_some() { record } else { some(self.message_of(record).record)? };
        Some((record, self.record(record).offset?))
    }

    /// The lowest offset that a message has in its log.
    pub fn offset_of(&self, message: u32) -> Option<i64> {
        self.record(some(self.message(message).record)?).offset
    }

    /// The records of a log from an offset on.
    pub fn since(&self, key: u32, offset: i64) -> &[u32] {
        let order = &self.logs[key as usize].order;
        &order[order.partition_point(|&record| self.record(record).offset < Some(offset))..]
    }

    /// Finds the committed operations and each log's order, once every operation has been read.
    pub fn settle(&mut self) {
        let history = self.history;
        for (number, message) in (0..).zip(&self.messages) {
            let is_unknown = |&sender: &u32| !history.entry(sender).is_ok() && !history.entry(sender).failed();
            let sender = some(message.sender).filter(is_unknown).filter(|_| !message.is_repeated);
            if let Some((sender, poller)) = sender.zip(some(message.ok_poller)) {
                let proof = self.proofs.entry(sender).or_insert(number);
                if history.entry(poller).ret < history.entry(self.messages[*proof as usize].ok_poller).ret {
                    *proof = number;
                }
            }
        }
        // An aborted send has an offset too, but no consumer may see anything there.
        for op in self.ops() {
            let sent = if self.has_committed(op) { self.sent.of(op) } else { &[] };
            for &number in sent.iter().chain(self.polled.of(op)) {
                let record = &mut self.records[number as usize];
                if record.shown_by == NONE && record.offset.is_some() {
                    record.shown_by = op;
                    self.logs[self.messages[record.message as usize].key as usize].order.push(number);
                }
            }
        }
        self.messages.iter_mut().for_each(|message| message.record = NONE);
        for Log { order, .. } in &mut self.logs {
            order.sort_by_key(|&record| self.records[record as usize].offset);
            let mut higher = NONE;
            for (place, &number) in order.iter().enumerate().rev() {
                let offset = |record: u32| self.records[record as usize].offset;
                higher = order.get(place + 1).copied().filter(|&next| offset(next) > offset(number)).unwrap_or(higher);
                let record = &mut self.records[number as usize];
                record.next = higher;
                self.messages[record.message as usize].record = number;
            }
        }
    }

    /// An operation as an explanation cites it, such as `#12 on n1`.
    pub fn cite(&self, op: u32) -> String {
        let entry = self.history.entry(op);
        located(entry.index, entry.node.map(|node| self.history.names.nodes.word(node)))
    }

    pub fn value_in_words(&self, message: u32) -> String {
        brief(&self.message(message).value.unpack())
    }

    /// Such as `7 at offset 12`.
    pub fn record_in_words(&self, record: u32) -> String {
        let Record { message, offset, .. } = *self.record(record);
        offset.map_or_else(
            || self.value_in_words(message),
            |at| format!("{} at offset {at}", self.value_in_words(message)),
        )
    }

    /// The same for where a message is in its log.
    pub fn message_in_words(&self, message: u32) -> String {
        some(self.message(message).record).map_or_else(|| self.value_in_words(message), |at| self.record_in_words(at))
    }

    /// Such as `#12 sent 7 at offset 3`, for a record that is in the log.
    pub fn origin_in_words(&self, record: u32) -> String {
        let op = self.record(record).shown_by;
        let verb = if self.sent.of(op).contains(&record) { "sent" } else { "polled" };
        format!("{} {verb} {}", self.cite(op), self.record_in_words(record))
    }
}
