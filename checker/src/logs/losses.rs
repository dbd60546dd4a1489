//! Judges what the logs ended with.
//!
//! A history that marks its final polls shows what each node holds in the end. Jepsen marks none, so there it is enough
//! that some poll had each message.

use super::findings::{Evidence, Findings};
use super::index::{Index, Message, NONE, Role, some};
use super::stateless::Stateless;
use foldhash::{HashMap, HashSet};
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

const WHOLE_LOG: RangeInclusive<i64> = i64::MIN..=i64::MAX;

/// The final polls of one key by one consumer, which went on to the log's end.
struct FinalRead {
    /// The `assign` that started it, unless it is a single operation.
    assign: Option<u32>,
    last: u32,
    offsets: RangeInclusive<i64>,
    /// Where its records are among all that were polled.
    spans: Vec<Range<usize>>,
}

/// The final reads of one key, each with its messages.
type Contents<'e> = [(&'e FinalRead, HashSet<u32>)];

impl FinalRead {
    fn messages(&self, index: &Index) -> HashSet<u32> {
        self.spans.iter().cloned().flatten().map(|at| index.record(index.polled.item(at)).message).collect()
    }
}

/// The operations of a consumer, from one `assign` or `subscribe` to the next.
#[derive(Default)]
struct Stretch {
    assignment: Option<u32>,
    /// If it starts with a final `assign`, the keys that this gave the consumer, which it reads from their start.
    final_keys: Vec<u32>,
    /// Only a final stretch keeps more than its last successful poll.
    polls: Vec<u32>,
    is_at_end: bool,
}

/// How far the polls went.
struct Ends {
    /// For each key, each node's last final read, by the node and the first offset. A replica may lag until then.
    final_reads: Vec<BTreeMap<(Option<u32>, i64), FinalRead>>,
    has_marks: bool,
    /// For each key, the last successful poll by a consumer that was given it.
    last_polls: Vec<Option<u32>>,
    /// The same for the consumers whose keys the history does not name.
    last_poll_of_any: Option<u32>,
}

impl Ends {
    fn of(index: &Index, stateless: &Stateless) -> Ends {
        let final_reads = index.logs.iter().map(|_| BTreeMap::new()).collect();
        let last_polls = vec![None; index.logs.len()];
        let mut ends = Ends { final_reads, has_marks: stateless.is_used, last_polls, last_poll_of_any: None };
        let mut stretches = HashMap::<i64, Stretch>::default();
        for op in index.ops() {
            let (entry, role) = (index.op(op), index.op(op).role);
            ends.has_marks |= role == Role::Assign && entry.is_final;
            match role {
                Role::Assign | Role::Subscribe if !entry.failed() => {
                    let stretch = stretches.entry(entry.process).or_default();
                    let had: Vec<u32> =
                        stretch.assignment.iter().flat_map(|&before| index.assigned.of(before)).collect();
                    let is_final = role == Role::Assign && entry.is_final && entry.is_ok();
                    let final_keys =
                        index.assigned.of(op).filter(|key| is_final && had.binary_search(key).is_err()).collect();
                    ends.take(
                        index,
                        std::mem::replace(stretch, Stretch { assignment: Some(op), final_keys, ..Stretch::default() }),
                    );
                }
                Role::Crash => stretches.remove(&entry.process).into_iter().for_each(|ended| ends.take(index, ended)),
                Role::Poll => {
                    let stretch = stretches.entry(entry.process).or_default();
                    stretch.is_at_end = entry.is_ok() && index.polled.is_empty(op);
                    if entry.is_ok() && stretch.final_keys.is_empty() {
                        stretch.polls.clear();
                    }
                    stretch.polls.extend(entry.is_ok().then_some(op));
                }
                _ => {}
            }
            if index.last_ops[&entry.process] == op {
                stretches.remove(&entry.process).into_iter().for_each(|ended| ends.take(index, ended));
            }
        }
        stateless
            .drains
            .iter()
            .for_each(|drain| ends.add_final_reads(index, None, &[drain.op], drain.goals.iter().cloned()));
        ends
    }

