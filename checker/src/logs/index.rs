//! What a history says of its logs, by number. An operation is known by its position, and a sent or polled message
//! takes four bytes however often it has been seen before. The lists of a long history are paged. Few keys are in use
//! at a time, so a pass over the operations or over the keys needs few pages at a time.

use crate::history::{Datum, Entry, Interner, Packed, brief, located};
use crate::spool::{Lists, Paged, Sequence, Spool};
use bytemuck::{CheckedBitPattern, NoUninit};
use foldhash::HashMap;
use itertools::Itertools;
use smallvec::SmallVec;
use std::ops::Range;

/// Stands for no operation and for no record. An `Option` would double the size of each.
pub(super) const NONE: u32 = u32::MAX;

pub(super) fn some(number: u32) -> Option<u32> {
    (number != NONE).then_some(number)
}

/// One value that was sent to a key, or polled from it.
#[derive(Clone, Copy, CheckedBitPattern, NoUninit)]
#[repr(C)]
pub(super) struct Message {
    pub key: u32,
    /// The key's message that turned up before this one.
    pub earlier: u32,
    /// Its first send that did not fail, or else its first.
    pub sender: u32,
    /// The poll of it that ended first, and the first of those that succeeded.
    pub poller: u32,
    pub ok_poller: u32,
    /// Its first record while the history is read, and afterwards the one with the lowest offset in the log.
    pub record: u32,
    /// Several sends of it may have taken effect, so it is unclear which one a poll shows.
    pub is_repeated: bool,
    padding: [u8; 3],
}

impl Message {
    pub fn new(key: u32, earlier: u32, record: u32) -> Message {
        Message {
            key,
            earlier,
            sender: NONE,
            poller: NONE,
            ok_poller: NONE,
            record,
            is_repeated: false,
            padding: [0; 3],
        }
    }
}

/// A message at an offset.
#[derive(Clone, Copy, CheckedBitPattern, NoUninit)]
#[repr(C)]
pub(super) struct Record {
    offset: i64,
    pub key: u32,
    pub message: u32,
    /// The first poll or committed send that puts the message there. Without one, the record is not in the log.
    pub shown_by: u32,
    /// For a record in the log, the first with a higher offset. Until then, it is the key's previous record.
    pub next: u32,
    /// The record whose sender wrote to the log just before this one's did, if both are clear.
    pub before: u32,
    has_offset: bool,
    padding: [u8; 3],
}

impl Record {
    pub fn new(key: u32, offset: Option<i64>, message: u32, next: u32) -> Record {
        let (offset, has_offset) = (offset.unwrap_or(0), offset.is_some());
        Record { offset, key, message, shown_by: NONE, next, before: NONE, has_offset, padding: [0; 3] }
    }

    pub fn offset(self) -> Option<i64> {
        self.has_offset.then_some(self.offset)
    }

    /// Notes that an operation puts the message at this offset.
    pub fn show(&mut self, op: u32) {
        self.shown_by = if self.has_offset { self.shown_by.min(op) } else { NONE };
    }
}

pub(super) struct Log {
    pub last_message: u32,
    pub last_record: u32,
    /// Where its records are in [`Index::orders`].
    pub order: Range<usize>,
}

/// What an operation does to its client's consumer.
#[derive(Clone, Copy, PartialEq, CheckedBitPattern, NoUninit)]
#[repr(u8)]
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

/// An operation without its values.
#[derive(Clone, Copy, CheckedBitPattern, NoUninit)]
#[repr(C)]
pub(super) struct Op {
    pub index: u64,
    pub process: i64,
    pub call: u32,
    pub ret: u32,
    node: u32,
    is_ok: bool,
    failed: bool,
    pub is_final: bool,
    pub role: Role,
}

impl Op {
    pub fn of(entry: &Entry) -> Op {
        let Entry { index, process, call, ret, node, is_final, .. } = *entry;
        let (node, is_ok, failed) = (node.unwrap_or(NONE), entry.is_ok(), entry.failed());
        Op { index, process, call, ret, node, is_ok, failed, is_final, role: Role::None }
    }

