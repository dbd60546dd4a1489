//! The edges among transactions. A transaction follows those whose messages it polled (wr). If sends are isolated,
//! which they are not in Kafka, it also follows the one that sent the message before its own (ww).

use super::index::{Index, NONE, some};
use itertools::Itertools;

#[derive(Clone, Copy)]
pub(super) struct Dependency {
    pub from: u32,
    pub to: u32,
    /// The record that `to` polled, or that it sent.
    pub record: u32,
    /// For a ww edge, the record before that one. Otherwise it is [`NONE`].
    pub before: u32,
}

impl Dependency {
    pub fn key(self, index: &Index) -> u32 {
        index.record(self.record).key
    }
}

pub(super) fn write_edges(index: &Index, to: u32) -> impl Iterator<Item = Dependency> {
    let own = index.sent.of(to).map(|record| index.message_of(record)).filter(move |message| message.sender == to);
    let edge = move |record| {
        let before = some(index.record(record).before)?;
        Some(Dependency { from: index.message_of(before).sender, to, record, before })
    };
    own.filter_map(move |message| edge(some(message.record)?)).filter(move |edge| edge.from != to)
}

pub(super) fn read_edges(index: &Index, to: u32) -> impl Iterator<Item = Dependency> {
    let edge = move |record| {
        Some(Dependency { from: index.committed_sender(index.message_of(record))?, to, record, before: NONE })
    };
    let is_future_read = move |from| index.op(from).has_invocation() && index.op(to).ret < index.op(from).call;
    let edges = index.polled.of(to).filter_map(edge).dedup_by(|one, other| one.from == other.from);
    edges.filter(move |edge| edge.from != to && !is_future_read(edge.from))
}