    fn take(&mut self, index: &Index, Stretch { assignment, final_keys, polls, is_at_end }: Stretch) {
        let last = polls.last().copied();
        match assignment {
            Some(op) => index
                .assigned
                .of(op)
                .for_each(|key| self.last_polls[key as usize] = last.max(self.last_polls[key as usize])),
            None => self.last_poll_of_any = last.max(self.last_poll_of_any),
        }
        if is_at_end && !final_keys.is_empty() {
            self.add_final_reads(index, assignment, &polls, final_keys.into_iter().map(|key| (key, WHOLE_LOG)));
        }
    }

    fn add_final_reads(
        &mut self,
        index: &Index,
        assign: Option<u32>,
        polls: &[u32],
        goals: impl Iterator<Item = (u32, RangeInclusive<i64>)>,
    ) {
        let mut by_key = HashMap::<u32, Vec<Range<usize>>>::default();
        for at in polls.iter().flat_map(|&poll| index.polled.span(poll)) {
            let spans = by_key.entry(index.record(index.polled.item(at)).key).or_default();
            match spans.last_mut().filter(|span| span.end == at) {
                Some(span) => span.end += 1,
                None => spans.push(at..at + 1),
            }
        }
        let last = polls[polls.len() - 1];
        for (key, offsets) in goals {
            let (reads, place) = (&mut self.final_reads[key as usize], (index.op(last).node(), *offsets.start()));
            if reads.get(&place).is_none_or(|other| other.last < last) {
                reads
                    .insert(place, FinalRead { assign, last, offsets, spans: by_key.remove(&key).unwrap_or_default() });
            }
        }
    }
}

/// The operation whose success first showed that a message is in its log for good.
fn assurance(index: &Index, message: Message) -> Option<u32> {
    let sender = some(message.sender).filter(|&sender| !index.op(sender).failed())?;
    let proof = index.proofs.get(&sender).map(|&proof| index.message(proof).ok_poller);
    let candidates = [index.op(sender).is_ok().then_some(sender), proof, some(message.ok_poller)];
    candidates.into_iter().flatten().min_by_key(|&op| index.op(op).ret)
}

/// Says why a message must be in its log, and which operations show that.
fn grounds(index: &Index, message: u32, assurance: u32) -> (String, Vec<u32>) {
    let Message { sender, ok_poller, .. } = index.message(message);
    let sent = format!("{} sent {}", index.cite(sender), index.message_in_words(message));
    match some(ok_poller) {
        Some(poller) => (format!("{sent}, and {} polled it", index.cite(poller)), vec![sender, poller]),
        None if assurance == sender => (format!("{sent}, which was acknowledged"), vec![sender]),
        None => (
            format!("{sent}, and committed, since {} polled another of its messages", index.cite(assurance)),
            vec![sender, assurance],
        ),
    }
}

/// For each key, the highest record that a successful poll returned, and the first such poll.
fn highest_polled(index: &Index) -> Vec<Option<(u32, u32)>> {
    let mut highest: Vec<Option<(u32, u32)>> = vec![None; index.logs.len()];
    for op in index.ops().filter(|&op| index.op(op).is_ok()) {
        for (record, offset) in index.polled.of(op).filter_map(|record| index.placed(record)) {
            let highest = &mut highest[index.record(record).key as usize];
            if highest.is_none_or(|(other, _)| index.record(other).offset() < Some(offset)) {
                *highest = Some((record, op));
            }
        }
    }
    highest
}

struct Losses<'f, 'a, 'h> {
    findings: &'f mut Findings<'a, 'h>,
    ends: &'f Ends,
    last_send: Option<u32>,
    /// It takes a pass over all the polls, and is needed only for a message that none had.
    highest: OnceCell<Vec<Option<(u32, u32)>>>,
    /// The messages that must be in the logs, and of which the polls say nothing in the end.
    unchecked: usize,
}