    pub fn node(self) -> Option<u32> {
        some(self.node)
    }

    pub fn is_ok(self) -> bool {
        self.is_ok
    }

    pub fn failed(self) -> bool {
        self.failed
    }

    pub fn has_invocation(self) -> bool {
        self.call != self.ret
    }

    /// Whether it had certainly taken effect when the other was invoked.
    pub fn ended_before(self, later: Op) -> bool {
        self.is_ok() && later.has_invocation() && self.ret < later.call
    }
}

pub(super) struct Index<'h> {
    pub history: Sequence<'h>,
    pub keys: Interner,
    pub logs: Vec<Log>,
    pub operations: Paged<'h, Op>,
    pub messages: Paged<'h, Message>,
    /// The value of each message, packed.
    pub values: Lists<'h, u8>,
    pub records: Paged<'h, Record>,
    /// The records of one log after another, each in the order of its offsets.
    orders: Paged<'h, u32>,
    /// The records that each operation sent and polled, in its own order.
    pub sent: Lists<'h>,
    pub polled: Lists<'h>,
    /// The keys of each `assign` and `subscribe`, and of each operation's rebalances. They are sorted.
    pub assigned: Lists<'h>,
    pub rebalanced: Lists<'h>,
    /// Each process's last operation.
    pub last_ops: HashMap<i64, u32>,
    /// The offset that a poll asked for, by operation and key.
    pub starts: HashMap<(u32, u32), i64>,
    /// For each operation of unknown outcome that has turned out to have committed, its message that was polled first.
    pub proofs: HashMap<u32, u32>,
}

