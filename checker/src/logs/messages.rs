//! Judges each message and each offset alone: a message is sent before it is polled, and has one offset to itself.

use super::findings::{Evidence, Findings};
use super::index::{Message, some};
use foldhash::HashSet;

pub(super) fn judge(findings: &mut Findings) {
    let index = findings.index;
    (0..index.logs.len() as u32).for_each(|key| judge_offsets(findings, key));
    (0..index.messages.len() as u32).for_each(|message| judge_origin(findings, message));
    index.ops().filter(|&op| !index.sent.is_empty(op)).for_each(|op| judge_own_polls(findings, op));
}

fn judge_offsets(findings: &mut Findings, key: u32) {
    let index = findings.index;
    let pair = |one: u32, other: u32| {
        let [one, other] =
            if index.record(one).shown_by <= index.record(other).shown_by { [one, other] } else { [other, one] };
        let words = format!("{}, and {}.", index.origin_in_words(one), index.origin_in_words(other));
        let records = [one, other].map(|record| index.record(record));
        Evidence::new(words, records.map(|record| record.shown_by), records.map(|record| record.message))
    };
    let order: Vec<u32> = index.since(key, i64::MIN).collect();
    for rivals in order.chunk_by(|&one, &other| index.record(one).offset() == index.record(other).offset()) {
        if let [one, other, ..] = *rivals {
            findings.blame("inconsistent-offsets", key, || pair(one, other));
        }
    }
    let mut told = HashSet::default();
    for record in order {
        let message = index.message_of(record);
        if message.record != record && !message.is_repeated && told.insert(message.record) {
            findings.blame("duplicate", key, || pair(message.record, record));
        }
    }
}

/// Polls count however they ended, since a consumer may act on a message before its transaction commits.
fn judge_origin(findings: &mut Findings, message: u32) {
    let index = findings.index;
    let Message { key, sender, poller, .. } = index.message(message);
    let Some(poller) = some(poller) else { return };
    let polled = || format!("{} polled {}", index.cite(poller), index.message_in_words(message));
    match some(sender).map(|sender| index.op(sender)) {
        None => findings.blame("unwritten-value", key, || {
            Evidence::new(format!("{}, which nobody sent.", polled()), [poller], [message])
        }),
        Some(send) if send.failed() => findings.blame("G1a", key, || {
            let words = format!("{}, although its send, {}, failed.", polled(), index.cite(sender));
            Evidence::new(words, [sender, poller], [message])
        }),
        Some(send) if send.has_invocation() && index.op(poller).ret < send.call => {
            findings.blame("future-read", key, || {
                let words = format!("{} before its send, {}, began.", polled(), index.cite(sender));
                Evidence::new(words, [sender, poller], [message])
            });
        }
        Some(_) => {}
    }
}

fn judge_own_polls(findings: &mut Findings, op: u32) {
    let index = findings.index;
    // Nearly every message is first polled after its send has ended, and so not by its sender.
    let is_early =
        |record| some(index.message_of(record).poller).is_some_and(|poller| index.op(poller).ret <= index.op(op).ret);
    if !index.sent.of(op).any(is_early) {
        return;
    }
    let is_own = |&record: &u32| index.message_of(record).sender == op && !index.message_of(record).is_repeated;
    if let Some(record) = index.polled.of(op).find(is_own) {
        findings.blame("precommitted-read", index.record(record).key, || {
            let (reader, polled) = (index.cite(op), index.record_in_words(record));
            let words = format!("{reader} polled {polled}, which it had sent itself and not yet committed.");
            Evidence::new(words, [op], [index.record(record).message])
        });
    }
}