/// Returns why the history does not show what the logs ended with, if it does not.
pub(super) fn judge(findings: &mut Findings, stateless: &Stateless) -> Option<String> {
    let index = findings.index;
    let last_send = index.ops().rfind(|&op| !index.sent.is_empty(op));
    let ends = &Ends::of(index, stateless);
    let mut losses = Losses { findings, ends, last_send, highest: OnceCell::new(), unchecked: 0 };
    for (key, reads) in (0..).zip(&ends.final_reads) {
        if losses.findings.is_wanted(key) {
            let reads: Vec<_> = reads.values().map(|read| (read, read.messages(index))).collect();
            index.messages_of(key).into_iter().for_each(|message| losses.judge(message, &reads));
        }
    }
    let count = losses.unchecked;
    (count > 0)
        .then(|| format!("no final poll looked for {count} of the acknowledged messages, so they may have been lost"))
}

impl Losses<'_, '_, '_> {
    fn judge(&mut self, message: u32, final_reads: &Contents) {
        let index = self.findings.index;
        let Message { key, sender, ok_poller, .. } = index.message(message);
        let Some(assurance) = assurance(index, index.message(message)) else { return };
        let offset = index.offset_of(message);
        let highest = || self.highest.get_or_init(|| highest_polled(index))[key as usize];
        let is_passed = |&(record, _): &(u32, u32)| offset.is_some() && offset < index.record(record).offset();
        if let Some((record, poller)) = (ok_poller == NONE).then(highest).flatten().filter(is_passed) {
            return self.findings.blame("lost-write", key, || {
                let (grounds, ops) = grounds(index, message, assurance);
                let (reader, later) = (index.cite(poller), index.record_in_words(record));
                let words =
                    format!("{grounds}. No poll that succeeded ever had it, although {reader} got as far as {later}.");
                Evidence::new(words, ops.into_iter().chain([poller]), [index.record(record).message]).missing(message)
            });
        }
        if self.ends.has_marks {
            self.judge_by_final_reads(message, assurance, final_reads);
        } else if ok_poller == NONE && assurance == sender {
            self.judge_unpolled(message);
        }
    }

    fn judge_by_final_reads(&mut self, message: u32, assurance: u32, reads: &Contents) {
        let index = self.findings.index;
        let Message { key, ok_poller, .. } = index.message(message);
        let covers = |read: &&FinalRead| {
            index.offset_of(message).map_or(read.offsets == WHOLE_LOG, |offset| read.offsets.contains(&offset))
        };
        let is_due = |read: &&FinalRead| index.ended_before(assurance, read.last);
        let holding =
            |holds: bool| reads.iter().filter(move |(_, all)| all.contains(&message) == holds).map(|&(read, _)| read);
        let (holder, lacking) = (holding(true).next(), holding(false).filter(covers).find(is_due));
        let Some(read) = lacking else { return self.unchecked += usize::from(holder.is_none()) };
        let kind = if holder.is_none() && ok_poller != NONE { "lost-write" } else { "unseen" };
        self.findings.blame(kind, key, || {
            let (grounds, ops) = grounds(index, message, assurance);
            let others = match holder {
                Some(holder) => format!("Those that end with {} have it.", index.cite(holder.last)),
                None => "No other final poll has it either.".into(),
            };
            let words = format!("{grounds}. The final polls that end with {} lack it. {others}", index.cite(read.last));
            Evidence::new(words, ops.into_iter().chain(read.assign).chain([read.last]), []).missing(message)
        });
    }

    /// Without marks, the final polls are those that follow the last send.
    fn judge_unpolled(&mut self, message: u32) {
        let index = self.findings.index;
        let Message { key, sender, .. } = index.message(message);
        let last = self.ends.last_polls[key as usize].max(self.ends.last_poll_of_any);
        let is_after_send = |&poll: &u32| !index.op(poll).has_invocation() || index.ended_before(sender, poll);
        let Some(poll) = last.filter(|&poll| Some(poll) > self.last_send).filter(is_after_send) else {
            return self.unchecked += 1;
        };
        self.findings.blame("unseen", key, || {
            let (grounds, ops) = grounds(index, message, sender);
            let words = format!("{grounds}. No poll that succeeded ever had it, up to the last, {}.", index.cite(poll));
            Evidence::new(words, ops.into_iter().chain([poll]), []).missing(message)
        });
    }
}