impl<'h> Index<'h> {
    pub fn new(history: Sequence<'h>, spool: Option<&'h Spool>) -> Index<'h> {
        Index {
            history,
            keys: Interner::default(),
            logs: Vec::new(),
            operations: Paged::new(spool),
            messages: Paged::new(spool),
            values: Lists::new(spool),
            records: Paged::new(spool),
            orders: Paged::new(spool),
            sent: Lists::new(spool),
            polled: Lists::new(spool),
            assigned: Lists::new(spool),
            rebalanced: Lists::new(spool),
            last_ops: HashMap::default(),
            starts: HashMap::default(),
            proofs: HashMap::default(),
        }
    }

    pub fn ops(&self) -> Range<u32> {
        0..self.operations.len() as u32
    }

    #[inline]
    pub fn op(&self, op: u32) -> Op {
        self.operations.get(op as usize)
    }

    #[inline]
    pub fn record(&self, record: u32) -> Record {
        self.records.get(record as usize)
    }

    #[inline]
    pub fn message(&self, message: u32) -> Message {
        self.messages.get(message as usize)
    }

    pub fn value(&self, message: u32) -> Datum {
        Datum::of_packed(Packed::new(&self.values.of(message).collect::<SmallVec<[u8; 16]>>()))
    }

    pub fn message_of(&self, record: u32) -> Message {
        self.message(self.record(record).message)
    }

    /// A key's messages, in the order in which they turned up.
    pub fn messages_of(&self, key: u32) -> Vec<u32> {
        let last = some(self.logs[key as usize].last_message);
        let mut messages = std::iter::successors(last, |&message| some(self.message(message).earlier)).collect_vec();
        messages.reverse();
        messages
    }

    pub fn ended_before(&self, earlier: u32, later: u32) -> bool {
        self.op(earlier).ended_before(self.op(later))
    }

    pub fn has_committed(&self, op: u32) -> bool {
        self.op(op).is_ok() || self.proofs.contains_key(&op)
    }

    /// The sender of a message, if it is clear who that is and that it committed.
    pub fn committed_sender(&self, message: Message) -> Option<u32> {
        some(message.sender).filter(|&sender| !message.is_repeated && self.has_committed(sender))
    }

    /// The record and its offset. For a step that gave no offset, these are what others have shown of its message.
    pub fn placed(&self, record: u32) -> Option<(u32, i64)> {
        let with_offset = |record: u32| Some((record, self.record(record).offset()?));
        with_offset(record).or_else(|| with_offset(some(self.message_of(record).record)?))
    }

    /// The lowest offset that a message has in its log.
    pub fn offset_of(&self, message: u32) -> Option<i64> {
        self.record(some(self.message(message).record)?).offset()
    }

    /// The records of a log from an offset on.
    pub fn since(&self, key: u32, offset: i64) -> impl ExactSizeIterator<Item = u32> {
        let Range { mut start, end } = self.logs[key as usize].order;
        let mut not_before = end;
        while start < not_before {
            let middle = start.midpoint(not_before);
            if self.record(self.orders.get(middle)).offset() < Some(offset) {
                start = middle + 1
            } else {
                not_before = middle
            }
        }
        (start..end).map(|at| self.orders.get(at))
    }

    /// Finds the committed operations and each log's order, once every operation has been read.
    pub fn settle(&mut self) {
        for number in 0..self.messages.len() as u32 {
            let message = self.message(number);
            let is_unknown = |&sender: &u32| !self.op(sender).is_ok && !self.op(sender).failed;
            let sender = some(message.sender).filter(is_unknown).filter(|_| !message.is_repeated);
            if let Some((sender, poller)) = sender.zip(some(message.ok_poller)) {
                let is_later = |&proof: &u32| self.op(poller).ret < self.op(self.message(proof).ok_poller).ret;
                if self.proofs.get(&sender).is_none_or(is_later) {
                    self.proofs.insert(sender, number);
                }
            }
        }
        // An aborted send has an offset too, but no consumer may see anything there.
        for &op in self.proofs.keys() {
            self.sent.of(op).for_each(|record| self.records.get_mut(record as usize).show(op));
        }
        (0..self.logs.len() as u32).for_each(|key| self.put_in_order(key));
    }

    fn put_in_order(&mut self, key: u32) {
        let last = some(self.logs[key as usize].last_record);
        let all = std::iter::successors(last, |&record| some(self.record(record).next))
            .map(|record| (self.record(record), record));
        let shown = all.filter(|(record, _)| record.shown_by != NONE);
        let order = shown.map(|(record, number)| (record.offset(), record.shown_by, number)).sorted_unstable();
        let order = order.map(|(offset, _, number)| (offset, number)).collect_vec();
        self.logs[key as usize].order = self.orders.len()..self.orders.len() + order.len();
        order.iter().for_each(|&(_, record)| self.orders.push(record));

        self.messages_of(key).into_iter().for_each(|message| self.messages.get_mut(message as usize).record = NONE);
        let by_offset = || order.chunk_by(|one, next| one.0 == next.0);
        let mut higher = NONE;
        for rivals in by_offset().rev() {
            for &(_, number) in rivals.iter().rev() {
                let record = self.records.get_mut(number as usize);
                record.next = higher;
                self.messages.get_mut(record.message as usize).record = number;
            }
            higher = rivals[0].1;
        }
        // A message with two offsets, or an offset with two messages, is an anomaly of its own and orders nothing.
        let mut before = NONE;
        for &(_, record) in by_offset().filter_map(|rivals| rivals.iter().exactly_one().ok()) {
            let message = self.message_of(record);
            if message.record == record && self.committed_sender(message).is_some() {
                self.records.get_mut(record as usize).before = std::mem::replace(&mut before, record);
            }
        }
    }

    /// An operation as an explanation cites it, such as `#12 on n1`.
    pub fn cite(&self, op: u32) -> String {
        let entry = self.op(op);
        located(entry.index, entry.node().map(|node| self.history.held.names.nodes.word(node)))
    }

    pub fn value_in_words(&self, message: u32) -> String {
        brief(&self.value(message).unpack())
    }

    /// Such as `7 at offset 12`.
    pub fn record_in_words(&self, record: u32) -> String {
        let (message, offset) = (self.record(record).message, self.record(record).offset());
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
